//! Aggregates over windows, and triggers.
//!
//! Windows on a fixed grid, whose calls need no order and whose results are a table, are
//! aggregated in [`slices`] before they are exchanged. All others take each key's rows one by one,
//! in [`sequence`].
//!
//! A table of windows is an arrangement by the grouping key, whose values are a window's end and
//! start, then its saved tally. Windows past their retention fall below its floor, and so leave
//! with no deletion.

mod custom;
mod grid;
mod open;
mod panes;
mod placing;
mod sequence;
mod slices;
mod tree;

use freshet_data::{Field, Position};
use freshet_expr::Expr;
use freshet_plan::{Aggregate, Emit, Millis, Window, WindowShape};
use grid::{Grid, TIMES};

use super::aggregate::calls;
use super::aggregate::tally::{self, Tally};
use crate::collection::{Collection, Index};
use crate::fault::Cause;
use crate::lower::Lowering;
use crate::rows::{Key, Stamp};
use crate::scan::{Pick, Program, Rejection, Taken};
use crate::time::{Clock, Mark, show_time};
use crate::trace::Arrangement;

/// With no `RETENTION`, a result stays readable for at least this long after its window closes.
const LEAST_AFTERLIFE: Millis = 3_600_000;

/// When windows are on time, close and are forgotten.
#[derive(Clone)]
struct Schedule {
    grid: Option<Grid>,
    /// How far the watermark must be past a window's end for the window to be on time.
    margin: Millis,
    grace: Millis,
    /// How far before its end a result's time can lie, if there is no grid.
    reach: Millis,
    /// The length of a window, as far as it is fixed.
    length: Millis,
    retention: Option<Millis>,
    /// Bounds are times, and the watermark closes the windows.
    is_timed: bool,
    /// Results come when a window is on time, and not only as long as it is open.
    shows_on_time: bool,
}

impl Schedule {
    fn new(window: Option<&Window>, emit: Emit) -> Self {
        let grid = window.and_then(|window| Grid::new(&window.shape));
        let (margin, reach, length, is_timed) = match (window.map(|window| &window.shape), &grid) {
            (_, Some(grid)) => (0, 0, grid.bounds(0).end - grid.bounds(0).start, true),
            (Some(&WindowShape::Session { gap }), _) => (gap + 1, 0, 0, true),
            (Some(&WindowShape::Sliding { size }), _) => (1, size, size, true),
            (Some(WindowShape::Custom(custom)), _) => (0, custom.longest, custom.longest, true),
            _ => (0, 0, 0, false),
        };
        Self {
            grid,
            margin,
            grace: window.map_or(0, |window| window.grace),
            reach,
            length,
            retention: window.and_then(|window| window.retention),
            is_timed,
            shows_on_time: !matches!(emit, Emit::Changes | Emit::Final),
        }
    }

    /// The watermark at which a window with this end is on time.
    fn on_time(&self, end: i64) -> i64 {
        if self.is_timed { end.saturating_add(self.margin) } else { i64::MAX }
    }

    fn close(&self, end: i64) -> i64 {
        self.on_time(end).saturating_add(self.grace)
    }

    /// The first window of a grid that the watermark has not closed.
    fn first_open(&self, grid: &mut Grid, watermark: i64) -> i64 {
        match watermark {
            i64::MIN | i64::MAX => watermark,
            _ => grid.first_after(watermark.saturating_sub(self.grace)),
        }
    }

    /// The watermark of the results: none that is still to come has an earlier time.
    fn held_back(&mut self, watermark: i64) -> i64 {
        if !self.is_timed || !TIMES.contains(&watermark) {
            return watermark;
        }
        let done = watermark.saturating_sub(self.held_grace());
        match &mut self.grid {
            Some(grid) => {
                let first = grid.first_after(done);
                grid.bounds(first).start
            }
            None => done.saturating_sub(self.margin + self.reach - 1),
        }
    }

    fn held_grace(&self) -> Millis {
        if self.shows_on_time { 0 } else { self.grace }
    }

    /// The most by which [`held_back`](Self::held_back) lowers a watermark.
    fn most_held(&self) -> Millis {
        match &self.grid {
            Some(grid) => self.held_grace() + grid.longest(),
            None if self.is_timed => self.held_grace() + self.margin + self.reach,
            None => 0,
        }
    }

    /// The stamp of a result that the watermark has fired on reaching `time`. It comes just before
    /// the record that took the watermark there.
    fn fired(&mut self, time: i64, key: Key<'_>, mark: &Mark) -> Stamp {
        let position = Position {
            high: time.saturating_add(mark.delay),
            offset: key.hash.into(),
            ..Position::MIN
        };
        Stamp { position, watermark: self.held_back(time - 1), ..Stamp::NONE }
    }

    /// For how long after its end a result stays; `None` for good.
    fn lifetime(&self, mark: &Mark) -> Option<Millis> {
        let open = self.margin.saturating_add(self.grace);
        match self.retention {
            Some(retention) => Some(open.max(retention - self.length)),
            None => (!mark.bounded).then(|| open.saturating_add(self.length.max(LEAST_AFTERLIFE))),
        }
    }

    fn forget(&self, results: &Arrangement, epoch: u64, mark: &Mark) {
        if let Some(lifetime) = self.lifetime(mark).filter(|_| self.is_timed) {
            results.forget_before(epoch, mark.present().saturating_sub(lifetime - 1));
        }
    }
}

/// What both kinds of operator are made from.
struct Parts<'p> {
    aggregate: &'p Aggregate,
    /// Gives the keys, then the calls' arguments.
    projection: Vec<Expr>,
    schedule: Schedule,
    tallies: [Tally; 2],
    results: Arrangement,
}

fn check_time(time: i64) -> Taken {
    if TIMES.contains(&time) {
        return Ok(());
    }
    Err(Rejection(
        Cause::Expression,
        format!("the event time {time} is outside the years 1 to 8999; is it in milliseconds?"),
    ))
}

#[cold]
fn late(time: i64, watermark: i64, in_part: bool) -> Rejection {
    let (time, watermark) = (show_time(time), show_time(watermark));
    let which = if in_part { "some of its windows; it counts in the others" } else { "its window" };
    Rejection(
        Cause::Late,
        format!("the row's time is {time}, and the watermark {watermark} had closed {which}"),
    )
}

impl<'s> Lowering<'s, '_> {
    pub fn window(&mut self, aggregate: &Aggregate, fields: &[Field]) -> Collection<'s> {
        let input = self.lower(&aggregate.input);
        let (kind, keys) = (aggregate.input.kind(), aggregate.keys.len());
        let (projection, arguments) = calls::projection(aggregate);
        let tally = || Tally::new(aggregate.calls.iter().zip(arguments.iter().cloned()), kind);
        let schedule = Schedule::new(aggregate.window.as_ref(), aggregate.emit);
        let has_panes = schedule.shows_on_time;
        let results = self.arrangement();

        let needs_order = aggregate.calls.iter().any(|call| call.is_order_sensitive());
        let grid = schedule.grid.clone().filter(|_| !has_panes && !needs_order);
        let tallies = [tally(), tally()];
        let parts = Parts {
            aggregate,
            projection,
            schedule: schedule.clone(),
            tallies,
            results: results.clone(),
        };
        let (edge, agreed) = match grid {
            Some(grid) => self.slices(input, parts, grid),
            None => self.sequence(input, parts),
        };
        let schedule = std::cell::RefCell::new(schedule);
        let clock = Clock::new(move || {
            let (mark, mut schedule) = (agreed.mark(), schedule.borrow_mut());
            mark.held_back(schedule.held_back(mark.watermark), schedule.most_held())
        });

        // A pane is a table's row with its three columns before the tally.
        let pane = if has_panes { keys + 2..keys + 5 } else { 0..0 };
        let bounds = aggregate.window.iter().flat_map(|_| [keys + 1, keys]);
        let calls = tally::results(&aggregate.calls, kind, keys + 2 + pane.len());
        let mut program = Program::new(&fields[..keys], true);
        program.pick(
            (0..keys).chain(bounds).map(Pick::Column).chain(calls).chain(pane.map(Pick::Column)),
        );
        let index =
            Index { arrangement: results, key: keys, identity: Some(keys + 2), inlet: None };
        Collection { edge, program, clock, index: (!has_panes).then_some(index) }
    }
}
