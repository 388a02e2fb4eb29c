//! One key's windows while an epoch works on them.

use std::collections::BTreeMap;

use freshet_data::{Datum, Packer, unpack};
use freshet_plan::PaneMode;

use super::Schedule;
use super::panes::{Pane, Panes, Timing, Trigger};
use crate::operators::aggregate::tally::Tally;
use crate::rows::{Key, Rows, Stamp, next_ints, packed_ints};
use crate::scan::Taken;
use crate::stage::Output;
use crate::time::Mark;

/// A window's end, then its start: the order in which windows are stored.
pub type Bounds = [i64; 2];

/// The one window of a trigger that has none.
pub const ALL_TIME: Bounds = [i64::MAX, i64::MIN];

/// The least window that holds both.
pub fn span([end, start]: Bounds, [other_end, other_start]: Bounds) -> Bounds {
    [end.max(other_end), start.min(other_start)]
}

pub struct Open<'a> {
    pub slot: usize,
    /// The value that it was loaded from.
    pub stored: Option<&'a [u8]>,
    /// It has taken rows in this epoch.
    pub touched: bool,
    pub panes: Panes,
    /// The watermark and the clock that timers have been set for.
    pub awaited: Option<(i64, Option<i64>)>,
}

/// A row on its way into windows.
pub struct Arrival<'r> {
    pub row: &'r [Datum<'r>],
    pub diff: i64,
    pub stamp: &'r Stamp,
    pub headers: &'r [u8],
    /// The watermark at its position or, if that is higher, the one already announced.
    pub watermark: i64,
}

pub struct KeyWindows<'a, 'o> {
    pub key: Key<'a>,
    pub windows: BTreeMap<Bounds, Open<'a>>,
    /// The stored values of windows that have been merged into others.
    pub replaced: Vec<&'a [u8]>,
    pub slots: usize,
    pub tally: &'o mut Tally,
    pub schedule: &'o mut Schedule,
    pub trigger: Option<Trigger>,
    pub mark: Mark,
    pub now: i64,
    pub buffer: Vec<u8>,
    pub out: &'o mut Output,
}

impl<'a> KeyWindows<'a, '_> {
    pub fn new_slot(&mut self) -> usize {
        self.slots += 1;
        self.tally.reset(self.slots - 1);
        self.slots - 1
    }

    /// Takes in a stored window: its bounds, its trigger's state if there is one, and its tally.
    pub fn load(&mut self, value: &'a [u8]) {
        let mut datums = unpack(value);
        let bounds = next_ints(&mut datums);
        if !self.windows.contains_key(&bounds) {
            let panes =
                if self.trigger.is_some() { Panes::load(&mut datums) } else { Panes::default() };
            let slot = self.new_slot();
            self.tally.merge(slot, datums.rest());
            let awaited = Some(self.next_events(bounds, &panes));
            self.windows
                .insert(bounds, Open { slot, stored: Some(value), touched: false, panes, awaited });
        }
    }

    /// Packs a window into the buffer, as [`load`](Self::load) reads it.
    pub fn save(&mut self, bounds: Bounds, open: &Open<'_>) {
        packed_ints(&mut self.buffer, bounds);
        if self.trigger.is_some() {
            open.panes.save(&mut Packer::row(&mut self.buffer));
        }
        self.tally.save(open.slot, &mut self.buffer);
    }

    /// The watermark, and the clock, at which the window next needs attention.
    pub fn next_events(&self, [end, _]: Bounds, panes: &Panes) -> (i64, Option<i64>) {
        let awaits_pane = self.trigger.is_some() && !panes.is_past;
        (
            if awaits_pane { self.schedule.on_time(end) } else { self.schedule.close(end) },
            panes.deadline,
        )
    }

    pub fn is_closed(&self, [end, _]: Bounds, watermark: i64) -> bool {
        self.schedule.close(end) <= watermark
    }

    /// An empty window. One that begins after the watermark has passed has no on-time pane.
    pub fn create(&mut self, bounds: Bounds, watermark: i64) -> Open<'a> {
        let mut panes = Panes::default();
        panes.is_past = self.schedule.on_time(bounds[0]) <= watermark;
        Open { slot: self.new_slot(), stored: None, touched: true, panes, awaited: None }
    }

    /// Adds a row to a window, which is made if it does not exist.
    pub fn add(&mut self, bounds: Bounds, arrival: &Arrival<'_>) -> Taken {
        if self.trigger.is_none()
            && let Some(open) = self.windows.get_mut(&bounds)
        {
            open.touched = true;
            return self.tally.update(open.slot, arrival.row, arrival.diff, arrival.stamp);
        }
        let mut open =
            self.windows.remove(&bounds).unwrap_or_else(|| self.create(bounds, arrival.watermark));
        self.pass(bounds, &mut open, arrival.watermark);
        let taken = self.tally.update(open.slot, arrival.row, arrival.diff, arrival.stamp);
        self.count(bounds, open, arrival);
        taken
    }

    /// Tells the trigger of a row that the window has taken, and puts the window in its place.
    pub fn count(&mut self, bounds: Bounds, mut open: Open<'a>, arrival: &Arrival<'_>) {
        open.touched = true;
        if self.trigger.is_some_and(|trigger| open.panes.count(&trigger, self.now)) {
            let stamp = self.stamp_of(arrival);
            let timing = open.panes.timing();
            self.fire(bounds, &mut open, timing, &stamp, arrival.headers);
        }
        self.windows.insert(bounds, open);
    }

    /// The stamp of a result that a row has fired.
    pub fn stamp_of(&mut self, arrival: &Arrival<'_>) -> Stamp {
        Stamp {
            watermark: self.schedule.held_back(arrival.watermark),
            changed_at: i64::MIN,
            ..*arrival.stamp
        }
    }

    /// Fires the on-time pane, if the watermark has come that far.
    pub fn pass(&mut self, bounds: Bounds, open: &mut Open<'_>, watermark: i64) {
        let on_time = self.schedule.on_time(bounds[0]);
        if self.trigger.is_some()
            && bounds != ALL_TIME
            && !open.panes.is_past
            && on_time <= watermark
        {
            open.panes.is_past = true;
            let stamp = self.schedule.fired(on_time, self.key, &self.mark);
            self.fire(bounds, open, Timing::OnTime, &stamp, &[]);
        }
    }

    pub fn fire(
        &mut self,
        bounds: Bounds,
        open: &mut Open<'_>,
        timing: Timing,
        stamp: &Stamp,
        headers: &[u8],
    ) {
        let Some(Trigger { mode, .. }) = self.trigger else { return };
        self.buffer.clear();
        self.tally.save(open.slot, &mut self.buffer);
        let pane = Pane { key: self.key, bounds, timing, saved: &self.buffer, stamp, headers };
        let rows: &mut Rows = self.out.rows();
        open.panes.fire(&pane, mode, rows);
        if mode == PaneMode::Discarding {
            self.tally.discard(open.slot);
        }
        open.touched = true;
    }

    /// Makes one window of some that it spans, if there are any.
    pub fn unite(
        &mut self,
        parts: impl Iterator<Item = Bounds> + Clone,
        bounds: Bounds,
        watermark: i64,
    ) {
        if parts.clone().eq([bounds]) {
            return;
        }
        let mut merged: Option<Open<'_>> = None;
        for old in parts {
            let mut open = self.windows.remove(&old).expect("the window was just found");
            self.pass(old, &mut open, watermark);
            self.replaced.extend(open.stored.take());
            match &mut merged {
                Some(merged) => {
                    self.merge(merged.slot, open.slot);
                    merged.panes.absorb(open.panes);
                }
                none => *none = Some(open),
            }
        }
        if let Some(mut merged) = merged {
            merged.awaited = None;
            merged.panes.is_past = self.schedule.on_time(bounds[0]) <= watermark;
            self.windows.insert(bounds, merged);
        }
    }

    /// Adds one slot's rows to another's.
    pub fn merge(&mut self, into: usize, from: usize) {
        self.buffer.clear();
        self.tally.save(from, &mut self.buffer);
        self.tally.merge(into, &self.buffer);
    }
}
