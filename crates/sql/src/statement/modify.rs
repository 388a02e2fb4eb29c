//! `UPDATE` and `DELETE`: a pull query whose rows are then written to the table's topic.

use std::collections::HashMap;

use freshet_data::Type;
use freshet_expr::{Expr, Semantics, TypeError, common_type};
use freshet_plan::{Kind, Relation, RelationId, Role, Select, Step, Writer};

use super::Planner;
use crate::ast::{self, ExprKind, Ident, QueryBody, SelectItem, TableRef};
use crate::{Code, Error, Result, bind_select};

/// The rows that a statement writes or deletes, with a column for each of the table's fields.
#[derive(Clone, Debug, PartialEq)]
pub struct Modification {
    pub relation: RelationId,
    pub rows: Select,
}

impl Planner<'_> {
    /// The rows that `filter` matches, as they are after the assignments. `DELETE` has none.
    pub fn modify(
        &self,
        target: &Ident,
        assignments: &[(Ident, ast::Expr)],
        filter: Option<&ast::Expr>,
    ) -> Result<Modification> {
        let relation = self.catalog.relation(target)?;
        let refuse = |message: String| Error::new(Code::InvalidStatement, message).at(target.span);
        if relation.kind == Kind::Stream {
            return Err(refuse(format!("\"{target}\" is a stream, whose rows never change")));
        }
        if relation.writer == Writer::Query {
            return Err(refuse(format!("the rows of \"{target}\" are computed by its query"))
                .hint("Change one of its sources."));
        }
        self.values_target(target)?;

        let values = new_values(relation, target, assignments)?;
        let items = values.iter().map(|expr| SelectItem::Expr { expr: expr.clone(), alias: None });
        let from = TableRef::Named { schema: None, name: target.clone(), as_of: None, alias: None };
        let select = ast::Select {
            distinct: false,
            items: items.collect(),
            from: Some(from),
            window: None,
            filter: filter.cloned(),
            group_by: Vec::new(),
            partition_by: Vec::new(),
            having: None,
        };
        let query = ast::Query {
            with: None,
            body: QueryBody::Select(Box::new(select)),
            order_by: Vec::new(),
            emit: None,
            limit: None,
            offset: None,
            span: target.span,
        };
        let mut rows = bind_select(&query, self.catalog, self.settings)?.select;
        let mut row = rows.plan.columns();
        for ((value, field), written) in row.iter_mut().zip(&relation.fields).zip(values) {
            *value = assigned(value.clone(), &field.ty)
                .map_err(|error| Error::new(Code::TypeMismatch, error.message).at(written.span))?;
        }
        rows.plan = rows.plan.then(Step::Project(row));
        rows.fields.clone_from(&relation.fields);
        Ok(Modification { relation: relation.id, rows })
    }
}

/// An expression for each field. One that is not assigned keeps its value.
fn new_values(
    relation: &Relation,
    target: &Ident,
    assignments: &[(Ident, ast::Expr)],
) -> Result<Vec<ast::Expr>> {
    let names = || relation.fields.iter().map(|field| field.name.as_str());
    let column = |name: &str| {
        let name = Ident { name: name.to_owned(), quoted: true, span: target.span };
        ast::Expr { kind: ExprKind::Column { qualifier: None, name }, span: target.span }
    };
    let mut values: Vec<_> = names().map(column).collect();
    let mut unassigned: HashMap<_, _> = names().zip(0..).collect();
    for (name, value) in assignments {
        let refuse = |code, problem: &str| {
            Error::new(code, format!("the column \"{name}\" {problem}")).at(name.span)
        };
        match unassigned.remove(name.name.as_str()) {
            Some(index) if relation.roles[index] == Role::Value => values[index] = value.clone(),
            Some(_) => {
                return Err(refuse(
                    Code::InvalidStatement,
                    "is a key or a header, which cannot be updated",
                )
                .hint("Delete the row, and insert another."));
            }
            None if names().any(|known| known == name.name) => {
                return Err(refuse(Code::DuplicateColumn, "is set twice"));
            }
            None => {
                return Err(refuse(Code::UndefinedColumn, "does not exist")
                    .did_you_mean(&name.name, names()));
            }
        }
    }
    Ok(values)
}

/// A number may also go to a narrower column, and fails on the rows where it does not fit.
fn assigned(value: Expr, ty: &Type) -> Result<Expr, TypeError> {
    match common_type(value.ty(), ty) {
        Some(_) if *ty != Type::String => value.cast(ty, Semantics::Standard),
        _ => value.coerce(ty),
    }
}
