//! A collection that several operators of one dataflow read. State: none.

use freshet_plan::{LocalId, Plan};

use crate::collection::Collection;
use crate::lower::Lowering;
use crate::scan::Pick;

impl<'s> Lowering<'s, '_> {
    pub fn share(&mut self, id: LocalId, value: &Plan, body: &Plan) -> Collection<'s> {
        let mut shared = self.lower(value);
        // An arrangement is worth more to its readers than running its steps once would be.
        if shared.index.is_none() {
            shared = self.flatten(shared, &value.fields);
        }
        self.locals.push((id, shared));
        let result = self.lower(body);
        self.locals.pop();
        result
    }

    pub fn read_local(&mut self, id: LocalId, columns: &[usize]) -> Collection<'s> {
        let local = self.locals.iter_mut().rfind(|(other, _)| *other == id);
        let (_, shared) = local.expect("a Let above each of its readers");
        let mut reader = shared.clone();
        // The first reader reports the rows that fail the value's own steps.
        shared.program = shared.program.inherit();
        reader.program.pick(columns.iter().copied().map(Pick::Column));
        reader
    }
}
