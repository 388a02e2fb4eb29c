//! Recursion, on differential's iteration.
//!
//! Invariant: the output is the fixed point for the inputs as they stand or, once its [`limits`] have
//! been passed, what it was before that epoch. Its rows have no event time.
//! State: the arranged inputs and output. Differential's own traces of the [`rounds`] follow from
//! those inputs, which are fed to it whole in the dataflow's first epoch.

mod limits;
mod rounds;

use std::rc::Rc;

use freshet_data::{Field, Packer, hash_key};
use freshet_plan::{Plan, Recursive};
use limits::Limits;
use rounds::Body;

use super::arrange::commit;
use crate::collection::{Collection, Index};
use crate::lower::Lowering;
use crate::rows::{Chunk, Rows};
use crate::scan::{Program, Scan};
use crate::stage::{Edge, Epoch, Operator, Output};
use crate::time::Clock;
use crate::trace::Arrangement;

/// Packs an input's rows as keys, so that equal rows have equal bytes.
struct Feed {
    scan: Scan,
    /// Until its earlier rows have been fed.
    index: Option<Index>,
}

impl Operator for Feed {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        self.scan.each(&chunk, |update| {
            let rows = &mut out.rows().packed;
            Packer::key(rows.buffer()).extend(update.row.iter().copied());
            rows.seal(0, 0, update.diff);
            Ok(())
        });
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        if let Some(index) = self.index.take() {
            let packed = index.before(epoch.number).rows();
            self.receive(0, Chunk { packed, ..Chunk::default() }, out);
        }
    }
}

/// Sends each resulting row to its worker or, after a failure, a row with no count to every worker.
struct Gather {
    limits: Rc<Limits>,
    workers: usize,
}

impl Operator for Gather {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        for row in (0..chunk.len()).map(|index| chunk.get(index)) {
            let hash = hash_key(row.bytes);
            let rows = &mut out.rows_by_hash(hash).packed;
            rows.buffer().extend_from_slice(row.bytes);
            Packer::row(rows.buffer()).int(0);
            rows.seal(hash, row.bytes.len(), row.diff);
        }
    }

    fn finish(&mut self, _epoch: Epoch, out: &mut Output) {
        if self.limits.are_passed() {
            (0..self.workers).for_each(|worker| out.rows_for(worker).packed.seal(0, 0, 0));
        }
    }
}

struct Settle {
    arrangement: Arrangement,
    /// The rounds have given their whole result once, and now give its changes.
    has_begun: bool,
    chunks: Vec<Chunk>,
}

impl Operator for Settle {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.chunks.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let mut chunks = std::mem::take(&mut self.chunks);
        if chunks.iter().any(|chunk| chunk.get(chunk.len() - 1).diff == 0) {
            return;
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            let packed = self.arrangement.snapshot().rows().negated().into();
            chunks.push(Chunk { packed, ..Chunk::default() });
        }
        commit(&self.arrangement, epoch, Rows::concat(chunks).consolidated(), out);
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn recursive(&mut self, recursive: &Recursive, fields: &[Field]) -> Collection<'s> {
        let mut clocks = Vec::new();
        let site = Rc::clone(&self.site);
        let mut feed = |plan: &Plan| self.feed(plan, &mut clocks);
        let base = Body::Outer(feed(&recursive.base));
        let body = Body::Union(vec![
            base,
            Body::new(&recursive.step, recursive.id, fields, &site, &mut feed),
        ]);
        let limits = Rc::new(Limits::new(recursive, &site));
        let result = rounds::iterate(self.scope, body, recursive.distinct, &limits, &site);

        let gather = Gather { limits, workers: self.scope.peers() };
        let rows = self.stage("Gather", vec![result], Box::new(gather)).routed();
        let arrangement = self.arrangement();
        let settle =
            Settle { arrangement: arrangement.clone(), has_begun: false, chunks: Vec::new() };
        let edge = self.stage("Settle", vec![rows], Box::new(settle));
        let (key, program) = (fields.len(), Program::new(fields, true));
        let index =
            Index { arrangement, key, identity: recursive.distinct.then_some(key), inlet: None };
        Collection { edge, program, clock: Clock::all(clocks), index: Some(index) }
    }

    fn feed(&mut self, plan: &Plan, clocks: &mut Vec<Clock>) -> Edge<'s> {
        let input = self.lower(plan);
        let Collection { edge, program, clock, index } = self.identify(input, &plan.fields, None);
        clocks.push(clock);
        self.stage("Feed", vec![edge], Box::new(Feed { scan: self.scan(program), index }))
    }
}
