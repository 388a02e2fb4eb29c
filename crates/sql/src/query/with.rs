//! `WITH` and `WITH RECURSIVE`.

use std::collections::HashMap;

use freshet_data::Field;
use freshet_plan::{Kind, Node, Plan, Recursive};

use super::decorrelate::has_parameters;
use super::nested::Derived;
use super::select::Selected;
use super::sets::{common_fields, converted};
use super::{Binder, invalid, unsupported};
use crate::ast::{self, CommonTable, Ident, QueryBody, SetOp};
use crate::{Code, Error, Result};

/// The tables of one `WITH` clause.
pub(super) struct CommonTables<'a> {
    tables: HashMap<&'a str, Derived>,
    /// How many subqueries enclose the clause.
    depth: usize,
    parent: Option<&'a CommonTables<'a>>,
}

impl Binder<'_> {
    pub(super) fn with(&self, with: &ast::With, query: &ast::Query) -> Result<Selected> {
        let mut common = self.no_tables();
        for table in &with.tables {
            let Ident { name, span, .. } = &table.alias.name;
            let binder = Binder { common: Some(&common), nested: true, ..self.clone() };
            let recursive = if with.recursive { binder.recursive(table)? } else { None };
            let mut derived = recursive.map_or_else(|| binder.derived(&table.query), Ok)?;
            derived.rename(&table.alias.columns)?;
            derived.plan = self.share(derived.plan, *span)?;
            if common.tables.insert(name, derived).is_some() {
                let message = format!("WITH has two tables named \"{name}\"");
                return Err(Error::new(Code::AlreadyExists, message).at(*span));
            }
        }
        Binder { common: Some(&common), ..self.clone() }.ordered(query)
    }

    pub(super) fn is_common_table(&self, name: &Ident) -> bool {
        self.clause_of(name).is_some()
    }

    pub(super) fn common_table(&self, name: &Ident) -> Result<Option<Derived>> {
        let Some(clause) = self.clause_of(name) else { return Ok(None) };
        let table = &clause.tables[name.name.as_str()];
        let mut plan = self.shared.copy(&table.plan, name.span)?;
        if clause.depth != self.depth() && has_parameters(&mut plan) {
            return Err(unsupported("reading a correlated WITH table in a subquery", name.span));
        }
        Ok(Some(Derived { plan, key: table.key.clone(), ..*table }))
    }

    fn clause_of(&self, name: &Ident) -> Option<&CommonTables<'_>> {
        std::iter::successors(self.common, |clause| clause.parent)
            .find(|clause| clause.tables.contains_key(name.name.as_str()))
    }

    fn no_tables(&self) -> CommonTables<'_> {
        CommonTables { tables: HashMap::new(), depth: self.depth(), parent: self.common }
    }

    /// `None` unless the table is a union whose last query reads the table itself.
    fn recursive(&self, table: &CommonTable) -> Result<Option<Derived>> {
        let (query, name) = (&table.query, &table.alias.name);
        let QueryBody::SetOperation { op, all, left, right } = &query.body else { return Ok(None) };
        if op.value != SetOp::Union || query.with.is_some() {
            return Ok(None);
        }
        let id = self.shared.next_id();
        let mut binder = Binder { relational: true, ..self.clone() };
        let mut base = binder.operand(left, query.span)?;
        base.rename(&table.alias.columns)?;
        let base = base.visible();
        binder.recursions.push(id);
        let bind_step = |fields: &[Field]| {
            let node = Node::Local { id, columns: (0..fields.len()).collect(), kind: Kind::Table };
            let mut own = self.no_tables();
            own.tables.insert(&name.name, Derived::new(Plan { node, fields: fields.to_vec() }));
            let step = Binder { common: Some(&own), ..binder.clone() }.operand(right, query.span);
            step.map(Derived::visible)
        };

        let mut step = bind_step(&base.fields)?;
        if !step.reads_local(id) {
            return Ok(None);
        }
        // The step may widen the types once. What it makes of the wider ones is cast back to them.
        let fields = common_fields(&base.fields, &step.fields, op.span)?;
        if fields != base.fields {
            step = bind_step(&fields)?;
        }
        if !step.is_linear_in(id) {
            let message =
                format!("the recursive query may only filter, project and join \"{name}\"");
            return Err(invalid(message, op.span).hint(
                "Read it once, and not under an aggregate, DISTINCT, LIMIT, a subquery or the \
                 optional side of an outer join.",
            ));
        }
        if is_volatile(&mut step) {
            return Err(invalid(
                "a recursive query cannot depend on the clock or on chance",
                op.span,
            ));
        }
        if !query.order_by.is_empty() || query.limit.is_some() || query.offset.is_some() {
            return Err(unsupported("ORDER BY or LIMIT on a recursive union", query.span));
        }
        let recursive = Recursive {
            id,
            name: name.name.clone(),
            base: converted(base, &fields, op.span)?,
            step: converted(step, &fields, op.span)?,
            distinct: !all,
            max_rounds: Recursive::MAX_ROUNDS,
            max_rows: Recursive::MAX_ROWS,
        };
        Ok(Some(Derived::new(Plan { node: Node::Recursive(Box::new(recursive)), fields })))
    }
}

fn is_volatile(plan: &mut Plan) -> bool {
    plan.exprs_mut().iter().any(|expr| !expr.is_deterministic())
        || plan.inputs_mut().into_iter().any(is_volatile)
}
