//! A query's last projection: the columns of a relation, or those that a client gets.

use std::collections::{HashMap, HashSet};

use freshet_data::Type;
use freshet_expr::Expr;
use freshet_plan::{Plan, Role, Select, Step};

use super::group::has_panes;
use super::items::Item;
use super::key::{Key, Part};
use super::names::WINDOW_BOUNDS;
use super::nested::sort_key;
use super::rows::Rows;
use super::select::Selected;
use super::{Binder, BoundSelect, Persistent, Purpose, Target, invalid};
use crate::{Code, Error, Result, Span, ast};

impl Binder<'_> {
    pub(super) fn for_client(&self, query: &ast::Query) -> Result<BoundSelect> {
        let Selected { rows, mut items, sort_keys, .. } = self.query(query)?;
        let shown = items.len();
        let parts = rows.key.clone().filter(|_| rows.is_table()).map(Key::flattened);
        let is_key =
            |item: &Item| parts.iter().flatten().any(|part| part.equal.contains(&item.expr));
        let pull = self.purpose == Purpose::Pull;
        let key_marks = items.iter().map(|item| pull && !item.renamed && is_key(item)).collect();

        let mut place = |candidates: &[Expr], value: Expr| {
            items.iter().position(|item| candidates.contains(&item.expr)).unwrap_or_else(|| {
                items.push(hidden(value, query.span));
                items.len() - 1
            })
        };
        let order_by = sort_keys.into_iter().zip(&query.order_by).map(|(key, written)| {
            sort_key(place(std::slice::from_ref(&key.expr), key.expr.clone()), written)
        });
        let order_by = order_by.collect();
        let key = parts
            .map(|parts| parts.into_iter().map(|part| place(&part.equal, part.value)).collect());

        let plan = self.finish(self.project(rows, items, query.span)?);
        let for_client = |bound: &Option<ast::Spanned<u64>>| {
            bound.as_ref().filter(|_| !self.limits_in_plan(query)).map(|bound| bound.value)
        };
        let select = Select {
            fields: plan.fields[..shown].to_vec(),
            plan,
            key,
            push: !pull,
            start: self.settings.start(),
            order_by,
            offset: for_client(&query.offset).unwrap_or(0),
            limit: for_client(&query.limit),
        };
        Ok(BoundSelect { select, key_marks })
    }

    pub(super) fn for_target(&self, query: &ast::Query, target: Target) -> Result<Persistent> {
        let span = query.span;
        if let Some(bound) = query.limit.as_ref().or(query.offset.as_ref())
            && !self.limits_in_plan(query)
        {
            return Err(invalid(
                "a persistent query has no LIMIT or OFFSET without ORDER BY",
                bound.span,
            ));
        }
        let mut selected = self.query(query)?;

        if target == Target::Table {
            check_table(&selected.rows, query)?;
        }
        let (roles, window) = match target {
            Target::View => (view_roles(&selected), None),
            Target::Stream | Target::Table => {
                let window =
                    selected.rows.key.as_ref().and_then(|key| Some(key.window.as_ref()?.kind));
                (arrange_as_records(&mut selected, span), window)
            }
        };
        let Selected { rows, items, .. } = selected;
        check_columns(&items)?;
        let keeps_key = !rows.is_table() && rows.key.as_ref().is_some_and(|key| key.original);
        let plan = self.project(rows, items, span)?;
        let sources = plan.relations();
        if sources.is_empty() && target != Target::View {
            return Err(invalid("a persistent query needs a FROM clause", span));
        }
        Ok(Persistent { plan: self.finish(plan), roles, window, keeps_key, sources })
    }

    fn project(&self, mut rows: Rows, items: Vec<Item>, span: Span) -> Result<Plan> {
        let columns =
            items.into_iter().map(|item| (item.name, item.expr.contained(self.semantics)));
        let (names, mut exprs): (Vec<_>, Vec<_>) = columns.unzip();
        if !rows.is_table() && !self.purpose.writes_records() {
            // A record with a null value is no row.
            rows.then(Step::Filter(Expr::boolean(true)));
        }
        self.pin(&mut rows, &mut exprs, span)?;
        let mut plan = rows.plan.then(Step::Project(exprs));
        plan.fields.iter_mut().zip(names).for_each(|(field, name)| field.name = name);
        Ok(self.shared.close(plan))
    }
}

fn hidden(expr: Expr, span: Span) -> Item {
    Item { name: String::new(), expr, span, renamed: false }
}

fn check_table(rows: &Rows, query: &ast::Query) -> Result<()> {
    let panes = query.emit.as_ref().filter(|emit| has_panes(emit.value));
    if let Some(emit) = panes {
        Err(invalid("panes form a stream, not a table", emit.span).hint("Use CREATE STREAM."))
    } else if !rows.is_table() {
        Err(invalid("this query gives a stream, not a table", query.span)
            .hint("Use CREATE STREAM or CREATE MATERIALIZED VIEW, or add GROUP BY."))
    } else if rows.key.is_none() {
        Err(invalid("a table needs a key, and no columns tell this query's rows apart", query.span)
            .hint("Use CREATE MATERIALIZED VIEW."))
    } else {
        Ok(())
    }
}

fn check_columns(items: &[Item]) -> Result<()> {
    let mut names = HashSet::new();
    for Item { name, expr, span, .. } in items {
        if !names.insert(name) {
            return Err(Error::new(
                Code::DuplicateColumn,
                format!("two columns are named \"{name}\""),
            )
            .at(*span)
            .hint("Give one of them another name with AS."));
        }
        if expr.ty().contains(&|ty| *ty == Type::Null) {
            return Err(Error::new(
                Code::TypeMismatch,
                format!("the type of column \"{name}\" is unknown"),
            )
            .at(*span)
            .hint("State it with CAST, as in CAST(NULL AS STRING)."));
        }
    }
    Ok(())
}

fn view_roles(Selected { rows, items, .. }: &Selected) -> Vec<Role> {
    let mut roles = vec![Role::Value; items.len()];
    let parts =
        rows.key.clone().filter(|_| rows.is_table()).map(Key::flattened).unwrap_or_default();
    let place = |part: &Part| items.iter().position(|item| part.equal.contains(&item.expr));
    for place in parts.iter().map(place).collect::<Option<Vec<_>>>().unwrap_or_default() {
        roles[place] = Role::Key;
    }
    roles
}

/// Puts the key first and the window's bounds last, adding those that were not selected.
fn arrange_as_records(Selected { rows, items, namer, .. }: &mut Selected, span: Span) -> Vec<Role> {
    let key = rows.key.clone().unwrap_or(Key::new(Vec::new(), None));
    let mut taken: HashSet<_> = items.iter().map(|item| item.name.clone()).collect();
    taken.iter().for_each(|name| namer.reserve(name));
    let mut first_places = HashMap::new();
    for (place, item) in items.iter().enumerate() {
        first_places.entry(item.expr.clone()).or_insert(place);
    }

    let mut values: Vec<_> = items.drain(..).map(Some).collect();
    for part in key.parts {
        let selected =
            part.stand_ins.iter().find_map(|expr| values[*first_places.get(expr)?].take());
        let item = selected.unwrap_or_else(|| {
            let column = part.stand_ins.first().and_then(|expr| rows.scope.at(expr.as_column()?));
            let name = match column.map(|column| rows.scope.output_name(column)).or(part.name) {
                Some(name) if !taken.contains(&name) => name,
                stem => namer.or_numbered(stem.as_deref()),
            };
            namer.reserve(&name);
            taken.insert(name.clone());
            Item { name, ..hidden(part.value.clone(), span) }
        });
        items.push(Item { expr: part.value, ..item });
    }
    let mut roles = vec![Role::Key; items.len()];
    items.extend(values.into_iter().flatten());
    roles.resize(items.len(), Role::Value);
    if let Some(window) = key.window {
        for (name, bound) in WINDOW_BOUNDS.into_iter().zip([window.start, window.end]) {
            items.push(Item { name: name.to_owned(), ..hidden(bound, span) });
        }
        roles.extend([Role::WindowStart, Role::WindowEnd]);
    }
    roles
}
