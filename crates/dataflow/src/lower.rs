//! From a plan to operators.

use std::collections::HashMap;
use std::rc::Rc;

use freshet_expr::Expr;
use freshet_plan::{Column, Kind, LocalId, Node, Plan, RelationId, Step};
use timely::dataflow::Scope;

use crate::collection::{Collection, Index};
use crate::dataflows::{Catalog, Table};
use crate::scan::{Op, Pick, Program, Scan};
use crate::stage::{Site, worker_of};
use crate::tap::Inlet;
use crate::time::Gate;
use crate::trace::Arrangement;

/// One dataflow, while one worker builds it.
pub struct Lowering<'s, 'c> {
    pub scope: Scope<'s, u64>,
    pub first_epoch: u64,
    pub site: Rc<Site>,
    pub catalog: &'c mut Catalog,
    /// Indexes of other relations that the dataflow needs are made for all to share.
    pub shares_indexes: bool,
    /// It takes up the state of an earlier dataflow, or a stored one.
    pub resumes: bool,
    pub is_restored: bool,
    /// Columns that could not be decoded are kept, for the readers of the result to refuse.
    pub keeps_invalid: bool,
    /// The inlets of the plan's [`Node::Records`].
    pub records: HashMap<*const Plan, Rc<Inlet>>,
    /// The values of the [`Node::Let`]s around the node at hand, innermost last.
    pub locals: Vec<(LocalId, Collection<'s>)>,
    pub inlets: Vec<Rc<Inlet>>,
    pub indexes: Vec<Rc<Table>>,
}

impl<'s> Lowering<'s, '_> {
    pub fn lower(&mut self, plan: &Plan) -> Collection<'s> {
        let reader = self.site.meters.enter(plan);
        let collection = self.lower_node(plan);
        self.site.meters.return_to(reader);
        collection
    }

    fn lower_node(&mut self, plan: &Plan) -> Collection<'s> {
        match &plan.node {
            Node::Records { relation, columns, .. } => self.records(plan, *relation, columns),
            Node::Table { relation, columns } => {
                let table = Rc::clone(&self.catalog.tables[relation]);
                self.read_table(&table, columns)
            }
            Node::Values { rows } => self.values(rows, &plan.fields),
            Node::Map { input, steps } => {
                let input = self.lower(input);
                self.map(input, steps, plan)
            }
            Node::Upsert { input, key, ttl } => self.upsert(input, key, *ttl),
            Node::Changes { input, key } => self.changes(input, key),
            Node::Aggregate(aggregate)
                if aggregate.window.is_some() || plan.kind() == Kind::Stream =>
            {
                self.window(aggregate, &plan.fields)
            }
            Node::Aggregate(aggregate) => self.aggregate(aggregate, &plan.fields),
            Node::Join(join) => self.join(join, &plan.fields),
            Node::StreamJoin(join) => self.stream_join(join, &plan.fields),
            Node::LookupJoin(join) => self.lookup_join(join, &plan.fields),
            Node::Union { inputs } => self.union(inputs, &plan.fields),
            Node::TopK(top) => self.top_k(top),
            Node::First { input, key, by } => self.first(input, key, *by),
            Node::Process(process) => self.process(process, &plan.fields),
            Node::Over(over) => self.over(over),
            Node::During { input, from, until } => self.during(input, from, until),
            Node::Let { id, value, body } => self.share(*id, value, body),
            Node::Local { id, columns, .. } => self.read_local(*id, columns),
            Node::Recursive(recursive) => self.recursive(recursive, &plan.fields),
        }
    }

    pub fn scan(&self, program: Program) -> Scan {
        Scan::new(program, &self.site)
    }

    /// All lasting state is kept in arrangements from here, and all held rows in gates.
    pub fn arrangement(&mut self) -> Arrangement {
        self.site.arrangement()
    }

    pub fn gate(&mut self) -> Gate {
        self.site.gate(&|hash| worker_of(hash, self.scope.peers()) == self.scope.index())
    }

    fn map(&mut self, mut input: Collection<'s>, steps: &[Step], plan: &Plan) -> Collection<'s> {
        input.program.extend(steps);
        // One arranged row may now give several, which its key does not tell apart.
        if input.index.is_some() && steps.iter().any(|step| matches!(step, Step::Unnest(_))) {
            return self.flatten(input, &plan.fields);
        }
        input
    }

    fn records(&mut self, plan: &Plan, relation: RelationId, columns: &[Column]) -> Collection<'s> {
        let (edge, clock) = self.import(Rc::clone(&self.records[&std::ptr::from_ref(plan)]));
        let mut program = Program::new(&self.catalog.fields[&relation], false);
        program.pick(columns.iter().map(|column| match column {
            Column::Field(field) => Pick::Column(*field),
            Column::Time => Pick::Time,
            Column::Partition => Pick::Partition,
            Column::Offset => Pick::Offset,
        }));
        program.ops.extend((!self.keeps_invalid).then_some(Op::RequireValid));
        Collection { edge, program, clock, index: None }
    }

    pub fn import_table(&mut self, table: &Table) -> Collection<'s> {
        let inlet = Inlet::of_table(
            table.index.arrangement.clone(),
            self.site.lag(&table.index.arrangement),
            self.is_restored,
        );
        table.tap.attach(&inlet);
        let (edge, clock) = self.import(Rc::clone(&inlet));
        let index = Index { inlet: Some(inlet), ..table.index.clone() };
        Collection { edge, program: table.program.inherit(), clock, index: Some(index) }
    }

    fn read_table(&mut self, table: &Table, columns: &[Column]) -> Collection<'s> {
        let mut collection = self.import_table(table);
        collection.program.read(table.fields.len(), columns);
        collection
    }

    /// The plan's rows, arranged by `key`: in the arrangement that they have already, in a shared
    /// index of the table that they come from, or else in one of their own.
    pub fn arranged_by(&mut self, plan: &Plan, key: &[Expr]) -> Collection<'s> {
        let (base, steps) = match &plan.node {
            Node::Map { input, steps } => (&**input, &steps[..]),
            _ => (plan, &[][..]),
        };
        if let Node::Table { relation, columns } = &base.node
            && let Some(fields) = key_fields(columns, steps, key)
            && let Some(index) = self.catalog.index(*relation, fields, self.shares_indexes)
        {
            let mut collection = self.read_table(&index, columns);
            collection.program.extend(steps);
            self.indexes.push(index);
            return collection;
        }
        let collection = self.lower(plan);
        if collection.is_arranged_by(key) {
            return collection;
        }
        self.arrange(collection, &plan.fields, key, false)
    }
}

/// The table's fields that the key is a plain copy of, if it is.
fn key_fields(columns: &[Column], steps: &[Step], key: &[Expr]) -> Option<Vec<usize>> {
    let mut program = Program::new(&[], false);
    program.extend(steps);
    let field = |expr: &Expr| match columns[program.origin(expr.as_column()?)?] {
        Column::Field(field) => Some(field),
        _ => None,
    };
    key.iter().map(field).collect()
}
