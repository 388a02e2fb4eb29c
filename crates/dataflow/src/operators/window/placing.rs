//! Finding the windows of a row, for each shape of window.

use std::collections::BTreeMap;
use std::ops::Range;

use freshet_data::unpack;
use freshet_plan::WindowShape;

use super::custom::Custom;
use super::grid::Grid;
use super::open::{ALL_TIME, Arrival, Bounds, KeyWindows, span};
use super::panes::Timing;
use super::{check_time, late};
use crate::operators::upsert::replace;
use crate::rows::{Packed, Stamp, next_ints, packed_ints};
use crate::scan::Taken;
use crate::trace::Cursor;

pub enum Placing<'a> {
    Grid(Grid),
    Session {
        gap: i64,
    },
    /// A new window starts from the rows that came before it, so these are kept too, summed by
    /// time: each time's slot, and its stored value.
    Sliding {
        size: i64,
        points: BTreeMap<i64, (usize, Option<&'a [u8]>)>,
    },
    /// Bounds count the key's rows from 0.
    Count {
        size: i64,
        advance: i64,
        rows: i64,
        stored: Option<&'a [u8]>,
        filled: Vec<(Bounds, Stamp)>,
    },
    Custom(Box<Custom>),
    AllTime,
}

impl<'a> Placing<'a> {
    pub fn new(shape: Option<&WindowShape>, grid: Option<Grid>) -> Self {
        match (shape, grid) {
            (_, Some(grid)) => Self::Grid(grid),
            (Some(&WindowShape::Session { gap }), _) => Self::Session { gap },
            (Some(&WindowShape::Sliding { size }), _) => {
                Self::Sliding { size, points: BTreeMap::new() }
            }
            (Some(&WindowShape::Count { size, advance }), _) => Self::Count {
                size: size as i64,
                advance: advance as i64,
                rows: 0,
                stored: None,
                filled: Vec::new(),
            },
            (Some(WindowShape::Custom(custom)), _) => Self::Custom(Box::new(Custom::new(custom))),
            _ => Self::AllTime,
        }
    }

    /// Loads what rows with times from `earliest` to `latest` can touch: windows from `stored`,
    /// and what else the shape keeps from `notes`.
    pub fn load(
        &mut self,
        [earliest, latest]: [i64; 2],
        key: &mut KeyWindows<'a, '_>,
        stored: &mut Cursor<'a>,
        notes: &mut Cursor<'a>,
    ) {
        let (hash, bytes) = (key.key.hash, key.key.bytes);
        let (least_end, most_start) = match self {
            Self::Grid(_) => (earliest, latest),
            Self::Session { gap } => (earliest.saturating_sub(*gap), latest.saturating_add(*gap)),
            Self::Sliding { size, points } => {
                let reach = *size + 1;
                notes
                    .seek(hash, bytes)
                    .from(packed_ints(&mut key.buffer, [earliest.saturating_sub(reach)]));
                for (value, _) in
                    notes.through(packed_ints(&mut key.buffer, [latest.saturating_add(reach)]))
                {
                    let mut datums = unpack(value);
                    let ([time], slot) = (next_ints(&mut datums), key.new_slot());
                    key.tally.merge(slot, datums.rest());
                    points.insert(time, (slot, Some(value)));
                }
                (earliest, latest.saturating_add(1))
            }
            Self::Count { rows, stored, .. } => {
                *stored = notes.only_value(hash, bytes);
                [*rows] = stored.map_or([0], |stored| next_ints(&mut unpack(stored)));
                (*rows + 1, i64::MAX)
            }
            // These windows are not in the order of their starts too.
            Self::Custom(custom) => (earliest.saturating_sub(custom.longest), i64::MAX),
            Self::AllTime => (i64::MIN, i64::MAX),
        };
        for (value, _) in stored.seek(hash, bytes).from(packed_ints(&mut key.buffer, [least_end])) {
            let [_, start] = next_ints(&mut unpack(value));
            if start > most_start {
                break;
            }
            key.load(value);
        }
    }

    pub fn place(&mut self, arrival: &Arrival<'_>, key: &mut KeyWindows<'a, '_>) -> Taken {
        let time = arrival.stamp.time;
        if key.schedule.is_timed {
            check_time(time)?;
        }
        match self {
            Self::Grid(grid) => {
                let [first, last] = grid.holding(time);
                let open = first
                    .max(grid.first_after(arrival.watermark.saturating_sub(key.schedule.grace)));
                for Range { start, end } in (open..=last).map(|window| grid.bounds(window)) {
                    key.add([end, start], arrival)?;
                }
                if open > first { Err(late(time, arrival.watermark, open <= last)) } else { Ok(()) }
            }
            Self::Session { gap } => join_session(*gap, arrival, key),
            Self::Sliding { size, points } => slide(*size, points, arrival, key),
            Self::Count { size, advance, rows, filled, .. } => {
                for window in ((*rows - *size).div_euclid(*advance) + 1).max(0)..=*rows / *advance {
                    let bounds = [window * *advance + *size, window * *advance];
                    key.add(bounds, arrival)?;
                    if bounds[0] == *rows + 1 {
                        let stamp = key.stamp_of(arrival);
                        filled.push((bounds, stamp));
                        let mut open =
                            key.windows.remove(&bounds).expect("the window has just taken a row");
                        open.panes.is_past = true;
                        key.fire(bounds, &mut open, Timing::OnTime, &stamp, arrival.headers);
                        key.windows.insert(bounds, open);
                    }
                }
                *rows += 1;
                Ok(())
            }
            Self::Custom(custom) => custom.place(arrival, key),
            Self::AllTime => key.add(ALL_TIME, arrival),
        }
    }

    /// The stamp of the row that has filled a count window in this epoch.
    pub fn filled(&self, bounds: Bounds) -> Option<Stamp> {
        let Self::Count { filled, .. } = self else { return None };
        filled.binary_search_by_key(&bounds, |window| window.0).ok().map(|index| filled[index].1)
    }

    /// Adds the changes to what the shape keeps for the key, and is then ready for another.
    pub fn save(&mut self, key: &mut KeyWindows<'_, '_>, changes: &mut Packed) {
        let (hash, bytes) = (key.key.hash, key.key.bytes);
        match self {
            Self::Sliding { points, .. } => {
                for (time, (slot, stored)) in std::mem::take(points) {
                    packed_ints(&mut key.buffer, [time]);
                    key.tally.save(slot, &mut key.buffer);
                    replace(changes, hash, bytes, stored, Some(&key.buffer));
                }
            }
            Self::Count { rows, stored, filled, .. } if *rows > 0 => {
                replace(
                    changes,
                    hash,
                    bytes,
                    stored.take(),
                    Some(packed_ints(&mut key.buffer, [*rows])),
                );
                *rows = 0;
                filled.clear();
            }
            _ => {}
        }
    }
}

/// Merges the row with the open sessions within the gap. Those never overlap, so they are in the
/// order of their starts too.
fn join_session(gap: i64, arrival: &Arrival<'_>, key: &mut KeyWindows<'_, '_>) -> Taken {
    let (time, watermark) = (arrival.stamp.time, arrival.watermark);
    let near = key.windows.range([time - gap, i64::MIN]..).map(|(&bounds, _)| bounds);
    let mut near = near
        .filter(|&bounds| !key.is_closed(bounds, watermark))
        .take_while(|&[_, start]| start <= time + gap);
    let neighbours = [near.next(), near.next()];
    let bounds = neighbours.into_iter().flatten().fold([time, time], span);
    if key.is_closed(bounds, watermark) {
        return Err(late(time, watermark, false));
    }
    key.unite(neighbours.into_iter().flatten(), bounds, watermark);
    key.add(bounds, arrival)
}

/// As in Kafka Streams, a window ends at each row, and one starts just after each row if it holds
/// any.
fn slide(
    size: i64,
    points: &mut BTreeMap<i64, (usize, Option<&[u8]>)>,
    arrival: &Arrival<'_>,
    key: &mut KeyWindows<'_, '_>,
) -> Taken {
    let (time, watermark) = (arrival.stamp.time, arrival.watermark);
    if key.is_closed([time + size, time], watermark) {
        return Err(late(time, watermark, false));
    }
    let own = if time >= 0 { (time - size).max(0) } else { time - size };
    let after_previous =
        points.range(time - size - 1..time).next_back().map(|(previous, _)| previous + 1);
    let after_own = points.range(time + 1..=time + 1 + size).next().map(|_| time + 1);
    for start in [Some(own), after_previous, after_own].into_iter().flatten() {
        let bounds = [start + size, start];
        if !key.windows.contains_key(&bounds) && !key.is_closed(bounds, watermark) {
            let mut open = key.create(bounds, watermark);
            for (_, &(slot, _)) in points.range(start..=start + size) {
                key.merge(open.slot, slot);
            }
            open.panes.unshown = key.tally.rows(open.slot);
            key.windows.insert(bounds, open);
        }
    }
    let holding =
        key.windows.range([time, i64::MIN]..=[time + size, i64::MAX]).map(|(&bounds, _)| bounds);
    let holding: Vec<_> = holding.filter(|&bounds| !key.is_closed(bounds, watermark)).collect();
    holding.into_iter().try_for_each(|bounds| key.add(bounds, arrival))?;
    let (slot, _) = *points.entry(time).or_insert_with(|| (key.new_slot(), None));
    key.tally.update(slot, arrival.row, arrival.diff, arrival.stamp)?;
    if key.is_closed([own + size, own], watermark) {
        Err(late(time, watermark, true))
    } else {
        Ok(())
    }
}
