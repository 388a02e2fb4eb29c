//! Which rows lie in a row's frame.

use std::cmp::Ordering;
use std::ops::Range;

use freshet_data::{Datum, Decimal};
use freshet_plan::{Frame, FrameUnit};

use super::stretch::Member;
use crate::operators::ordered::Layout;

/// Measures distances along the first sort key.
#[derive(Clone, Copy)]
pub struct Axis {
    descending: bool,
}

impl Axis {
    pub fn new(layout: &Layout) -> Self {
        Self { descending: layout.order.first().is_some_and(|sort| sort.descending) }
    }

    /// Where `row` sorts, against the point that lies `distance` after `origin`. NULL is out of
    /// reach of any number, and ties with itself.
    #[inline]
    pub fn compare(self, row: &Member<'_>, origin: &Member<'_>, distance: i64) -> Ordering {
        let shift = if self.descending { -i128::from(distance) } else { distance.into() };
        let order = match (row.measure, origin.measure) {
            _ if distance == 0 => return row.sort_keys.cmp(origin.sort_keys),
            (Datum::Int(a), Datum::Int(b)) => i128::from(a).cmp(&(i128::from(b) + shift)),
            (Datum::Double(_), Datum::Double(b)) => {
                row.measure.cmp(&Datum::Double(b + shift as f64))
            }
            (Datum::Decimal(a), Datum::Decimal(b)) => {
                let (a, b) = (a.get(), b.get());
                let scale = a.scale.max(b.scale);
                let shift = Decimal::new(shift, 0);
                (*a.unscaled_at(scale)).cmp(&(&*b.unscaled_at(scale) + &*shift.unscaled_at(scale)))
            }
            _ => return row.sort_keys.cmp(origin.sort_keys),
        };
        if self.descending { order.reverse() } else { order }
    }

    /// The frames of the members from `first` on. Neither end ever moves back.
    pub fn frames(
        self,
        frame: Frame,
        members: &[Member<'_>],
        first: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        // The first member that is not before the point or, for an end, that is past it.
        let edge = move |from: usize, index: usize, distance: i64, is_end: bool| match frame.unit {
            FrameUnit::Rows => {
                let place = (index as i64 + i64::from(is_end)).saturating_add(distance);
                place.clamp(0, members.len() as i64) as usize
            }
            FrameUnit::Range => {
                let stop = if is_end { Ordering::Greater } else { Ordering::Equal };
                let before =
                    |row: &&Member<'_>| self.compare(row, &members[index], distance) < stop;
                from + members[from..].iter().take_while(before).count()
            }
        };
        let (mut start, mut end) = (0, 0);
        (first..members.len()).map(move |index| {
            start = frame.start.map_or(0, |distance| edge(start, index, distance, false));
            end = frame.end.map_or(members.len(), |distance| edge(end, index, distance, true));
            start..end.max(start)
        })
    }
}
