//! Windows and triggers, one event at a time, with every window keeping its events.

use std::collections::BTreeMap;

use serde_json::json;

use crate::events::{Event, Round};
use crate::rig::Row;

#[derive(Clone)]
pub enum Shape {
    Hopping {
        size: i64,
        advance: i64,
        offset: i64,
    },
    /// The instants at which one window ends and the next starts.
    Calendar(Vec<i64>),
    Session {
        gap: i64,
    },
    Sliding {
        size: i64,
    },
    Count {
        size: i64,
        advance: i64,
    },
    /// A trigger with no window.
    Whole,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cadence {
    Never,
    Rows(usize),
    Millis(i64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Emit {
    Changes,
    Final,
    Panes { early: Cadence, late: Cadence, mode: &'static str },
}

/// A start and an end.
type Bounds = (i64, i64);

#[derive(Default)]
struct Window {
    events: Vec<Event>,
    is_past: bool,
    is_closed: bool,
    unshown: usize,
    deadline: Option<i64>,
    next_pane: i64,
    /// The results and indices of the panes that the next one takes back.
    shown: Vec<(Row, i64)>,
}

pub struct Rules {
    pub shape: Shape,
    pub grace: i64,
    pub emit: Emit,
    /// Whether results have the calls that depend on order.
    pub ordered: bool,
}

pub struct Model {
    rules: Rules,
    windows: BTreeMap<Option<i64>, BTreeMap<Bounds, Window>>,
    /// Each key's events that were not dropped.
    taken: BTreeMap<Option<i64>, Vec<Event>>,
    /// Each is a result, its timing, its index and whether it is a retraction.
    pub panes: Vec<Row>,
    pub late: Vec<i64>,
}

impl Rules {
    pub fn calls(&self) -> &'static [&'static str] {
        let all = &[
            "COUNT(*)",
            "SUM(v)",
            "MIN(v)",
            "COUNT(DISTINCT v)",
            "LATEST_BY_OFFSET(id)",
            "EARLIEST_BY_OFFSET(id)",
        ];
        &all[..if self.ordered { 6 } else { 4 }]
    }

    /// The key, the bounds, then the [`calls`](Self::calls).
    fn result(&self, key: Option<i64>, (start, end): Bounds, events: &[Event]) -> Row {
        let mut events = events.to_vec();
        events.sort_by_key(|event| event.position);
        let ids: Vec<_> = events.iter().map(|event| event.id).collect();
        let mut values: Vec<_> = events.iter().filter_map(|event| event.v).collect();
        let sum = values.iter().copied().reduce(|a, b| a + b);
        values.sort_unstable();
        values.dedup();
        let row = json!([
            key,
            start,
            end,
            ids.len(),
            sum,
            values.first(),
            values.len(),
            ids.last(),
            ids.first()
        ]);
        row.as_array().unwrap()[..3 + self.calls().len()].into()
    }

    /// The watermark at which the last time that can belong to a window has been passed.
    fn on_time(&self, (_, end): Bounds) -> i64 {
        match self.shape {
            Shape::Hopping { .. } | Shape::Calendar(_) => end,
            Shape::Session { gap } => end + gap + 1,
            Shape::Sliding { .. } => end + 1,
            Shape::Count { .. } | Shape::Whole => i64::MAX,
        }
    }

    fn has_closed(&self, bounds: Bounds, watermark: i64) -> bool {
        self.on_time(bounds).saturating_add(self.grace) <= watermark
    }

    fn open(&self, bounds: Bounds, watermark: i64, events: Vec<Event>) -> Window {
        let is_past = self.on_time(bounds) <= watermark;
        Window { unshown: events.len(), events, is_past, ..Window::default() }
    }
}

/// One window, and where its panes go.
struct Focus<'a> {
    rules: &'a Rules,
    key: Option<i64>,
    bounds: Bounds,
    window: &'a mut Window,
    panes: &'a mut Vec<Row>,
}

impl Focus<'_> {
    fn fire(&mut self, timing: &str) {
        let Emit::Panes { mode, .. } = self.rules.emit else { return };
        let window = &mut *self.window;
        let result = self.rules.result(self.key, self.bounds, &window.events);
        self.panes
            .extend(window.shown.drain(..).map(|(old, index)| json!([old, timing, index, true])));
        self.panes.push(json!([result, timing, window.next_pane, false]));
        match mode {
            "DISCARDING" => window.events.clear(),
            "RETRACTING" => window.shown.push((result, window.next_pane)),
            _ => {}
        }
        (window.next_pane, window.unshown, window.deadline) = (window.next_pane + 1, 0, None);
    }

    fn fire_off_time(&mut self) {
        self.fire(if self.window.is_past { "LATE" } else { "EARLY" });
    }

    fn pass(&mut self, watermark: i64) {
        if !self.window.is_past && self.rules.on_time(self.bounds) <= watermark {
            self.window.is_past = true;
            if !matches!(self.rules.shape, Shape::Whole) {
                self.fire("ON_TIME");
            }
        }
    }

    fn add(&mut self, event: Event, now: i64) {
        self.pass(event.watermark);
        self.window.events.push(event);
        self.window.unshown += 1;
        let Emit::Panes { early, late, .. } = self.rules.emit else { return };
        match if self.window.is_past { late } else { early } {
            Cadence::Rows(rows) if self.window.unshown >= rows => self.fire_off_time(),
            Cadence::Millis(wait) => {
                self.window.deadline = self.window.deadline.or(Some(now + wait))
            }
            _ => {}
        }
    }

    fn end_round(&mut self, watermark: i64, now: i64) {
        self.pass(watermark);
        self.window.is_closed |= self.rules.has_closed(self.bounds, watermark);
        let is_due = self.window.deadline.is_some_and(|deadline| deadline <= now);
        if is_due || self.window.is_closed && self.window.unshown > 0 {
            self.fire_off_time();
        }
    }
}

impl Model {
    pub fn new(rules: Rules) -> Self {
        let (windows, taken) = Default::default();
        Self { rules, windows, taken, panes: Vec::new(), late: Vec::new() }
    }

    pub fn apply(&mut self, round: &Round) {
        round.events.iter().for_each(|&event| self.take(event, round.now));
        for (&key, windows) in &mut self.windows {
            for (&bounds, window) in windows {
                Focus { rules: &self.rules, key, bounds, window, panes: &mut self.panes }
                    .end_round(round.watermark, round.now);
            }
        }
    }

    /// The rows of the table, each with the highest time of its events.
    pub fn results(&self) -> Vec<(Row, i64)> {
        let mut results = Vec::new();
        for (&key, windows) in &self.windows {
            for (&bounds, Window { events, is_closed, .. }) in windows {
                if *is_closed || self.rules.emit == Emit::Changes {
                    let time = events.iter().map(|event| event.time).max().unwrap();
                    results.push((self.rules.result(key, bounds, events), time));
                }
            }
        }
        results
    }

    fn take(&mut self, event: Event, now: i64) {
        let Event { k: key, time, watermark, .. } = event;
        let count = self.taken.entry(key).or_default().len() as i64;
        let mut holding = match self.rules.shape {
            Shape::Hopping { size, advance, offset } => (time - size + 1..=time)
                .filter(|start| (start - offset) % advance == 0)
                .map(|start| (start, start + size))
                .collect(),
            Shape::Calendar(ref instants) => {
                let after = instants.iter().position(|&instant| instant > time).unwrap();
                vec![(instants[after - 1], instants[after])]
            }
            Shape::Count { size, advance } => (0..=count)
                .filter(|start| start % advance == 0 && count < start + size)
                .map(|start| (start, start + size))
                .collect(),
            Shape::Session { gap } => vec![self.merge_sessions(event, gap)],
            Shape::Sliding { size } => self.slide(event, size),
            Shape::Whole => vec![(0, 0)],
        };
        let all = holding.len();
        holding.retain(|&bounds| !self.rules.has_closed(bounds, watermark));
        if holding.len() < all {
            self.late.push(event.id);
        }
        let is_useless = matches!(self.rules.shape, Shape::Sliding { size }
            if self.rules.has_closed((time, time + size), watermark));
        self.taken.entry(key).or_default().extend((!is_useless).then_some(event));
        for bounds in holding {
            let window = self.windows.entry(key).or_default().entry(bounds);
            let window = window.or_insert_with(|| self.rules.open(bounds, watermark, Vec::new()));
            let mut focus =
                Focus { rules: &self.rules, key, bounds, window, panes: &mut self.panes };
            focus.add(event, now);
            if matches!(self.rules.shape, Shape::Count { .. }) && bounds.1 == count + 1 {
                focus.end_round(i64::MAX, now);
            }
        }
    }

    /// Makes one session of the open ones near the event, and gives its bounds with the event.
    fn merge_sessions(&mut self, Event { k: key, time, watermark, .. }: Event, gap: i64) -> Bounds {
        let (rules, windows) = (&self.rules, self.windows.entry(key).or_default());
        let is_near = |&(start, end): &Bounds| {
            (start - gap..=end + gap).contains(&time) && !rules.has_closed((start, end), watermark)
        };
        let near: Vec<_> = windows.keys().copied().filter(is_near).collect();
        let whole = near.iter().fold((time, time), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        if near.is_empty() || near == [whole] {
            return whole;
        }
        let mut merged = rules.open(whole, watermark, Vec::new());
        for bounds in near {
            let mut old = windows.remove(&bounds).unwrap();
            Focus { rules, key, bounds, window: &mut old, panes: &mut self.panes }.pass(watermark);
            merged.events.extend(old.events);
            merged.shown.extend(old.shown);
            merged.unshown += old.unshown;
            merged.next_pane = merged.next_pane.max(old.next_pane);
            merged.deadline = [merged.deadline, old.deadline].into_iter().flatten().min();
        }
        windows.insert(whole, merged);
        whole
    }

    /// Opens the windows that the event brings about, and gives all that hold it.
    fn slide(&mut self, Event { k: key, time, watermark, .. }: Event, size: i64) -> Vec<Bounds> {
        let (taken, windows) = (&self.taken[&key], self.windows.entry(key).or_default());
        let own = (time - size, time);
        if self.rules.has_closed((time, time + size), watermark) {
            return vec![own];
        }
        let previous = taken.iter().map(|event| event.time).filter(|&other| other < time).max();
        for start in
            [Some(own.0), previous.map(|time| time + 1), Some(time + 1)].into_iter().flatten()
        {
            let (bounds, span) = ((start, start + size), start..=start + size);
            let inside: Vec<_> = taken.iter().filter(|e| span.contains(&e.time)).copied().collect();
            let holds_any = span.contains(&time) || start > time && !inside.is_empty();
            if holds_any && !self.rules.has_closed(bounds, watermark) {
                windows.entry(bounds).or_insert(self.rules.open(bounds, watermark, inside));
            }
        }
        let others = windows.keys().filter(|&&(start, end)| start <= time && time < end);
        others.copied().chain([own]).collect()
    }
}
