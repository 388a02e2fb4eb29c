//! Windows that take each key's rows one by one, in position order: sessions, sliding, count and
//! custom windows, triggers, and calls that depend on order.
//!
//! Invariant: a window sees the watermark of each row's own position before the row, so its panes
//! do not depend on how epochs were cut.
//! State: the open windows, each with a timer. Under `EMIT CHANGES` they are the table itself.

use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Field, Position, unpack};
use freshet_plan::{Emit, Kind, WindowShape};

use super::open::{Arrival, Bounds, KeyWindows, Open};
use super::panes::{Timing, Trigger};
use super::placing::Placing;
use super::{Parts, Schedule};
use crate::collection::Collection;
use crate::lower::Lowering;
use crate::operators::aggregate::tally::Tally;
use crate::operators::upsert::replace;
use crate::rows::{Chunk, Key, Packed, Rows, Stamp, by_key};
use crate::stage::{Edge, Epoch, Operator, Output, Site};
use crate::time::{Clock, Gate, Mark, Timers, agree};
use crate::trace::{Arrangement, sum};

struct Sequence {
    shape: Option<WindowShape>,
    schedule: Schedule,
    tally: Tally,
    /// Those of the routed rows.
    fields: Arc<[Field]>,
    input: Kind,
    gate: Gate,
    clock: Clock,
    announced: i64,
    windows: Arrangement,
    /// What the shape keeps besides windows.
    notes: Arrangement,
    book: Book,
    site: Rc<Site>,
}

/// Where each window ends up at the end of an epoch.
struct Book {
    emit: Emit,
    results: Arrangement,
    by_watermark: Timers,
    by_clock: Timers,
    /// For count windows, whose bounds do not tell when they are to be forgotten.
    expiry: Timers,
    open: i64,
    window_changes: Rows,
    final_results: Rows,
}

impl Book {
    /// Acts on the watermark and the clock, then stores or closes the window.
    fn settle(
        &mut self,
        bounds: Bounds,
        mut open: Open<'_>,
        filled: Option<Stamp>,
        key: &mut KeyWindows<'_, '_>,
    ) {
        let (mark, name) = (key.mark, key.key);
        key.pass(bounds, &mut open, mark.watermark);
        let closed_at = Some(key.schedule.close(bounds[0])).filter(|&time| time <= mark.watermark);
        let closed = filled.or_else(|| Some(key.schedule.fired(closed_at?, name, &mark)));
        if let Some(stamp) = closed.filter(|_| open.panes.unshown > 0) {
            key.fire(bounds, &mut open, Timing::Late, &stamp, &[]);
        } else if open.panes.deadline.is_some_and(|deadline| deadline <= key.now) {
            let position = Position { high: mark.high, source: u32::MAX, ..Position::MIN };
            let (stamp, timing) =
                (Stamp { position: position.min(mark.unread), ..Stamp::NONE }, open.panes.timing());
            key.fire(bounds, &mut open, timing, &stamp, &[]);
        }
        if !open.touched && (closed.is_none() || self.emit == Emit::Changes) {
            return;
        }

        key.save(bounds, &open);
        let is_empty = key.trigger.is_none() && key.tally.rows(open.slot) == 0;
        let stays = !is_empty && (closed.is_none() || self.emit == Emit::Changes);
        self.open += i64::from(stays) - i64::from(open.stored.is_some());
        replace(
            &mut self.window_changes.packed,
            name.hash,
            name.bytes,
            open.stored,
            stays.then_some(&key.buffer),
        );
        if let Some(stamp) = closed.filter(|_| self.emit == Emit::Final && !is_empty) {
            self.final_results.packed.push_parts(name.hash, name.bytes, &key.buffer, 1);
            self.final_results.stamp(&stamp, &[]);
        }
        if let Some(lifetime) =
            key.schedule.lifetime(&mark).filter(|_| filled.is_some() && key.trigger.is_none())
        {
            self.expiry.set(key.tally.time(open.slot).saturating_add(lifetime), name, bounds);
        }
        if closed.is_none() && self.emit != Emit::Changes {
            let (watermark, deadline) = key.next_events(bounds, &open.panes);
            // Only the end of complete files closes a window that no time does.
            if open.awaited.is_none_or(|set| set.0 != watermark)
                && (watermark < i64::MAX || mark.bounded)
            {
                self.by_watermark.set(watermark, name, bounds);
            }
            if let Some(deadline) =
                deadline.filter(|_| open.awaited.is_none_or(|set| set.1 != deadline))
            {
                self.by_clock.set(deadline, name, bounds);
            }
        }
    }

    /// The retractions of the count windows whose retention is over.
    fn expired(&mut self, mark: &Mark) -> Packed {
        let (due, snapshot) = (self.expiry.take_due(mark.present()), self.results.snapshot());
        let (mut cursor, mut expired) = (snapshot.cursor(), Packed::default());
        for timer in (0..due.len()).map(|index| due.get(index)) {
            let stored = cursor.seek(timer.hash, timer.key()).starting_with(timer.value());
            replace(&mut expired, timer.hash, timer.key(), stored, None);
        }
        expired
    }
}

impl Sequence {
    /// Works on each key that has rows or a timer that is due. Gives the changes to the notes.
    fn work(&mut self, rows: &Rows, epoch: Epoch, mark: Mark, out: &mut Output) -> Packed {
        let due = [
            self.book.by_watermark.take_due(mark.watermark),
            self.book.by_clock.take_due(epoch.now),
        ];
        let snapshots = [self.windows.snapshot(), self.notes.snapshot()];
        let [mut stored, mut notes] = snapshots.each_ref().map(|snapshot| snapshot.cursor());
        let mut placing = Placing::new(self.shape.as_ref(), self.schedule.grid.clone());
        let mut key = KeyWindows {
            key: Key { hash: 0, bytes: &[] },
            windows: Default::default(),
            replaced: Vec::new(),
            slots: 0,
            tally: &mut self.tally,
            schedule: &mut self.schedule,
            trigger: Trigger::of(self.book.emit),
            mark,
            now: epoch.now,
            buffer: Vec::new(),
            out,
        };
        let (mut note_changes, mut row) = (Packed::default(), Vec::new());
        for (name, [own, timers @ ..]) in by_key([&rows.packed, &due[0], &due[1]]) {
            (key.key, key.slots) = (name, 0);
            let times = own.clone().map(|index| rows.stamps.get(index).time);
            if let Some((earliest, latest)) = times.clone().min().zip(times.max()) {
                placing.load([earliest, latest], &mut key, &mut stored, &mut notes);
            }
            for (due, timers) in due.iter().zip(timers).filter(|(_, timers)| !timers.is_empty()) {
                stored.seek(name.hash, name.bytes);
                timers
                    .filter_map(|timer| stored.starting_with(due.get(timer).value()))
                    .for_each(|value| key.load(value));
            }
            for index in own.clone() {
                let (packed, stamp) = (rows.packed.get(index), rows.stamps.get(index));
                row.clear();
                row.extend(unpack(packed.bytes));
                let watermark = if self.input == Kind::Stream {
                    self.announced.max(stamp.watermark)
                } else {
                    i64::MIN
                };
                let arrival = Arrival {
                    row: &row,
                    diff: packed.diff,
                    stamp,
                    headers: rows.stamps.headers(index),
                    watermark,
                };
                if let Err(rejection) = placing.place(&arrival, &mut key) {
                    self.site.reject(rejection, stamp, packed.bytes, &self.fields);
                }
            }

            let before = self.book.window_changes.len();
            for value in key.replaced.drain(..) {
                self.book.window_changes.packed.push_parts(name.hash, name.bytes, value, -1);
                self.book.open -= 1;
            }
            while let Some((bounds, open)) = key.windows.pop_first() {
                self.book.settle(bounds, open, placing.filled(bounds), &mut key);
            }
            placing.save(&mut key, &mut note_changes);
            if let Some(last) = own.last().filter(|&last| !rows.stamps.headers(last).is_empty()) {
                let changes = &mut self.book.window_changes;
                changes.stamp_last(
                    changes.len() - before,
                    rows.stamps.get(last),
                    rows.stamps.headers(last),
                );
            }
        }
        note_changes
    }
}

impl Operator for Sequence {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.gate.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let mark = self.clock.mark();
        let unread = if self.input == Kind::Stream { mark.unread } else { Position::MAX };
        let rows = Rows::concat(self.gate.release(unread)).sorted_by_position();
        let expired = Arc::new(self.book.expired(&mark));
        let note_changes = self.work(&rows, epoch, mark, out);
        self.announced = mark.watermark;

        if let Some(WindowShape::Sliding { size }) = self.shape {
            let needed_for = self.schedule.close(size + 1);
            self.notes.forget_before(epoch.number, mark.watermark.saturating_sub(needed_for));
        }
        self.notes.insert(epoch.number, Arc::new(note_changes));
        let Book { emit, results, by_clock, open, window_changes, final_results, .. } =
            &mut self.book;
        let mut changes = Chunk::from(std::mem::take(window_changes).consolidated());
        if *emit != Emit::Changes {
            self.windows.insert(epoch.number, changes.packed);
            changes = std::mem::take(final_results).into();
            self.site.leave_open(*open as u64);
        }
        self.schedule.forget(results, epoch.number, &mark);
        results.insert(epoch.number, sum([Arc::clone(&changes.packed), expired], &None));
        out.send(changes);
        by_clock.earliest().into_iter().for_each(|time| self.site.wake_at(time));
    }
}

impl<'s> Lowering<'s, '_> {
    /// Gives the panes or the changes of `results`, and the agreed clock of the input.
    pub(super) fn sequence(
        &mut self,
        mut input: Collection<'s>,
        parts: Parts<'_>,
    ) -> (Edge<'s>, Clock) {
        let Parts { aggregate, mut projection, schedule, tallies: [tally, _], results } = parts;
        let fields = crate::operators::arrange::fields_of(&projection, &aggregate.input.fields);
        let shape = aggregate.window.as_ref().map(|window| window.shape.clone());
        if let Some(WindowShape::Custom(custom)) = &shape {
            let width = aggregate.input.fields.len();
            projection.push(super::custom::assigned(custom, &mut input.program, width));
        }
        let local = input.clock.clone();
        let rows = self.route_stream(input, projection, aggregate.keys.len(), false);
        let (clock, announced) = self.site.clock();
        let watermarks = agree(self, &[&rows], local, announced);
        let windows =
            if aggregate.emit == Emit::Changes { results.clone() } else { self.arrangement() };
        let open = windows
            .snapshot()
            .batches
            .iter()
            .flat_map(|batch| (0..batch.len()).map(|row| batch.get(row).diff))
            .sum();
        let sequence = Sequence {
            shape,
            schedule,
            tally,
            fields: fields.into(),
            input: aggregate.input.kind(),
            gate: self.gate(),
            clock: clock.clone(),
            announced: clock.mark().watermark,
            windows,
            notes: self.arrangement(),
            book: Book {
                emit: aggregate.emit,
                results,
                by_watermark: self.site.timers(),
                by_clock: self.site.timers(),
                expiry: self.site.timers(),
                open,
                window_changes: Rows::default(),
                final_results: Rows::default(),
            },
            site: Rc::clone(&self.site),
        };
        (self.stage("Sequence", vec![rows, watermarks], Box::new(sequence)), clock)
    }
}
