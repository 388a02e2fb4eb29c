//! A query as the input of another.

use freshet_data::Field;
use freshet_expr::Expr;
use freshet_plan::{Node, Plan, Ranking, SortKey, Step, TopK};

use super::items::Item;
use super::key::{Key, Part};
use super::names::ROWTIME;
use super::rows::Rows;
use super::scope::{Class, Named, Scope};
use super::select::Selected;
use super::{Binder, Purpose, Target, build, invalid};
use crate::ast::{self, Alias, Ident};
use crate::{Result, Span};

/// A finished query. Its plan has the `shown` columns, then any others that its key needs.
#[derive(Clone)]
pub(super) struct Derived {
    pub plan: Plan,
    pub shown: usize,
    pub key: Option<Key>,
    /// The place of the `ROWTIME` of its one source, if it is carried along.
    pub time: Option<usize>,
}

impl Derived {
    pub fn new(plan: Plan) -> Self {
        Self { shown: plan.fields.len(), plan, key: None, time: None }
    }

    pub fn fields(&self) -> &[Field] {
        &self.plan.fields[..self.shown]
    }

    /// The plan with the shown columns alone.
    pub fn visible(self) -> Plan {
        if self.shown == self.plan.fields.len() {
            return self.plan;
        }
        let (fields, mut columns) = (self.fields().to_vec(), self.plan.columns());
        columns.truncate(self.shown);
        build::reshaped(self.plan, columns, &fields)
    }

    pub fn rename(&mut self, names: &[Ident]) -> Result<()> {
        if let Some(extra) = names.get(self.shown) {
            let message = format!("{} names for {} columns", names.len(), self.shown);
            return Err(invalid(message, extra.span));
        }
        let fields = self.plan.fields.iter_mut();
        fields.zip(names).for_each(|(field, name)| field.name.clone_from(&name.name));
        Ok(())
    }

    /// As a source called `alias`, or by a name that no query can spell.
    pub fn into_rows(mut self, alias: Option<&Alias>, span: Span) -> Result<Rows> {
        alias.map(|alias| self.rename(&alias.columns)).transpose()?;
        let mut scope = match alias {
            Some(alias) => Scope::of_source(alias.name.clone()),
            None => Scope::of_source(Ident { name: String::new(), quoted: true, span }),
        };
        let source = Some(scope.sources()[0].name.clone());
        for (index, Field { name, ty }) in self.fields().iter().cloned().enumerate() {
            scope.add(Named { source: source.clone(), name, class: Class::Value, index, ty });
        }
        if let Some(index) = self.time.filter(|_| !scope.has(ROWTIME)) {
            let (name, ty) = (ROWTIME.to_owned(), self.plan.fields[index].ty.clone());
            scope.add(Named { source, name, class: Class::Pseudo, index, ty });
        }
        Ok(Rows { plan: self.plan, scope, key: self.key })
    }
}

impl Binder<'_> {
    pub(super) fn derived(&self, query: &ast::Query) -> Result<Derived> {
        let binder = Binder { nested: true, ..self.clone() };
        binder.derive(binder.query(query)?, query.span)
    }

    /// Applies the last projection, and carries the key through it.
    pub(super) fn derive(&self, selected: Selected, span: Span) -> Result<Derived> {
        let Selected { mut rows, items, .. } = selected;
        let mut fields: Vec<_> =
            items.iter().map(|item| Field::new(&*item.name, item.expr.ty().clone())).collect();
        let mut exprs: Vec<_> = items.into_iter().map(|item| item.expr).collect();
        let shown = exprs.len();
        if !rows.is_table() {
            // A record with a null value is no row.
            rows.then(Step::Filter(Expr::boolean(true)));
        }
        self.pin(&mut rows, &mut exprs, span)?;

        let time = rows.scope.columns().iter().find(|column| column.name == ROWTIME);
        let time =
            time.filter(|_| !rows.scope.is_join()).map(|time| carry(&mut exprs, time.expr()));
        let mut key = rows.key;
        for part in key.iter_mut().flat_map(|key| &mut key.parts) {
            let own = part.value.as_column().and_then(|index| rows.scope.at(index));
            let name = part.name.take().or(own.map(|column| column.name.clone()));
            let places = (0..shown).filter(|&place| part.equal.contains(&exprs[place]));
            let mut places: Vec<_> = places.collect();
            if places.is_empty() {
                places.push(carry(&mut exprs, part.value.clone()));
            }
            let equal: Vec<_> = places
                .iter()
                .map(|&place| Expr::column(place, exprs[place].ty().clone()))
                .collect();
            *part = Part { value: equal[0].clone(), stand_ins: equal.clone(), equal, name };
        }
        for window in key.iter_mut().flat_map(|key| &mut key.window) {
            for bound in [&mut window.start, &mut window.end] {
                *bound = Expr::column(carry(&mut exprs, bound.clone()), bound.ty().clone());
            }
        }
        fields.truncate(shown);
        let exprs = exprs.into_iter().map(|expr| expr.contained(self.semantics)).collect();
        let plan = build::reshaped(rows.plan, exprs, &fields);
        self.shared.check_height(&plan, span)?;
        Ok(Derived { plan, shown, key, time })
    }

    /// `ORDER BY … LIMIT` as an operator, which leaves the result no order of its own.
    pub(super) fn keep_first(&self, selected: &mut Selected, query: &ast::Query) -> Result<()> {
        let mut sort_keys: Vec<Item> = std::mem::take(&mut selected.sort_keys);
        let (limit, offset) = (query.limit.as_ref(), query.offset.as_ref());
        // A view has no order, but a panel that is planned as one shows its rows in order.
        let is_shown = !self.nested && self.purpose == Purpose::Persistent(Target::View);
        if limit.or(offset).is_none() {
            selected.sort_keys.extend(sort_keys.into_iter().filter(|_| is_shown));
            return Ok(());
        }
        let rows = &mut selected.rows;
        self.pin(rows, sort_keys.iter_mut().map(|key| &mut key.expr), query.span)?;
        let places = rows.compute(sort_keys.iter_mut().map(|key| &mut key.expr));
        let order = places.into_iter().zip(&query.order_by);
        let order = order.map(|(column, written)| sort_key(column, written)).collect();
        rows.wrap(|input| {
            Node::TopK(Box::new(TopK {
                input: *input,
                partition: Vec::new(),
                order,
                ranking: Ranking::RowNumber,
                offset: offset.map_or(0, |offset| offset.value),
                limit: limit.map_or(u64::MAX, |limit| limit.value),
                shows_rank: false,
                only_grows: false,
            }))
        });
        selected.sort_keys.extend(sort_keys.into_iter().filter(|_| is_shown));
        Ok(())
    }
}

pub(super) fn sort_key(column: usize, written: &ast::OrderItem) -> SortKey {
    // NULL is greater than any value.
    let nulls_first = written.nulls_first.unwrap_or(written.descending);
    SortKey { column, descending: written.descending, nulls_first }
}

/// The place of `value` among `exprs`, which it joins if need be.
fn carry(exprs: &mut Vec<Expr>, value: Expr) -> usize {
    exprs.iter().position(|expr| *expr == value).unwrap_or_else(|| {
        exprs.push(value);
        exprs.len() - 1
    })
}
