//! Operators with no state: constant rows, unions, and running a program by itself.

use freshet_data::{Field, Position, Value};
use freshet_plan::Plan;
use timely::dataflow::operators::Concatenate;

use crate::collection::Collection;
use crate::lower::Lowering;
use crate::rows::{Chunk, Rows, Stamp};
use crate::scan::{Program, Scan, Update};
use crate::stage::{Edge, Operator, Output};
use crate::tap::Inlet;
use crate::time::Clock;

struct Flatten(Scan);

impl Operator for Flatten {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        self.0.each(&chunk, |Update { row, diff, stamp, headers }| {
            out.rows().push(row, diff, stamp, headers);
            Ok(())
        });
    }
}

impl<'s> Lowering<'s, '_> {
    /// Unkeyed, stamped rows that need no program.
    pub fn plain(&self, edge: Edge<'s>, fields: &[Field], clock: Clock) -> Collection<'s> {
        Collection { edge, program: Program::new(fields, false), clock, index: None }
    }

    /// Runs the collection's program and packs its results.
    pub fn flatten(&self, input: Collection<'s>, fields: &[Field]) -> Collection<'s> {
        if input.program.ops.is_empty() && !input.program.timed {
            return input;
        }
        let scan = self.scan(input.program).with_null_values();
        self.plain(
            self.stage("Map", vec![input.edge], Box::new(Flatten(scan))),
            fields,
            input.clock,
        )
    }

    pub fn union(&mut self, inputs: &[Plan], fields: &[Field]) -> Collection<'s> {
        let mut flat = |input| {
            let collection = self.lower(input);
            let flat = self.flatten(collection, fields);
            (flat.edge.stream, flat.clock)
        };
        let (streams, clocks): (Vec<_>, Vec<_>) = inputs.iter().map(&mut flat).unzip();
        let edge = Edge { stream: self.scope.concatenate(streams), routed: false };
        self.plain(edge, fields, Clock::all(clocks))
    }

    pub fn values(&mut self, values: &[Vec<Value>], fields: &[Field]) -> Collection<'s> {
        let inlet = Inlet::new();
        self.catalog.ticks.attach(&inlet);
        if self.scope.index() == 0 && !self.resumes {
            let mut rows = Rows::default();
            for (values, offset) in values.iter().zip(0..) {
                let row: Vec<_> = values.iter().map(Value::datum).collect();
                let position = Position { offset, ..Position::MIN };
                rows.push(&row, 1, &Stamp { position, time: 0, ..Stamp::NONE }, &[]);
            }
            inlet.send(rows.into());
        }
        let (edge, clock) = self.import(inlet);
        self.plain(edge, fields, clock)
    }
}
