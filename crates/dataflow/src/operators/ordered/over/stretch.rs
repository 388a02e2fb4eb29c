//! Reading the part of a partition that some changes affect.

use std::ops::Range;

use freshet_data::{Datum, unpack};
use freshet_plan::{Frame, FrameUnit, OverCall};

use super::frames::Axis;
use crate::operators::ordered::{Layout, take_values};
use crate::rows::{Key, Packed, next_ints};
use crate::trace::Cursor;

/// One copy of a row.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub entry: &'a [u8],
    pub sort_keys: &'a [u8],
    /// The column of the first sort key.
    pub measure: Datum<'a>,
    pub time: i64,
    pub copy: i64,
    /// Its value in the arrangement, unless it is new.
    pub saved: Option<&'a [u8]>,
}

/// Neighbouring rows of a partition, as they are after the changes.
///
/// It holds the frames of the affected rows and of the row before them. If it has no such row, the
/// affected rows begin the partition.
#[derive(Default)]
pub struct Stretch<'a> {
    pub members: Vec<Member<'a>>,
    pub affected: Range<usize>,
    /// The values of the rows that have been retracted.
    pub gone: Vec<&'a [u8]>,
}

/// The rows on one side of a row that are within either distance of it.
#[derive(Clone, Copy, Default)]
struct Reach {
    rows: u64,
    range: Option<i64>,
}

impl Reach {
    const ONE: Self = Self { rows: 1, range: None };
    const ALL: Self = Self { rows: u64::MAX, range: None };

    fn widen(&mut self, unit: FrameUnit, distance: Option<i64>) {
        match (unit, distance.map(|distance| distance.max(0))) {
            (_, None) => *self = Self::ALL,
            (FrameUnit::Rows, Some(rows)) => self.rows = self.rows.max(rows.unsigned_abs()),
            (FrameUnit::Range, range) => self.range = self.range.max(range),
        }
    }
}

/// Goes away from a row by one reach after another, each from the last row of the one before.
struct Walk<'a, 'r> {
    reaches: &'r [Reach],
    axis: Axis,
    /// 1 towards the end of the partition, and -1 towards its start.
    direction: i64,
    leg: usize,
    origin: Member<'a>,
    last: Member<'a>,
    taken: u64,
}

impl<'a, 'r> Walk<'a, 'r> {
    fn new(reaches: &'r [Reach], axis: Axis, direction: i64, origin: Member<'a>) -> Self {
        Self { reaches, axis, direction, leg: 0, origin, last: origin, taken: 0 }
    }

    /// The index of the reach that takes in the next row, if one does.
    fn step(&mut self, row: Member<'a>) -> Option<usize> {
        loop {
            let reach = self.reaches.get(self.leg)?;
            let (early, late) =
                if self.direction > 0 { (&self.origin, &row) } else { (&row, &self.origin) };
            // Doubles round, so either may have the other in its frame alone.
            let is_near = |distance: i64| {
                self.axis.compare(late, early, distance).is_le()
                    || self.axis.compare(early, late, -distance).is_ge()
            };
            if self.taken < reach.rows || reach.range.is_some_and(is_near) {
                (self.last, self.taken) = (row, self.taken + 1);
                return Some(self.leg);
            }
            (self.leg, self.origin, self.taken) = (self.leg + 1, self.last, 0);
        }
    }
}

pub struct Reader {
    layout: Layout,
    axis: Axis,
    /// The place of the first sort key among the other columns, if it is one of them.
    measure: Option<usize>,
    /// From a change: the rows that it affects, the row before those, its frames, and one more.
    backward: [Reach; 4],
    /// From a change: the rows that it affects, and their frames.
    forward: [Reach; 2],
}

impl Reader {
    pub fn new(layout: &Layout, calls: &[OverCall]) -> Self {
        // How far back results depend on rows, how far back those must be read, and how far ahead.
        let [mut behind, mut read, mut ahead] = [Reach::default(); 3];
        for call in calls {
            let rows = |start, end| Frame { unit: FrameUnit::Rows, start, end };
            let (Frame { unit, start, end }, resumes) = match call {
                OverCall::Rank(_) => (rows(None, Some(0)), true),
                OverCall::Tile(_) => (rows(None, None), false),
                OverCall::Shift { by, .. } => (rows(Some(*by), Some(*by)), false),
                OverCall::FirstValue(_, frame) | OverCall::LastValue(_, frame) => (*frame, true),
                OverCall::Aggregate(call, frame) => (*frame, !call.distinct),
            };
            behind.widen(unit, start.map(i64::saturating_neg));
            ahead.widen(unit, end);
            if start.is_some() || !resumes {
                read.widen(unit, start.map(i64::saturating_neg));
            } else if let Some(end @ ..0) = end {
                read.widen(unit, Some(end.saturating_neg()));
            }
        }
        let first = layout.order.first();
        Self {
            layout: layout.clone(),
            axis: Axis::new(layout),
            measure: first.and_then(|sort| layout.others.binary_search(&sort.column).ok()),
            backward: [ahead, Reach::ONE, read, Reach::ONE],
            forward: [behind, ahead],
        }
    }

    /// Reads an entry, or a value of the arrangement.
    fn member<'a>(&self, value: &'a [u8]) -> Member<'a> {
        let mut values = unpack(value);
        let sort_keys = take_values(&mut values, self.layout.order.len());
        let mut measure = Datum::Null;
        for (place, column) in values.by_ref().take(self.layout.others.len()).enumerate() {
            if Some(place) == self.measure {
                measure = column;
            }
        }
        let [time] = next_ints(&mut values);
        let entry = &value[..value.len() - values.rest().len()];
        let copy = values.next().and_then(Datum::int);
        Member {
            entry,
            sort_keys,
            measure,
            time,
            copy: copy.unwrap_or(0),
            saved: copy.and(Some(value)),
        }
    }

    /// Visits, in order, the stretches around one partition's changes. No two share a row.
    pub fn each_stretch<'a>(
        &self,
        changes: &'a Packed,
        mut group: Range<usize>,
        old: &mut Cursor<'a>,
        stretch: &mut Stretch<'a>,
        mut visit: impl FnMut(&Stretch<'a>),
    ) {
        let key: Key<'_> = changes.get(group.start).into();
        let mut earlier = Vec::new();
        // The last entry that has been read or changed.
        let mut reached: Option<&[u8]> = None;
        while !group.is_empty() {
            let change = self.member(changes.get(group.start).value());
            let mut walk = Walk::new(&self.backward, self.axis, -1, change);
            let (mut affected, mut meets_last) = (0, reached.is_some());
            for (value, _) in old.seek(key.hash, key.bytes).through(change.entry).rev() {
                let row = self.member(value);
                if reached.is_some_and(|reached| row.entry <= reached) {
                    break;
                } else if row.entry != change.entry {
                    let Some(leg) = walk.step(row) else {
                        meets_last = false;
                        break;
                    };
                    affected += usize::from(leg == 0);
                    earlier.push(row);
                }
            }
            if !meets_last {
                if reached.is_some() {
                    visit(stretch);
                }
                stretch.members.clear();
                stretch.gone.clear();
                stretch.affected.start = earlier.len() - affected;
            }
            stretch.members.extend(earlier.drain(..).rev());
            let later = old.seek(key.hash, key.bytes).from(change.entry);
            reached = Some(self.read_on(changes, &mut group, later, stretch));
        }
        visit(stretch);
    }

    /// Applies the first change, and reads on until no change is in reach. Tells the last entry.
    fn read_on<'a>(
        &self,
        changes: &'a Packed,
        group: &mut Range<usize>,
        later: &mut Cursor<'a>,
        stretch: &mut Stretch<'a>,
    ) -> &'a [u8] {
        let Stretch { members, affected, gone } = stretch;
        let mut later = later.map(|(value, _)| self.member(value)).peekable();
        loop {
            let change = changes.get(group.start);
            group.start += 1;
            let (row, start) = (self.member(change.value()), members.len());
            members.extend(std::iter::from_fn(|| later.next_if(|old| old.entry == row.entry)));
            let before = (members.len() - start) as i64;
            let after = (before + change.diff).max(0);
            members.extend((before..after).map(|copy| Member { copy, ..row }));
            gone.extend(members.drain(start + after as usize..).filter_map(|old| old.saved));
            affected.end = members.len();

            let next = group.clone().next().map(|index| changes.get(index).value());
            let mut walk = Walk::new(&self.forward, self.axis, 1, row);
            let mut reached = row.entry;
            while let Some(old) = later.next_if(|old| next.is_none_or(|next| old.entry < next)) {
                // The copies of a row are read together.
                let leg = walk.step(old).or((old.entry == reached).then_some(1));
                let Some(leg) = leg else { return reached };
                members.push(old);
                reached = old.entry;
                if leg == 0 {
                    affected.end = members.len();
                }
            }
            if next.is_none() {
                return reached;
            }
        }
    }
}
