//! Computing each call for the affected rows of a stretch.

use freshet_data::{Datum, Packer, unpack};
use freshet_expr::Expr;
use freshet_plan::{Frame, OverCall, Ranking};

use super::frames::Axis;
use super::slide::Slide;
use super::stretch::Stretch;
use crate::operators::ordered::Layout;
use crate::rows::Packed;

pub struct Calls {
    /// Their arguments are places among the values of a key and an entry.
    calls: Vec<Call>,
    axis: Axis,
    width: usize,
    /// Each row's number is saved before its results.
    numbered: bool,
    /// The number of the first affected row, if rows are numbered.
    first_number: i64,
    /// For each call, one value for each affected row.
    results: Vec<Packed>,
}

enum Call {
    Rank(Ranking),
    Tile(u64),
    Shift { value: usize, by: i64, default: usize },
    FirstValue(usize, Frame),
    LastValue(usize, Frame),
    Aggregate(Box<Slide>, Frame),
}

/// The values of a stretch's rows.
#[derive(Clone, Copy)]
pub struct Table<'t, 'a> {
    values: &'t [Datum<'a>],
    width: usize,
}

impl<'a> Table<'_, 'a> {
    #[inline]
    pub fn get(self, row: usize, place: usize) -> Datum<'a> {
        self.values[row * self.width + place]
    }
}

impl Calls {
    /// Each argument of the calls must be a column.
    pub fn new(layout: &Layout, calls: &[OverCall]) -> Self {
        let place = |arg: &Expr| layout.place(arg.as_column().expect("a projected argument"), 0);
        let needs_number = |call: &OverCall| match call {
            OverCall::Rank(ranking) => *ranking != Ranking::DenseRank,
            OverCall::Aggregate(call, frame) => call.is_order_sensitive() && frame.start.is_none(),
            _ => false,
        };
        let call = |call: &OverCall| match call {
            OverCall::Rank(ranking) => Call::Rank(*ranking),
            OverCall::Tile(tiles) => Call::Tile(*tiles),
            OverCall::Shift { value, by, default } => {
                Call::Shift { value: place(value), by: *by, default: place(default) }
            }
            OverCall::FirstValue(value, frame) => Call::FirstValue(place(value), *frame),
            OverCall::LastValue(value, frame) => Call::LastValue(place(value), *frame),
            OverCall::Aggregate(call, frame) => {
                Call::Aggregate(Slide::new(call, frame, place).into(), *frame)
            }
        };
        Self {
            calls: calls.iter().map(call).collect(),
            axis: Axis::new(layout),
            width: layout.width(),
            numbered: calls.iter().any(needs_number),
            first_number: 1,
            results: calls.iter().map(|_| Packed::default()).collect(),
        }
    }

    /// The packed column of the first call's result.
    pub fn first_result(&self) -> usize {
        self.width + 1 + usize::from(self.numbered)
    }

    /// `values` holds the key and the entry of each member.
    pub fn compute(&mut self, stretch: &Stretch<'_>, values: &[Datum<'_>]) {
        let Stretch { members, affected, .. } = stretch;
        let (table, axis) = (Table { values, width: self.width }, self.axis);
        let before = affected.start.checked_sub(1);
        let saved = before.and_then(|row| Some(&members[row].saved?[members[row].entry.len()..]));
        let mut saved = unpack(saved.unwrap_or_default()).skip(1);
        if self.numbered {
            self.first_number = 1 + saved.next().and_then(Datum::int).unwrap_or(0);
        }
        let number = |row: usize| self.first_number + row as i64 - affected.start as i64;
        let frames = |frame| axis.frames(frame, members, affected.start).take(affected.len());
        for (call, results) in self.calls.iter_mut().zip(&mut self.results) {
            results.clear();
            let previous = saved.next();
            // What the row before has made of all rows up to the end of its frame, and that end.
            let resumed = |frame: Frame| {
                let end = axis.frames(frame, members, before?).next()?.end;
                previous.filter(|_| frame.start.is_none() && end > 0).map(|saved| (saved, end))
            };
            let mut push = |value: Datum<'_>| {
                Packer::row(results.buffer()).push(value);
                results.seal(0, 0, 1);
            };
            match *call {
                Call::Rank(ranking) => {
                    let mut rank = previous.and_then(Datum::int).unwrap_or(0);
                    for row in affected.clone() {
                        let ties = row > 0 && members[row].sort_keys == members[row - 1].sort_keys;
                        rank = match ranking {
                            Ranking::Rank | Ranking::DenseRank if ties => rank,
                            Ranking::DenseRank => rank + 1,
                            Ranking::Rank | Ranking::RowNumber => number(row),
                        };
                        push(Datum::Int(rank));
                    }
                }
                Call::Tile(tiles) => {
                    affected
                        .clone()
                        .for_each(|row| push(Datum::Int(tile(row, members.len(), tiles))));
                }
                Call::Shift { value, by, default } => {
                    for row in affected.clone() {
                        let other = usize::try_from(by.saturating_add(row as i64)).ok();
                        let other = other.filter(|&other| other < members.len());
                        push(
                            other.map_or(table.get(row, default), |other| table.get(other, value)),
                        );
                    }
                }
                Call::FirstValue(value, frame) => {
                    let known = resumed(frame).map(|(first, _)| first);
                    for mut rows in frames(frame) {
                        let first = known.or_else(|| rows.next().map(|row| table.get(row, value)));
                        push(first.unwrap_or(Datum::Null));
                    }
                }
                Call::LastValue(value, frame) => {
                    for mut rows in frames(frame) {
                        push(rows.next_back().map_or(Datum::Null, |row| table.get(row, value)));
                    }
                }
                Call::Aggregate(ref mut slide, frame) => {
                    slide.begin(resumed(frame), if frame.start.is_none() { number(0) } else { 0 });
                    for rows in frames(frame) {
                        slide.save(rows, table, &mut Packer::row(results.buffer()));
                        results.seal(0, 0, 1);
                    }
                }
            }
        }
    }

    /// Packs what was computed for the affected row with this index among them.
    pub fn write(&self, index: usize, out: &mut Vec<u8>) {
        if self.numbered {
            Packer::row(out).int(self.first_number + index as i64);
        }
        self.results.iter().for_each(|results| out.extend_from_slice(results.get(index).bytes));
    }
}

/// The tile of a row. The first tiles have one row more than the others.
fn tile(row: usize, rows: usize, tiles: u64) -> i64 {
    let (row, rows) = (row as u64, rows as u64);
    let (size, larger) = (rows / tiles, rows % tiles);
    let tile = if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size };
    tile as i64 + 1
}
