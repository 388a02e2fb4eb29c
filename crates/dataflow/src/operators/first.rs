//! The first row of each key of a stream.
//!
//! Invariant: each key that has been seen has one value. Once its first row is out, that is the
//! row's time alone; until then, the time is followed by the rest of the row's stamp and the row.
//! State: those values, and a timer for each row that waits for the watermark.

use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Datum, Field, Packer, Position, unpack};
use freshet_plan::{FirstBy, Plan};

use super::arrange::columns;
use super::upsert::replace;
use crate::collection::Collection;
use crate::fault::Cause;
use crate::lower::Lowering;
use crate::rows::{Chunk, Packed, Rows, Stamp, by_key, next_ints, packed_ints};
use crate::scan::Rejection;
use crate::stage::{Epoch, Operator, Output, Site};
use crate::time::{Clock, Gate, Mark, Timers, agree, show_time};
use crate::trace::Arrangement;

struct First {
    by: FirstBy,
    keys: Arrangement,
    gate: Gate,
    timers: Timers,
    clock: Clock,
    /// The watermark of the last epoch.
    announced: i64,
    fields: Arc<[Field]>,
    site: Rc<Site>,
}

/// The earliest row of a key so far.
#[derive(Clone, Copy)]
struct Leader<'a> {
    stamp: Stamp,
    headers: &'a [u8],
    /// `None` if it was emitted in an earlier epoch.
    row: Option<&'a [u8]>,
}

impl<'a> Leader<'a> {
    fn load(saved: &'a [u8]) -> Self {
        let mut values = unpack(saved);
        let [time] = next_ints(&mut values);
        let mut stamp = Stamp { time, ..Stamp::NONE };
        let Some(Datum::Bytes(headers)) = values.next() else {
            return Self { stamp, headers: &[], row: None };
        };
        let [high, source, partition, offset, sequence] = next_ints(&mut values);
        let (source, partition, sequence) = (source as u32, partition as u32, sequence as u32);
        stamp.position = Position { high, source, partition, offset: offset as u64, sequence };
        Self { stamp, headers, row: Some(values.rest()) }
    }

    fn save(&self, out: &mut Vec<u8>) {
        packed_ints(out, [self.stamp.time]);
        if let Some(row) = self.row {
            let Position { high, source, partition, offset, sequence } = self.stamp.position;
            let position = [high, source.into(), partition.into(), offset as i64, sequence.into()];
            Packer::row(out).bytes(self.headers);
            Packer::row(out).extend(position.map(Datum::Int));
            out.extend_from_slice(row);
        }
    }

    /// The stamp of a row that waited for the watermark to reach its time.
    fn fired(&self, mark: &Mark) -> Stamp {
        let Stamp { position, time, .. } = self.stamp;
        let high = position.high.max(time.saturating_add(mark.delay));
        Stamp { position: Position { high, ..position }, watermark: time, ..self.stamp }
    }
}

impl Operator for First {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.gate.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let mark = self.clock.mark();
        let rows = Rows::concat(self.gate.release(mark.unread)).sorted_by_position();
        let due = self.timers.take_due(mark.watermark);
        let announced = std::mem::replace(&mut self.announced, mark.watermark);
        let snapshot = self.keys.snapshot();
        let mut cursor = snapshot.cursor().expecting(&rows.packed);
        let (mut changes, mut new) = (Packed::default(), Vec::new());
        for (key, [arrived, _]) in by_key([&rows.packed, &due]) {
            let old = cursor.only_value(key.hash, key.bytes);
            let mut leader = old.map(Leader::load);
            for index in arrived {
                let (row, stamp) = (rows.packed.get(index), rows.stamps.get(index));
                if let Some(Leader { stamp: first, row: waiting, .. }) = leader {
                    if self.by == FirstBy::Position || stamp.time >= first.time {
                        continue;
                    }
                    if waiting.is_none() || first.time <= stamp.watermark.max(announced) {
                        self.site.reject(
                            late(stamp.time, first.time),
                            stamp,
                            row.value(),
                            &self.fields,
                        );
                        continue;
                    }
                }
                let headers = rows.stamps.headers(index);
                leader = Some(Leader { stamp: *stamp, headers, row: Some(row.value()) });
            }
            let Some(mut leader) = leader else { continue };
            let time = leader.stamp.time;
            if self.by == FirstBy::Time && leader.row.is_some() && time > mark.watermark {
                self.timers.set(time, key, []);
            } else if let Some(row) = leader.row.take() {
                let stamp =
                    if self.by == FirstBy::Time { leader.fired(&mark) } else { leader.stamp };
                out.rows().push_joined([row, &[]], 1, &stamp, leader.headers);
            }
            leader.save(&mut new);
            replace(&mut changes, key.hash, key.bytes, old, Some(&new));
        }
        self.keys.insert(epoch.number, Arc::new(changes));
    }
}

#[cold]
fn late(time: i64, first: i64) -> Rejection {
    let (time, first) = (show_time(time), show_time(first));
    let reason = format!(
        "the row's time is {time}, but the watermark had made that of {first} the first of its key"
    );
    Rejection(Cause::Late, reason)
}

impl<'s> Lowering<'s, '_> {
    pub fn first(&mut self, plan: &Plan, key: &[usize], by: FirstBy) -> Collection<'s> {
        let input = self.lower(plan);
        let projection = [columns(&plan.fields, key), plan.columns()].concat();
        let mut clock = input.clock.clone();
        let mut edges = vec![self.route_stream(input, projection, key.len(), false)];
        if by == FirstBy::Time {
            let (agreed, announced) = self.site.clock();
            let local = std::mem::replace(&mut clock, agreed);
            edges.push(agree(self, &[&edges[0]], local, announced));
        }
        let operator = First {
            by,
            keys: self.arrangement(),
            gate: self.gate(),
            timers: self.site.timers(),
            clock: clock.clone(),
            announced: clock.mark().watermark,
            fields: plan.fields[..].into(),
            site: Rc::clone(&self.site),
        };
        self.plain(self.stage("First", edges, Box::new(operator)), &plan.fields, clock)
    }
}
