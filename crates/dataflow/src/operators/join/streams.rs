//! Joining two streams within a span of time.
//!
//! A row's window holds the times at which its matches can lie, and closes a grace period after
//! its end. A pair comes out with the later of its rows in position order. An unmatched row of an
//! outer side comes out when its window closes, and is then never matched.
//!
//! State: for each side, its rows by key and time, until no row that is not late can match them;
//! and a timer for each row that is still unmatched.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Field, Position, unpack};
use freshet_plan::Unmatched;

use super::{Condition, LEFT, RIGHT, keyed_row, nulls};
use crate::collection::Collection;
use crate::fault::Cause;
use crate::lower::Lowering;
use crate::rows::{Chunk, Key, Packed, Rows, Stamp, by_key, next_ints, packed_ints};
use crate::scan::Rejection;
use crate::stage::{Epoch, Operator, Output, Site};
use crate::time::{Clock, Gate, Mark, Timers, agree, show_time};
use crate::trace::{Arrangement, Cursor};

/// What has become of a row.
const WAITING: i64 = 0;
/// It has a match, or its side needs none.
const SETTLED: i64 = 1;
/// It has come out with no match.
const ALONE: i64 = 2;

struct Side {
    /// How much later than one of its rows a match can be.
    reach: i64,
    /// Its unmatched rows come out.
    is_outer: bool,
    padding: Vec<u8>,
    fields: Arc<[Field]>,
    gate: Gate,
    /// Each value is a time, what has become of the row, and the row.
    rows: Arrangement,
    timers: Timers,
    changes: Rows,
}

struct StreamJoin {
    sides: [Side; 2],
    grace: i64,
    unmatched: Unmatched,
    condition: Condition,
    clock: Clock,
    announced: i64,
    /// How far the output's watermark trails the input's.
    hold: i64,
    waiting: i64,
    buffer: Vec<u8>,
    site: Rc<Site>,
}

/// A row of the key at hand.
struct Member<'a> {
    time: i64,
    row: &'a [u8],
    copies: i64,
    fate: i64,
    /// Its stored value and fate, if it came in an earlier epoch.
    stored: Option<(&'a [u8], i64)>,
    /// Its index among the epoch's rows, until its turn has come.
    to_come: Option<usize>,
}

fn count_waiting(rows: &Packed) -> i64 {
    let rows = (0..rows.len()).map(|index| rows.get(index));
    rows.filter(|row| next_ints::<2>(&mut unpack(row.value()))[1] == WAITING)
        .map(|row| row.diff)
        .sum()
}

fn held_back(watermark: i64, hold: i64) -> i64 {
    if watermark == i64::MAX { watermark } else { watermark.saturating_sub(hold) }
}

impl StreamJoin {
    /// The watermark that closes the window of a row.
    fn close(&self, side: usize, time: i64) -> i64 {
        time.saturating_add(self.sides[side].reach).saturating_add(self.grace + 1)
    }

    /// The times of the other side's rows that a row can match.
    fn window(&self, side: usize, time: i64) -> [i64; 2] {
        [
            time.saturating_sub(self.sides[1 - side].reach),
            time.saturating_add(self.sides[side].reach),
        ]
    }

    /// Adds the stored rows of the sought key from one time to another.
    fn load<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        [from, to]: [i64; 2],
        members: &mut Vec<Member<'a>>,
    ) {
        cursor
            .from(packed_ints(&mut self.buffer, [from]))
            .through(packed_ints(&mut self.buffer, [to]));
        members.extend(cursor.map(|(value, copies)| {
            let mut datums = unpack(value);
            let [time, fate] = next_ints(&mut datums);
            Member {
                time,
                row: datums.rest(),
                copies,
                fate,
                stored: Some((value, fate)),
                to_come: None,
            }
        }));
    }

    fn emit_alone(
        &self,
        side: usize,
        row: &[u8],
        copies: i64,
        stamp: &Stamp,
        headers: &[u8],
        out: &mut Output,
    ) {
        let mut parts = [&self.sides[LEFT].padding[..], &self.sides[RIGHT].padding];
        parts[side] = row;
        (0..copies).for_each(|_| out.rows().push_joined(parts, 1, stamp, headers));
    }

    /// Matches a row with the other side's rows that came before it. Tells its fate; `None` if it
    /// is late, and is not kept.
    fn probe(
        &mut self,
        side: usize,
        rows: &Rows,
        index: usize,
        others: &mut [Member<'_>],
        delay: i64,
        out: &mut Output,
    ) -> Option<i64> {
        let (packed, arrival, headers) =
            (rows.packed.get(index), rows.stamps.get(index), rows.stamps.headers(index));
        let own = arrival.watermark.min(arrival.position.high.saturating_sub(delay));
        let (time, watermark) = (arrival.time, self.announced.max(own));
        let set_aside = |join: &Self, what: &str| {
            let reason = format!(
                "the row's time is {}, and the watermark {} had closed {what}",
                show_time(time),
                show_time(watermark)
            );
            join.site.reject(
                Rejection(Cause::Late, reason),
                arrival,
                packed.value(),
                &join.sides[side].fields,
            );
        };
        if self.close(side, time) <= watermark {
            set_aside(self, "its window");
            return None;
        }
        let mut stamp = Stamp { watermark: held_back(watermark, self.hold), ..*arrival };
        stamp.position.sequence = stamp.position.sequence.saturating_mul(1 << 12);
        let admitted = self.condition.admits(packed.key());
        let (mut matched, mut missed) = (false, false);
        let [from, to] = self.window(side, time);
        let first =
            if admitted { others.partition_point(|other| other.time < from) } else { others.len() };
        for other in others[first..].iter_mut().take_while(|other| other.time <= to) {
            if self.site.is_cancelled(1) {
                break;
            }
            let mut parts = [other.row; 2];
            parts[side] = packed.value();
            if other.to_come.is_some()
                || other.copies == 0
                || !self.condition.holds(parts, Some(arrival))
            {
                continue;
            }
            matched = true;
            if other.fate == ALONE
                || other.fate == WAITING && self.close(1 - side, other.time) <= watermark
            {
                missed = true;
                continue;
            }
            other.fate = SETTLED;
            for _ in 0..other.copies {
                out.rows().push_joined(
                    parts,
                    1,
                    &Stamp { time: time.max(other.time), ..stamp },
                    headers,
                );
                stamp.position.sequence = stamp.position.sequence.saturating_add(1);
            }
        }
        if missed {
            set_aside(self, "the window of a match, which came out unmatched");
        }
        if matched || !self.sides[side].is_outer {
            return admitted.then_some(SETTLED);
        }
        if admitted && self.unmatched == Unmatched::WhenClosed {
            return Some(WAITING);
        }
        self.emit_alone(side, packed.value(), 1, &stamp, headers, out);
        admitted.then_some(SETTLED)
    }

    /// Lets a row out if its window has closed with no match, and stores what has changed.
    fn settle(
        &mut self,
        side: usize,
        key: Key<'_>,
        mut member: Member<'_>,
        mark: &Mark,
        out: &mut Output,
    ) {
        let close = self.close(side, member.time);
        if member.fate == WAITING && close <= mark.watermark {
            member.fate = ALONE;
            let position = Position {
                high: close.saturating_add(mark.delay),
                offset: key.hash.into(),
                ..Position::MIN
            };
            let watermark = held_back(close - 1, self.hold);
            let stamp = Stamp { position, time: member.time, watermark, ..Stamp::NONE };
            self.emit_alone(side, member.row, member.copies, &stamp, &[], out);
        }
        if member.copies == 0 || member.stored.is_some_and(|(_, fate)| fate == member.fate) {
            return;
        }
        let Side { changes, timers, .. } = &mut self.sides[side];
        if let Some((value, _)) = member.stored {
            changes.packed.push_parts(key.hash, key.bytes, value, -member.copies);
            self.waiting -= member.copies;
        } else if member.fate == WAITING {
            timers.set(close, key, [member.time]);
            self.waiting += 1;
        }
        packed_ints(&mut self.buffer, [member.time, member.fate]);
        self.buffer.extend_from_slice(member.row);
        changes.packed.push_parts(key.hash, key.bytes, &self.buffer, member.copies);
    }

    /// One side's rows of a key that this epoch can touch, in the order of their times.
    fn gather<'a>(
        &mut self,
        side: usize,
        key: Key<'_>,
        (rows, own): (&'a [Rows; 2], &[Range<usize>; 2]),
        (due, timers): (&Packed, Range<usize>),
        cursor: &mut Cursor<'a>,
        members: &mut Vec<Member<'a>>,
    ) {
        let probes = own[1 - side]
            .clone()
            .map(|index| self.window(1 - side, rows[1 - side].stamps.get(index).time));
        let closing =
            timers.map(|timer| [next_ints::<1>(&mut unpack(due.get(timer).value()))[0]; 2]);
        if let Some(span) = probes.chain(closing).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]) {
            self.load(cursor.seek(key.hash, key.bytes), span, members);
        }
        members.extend(own[side].clone().map(|index| Member {
            time: rows[side].stamps.get(index).time,
            row: rows[side].packed.get(index).value(),
            copies: 0,
            fate: SETTLED,
            stored: None,
            to_come: Some(index),
        }));
        // With the row's bytes to break ties, the order of matches does not depend on the epochs.
        members.sort_by_key(|member| (member.time, member.row));
    }
}

impl Operator for StreamJoin {
    fn receive(&mut self, input: usize, chunk: Chunk, _out: &mut Output) {
        self.sides[input].gate.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let mark = self.clock.mark();
        let rows = self
            .sides
            .each_mut()
            .map(|side| Rows::concat(side.gate.release(mark.unread)).sorted_by_position());
        let due = self.sides.each_mut().map(|side| side.timers.take_due(mark.watermark));
        let snapshots = self.sides.each_ref().map(|side| side.rows.snapshot());
        let mut cursors = snapshots.each_ref().map(|snapshot| snapshot.cursor());
        let (mut members, mut turns) = ([Vec::new(), Vec::new()], Vec::new());
        for (key, [left, right, timers @ ..]) in
            by_key([&rows[0].packed, &rows[1].packed, &due[0], &due[1]])
        {
            let own = [left, right];
            for (side, timers) in timers.into_iter().enumerate() {
                self.gather(
                    side,
                    key,
                    (&rows, &own),
                    (&due[side], timers),
                    &mut cursors[side],
                    &mut members[side],
                );
                let places = members[side].iter().enumerate();
                turns.extend(
                    places.filter_map(|(place, member)| Some((side, member.to_come?, place))),
                );
            }
            turns.sort_by_key(|&(side, index, _)| {
                (&rows[side].stamps.get(index).position, side, index)
            });
            for (side, index, place) in turns.drain(..) {
                let fate =
                    self.probe(side, &rows[side], index, &mut members[1 - side], mark.delay, out);
                let member = &mut members[side][place];
                (member.to_come, member.copies, member.fate) =
                    (None, fate.is_some().into(), fate.unwrap_or(SETTLED));
            }
            for side in [LEFT, RIGHT] {
                members[side]
                    .drain(..)
                    .for_each(|member| self.settle(side, key, member, &mark, out));
            }
        }

        self.announced = mark.watermark;
        let reaches = self.sides.each_ref().map(|side| side.reach);
        let kept_for = self
            .grace
            .saturating_add(reaches[0] + reaches[1])
            .max(self.grace + reaches[0].max(reaches[1]));
        for side in &mut self.sides {
            side.rows.forget_before(epoch.number, mark.watermark.saturating_sub(kept_for));
            side.rows.insert(
                epoch.number,
                Arc::new(std::mem::take(&mut side.changes).consolidated().packed),
            );
        }
        self.site.leave_open(self.waiting as u64);
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn stream_join(
        &mut self,
        node: &freshet_plan::StreamJoin,
        fields: &[Field],
    ) -> Collection<'s> {
        let join = &node.join;
        let plans = [&join.left, &join.right];
        let is_outer = [join.kind.keeps_unmatched_left(), join.kind.keeps_unmatched_right()];
        let reach = [node.after, node.before];
        let (mut edges, mut clocks) = (Vec::new(), Vec::new());
        let sides = [LEFT, RIGHT].map(|side| {
            let (input, projection) = (self.lower(plans[side]), keyed_row(join, side));
            clocks.push(input.clock.clone());
            edges.push(self.route_stream(input, projection, join.on.len(), false));
            Side {
                reach: reach[side],
                is_outer: is_outer[side],
                padding: nulls(plans[side].fields.len()),
                fields: plans[side].fields[..].into(),
                gate: self.gate(),
                rows: self.arrangement(),
                timers: self.site.timers(),
                changes: Rows::default(),
            }
        });
        let (clock, announced) = self.site.clock();
        let watermarks = agree(self, &[&edges[LEFT], &edges[RIGHT]], Clock::all(clocks), announced);
        edges.push(watermarks);
        let waits = |side: &&Side| side.is_outer && node.unmatched == Unmatched::WhenClosed;
        let hold = sides
            .iter()
            .filter(waits)
            .map(|side| side.reach.saturating_add(node.grace))
            .max()
            .unwrap_or(0);
        let waiting = sides
            .iter()
            .filter(waits)
            .map(|side| count_waiting(&side.rows.snapshot().rows()))
            .sum();
        let operator = StreamJoin {
            sides,
            grace: node.grace,
            unmatched: node.unmatched,
            condition: Condition::new(join, &self.site),
            clock: clock.clone(),
            announced: clock.mark().watermark,
            hold,
            waiting,
            buffer: Vec::new(),
            site: Rc::clone(&self.site),
        };
        let output = Clock::new(move || {
            let mark = clock.mark();
            mark.held_back(held_back(mark.watermark, hold), hold)
        });
        self.plain(self.stage("StreamJoin", edges, Box::new(operator)), fields, output)
    }
}
