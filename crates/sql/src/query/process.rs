//! `PROCESS` in `FROM`: keyed state with timers.

use freshet_data::{Field, Type};
use freshet_expr::Expr;
use freshet_plan::{Node, Plan, Process};

use super::expr::ExprBinder;
use super::key::{Key, Part};
use super::nested::Derived;
use super::rows::Rows;
use super::{Binder, invalid};
use crate::Result;
use crate::ast::ProcessedTable;

const TIMER: [Type; 3] = [Type::BigInt, Type::Boolean, Type::Boolean];

impl Binder<'_> {
    pub(super) fn processed_table(&self, table: &ProcessedTable) -> Result<Rows> {
        let (rows, span) = (self.table_ref(&table.input)?, table.step.span);
        if rows.is_table() {
            return Err(invalid("PROCESS needs a stream", table.key.span)
                .hint("CREATE STREAM … AS SELECT gives a table's changes as a stream."));
        }
        let key = rows.scope.resolve(None, &table.key)?;
        let state = self.catalog.resolve_type(&table.state)?;
        let mut binder = ExprBinder::new(self, &rows.scope, "PROCESS");
        let types = [state.clone(), Type::BigInt, Type::BigInt, Type::BigInt];
        binder.variables = Process::VARIABLES.map(String::from).into_iter().zip(types).collect();
        let step = binder.bind(&table.step)?;
        let output = output_of(step.ty(), &state).ok_or_else(|| {
            invalid(format!("the step of PROCESS cannot have the type {}", step.ty()), span).hint(
                format!(
                    "Give STRUCT<state {state}, output ARRAY<…>, \
                 timers ARRAY<STRUCT<at BIGINT, clock BOOLEAN, cancel BOOLEAN>>>."
                ),
            )
        })?;

        let fields = vec![Field::new(&*key.name, key.ty.clone()), Field::new("OUTPUT", output)];
        let part = Part::new(Expr::column(0, key.ty.clone()), Some(key.name.clone()));
        let process = Process { key: key.index, input: rows.plan, state, step };
        let plan = Plan { node: Node::Process(Box::new(process)), fields };
        self.shared.check_height(&plan, span)?;
        Derived { key: Some(Key::new(vec![part], None)), ..Derived::new(plan) }
            .into_rows(table.alias.as_ref(), span)
    }
}

/// The type of a step's output, if it has a step's type.
fn output_of(step: &Type, state: &Type) -> Option<Type> {
    let Type::Struct(fields) = step else { return None };
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let [next, Type::Array(output), Type::Array(timer)] = types[..] else { return None };
    let Type::Struct(timer) = &**timer else { return None };
    (next == state && timer.iter().map(|field| &field.ty).eq(&TIMER)).then(|| (**output).clone())
}
