//! Items of `FROM` that see those to their left: table functions and `LATERAL` subqueries.

use freshet_data::{Field, Type};
use freshet_expr::{Comparison, Expr, Semantics};
use freshet_plan::{JoinKind, Node, Plan, Step};

use super::call::Callee;
use super::expr::ExprBinder;
use super::filter::Feeds;
use super::nested::Derived;
use super::rows::Rows;
use super::scope::Scope;
use super::{Binder, Located, build, invalid, unsupported};
use crate::ast::{self, Alias, Ident, JoinConstraint, TableRef};
use crate::{Result, Span};

pub(super) fn is_lateral(item: &TableRef) -> bool {
    matches!(item, TableRef::Function { .. } | TableRef::Subquery { lateral: true, .. })
}

impl Binder<'_> {
    pub(super) fn lateral_join(&self, written: &ast::Join) -> Result<Rows> {
        let span = written.kind.span;
        let kind = match written.kind.value {
            ast::JoinKind::Inner | ast::JoinKind::Cross => JoinKind::Inner,
            ast::JoinKind::Left => JoinKind::Left,
            _ => {
                return Err(invalid(
                    "what reads the rows to its left can only be joined INNER or LEFT",
                    span,
                ));
            }
        };
        let on = match (&written.constraint, &written.within) {
            (JoinConstraint::On(on), None) => Some(on),
            (JoinConstraint::None, None) => None,
            _ => return Err(unsupported("USING, NATURAL or WITHIN in a lateral join", span)),
        };
        let mut rows = self.table_ref(&written.left)?;
        let TableRef::Subquery { query, alias, .. } = &written.right else {
            self.expand(&mut rows, &written.right, kind == JoinKind::Left)?;
            match on {
                Some(ast::Expr {
                    kind: ast::ExprKind::Literal(ast::Literal::Boolean(true)),
                    ..
                })
                | None => {}
                Some(on) if kind == JoinKind::Inner => {
                    self.written_filter(&mut rows, on, "ON", Feeds::Result)?
                }
                Some(on) => {
                    return Err(invalid(
                        "a LEFT JOIN of a table function must be ON TRUE",
                        on.span,
                    ));
                }
            }
            return Ok(rows);
        };

        let (derived, arguments) = self.correlated(query, &rows.scope)?;
        let right = Derived::new(derived.visible()).into_rows(alias.as_ref(), query.span)?;
        let mut conditions = Vec::new();
        let keyed = self.keyed(&mut rows, right.plan, &arguments, Some(&mut conditions), span)?;
        rows.scope.join(right.scope, rows.width() + keyed.keys.len())?;
        if let Some(on) = on {
            let condition = ExprBinder::new(self, &rows.scope, "ON").bind(on)?;
            conditions.push(condition.predicate("ON", self.semantics).at(on.span)?);
        }
        let mut join = keyed.join(rows.plan, kind);
        join.condition = Some(Expr::all(conditions));
        Ok(Rows { plan: build::joined(join), scope: rows.scope, key: None })
    }

    /// Repeats each row for the items of a table function. A row with none stays if it is `padded`.
    pub(super) fn expand(&self, rows: &mut Rows, function: &TableRef, padded: bool) -> Result<()> {
        let TableRef::Function { name, args, ordinality, alias } = function else {
            unreachable!("only functions come here")
        };
        let mut arrays = self.arrays(name, args, &rows.scope)?;
        self.pin(rows, &mut arrays, name.span)?;
        let alias = alias.clone().unwrap_or(Alias { name: name.clone(), columns: Vec::new() });
        let mut names = vec![alias.name.name.as_str(); arrays.len()];
        if *ordinality {
            rows.compute(&mut arrays);
            arrays.push(ordinals(&arrays));
            names.push("ORDINALITY");
        }
        if padded {
            // Arrays are zipped to the longest.
            arrays.push(Expr::array(vec![Expr::boolean(true)], Semantics::Standard).at(name.span)?);
        }
        let width = rows.width();
        rows.then(Step::Unnest(arrays));
        if rows.is_table() {
            rows.key = None;
        }
        let items = names.into_iter().zip(&rows.plan.fields[width..]);
        let fields = items.map(|(name, item)| Field::new(name, item.ty.clone())).collect();
        let items = Derived::new(Plan { node: Node::Values { rows: Vec::new() }, fields });
        rows.scope.join(items.into_rows(Some(&alias), name.span)?.scope, width)
    }

    fn arrays(&self, name: &Ident, args: &[ast::Expr], scope: &Scope) -> Result<Vec<Expr>> {
        let mut binder = ExprBinder::new(self, scope, "FROM");
        let array = |value: Expr, span: Span| match value.ty() {
            Type::Array(_) => Ok(value.contained(self.semantics)),
            other => {
                Err(invalid(format!("FROM needs an array to make rows of, not {other}"), span))
            }
        };
        if name.name == "UNNEST" && !args.is_empty() {
            return args.iter().map(|arg| array(binder.bind(arg)?, arg.span)).collect();
        }
        let call = ast::Call::new(name.clone(), args.to_vec());
        let function = Callee::of(&call, self.catalog, name.span)?;
        Ok(vec![array(binder.value_of(function, &call, name.span)?, name.span)?])
    }
}

/// The numbers from 1 to the length of the longest array.
fn ordinals(arrays: &[Expr]) -> Expr {
    let lengths = arrays.iter().map(|array| build::call("ARRAY_LENGTH", vec![array.clone()]));
    let longest = build::call("GREATEST", lengths.chain([Expr::bigint(0)]).collect());
    let numbers = build::call("GENERATE_SERIES", vec![Expr::bigint(1), longest.clone()]);
    build::case(vec![(build::compare(longest, Comparison::Gt, Expr::bigint(0)), numbers)], None)
}
