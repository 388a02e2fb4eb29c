//! The end of a dataflow: rows go to a [`Sink`], and on to the dataflows that read them.
//!
//! Rows are encoded on the worker that made them. Only if their order matters, or if another worker
//! owns their partition, do they then move, as encoded bytes.

use std::cell::RefCell;
use std::rc::Rc;

use freshet_data::Datum;

use super::changes::ChangeScan;
use crate::collection::Collection;
use crate::fault::Cause;
use crate::lower::Lowering;
use crate::rows::{Chunk, Rows, Stamp, in_position_order};
use crate::scan::{Rejection, Update};
use crate::stage::{Edge, Epoch, Operator, Output, Site};
use crate::tap::Tap;
use crate::time::{Clock, Gate};

/// A row to be written.
pub struct Change<'a> {
    pub row: &'a [Datum<'a>],
    /// Negative if a table's row is gone, and zero if a stream's record has a null value.
    pub diff: i64,
    pub stamp: &'a Stamp,
}

/// One worker's way out of a dataflow.
pub trait Sink {
    /// Appends the encoded row, and tells its partition; `None` if it is not to be written.
    fn encode(&mut self, change: &Change<'_>, out: &mut Vec<u8>) -> Result<Option<u32>, String>;

    /// The workers that may write, if not all may: the first this many.
    fn writers(&self) -> Option<usize>;

    /// Whether a stream's rows must be put in position order.
    fn is_ordered(&self) -> bool;

    /// Takes encoded rows. Each keeps its diff, and has its partition as its hash.
    fn write(&mut self, chunk: Chunk);
}

type Shared = Rc<RefCell<Box<dyn Sink>>>;

struct Encode {
    scan: ChangeScan,
    sink: Option<Shared>,
    /// Over how many workers the partitions are spread. With `None`, rows stay where they are.
    writers: Option<usize>,
    buffer: Vec<u8>,
    tap: Tap,
    /// The chunks are an arrangement's batches, which the tap's readers take as they are.
    arranged: bool,
    clock: Clock,
}

impl Operator for Encode {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        if self.arranged {
            self.tap.send(&chunk);
        }
        let mut published = (!self.arranged && self.tap.has_readers()).then(Rows::default);
        let mut sink = self.sink.as_ref().map(|sink| sink.borrow_mut());
        self.scan.each(&chunk, |Update { row, diff, stamp, headers }| {
            if let Some(sink) = &mut sink {
                self.buffer.clear();
                let encoded = sink.encode(&Change { row, diff, stamp }, &mut self.buffer);
                let encoded = encoded.map_err(|reason| Rejection(Cause::Unwritable, reason))?;
                if let Some(partition) = encoded {
                    let rows = match self.writers {
                        Some(writers) => out.rows_for(partition as usize % writers),
                        None => out.rows(),
                    };
                    rows.packed.push_parts(partition, &[], &self.buffer, diff);
                    rows.stamp(stamp, headers);
                }
            }
            if let Some(rows) = &mut published {
                rows.push(row, diff, stamp, headers);
            }
            Ok(())
        });
        // Chunks that each cover one stretch of a file can be put in order without a copy.
        out.flush();
        if let Some(rows) = published {
            self.tap.send(&rows.into());
        }
    }

    fn finish(&mut self, epoch: Epoch, _out: &mut Output) {
        self.tap.close(epoch.number, self.clock.mark());
    }
}

struct Write {
    sink: Shared,
    order: Option<(Gate, Clock)>,
    site: Rc<Site>,
}

impl Write {
    fn write(&self, chunk: Chunk) {
        if !self.site.is_shadow.get() {
            self.sink.borrow_mut().write(chunk);
        }
    }
}

impl Operator for Write {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        match &mut self.order {
            Some((gate, _)) => gate.push(chunk),
            None => self.write(chunk),
        }
    }

    fn finish(&mut self, _epoch: Epoch, _out: &mut Output) {
        if let Some((gate, clock)) = &mut self.order {
            for chunk in in_position_order(gate.release(clock.mark().unread)) {
                self.write(chunk);
            }
        }
    }
}

impl<'s> Lowering<'s, '_> {
    /// A table must be arranged. Its steps run here even with no sink, since this is where their
    /// failures are reported.
    pub fn sink(
        &mut self,
        input: Collection<'s>,
        sink: Option<Box<dyn Sink>>,
        tap: Tap,
    ) -> Edge<'s> {
        let arranged = input.index.is_some();
        let ordered = !arranged && sink.as_ref().is_some_and(|sink| sink.is_ordered());
        let writers = sink.as_ref().and_then(|sink| sink.writers());
        let writers = writers.or(ordered.then(|| self.scope.peers()));
        let sink = sink.map(|sink| Rc::new(RefCell::new(sink)));
        let scan =
            ChangeScan::new(self.scan(input.program).with_null_values(), input.index.as_ref());
        let clock = input.clock.clone();
        let encode =
            Encode { scan, sink: sink.clone(), writers, buffer: Vec::new(), tap, arranged, clock };
        let edge = self.stage("Encode", vec![input.edge], Box::new(encode));
        let Some(sink) = sink else { return edge };
        let is_own = |partition| {
            writers.is_some_and(|writers| partition as usize % writers == self.scope.index())
        };
        let order = ordered.then(|| (self.site.gate(&is_own), input.clock));
        let edge = Edge { routed: writers.is_some(), ..edge };
        self.stage(
            "Write",
            vec![edge],
            Box::new(Write { sink, order, site: Rc::clone(&self.site) }),
        )
    }
}
