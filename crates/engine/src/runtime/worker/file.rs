//! One worker's pieces of a cursor on files.
//!
//! A row's position holds the highest event time before it in its file, which other workers may
//! have read. Rows that have a time column therefore wait until the epoch is closed.

use std::path::PathBuf;
use std::sync::Arc;

use freshet_data::Packer;
use freshet_dataflow::{Chunk, Rows};
use freshet_formats::debezium::Effect;
use freshet_plan::Relation;

use super::Reading;
use super::decode::Part;
use super::stamping::{Arrival, Stamper, with_required_fields};
use crate::runtime::protocol::Piece;
use crate::runtime::source_file::{SourceFile, location};
use crate::runtime::{Failure, Result};

pub struct FileCursor {
    relation: Arc<Relation>,
    paths: Vec<PathBuf>,
    wanted: Vec<usize>,
    stamper: Option<Stamper>,
    /// The file that was read last.
    current: Option<Current>,
    buffer: Vec<u8>,
    /// Each with the index of its piece.
    waiting: Vec<(usize, Rows)>,
}

struct Current {
    partition: u32,
    file: Arc<SourceFile>,
    decoder: Part,
}

impl FileCursor {
    pub fn new(relation: &Arc<Relation>, paths: &[PathBuf]) -> Self {
        Self {
            relation: Arc::clone(relation),
            paths: paths.to_vec(),
            wanted: Vec::new(),
            stamper: None,
            current: None,
            buffer: Vec::new(),
            waiting: Vec::new(),
        }
    }

    pub fn decode(&mut self, fields: &[usize]) {
        self.wanted = with_required_fields(&self.relation, fields);
        (self.stamper, self.current) = (None, None);
    }

    /// Reads every `workers`th piece. `time` is for rows that state none.
    pub fn read(
        &mut self,
        pieces: &[Piece],
        (worker, workers): (usize, usize),
        time: i64,
        reading: &mut Reading<'_>,
    ) -> Result<()> {
        let stamper = match &mut self.stamper {
            Some(stamper) => stamper,
            empty => empty.insert(Stamper::new(&self.relation, self.wanted.clone())?),
        };
        for (index, Piece { partition, bytes, edition }) in
            pieces.iter().enumerate().skip(worker).step_by(workers)
        {
            let partition = *partition;
            self.current
                .take_if(|current| current.partition != partition || !current.file.is(*edition));
            let Current { file, decoder, .. } = match &mut self.current {
                Some(current) => current,
                empty => {
                    let path = &self.paths[partition as usize];
                    let file = SourceFile::open(&self.relation, path, *edition, reading.process)?;
                    let file = file
                        .ok_or_else(|| Failure(format!("{} has become shorter", path.display())))?;
                    let (.., storage) = location(&self.relation);
                    let decoder = Part::new(
                        (storage, &storage.value),
                        (0..self.relation.fields.len()).collect(),
                        &self.wanted,
                        reading.process,
                        || file.layout.decoder(&self.wanted),
                    )?;
                    empty.insert(Current { partition, file, decoder })
                }
            };
            let (mut high, mut any_decoded) = (i64::MIN, false);
            let read = file.input.read_chunk(
                file.framing,
                bytes.clone(),
                &mut self.buffer,
                |offset, record| {
                    let out = &mut Packer::row(stamper.rows.packed.buffer());
                    let decoded = decoder.decode(Some(record), out, reading.process);
                    if decoded.is_ok() && decoder.effect == Effect::Tombstone {
                        // It has no key, and follows the event that deleted its row.
                        return stamper.rows.packed.discard();
                    }
                    any_decoded |= decoded.is_ok();
                    let arrival = Arrival {
                        partition,
                        offset: edition.base + offset,
                        timestamp: time,
                        value: decoder.value(Some(record), decoded.is_ok()),
                        headers: &[],
                    };
                    stamper.accept(decoded, &arrival, &mut high, reading);
                },
            );
            reading.consumed.bytes += bytes.end - bytes.start;
            reading.consumed.pieces.push((index, high));
            if any_decoded {
                reading.consumed.note_unseen(decoder.unseen());
            }
            if stamper.has_time_column() {
                self.waiting.push((index, stamper.rows.take()));
            } else {
                stamper.send(reading);
            }
            read.map_err(Failure::of)?;
        }
        Ok(())
    }

    /// The rows that have waited, given the highest event time before each piece.
    pub fn release(&mut self, highs: &[i64]) -> impl Iterator<Item = Chunk> {
        let stamper = &self.stamper;
        self.waiting.drain(..).filter_map(move |(piece, mut rows)| {
            stamper.as_ref()?.follow(&mut rows, highs[piece]);
            Some(stamper.as_ref()?.chunk(rows))
        })
    }
}
