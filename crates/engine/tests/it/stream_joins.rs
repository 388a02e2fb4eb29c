//! Joins of two streams, against nested loops over all events.

use fastrand::Rng;
use serde_json::json;

use crate::events::{Event, History, Round, Traffic};
use crate::rig::{Rig, Row, assert_same, fuzz, numbered, pick};

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Waiting,
    Settled,
    Alone,
}

pub struct Model {
    /// For each side, how much later than its event a match can be.
    reach: [i64; 2],
    is_outer: [bool; 2],
    grace: i64,
    compares_values: bool,
    kept: Vec<(Event, Fate)>,
    /// The two ids, the key and the time.
    pub rows: Vec<Row>,
    late: Vec<i64>,
}

fn side(event: &Event) -> usize {
    event.position.1
}

impl Model {
    /// Starts a random join of the streams `l` and `r`, as `j`.
    pub fn start(rig: &mut Rig, rng: &mut Rng) -> Self {
        let (kind, is_outer) = pick(
            rng,
            &[
                ("INNER", [false, false]),
                ("LEFT", [true, false]),
                ("RIGHT", [false, true]),
                ("FULL OUTER", [true, true]),
            ],
        );
        let (before, after, grace) = (rng.i64(0..9), rng.i64(0..9), pick(rng, &[0, 0, 3, 20]));
        let compares_values = rng.bool();
        rig.start(&format!(
            "CREATE STREAM j WITH (KEY_FORMAT='JSON', VALUE_FORMAT='JSON') AS SELECT {} \
             FROM l {kind} JOIN r WITHIN ({before} MILLISECONDS, {after} MILLISECONDS) \
             GRACE PERIOD {grace} MILLISECONDS ON l.k = r.k {}",
            numbered(&["l.id", "r.id", "COALESCE(l.k, r.k) + 0", "GREATEST(l.t, r.t)"]),
            if compares_values { "AND l.v <= r.v" } else { "" },
        ));
        let (kept, rows, late) = Default::default();
        Self { reach: [after, before], is_outer, grace, compares_values, kept, rows, late }
    }

    fn has_closed(&self, event: &Event, watermark: i64) -> bool {
        event.time + self.reach[side(event)] + self.grace < watermark
    }

    fn matches(&self, left: &Event, right: &Event) -> bool {
        (side(left), side(right)) == (0, 1)
            && left.k.is_some()
            && left.k == right.k
            && (-self.reach[1]..=self.reach[0]).contains(&(right.time - left.time))
            && (!self.compares_values || left.v.zip(right.v).is_some_and(|(l, r)| l <= r))
    }

    fn emit_alone(&mut self, event: &Event) {
        let id = |own| (side(event) == own).then_some(event.id);
        self.rows.push(json!([id(0), id(1), event.k, event.time]));
    }

    fn take(&mut self, event: Event) {
        if self.has_closed(&event, event.watermark) {
            return self.late.push(event.id);
        }
        let (mut matched, mut missed) = (false, false);
        for (index, (other, fate)) in self.kept.clone().into_iter().enumerate() {
            let (left, right) = if side(&event) == 0 { (event, other) } else { (other, event) };
            if !self.matches(&left, &right) {
                continue;
            }
            matched = true;
            // An event that has come out alone is never also matched.
            if fate == Fate::Alone
                || fate == Fate::Waiting && self.has_closed(&other, event.watermark)
            {
                missed = true;
            } else {
                self.kept[index].1 = Fate::Settled;
                self.rows.push(json!([left.id, right.id, left.k, left.time.max(right.time)]));
            }
        }
        self.late.extend(missed.then_some(event.id));
        match (self.is_outer[side(&event)] && !matched, event.k) {
            (true, None) => self.emit_alone(&event),
            (true, _) => self.kept.push((event, Fate::Waiting)),
            (false, _) => self.kept.push((event, Fate::Settled)),
        }
    }

    pub fn apply(&mut self, round: &Round) {
        round.events.iter().for_each(|&event| self.take(event));
        for (index, (event, fate)) in self.kept.clone().into_iter().enumerate() {
            if fate == Fate::Waiting && self.has_closed(&event, round.watermark) {
                self.kept[index].1 = Fate::Alone;
                self.emit_alone(&event);
            }
        }
    }
}

#[test]
fn all_four_joins_within_a_span() {
    fuzz(120, |rig, rng| {
        let traffic = Traffic::random(rng);
        let mut history = History::new(rig, rng, &["l", "r"], traffic);
        let mut model = Model::start(rig, rng);
        while let Some(round) = history.next(rig, rng) {
            model.apply(&round);
            assert_same("the join", &rig.stream_topic("j"), &model.rows);
            history.assert_late(rig, &model.late);
        }
    });
}
