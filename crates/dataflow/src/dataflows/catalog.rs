//! What dataflows offer each other: tables, and indexes of them.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::Field;
use freshet_plan::RelationId;

use super::{Dataflow, DataflowId};
use crate::collection::Index;
use crate::operators::arrange::{columns, layout};
use crate::scan::Program;
use crate::tap::Tap;
use crate::trace::Arrangement;

/// An arrangement that other dataflows import.
pub struct Table {
    /// The dataflow that maintains the relation.
    pub owner: DataflowId,
    pub index: Index,
    pub program: Arc<Program>,
    pub fields: Vec<Field>,
    pub tap: Tap,
}

#[derive(Default)]
pub struct Catalog {
    pub fields: HashMap<RelationId, Vec<Field>>,
    /// Those that the dataflow which is being built reads.
    pub tables: HashMap<RelationId, Rc<Table>>,
    /// They are not saved, since they follow from their tables.
    pub(super) indexes: BTreeMap<(DataflowId, Vec<usize>), SharedIndex>,
    /// Closes each epoch for inputs that never change.
    pub ticks: Tap,
}

pub(super) struct SharedIndex {
    pub base: Rc<Table>,
    pub table: Rc<Table>,
    /// `None` until the dataflow that asked for the index has been built.
    pub dataflow: Option<Dataflow>,
}

impl Catalog {
    /// The relation arranged by these fields, if it is already or if `create` is set.
    pub fn index(
        &mut self,
        relation: RelationId,
        key: Vec<usize>,
        create: bool,
    ) -> Option<Rc<Table>> {
        let table = &self.tables[&relation];
        if key.iter().map(|&field| table.program.origin(field)).eq((0..table.index.key).map(Some)) {
            return Some(Rc::clone(table));
        }
        let name = (table.owner, key);
        if create && !self.indexes.contains_key(&name) {
            let key = columns(&table.fields, &name.1);
            let program = Arc::new(layout(&table.fields, &key).1);
            let index = Index {
                arrangement: Arrangement::new(false),
                key: key.len(),
                identity: None,
                inlet: None,
            };
            let (base, fields) = (Rc::clone(table), table.fields.clone());
            let table =
                Rc::new(Table { owner: base.owner, index, program, fields, tap: Tap::default() });
            self.indexes.insert(name.clone(), SharedIndex { base, table, dataflow: None });
        }
        self.indexes.get(&name).map(|index| Rc::clone(&index.table))
    }
}
