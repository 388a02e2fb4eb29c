//! Helpers for building and rewriting plans.

use freshet_data::{Field, Type};
use freshet_expr::Expr;

use crate::{Aggregate, Join, Node, OverCall, Plan, Step, Window, WindowShape};

/// A computed column is named by its expression, up to this many characters.
const LONGEST_NAME: usize = 60;

impl Plan {
    /// A table of no rows and no columns.
    pub fn empty() -> Self {
        Self { node: Node::Values { rows: Vec::new() }, fields: Vec::new() }
    }

    /// This plan followed by one more step.
    #[must_use]
    pub fn then(self, step: Step) -> Self {
        let fields = step.fields(&self.fields);
        let (input, mut steps) = match self.node {
            Node::Map { input, steps } => (input, steps),
            _ => (Box::new(self), Vec::new()),
        };
        steps.push(step);
        Self { node: Node::Map { input, steps }, fields }
    }

    /// An expression for each column.
    pub fn columns(&self) -> Vec<Expr> {
        let fields = self.fields.iter().enumerate();
        fields.map(|(index, field)| Expr::column(index, field.ty.clone())).collect()
    }

    pub fn names(&self) -> Vec<&str> {
        names(&self.fields)
    }

    /// The expressions of this node, without those of its inputs.
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        fn of_join(join: &mut Join) -> Vec<&mut Expr> {
            let on = join.on.iter_mut().flat_map(|(left, right)| [left, right]);
            on.chain(&mut join.condition).collect()
        }
        match &mut self.node {
            Node::Map { steps, .. } => steps.iter_mut().flat_map(Step::exprs_mut).collect(),
            Node::Aggregate(aggregate) => aggregate.exprs_mut(),
            Node::Process(process) => vec![&mut process.step],
            Node::Join(join) => of_join(join),
            Node::StreamJoin(node) => of_join(&mut node.join),
            Node::LookupJoin(node) => of_join(&mut node.join),
            Node::Over(over) => over.calls.iter_mut().flat_map(OverCall::exprs_mut).collect(),
            Node::During { from, until, .. } => from.iter_mut().chain(until).collect(),
            Node::TopK(_)
            | Node::First { .. }
            | Node::Let { .. }
            | Node::Local { .. }
            | Node::Recursive(_)
            | Node::Records { .. }
            | Node::Table { .. }
            | Node::Values { .. }
            | Node::Upsert { .. }
            | Node::Changes { .. }
            | Node::Union { .. } => Vec::new(),
        }
    }
}

impl Aggregate {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let calls = self.calls.iter_mut();
        let args = calls.flat_map(|call| call.args.iter_mut().chain(&mut call.filter));
        let mut all: Vec<_> = self.keys.iter_mut().chain(args).collect();
        if let Some(Window { shape: WindowShape::Custom(custom), .. }) = &mut self.window {
            all.extend([&mut custom.assign].into_iter().chain(&mut custom.merge));
        }
        all
    }
}

impl Step {
    pub fn exprs_mut(&mut self) -> &mut [Expr] {
        match self {
            Self::Project(exprs) | Self::Unnest(exprs) => exprs,
            Self::Filter(expr) | Self::SetTime(expr) | Self::Require { predicate: expr, .. } => {
                std::slice::from_mut(expr)
            }
        }
    }

    /// The columns that this step makes of these.
    pub fn fields(&self, input: &[Field]) -> Vec<Field> {
        let names = names(input);
        let name = |expr: &Expr| match expr.as_column() {
            Some(index) => names[index].to_owned(),
            None => expr.display(&names).to_string().chars().take(LONGEST_NAME).collect(),
        };
        match self {
            Self::Project(exprs) => {
                exprs.iter().map(|expr| Field::new(name(expr), expr.ty().clone())).collect()
            }
            Self::Unnest(arrays) => {
                let items = arrays.iter().map(|array| {
                    let item = if let Type::Array(item) = array.ty() { item } else { &Type::Null };
                    Field::new(name(array), item.clone())
                });
                input.iter().cloned().chain(items).collect()
            }
            Self::Filter(_) | Self::SetTime(_) | Self::Require { .. } => input.to_vec(),
        }
    }
}

pub(crate) fn names(fields: &[Field]) -> Vec<&str> {
    fields.iter().map(|field| field.name.as_str()).collect()
}
