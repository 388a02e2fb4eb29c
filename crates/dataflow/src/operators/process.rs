//! A step that runs for each row and timer of a key, with that key's state.
//!
//! Invariant: a watermark timer fires before the first row whose watermark has reached it, so the
//! calls do not depend on how epochs were cut. Clock timers fire after an epoch's rows.
//! State: each key's timers and state. Its earliest timer of each kind is also in a queue.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Datum, Field, Packer, Position, unpack, unpack_into};
use freshet_expr::{Compiled, Context};

use super::arrange::{columns, fields_of, layout};
use super::upsert::replace;
use crate::collection::Collection;
use crate::fault::Cause;
use crate::lower::Lowering;
use crate::rows::{Chunk, Key, Packed, Rows, Stamp, by_key};
use crate::scan::{Rejection, Taken, recycle};
use crate::stage::{Epoch, Operator, Output, Site};
use crate::time::{Clock, Gate, Mark, Timers, agree};
use crate::trace::Arrangement;

/// Timers that keep setting others which are already due would never let an epoch end.
const MOST_FIRINGS: usize = 100_000;

/// The kinds of timer, as indices.
const WATERMARK: usize = 0;
const CLOCK: usize = 1;

struct Process {
    step: Step,
    keys: Arrangement,
    queues: [Timers; 2],
    gate: Gate,
    clock: Clock,
    /// The watermark of the last epoch.
    announced: i64,
}

struct Step {
    /// Over the routed row, whose first column is the key, and then the variables.
    code: Compiled,
    context: Context,
    /// Those of the routed rows.
    fields: Arc<[Field]>,
    /// Always empty; kept for its allocation.
    row: Vec<Datum<'static>>,
    /// The next state is written here, since the result may borrow from the last.
    next: Vec<u8>,
    site: Rc<Site>,
}

/// One key while an epoch works on it.
struct Entry<'k> {
    key: Key<'k>,
    timers: [BTreeSet<i64>; 2],
    /// Packed, or empty for none.
    state: Vec<u8>,
    /// That of its last output.
    position: Position,
}

impl<'k> Entry<'k> {
    fn load(key: Key<'k>, saved: Option<&[u8]>) -> Self {
        let mut saved = unpack(saved.unwrap_or_default());
        let timers = [(); 2].map(|()| items(saved.next()).filter_map(Datum::int).collect());
        Self { key, timers, state: saved.rest().to_vec(), position: Position::MIN }
    }

    /// `None` if there is nothing to keep.
    fn save<'b>(&self, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]> {
        buffer.clear();
        for timers in &self.timers {
            Packer::row(buffer).list(|list| list.extend(timers.iter().copied().map(Datum::Int)));
        }
        buffer.extend_from_slice(&self.state);
        (!self.state.is_empty() || self.earliest() != [None; 2]).then_some(buffer)
    }

    fn earliest(&self) -> [Option<i64>; 2] {
        self.timers.each_ref().map(|timers| timers.first().copied())
    }

    /// Takes the next timer that is due by these times, with its kind.
    fn take_due(&mut self, until: [i64; 2]) -> Option<(usize, i64)> {
        let is_due = |&kind: &usize| self.timers[kind].first().is_some_and(|&at| at <= until[kind]);
        let kind = [WATERMARK, CLOCK].into_iter().find(is_due)?;
        Some((kind, self.timers[kind].pop_first()?))
    }

    /// Each output comes after the key's last.
    fn next_position(&mut self, cause: Position) -> Position {
        let after =
            Position { sequence: self.position.sequence.saturating_add(1), ..self.position };
        let first = Position { sequence: cause.sequence.saturating_mul(1 << 12), ..cause };
        self.position = first.max(after);
        self.position
    }
}

fn items(list: Option<Datum<'_>>) -> impl Iterator<Item = Datum<'_>> {
    list.and_then(Datum::list).unwrap_or_default().iter()
}

/// Why the step runs.
struct Event<'e> {
    /// A timer has only the key.
    row: &'e [u8],
    stamp: &'e Stamp,
    headers: &'e [u8],
    timer: Option<(usize, i64)>,
}

impl Step {
    /// A step that fails changes nothing.
    fn run(&mut self, entry: &mut Entry<'_>, event: &Event<'_>, out: &mut Output) {
        if let Err(rejection) = self.apply(entry, event, out) {
            self.reject(rejection, event);
        }
    }

    fn reject(&self, rejection: Rejection, event: &Event<'_>) {
        match event.timer {
            None => self.site.reject(rejection, event.stamp, event.row, &self.fields),
            Some(_) => {
                self.site.reject(rejection, &Stamp::NONE, event.row, &self.fields[..1].into());
            }
        }
    }

    fn apply(&mut self, entry: &mut Entry<'_>, event: &Event<'_>, out: &mut Output) -> Taken {
        self.context.begin_row(&event.stamp.position);
        let state = std::mem::take(&mut entry.state);
        let mut row = recycle(std::mem::take(&mut self.row));
        unpack_into(event.row, &mut row);
        row.resize(self.fields.len(), Datum::Null);
        row.extend([unpack(&state).next().unwrap_or(Datum::Null), Datum::Int(event.stamp.time)]);
        row.extend([WATERMARK, CLOCK].map(|kind| match event.timer {
            Some((due, time)) if due == kind => Datum::Int(time),
            _ => Datum::Null,
        }));
        let result = self.code.eval(&row, &self.context);
        self.row = recycle(row);
        let mut parts = match result {
            Ok(result) => items(Some(result)),
            Err(error) => {
                entry.state.clone_from(&state);
                return Err(Rejection(Cause::Expression, error.to_string()));
            }
        };

        self.next.clear();
        Packer::row(&mut self.next).extend(parts.next().filter(|state| !state.is_null()));
        for output in items(parts.next()) {
            let position = entry.next_position(event.stamp.position);
            let rows = out.rows();
            rows.packed.buffer().extend_from_slice(entry.key.bytes);
            rows.push(&[output], 1, &Stamp { position, ..*event.stamp }, event.headers);
        }
        for timer in items(parts.next()) {
            let mut timer = items(Some(timer));
            let Some(time) = timer.next().and_then(Datum::int) else { continue };
            let [by_clock, cancel] = [(); 2].map(|()| timer.next() == Some(Datum::Bool(true)));
            let timers = &mut entry.timers[if by_clock { CLOCK } else { WATERMARK }];
            if cancel {
                timers.remove(&time);
            } else {
                timers.insert(time);
            }
        }
        drop(parts);
        entry.state = std::mem::replace(&mut self.next, state);
        Ok(())
    }

    /// Fires the timers that are due, and those that they set, until none is.
    fn fire(&mut self, entry: &mut Entry<'_>, until: [i64; 2], mark: &Mark, out: &mut Output) {
        let mut firings = 0;
        while let Some(timer) = entry.take_due(until) {
            let stamp = stamp_of(timer, entry.key, mark);
            let event =
                Event { row: entry.key.bytes, stamp: &stamp, headers: &[], timer: Some(timer) };
            let before = entry.timers.iter().map(BTreeSet::len).sum::<usize>();
            self.run(entry, &event, out);
            firings += usize::from(entry.timers.iter().map(BTreeSet::len).sum::<usize>() > before);
            if firings > MOST_FIRINGS {
                while entry.take_due(until).is_some() {}
                let reason = format!(
                    "the key's timers set others {MOST_FIRINGS} times in a row; those that are \
                     due are dropped"
                );
                self.reject(Rejection(Cause::Expression, reason), &event);
            }
        }
    }

    /// The end of complete input fires each watermark timer that is left, but none that those set.
    fn fire_last(&mut self, entry: &mut Entry<'_>, mark: &Mark, out: &mut Output) {
        for time in entry.timers[WATERMARK].clone() {
            if entry.timers[WATERMARK].remove(&time) {
                let timer = (WATERMARK, time);
                let (row, stamp) = (entry.key.bytes, &stamp_of(timer, entry.key, mark));
                self.run(entry, &Event { row, stamp, headers: &[], timer: Some(timer) }, out);
            }
        }
        entry.timers[WATERMARK].clear();
    }
}

/// A watermark timer has its own time, and comes just before the record that took the watermark
/// there. A clock timer comes after all that has been read.
fn stamp_of((kind, time): (usize, i64), key: Key<'_>, mark: &Mark) -> Stamp {
    let position = Position { offset: key.hash.into(), ..Position::MIN };
    if kind == WATERMARK {
        let position = Position { high: time.saturating_add(mark.delay), ..position };
        return Stamp { position, time, watermark: time.saturating_sub(1), ..Stamp::NONE };
    }
    let position = Position { high: mark.high, source: u32::MAX, ..position }.min(mark.unread);
    Stamp { position, time: mark.high.max(mark.present()), ..Stamp::NONE }
}

impl Operator for Process {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.gate.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let (mark, step) = (self.clock.mark(), &mut self.step);
        step.context.set_now(epoch.now);
        let rows = Rows::concat(self.gate.release(mark.unread)).sorted_by_position();
        let by_watermark = self.queues[WATERMARK].take_due(mark.watermark);
        let by_clock = self.queues[CLOCK].take_due(epoch.now);
        let announced = std::mem::replace(&mut self.announced, mark.watermark);
        let snapshot = self.keys.snapshot();
        let mut cursor = snapshot.cursor();
        let (mut changes, mut buffer) = (Packed::default(), Vec::new());
        for (key, [arrived, ..]) in by_key([&rows.packed, &by_watermark, &by_clock]) {
            let old = cursor.only_value(key.hash, key.bytes);
            let mut entry = Entry::load(key, old);
            let queued = entry.earliest();
            for index in arrived {
                let (stamp, headers) = (rows.stamps.get(index), rows.stamps.headers(index));
                let watermark = announced.max(stamp.watermark).min(mark.present());
                step.fire(&mut entry, [watermark, i64::MIN], &mark, out);
                let row = rows.packed.get(index).bytes;
                step.run(&mut entry, &Event { row, stamp, headers, timer: None }, out);
            }
            step.fire(&mut entry, [mark.present(), epoch.now], &mark, out);
            if mark.watermark == i64::MAX {
                step.fire_last(&mut entry, &mark, out);
            }
            for (kind, earliest) in entry.earliest().into_iter().enumerate() {
                if let Some(time) = earliest.filter(|_| earliest != queued[kind]) {
                    self.queues[kind].set(time, key, []);
                }
            }
            replace(&mut changes, key.hash, key.bytes, old, entry.save(&mut buffer));
        }
        self.keys.insert(epoch.number, Arc::new(changes));
        self.queues[CLOCK].earliest().into_iter().for_each(|time| step.site.wake_at(time));
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn process(&mut self, process: &freshet_plan::Process, fields: &[Field]) -> Collection<'s> {
        let (input, from) = (self.lower(&process.input), &process.input.fields);
        let (projection, _) = layout(from, &columns(from, &[process.key]));
        let mut code = process.step.clone();
        code.remap_columns(&mut |column| {
            if column == process.key { 0 } else { column + usize::from(column < process.key) }
        });
        code.place_variables(from.len()..from.len() + freshet_plan::Process::VARIABLES.len());
        let mut context = Context::default();
        context.set_seed(self.site.next_seed());
        let step = Step {
            code: Compiled::new(&code),
            context,
            fields: fields_of(&projection, from).into(),
            row: Vec::new(),
            next: Vec::new(),
            site: Rc::clone(&self.site),
        };

        let local = input.clock.clone();
        let rows = self.route_stream(input, projection, 1, false);
        let (clock, announced) = self.site.clock();
        let watermarks = agree(self, &[&rows], local, announced);
        let operator = Process {
            step,
            keys: self.arrangement(),
            queues: [self.site.timers(), self.site.timers()],
            gate: self.gate(),
            clock: clock.clone(),
            announced: clock.mark().watermark,
        };
        self.plain(self.stage("Process", vec![rows, watermarks], Box::new(operator)), fields, clock)
    }
}
