//! `VALUES`, `DISTINCT` and the set operations.

use freshet_data::{Field, Type};
use freshet_expr::{Context, Expr, Semantics, common_type};
use freshet_plan::{FirstBy, Join, JoinKind, Kind, Node, OverCall, Plan, Ranking, Step};

use super::expr::ExprBinder;
use super::key::{Key, Part};
use super::nested::Derived;
use super::scope::Scope;
use super::select::Tail;
use super::{Binder, Located, Purpose, Target, build, invalid};
use crate::ast::{self, QueryBody, SetOp, Spanned};
use crate::{Code, Error, Result, Span};

impl Binder<'_> {
    /// A query's body, apart from any clauses that follow it.
    pub(super) fn operand(&self, body: &QueryBody, span: Span) -> Result<Derived> {
        let binder = Binder { nested: true, ..self.clone() };
        match body {
            QueryBody::Select(select) => {
                let tail = Tail { order_by: &[], emit: None, span };
                binder.derive(binder.select(select, tail)?, span)
            }
            QueryBody::Values(rows) => binder.values(rows).map(Derived::new),
            QueryBody::Nested(query) => binder.derived(query),
            QueryBody::SetOperation { op, all, left, right } => {
                let left = binder.operand(left, span)?.visible();
                let right = binder.operand(right, span)?.visible();
                binder.set_operation(op, *all, left, right)
            }
        }
    }

    pub(super) fn distinct(&self, plan: Plan) -> Derived {
        let (columns, fields) = (plan.columns(), plan.fields.clone());
        if self.purpose == Purpose::Persistent(Target::Stream) && plan.kind() == Kind::Stream {
            let key = (0..fields.len()).collect();
            let node = Node::First { input: Box::new(plan), key, by: FirstBy::Position };
            return Derived::new(Plan { node, fields });
        }
        let parts = columns.iter().map(|column| Part::new(column.clone(), None)).collect();
        let plan = build::grouped(plan, columns, Vec::new());
        Derived { key: Some(Key::new(parts, None)), ..Derived::new(plan) }
    }

    fn set_operation(
        &self,
        op: &Spanned<SetOp>,
        all: bool,
        left: Plan,
        right: Plan,
    ) -> Result<Derived> {
        let fields = common_fields(&left.fields, &right.fields, op.span)?;
        let (left, right) =
            (converted(left, &fields, op.span)?, converted(right, &fields, op.span)?);
        let kind = match op.value {
            SetOp::Union => {
                let inputs = [left, right].into_iter().flat_map(|plan| match plan.node {
                    Node::Union { inputs } => inputs,
                    _ => vec![plan],
                });
                let union = Plan { node: Node::Union { inputs: inputs.collect() }, fields };
                return Ok(if all { Derived::new(union) } else { self.distinct(union) });
            }
            SetOp::Intersect => JoinKind::Semi,
            SetOp::Except => JoinKind::Anti,
        };
        // With ALL, the nth copy of a row on the left meets its nth copy on the right.
        let [left, right] = [left, right].map(|side| match all {
            true => Derived { shown: fields.len(), ..Derived::new(numbered_copies(side)) },
            false => self.distinct(side),
        });
        let on = left.plan.columns().into_iter().zip(right.plan.columns()).collect();
        let join = Join { on, nulls_match: true, ..build::pairs(left.plan, right.plan, kind) };
        let plan = build::joined(join);
        self.shared.check_height(&plan, op.span)?;
        Ok(Derived { plan, ..left })
    }

    fn values(&self, written: &[Spanned<Vec<ast::Expr>>]) -> Result<Plan> {
        let scope = Scope::default();
        let mut binder = ExprBinder::new(self, &scope, "VALUES");
        let (mut rows, mut fields) = (Vec::new(), Vec::new());
        for row in written {
            let exprs = row.value.iter().map(|expr| binder.bind(expr));
            let exprs = exprs.collect::<Result<Vec<_>>>()?;
            let own = exprs.iter().zip(1..);
            let own: Vec<_> =
                own.map(|(expr, n)| Field::new(format!("COLUMN{n}"), expr.ty().clone())).collect();
            fields = if rows.is_empty() { own } else { common_fields(&fields, &own, row.span)? };
            rows.push(exprs);
        }

        let (mut constant, mut inputs) = (Vec::new(), Vec::new());
        for (row, Spanned { span, .. }) in rows.into_iter().zip(written) {
            let row = row.into_iter().zip(&fields).map(|(expr, field)| expr.coerce(&field.ty));
            let row: Vec<_> =
                row.map(|expr| expr.map(Expr::folded)).collect::<Result<_, _>>().at(*span)?;
            if row.iter().all(|expr| expr.constant().is_some()) {
                let values = row.iter().map(|expr| expr.evaluate(&Context::default()));
                constant.push(values.collect::<Result<_, _>>().expect("a literal has a value"));
            } else if self.purpose == Purpose::Pull || row.iter().all(Expr::is_deterministic) {
                self.shared.spend(1, *span)?;
                inputs.push(build::one_row().then(Step::Project(row)));
            } else {
                let message =
                    "VALUES in a query that keeps running cannot depend on the clock or on chance";
                return Err(invalid(message, *span));
            }
        }
        let constant = Plan { node: Node::Values { rows: constant }, fields: fields.clone() };
        if inputs.is_empty() {
            return Ok(constant);
        }
        inputs.push(constant);
        Ok(Plan { node: Node::Union { inputs }, fields })
    }
}

/// The names of the left columns, with types that hold the values of both sides.
pub(super) fn common_fields(left: &[Field], right: &[Field], span: Span) -> Result<Vec<Field>> {
    if left.len() != right.len() {
        let message = format!("{} columns are combined with {}", left.len(), right.len());
        return Err(invalid(message, span));
    }
    let common = |(left, right): (&Field, &Field)| match common_type(&left.ty, &right.ty) {
        Some(ty) => Ok(Field::new(&*left.name, ty)),
        None => {
            let message = format!("column \"{}\" is both {} and {}", left.name, left.ty, right.ty);
            let error = Error::new(Code::TypeMismatch, message).at(span);
            Err(error.hint("Convert one of them with CAST."))
        }
    };
    left.iter().zip(right).map(common).collect()
}

pub(super) fn converted(plan: Plan, fields: &[Field], span: Span) -> Result<Plan> {
    if plan.fields.iter().map(|field| &field.ty).eq(fields.iter().map(|field| &field.ty)) {
        return Ok(Plan { fields: fields.to_vec(), ..plan });
    }
    let columns = plan.columns().into_iter().zip(fields);
    let columns = columns.map(|(column, field)| column.cast(&field.ty, Semantics::Standard));
    Ok(build::reshaped(plan, columns.collect::<Result<_, _>>().at(span)?, fields))
}

fn numbered_copies(plan: Plan) -> Plan {
    let number = (Field::new("COPY", Type::BigInt), OverCall::Rank(Ranking::RowNumber));
    let all = (0..plan.fields.len()).collect();
    build::over(plan, all, Vec::new(), vec![number])
}
