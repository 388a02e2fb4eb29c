//! Forgetting the keys of a stream that have been idle for a time.
//!
//! A key expires when the watermark reaches its deadline, and a record with a null value says so.
//! Each row carries the watermark at its own position, so a key also expires between two rows of
//! one epoch: the rows before that are dropped, and the record comes before those after it.
//!
//! Invariant: each live key has its deadline, and exactly one timer, which is no later.
//! State: those deadlines and timers.

use std::sync::Arc;

use freshet_data::{Datum, Packer, unpack};
use freshet_plan::Millis;

use super::upsert::replace;
use crate::lower::Lowering;
use crate::rows::{Chunk, Packed, Rows, Stamp, by_key, next_ints, packed_ints};
use crate::stage::{Edge, Epoch, Operator, Output};
use crate::time::{Clock, Gate, Timers, agree};
use crate::trace::Arrangement;

struct Expire {
    ttl: Millis,
    /// What follows the key in a record with a null value.
    nulls: Vec<u8>,
    deadlines: Arrangement,
    gate: Gate,
    timers: Timers,
    clock: Clock,
}

impl Operator for Expire {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.gate.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let mark = self.clock.mark();
        let rows = Rows::concat(self.gate.release(mark.unread)).sorted_by_position();
        let due = self.timers.take_due(mark.present());
        let snapshot = self.deadlines.snapshot();
        let mut cursor = snapshot.cursor();
        let (mut changes, mut buffer) = (Packed::default(), Vec::new());
        for (key, [mut arrived, timer]) in by_key([&rows.packed, &due]) {
            let old = cursor.only_value(key.hash, key.bytes);
            let mut deadline = old.map(|saved| next_ints::<1>(&mut unpack(saved))[0]);
            let mut expired = None;
            for index in arrived.clone() {
                let Stamp { time, watermark, .. } = *rows.stamps.get(index);
                if let Some(passed) = deadline.take_if(|deadline| *deadline <= watermark) {
                    (expired, arrived.start) = (Some(passed), index);
                }
                deadline = deadline.max(Some(time.max(watermark).saturating_add(self.ttl)));
            }
            if let Some(passed) = deadline.take_if(|deadline| *deadline <= mark.present()) {
                (expired, arrived.start) = (Some(passed), arrived.end);
            }

            if let Some(time) = expired.filter(|_| old.is_some()) {
                let passed = out.rows();
                passed.packed.push_parts(key.hash, key.bytes, &self.nulls, 0);
                passed.stamp(&Stamp { time, ..Stamp::NONE }, &[]);
            }
            for index in arrived {
                let passed = out.rows();
                passed.packed.push(rows.packed.get(index));
                passed.stamp_as(&rows.stamps, index);
            }
            if let Some(deadline) = deadline.filter(|_| old.is_none() || !timer.is_empty()) {
                self.timers.set(deadline, key, []);
            }
            let new = deadline.map(|deadline| packed_ints(&mut buffer, [deadline]));
            replace(&mut changes, key.hash, key.bytes, old, new);
        }
        self.deadlines.insert(epoch.number, Arc::new(changes));
    }
}

impl<'s> Lowering<'s, '_> {
    /// `rows` are routed by their keys, which `width` more columns follow. They stay so.
    pub fn expire(
        &mut self,
        rows: Edge<'s>,
        local: Clock,
        width: usize,
        ttl: Millis,
    ) -> (Edge<'s>, Clock) {
        let (clock, announced) = self.site.clock();
        let agreed = agree(self, &[&rows], local, announced);
        let mut nulls = Vec::new();
        Packer::row(&mut nulls).extend(std::iter::repeat_n(Datum::Null, width));
        let operator = Expire {
            ttl,
            nulls,
            deadlines: self.arrangement(),
            gate: self.gate(),
            timers: self.site.timers(),
            clock: clock.clone(),
        };
        (self.stage("Expire", vec![rows, agreed], Box::new(operator)), clock)
    }
}
