//! What a trigger remembers of a window.

use freshet_data::{Datum, Datums, Packer, unpack};
use freshet_plan::{Cadence, Emit, PaneMode};

use crate::rows::{Key, Rows, Stamp, next_ints};

#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Early,
    OnTime,
    Late,
}

#[derive(Clone, Copy)]
pub struct Trigger {
    pub early: Option<Cadence>,
    pub late: Option<Cadence>,
    pub mode: PaneMode,
}

impl Trigger {
    pub fn of(emit: Emit) -> Option<Self> {
        match emit {
            Emit::Changes | Emit::Final => None,
            Emit::Every { cadence, mode } => {
                Some(Self { early: Some(cadence), late: Some(cadence), mode })
            }
            Emit::OnWatermark { early, late, mode } => Some(Self { early, late, mode }),
        }
    }
}

#[derive(Default)]
pub struct Panes {
    /// That of the next pane.
    index: i64,
    /// Rows that no pane has shown.
    pub unshown: i64,
    /// The watermark has passed the window's end.
    pub is_past: bool,
    /// When the clock fires the next pane.
    pub deadline: Option<i64>,
    /// The panes that the next one takes back: each one's end, start and index, then its saved
    /// tally. A merged session may have several.
    shown: Vec<Vec<u8>>,
}

impl Panes {
    pub fn load(saved: &mut Datums<'_>) -> Self {
        let [index, unshown, is_past] = next_ints(saved);
        let deadline = saved.next().and_then(Datum::int);
        let shown = saved.next().and_then(Datum::list).unwrap_or_default().iter();
        let shown = shown.filter_map(|pane| Some(pane.bytes()?.to_vec())).collect();
        Self { index, unshown, is_past: is_past != 0, deadline, shown }
    }

    pub fn save(&self, out: &mut Packer<'_>) {
        out.extend([self.index, self.unshown, self.is_past.into()].map(Datum::Int));
        out.push(self.deadline.map_or(Datum::Null, Datum::Int));
        out.list(|list| self.shown.iter().for_each(|pane| list.bytes(pane)));
    }

    pub fn absorb(&mut self, other: Panes) {
        self.index = self.index.max(other.index);
        self.unshown += other.unshown;
        self.deadline = self.deadline.into_iter().chain(other.deadline).min();
        self.shown.extend(other.shown);
    }

    pub fn timing(&self) -> Timing {
        if self.is_past { Timing::Late } else { Timing::Early }
    }

    /// Counts a row, and tells whether it fires a pane.
    pub fn count(&mut self, trigger: &Trigger, now: i64) -> bool {
        self.unshown += 1;
        match if self.is_past { trigger.late } else { trigger.early } {
            Some(Cadence::Rows(rows)) => return self.unshown as u64 >= rows,
            Some(Cadence::ProcessingTime(delay)) => {
                self.deadline.get_or_insert(now.saturating_add(delay));
            }
            None => {}
        }
        false
    }

    /// Emits a pane, after taking back those that it replaces.
    pub fn fire(&mut self, pane: &Pane<'_>, mode: PaneMode, out: &mut Rows) {
        for shown in self.shown.drain(..) {
            let mut datums = unpack(&shown);
            let [end, start, index] = next_ints(&mut datums);
            Pane { bounds: [end, start], saved: datums.rest(), ..*pane }.emit(index, true, out);
        }
        pane.emit(self.index, false, out);
        if mode == PaneMode::Retracting {
            let mut shown = Vec::new();
            crate::rows::packed_ints(&mut shown, [pane.bounds[0], pane.bounds[1], self.index]);
            shown.extend_from_slice(pane.saved);
            self.shown.push(shown);
        }
        (self.index, self.unshown, self.deadline) = (self.index + 1, 0, None);
    }
}

pub struct Pane<'a> {
    pub key: Key<'a>,
    /// The end, then the start.
    pub bounds: [i64; 2],
    pub timing: Timing,
    pub saved: &'a [u8],
    pub stamp: &'a Stamp,
    pub headers: &'a [u8],
}

impl Pane<'_> {
    fn emit(&self, index: i64, is_retraction: bool, out: &mut Rows) {
        let buffer = out.packed.buffer();
        buffer.extend_from_slice(self.key.bytes);
        let mut packer = Packer::row(buffer);
        packer.extend(self.bounds.map(Datum::Int));
        packer.str(match self.timing {
            Timing::Early => "EARLY",
            Timing::OnTime => "ON_TIME",
            Timing::Late => "LATE",
        });
        packer.int(index);
        packer.bool(is_retraction);
        buffer.extend_from_slice(self.saved);
        out.seal(1, self.stamp, self.headers);
    }
}
