//! A table's changes as records: one for each changed key and epoch.
//!
//! The input is an arrangement's batch, where the retraction and the addition for a key are
//! neighbours. State: none.

use freshet_data::{Datum, Position, unpack};
use freshet_plan::Plan;

use crate::collection::{Collection, Index};
use crate::lower::Lowering;
use crate::rows::{Chunk, Row, Stamp};
use crate::scan::{Scan, Taken, Update};
use crate::stage::{Epoch, Operator, Output};

/// Reads a batch as the records that replace or delete rows.
pub struct ChangeScan {
    scan: Scan,
    /// How many values after the key identify a row too. `None` if rows have no identity, and each
    /// addition and retraction stands for itself.
    further: Option<usize>,
}

impl ChangeScan {
    pub fn new(scan: Scan, index: Option<&Index>) -> Self {
        Self { scan, further: index.and_then(|index| Some(index.identity? - index.key)) }
    }

    /// A deletion comes as the row that is gone, with a negative diff.
    pub fn each(&mut self, chunk: &Chunk, mut take: impl FnMut(Update<'_>) -> Taken) {
        let Some(further) = self.further else { return self.scan.each(chunk, take) };
        let identity = |row: Row<'_>| {
            let mut values = unpack(row.value());
            values.by_ref().take(further).for_each(drop);
            row.bytes.len() - values.rest().len()
        };
        self.scan.prepare(chunk);
        let mut index = 0;
        while index < chunk.len() {
            let row = chunk.get(index);
            let paired = index + 1 < chunk.len() && {
                let next = chunk.get(index + 1);
                next.hash == row.hash && next.bytes.starts_with(&row.bytes[..identity(row)])
            };
            if paired {
                let (new, old) = if row.diff > 0 { (index, index + 1) } else { (index + 1, index) };
                if !self.scan.row(chunk, new, &mut take) {
                    let time = last_int(chunk.get(new).value());
                    self.scan.row(chunk, old, |update| {
                        let changed_at = time.max(chunk.stamps.get(new).changed_at);
                        let stamp = &Stamp { changed_at, ..*update.stamp };
                        take(Update { stamp, ..update })
                    });
                }
            } else {
                self.scan.row(chunk, index, &mut take);
            }
            index += 1 + usize::from(paired);
        }
    }
}

fn last_int(values: &[u8]) -> i64 {
    unpack(values).last().and_then(Datum::int).unwrap_or(i64::MIN)
}

struct Changes {
    scan: ChangeScan,
    is_key: Vec<bool>,
    chunks: Vec<Chunk>,
}

impl Operator for Changes {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.chunks.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        for chunk in self.chunks.drain(..) {
            self.scan.each(&chunk, |Update { row, diff, stamp, headers }| {
                let time = stamp.record_time();
                let mut stamp = Stamp { time, changed_at: i64::MIN, ..*stamp };
                if stamp.position == Position::MIN {
                    stamp.position = Position { high: time, offset: epoch.number, ..Position::MIN };
                }
                if diff > 0 {
                    out.rows().push(row, 1, &stamp, headers);
                } else {
                    let keep = |(&datum, &is_key)| if is_key { datum } else { Datum::Null };
                    let key: Vec<_> = row.iter().zip(&self.is_key).map(keep).collect();
                    out.rows().push(&key, 0, &stamp, headers);
                }
                Ok(())
            });
        }
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn changes(&mut self, plan: &Plan, key: &[usize]) -> Collection<'s> {
        let input = self.lower(plan);
        let input = self.identify(input, &plan.fields, Some(key));
        let scan = ChangeScan::new(self.scan(input.program), input.index.as_ref());
        let is_key = (0..plan.fields.len()).map(|column| key.contains(&column)).collect();
        let operator = Changes { scan, is_key, chunks: Vec::new() };
        self.plain(
            self.stage("Changes", vec![input.edge], Box::new(operator)),
            &plan.fields,
            input.clock,
        )
    }
}
