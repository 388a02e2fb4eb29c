//! Where a dataflow's rows go: to a topic, a file or a client.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::Packer;
use freshet_dataflow::{Change, Chunk, DataflowId, Sink};
use freshet_plan::Relation;

use crate::runtime::committer::Target;
use crate::runtime::process::Process;
use crate::runtime::protocol::{Destination, Written};
use crate::runtime::record::{Part, RecordEncoder};
use crate::runtime::{Failure, Result};

/// What one worker's sinks have taken in the present epoch.
#[derive(Default)]
pub struct Outbox {
    pub output: Vec<(Target, Chunk)>,
    pub written: Vec<Written>,
    pub results: Vec<(DataflowId, Chunk)>,
}

enum Encoding {
    Record(RecordEncoder),
    Line(Part),
    Row,
}

struct Outlet {
    dataflow: DataflowId,
    encoding: Encoding,
    /// `None` for a client.
    target: Option<Target>,
    writers: Option<usize>,
    ordered: bool,
    outbox: Rc<RefCell<Outbox>>,
    process: Arc<Process>,
}

pub fn new(
    dataflow: DataflowId,
    destination: &Destination,
    outbox: &Rc<RefCell<Outbox>>,
    process: &Arc<Process>,
) -> Result<Box<dyn Sink>> {
    let (encoding, target, writers, ordered) = match destination {
        Destination::Topic { relation, partitions, ordered, origin } => (
            Encoding::Record(RecordEncoder::new(relation, *partitions, *origin, process)?),
            relation.topic().map(|topic| Target::Topic(topic.into())),
            Some(process.writing_workers()).filter(|&workers| workers < process.all_workers()),
            *ordered,
        ),
        Destination::File { relation } => (
            Encoding::Line(line_encoder(relation)?),
            Some(Target::File(relation.id)),
            Some(1),
            true,
        ),
        Destination::Client => (Encoding::Row, None, Some(1), true),
    };
    let (outbox, process) = (Rc::clone(outbox), Arc::clone(process));
    Ok(Box::new(Outlet { dataflow, encoding, target, writers, ordered, outbox, process }))
}

impl Sink for Outlet {
    fn encode(
        &mut self,
        change: &Change<'_>,
        out: &mut Vec<u8>,
    ) -> std::result::Result<Option<u32>, String> {
        match &mut self.encoding {
            Encoding::Record(encoder) => return encoder.encode(change, out).map(Some),
            Encoding::Line(encoder) if change.diff > 0 => {
                encoder.encode(change.row, out, &self.process)?;
                out.push(b'\n');
            }
            Encoding::Row if change.diff != 0 => {
                Packer::row(out).extend(change.row.iter().copied())
            }
            // Only a topic can hold a record with a null value.
            _ => return Ok(None),
        }
        Ok(Some(0))
    }

    fn writers(&self) -> Option<usize> {
        self.writers
    }

    fn is_ordered(&self) -> bool {
        self.ordered
    }

    fn write(&mut self, chunk: Chunk) {
        let outbox = &mut *self.outbox.borrow_mut();
        outbox.written.push(Written {
            dataflow: self.dataflow,
            rows: chunk.len() as u64,
            bytes: chunk.size() as u64,
        });
        match &self.target {
            Some(target) => outbox.output.push((target.clone(), chunk)),
            None => outbox.results.push((self.dataflow, chunk)),
        }
    }
}

fn line_encoder(relation: &Relation) -> Result<Part> {
    let storage = relation.storage.as_ref().expect("a relation with a file has storage");
    let encoder = freshet_formats::line_encoder(&storage.value).map_err(Failure::of)?;
    Ok(Part::new(encoder, (0..relation.fields.len()).collect()))
}
