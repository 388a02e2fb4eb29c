//! Streams of random events, and the model of their positions and watermarks.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Rig, Row, assert_same, pick};

const QUIET_AFTER: i64 = 5_000;
/// The delay of a file that declares none.
const ENDLESS: i64 = 1 << 60;

#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// The highest time so far in its partition, its source, its partition and its place in that.
    pub position: (i64, usize, usize, usize),
    /// The watermark at its position or, if that is higher, the one announced before its turn.
    pub watermark: i64,
    pub id: i64,
    pub time: i64,
    pub k: Option<i64>,
    pub v: Option<i64>,
}

/// What the events of a history are like. Lengths are in `unit`s.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub start: i64,
    pub unit: i64,
    /// How far an event can be behind those before it.
    pub disorder: i64,
    pub delay: Option<i64>,
    pub from_files: bool,
    /// Whether the clock moves on, so that partitions fall quiet.
    pub pauses: bool,
}

impl Traffic {
    pub fn random(rng: &mut Rng) -> Self {
        Self {
            start: 1_000,
            unit: 1,
            disorder: pick(rng, &[0, 4, 12, 30]),
            delay: pick(rng, &[None, Some(0), Some(3), Some(10)]),
            from_files: rng.u8(..4) == 0,
            pauses: rng.bool(),
        }
    }

    /// Shuffled, but with no event behind the watermark.
    pub fn punctual(rng: &mut Rng) -> Self {
        let any = Self::random(rng);
        Self { delay: Some(any.disorder), pauses: false, ..any }
    }

    fn delay(&self) -> i64 {
        let default = if self.from_files { ENDLESS } else { 0 };
        self.delay.map_or(default, |delay| delay * self.unit)
    }
}

#[derive(Clone, Default)]
struct Partition {
    events: Vec<Event>,
    /// The clock at its last event.
    active_at: i64,
}

struct Source {
    name: &'static str,
    partitions: Vec<Partition>,
    watermark: i64,
}

/// What comes in between two drains.
pub struct Round {
    /// In the order of their positions.
    pub events: Vec<Event>,
    /// The watermark once they are read.
    pub watermark: i64,
    pub now: i64,
}

/// Streams with the columns `id`, `k`, `v` and `t`, which one operator reads.
pub struct History {
    traffic: Traffic,
    sources: Vec<Source>,
    /// The time that events are scattered behind, in units.
    present: i64,
    announced: i64,
    now: i64,
    rounds_left: usize,
    count: i64,
    fresh: Vec<Event>,
}

/// The watermark of several inputs, each with whether it is quiet, and whether they all are.
fn joint(inputs: &[(i64, bool)]) -> (i64, bool) {
    let awake = inputs.iter().filter(|input| !input.1).map(|input| input.0).min();
    (awake.or(inputs.iter().map(|input| input.0).max()).unwrap(), awake.is_none())
}

fn to_json(event: &Event) -> Value {
    json!({"id": event.id, "k": event.k, "v": event.v, "t": event.time})
}

impl History {
    /// Declares the streams, whose first events are there already.
    pub fn new(rig: &mut Rig, rng: &mut Rng, names: &[&'static str], traffic: Traffic) -> Self {
        let source = |&name| {
            let partitions = vec![Partition::default(); rng.usize(1..=3)];
            Source { name, partitions, watermark: i64::MIN }
        };
        let mut history = Self {
            traffic,
            sources: names.iter().map(source).collect(),
            present: traffic.disorder,
            announced: i64::MIN,
            now: 0,
            rounds_left: if traffic.from_files { 1 } else { rng.usize(2..8) },
            count: 0,
            fresh: Vec::new(),
        };
        for Source { name, partitions, .. } in &history.sources {
            rig.create_topic(name, partitions.len());
        }
        history.produce(rig, rng, if traffic.from_files { 60 } else { 30 });
        for Source { name, partitions, .. } in &history.sources {
            let mut place = format!("KAFKA_TOPIC='{name}', KEY_FORMAT='JSON'");
            if traffic.from_files {
                for (index, Partition { events, .. }) in partitions.iter().enumerate() {
                    rig.write_file(&format!("{name}{index}.jsonl"), events.iter().map(to_json));
                }
                place = format!("FILE='{name}?.jsonl', TIMESTAMP='t'");
            }
            if traffic.delay.is_some() {
                place += &format!(", WATERMARK_DELAY='{} MILLISECONDS'", traffic.delay());
            }
            rig.sql(&format!(
                "CREATE STREAM {name} (id BIGINT, k BIGINT, v BIGINT, t BIGINT) \
                 WITH ({place}, VALUE_FORMAT='JSON')"
            ));
        }
        history
    }

    fn produce(&mut self, rig: &mut Rig, rng: &mut Rng, most: usize) {
        let Traffic { start, unit, disorder, .. } = self.traffic;
        // In some rounds, all partitions but the first are silent.
        let spread = pick(rng, &[1, 3, 3]);
        for _ in 0..rng.usize(1..=most) {
            self.present += pick(rng, &[0, 0, 1, 1, 2, 3, 9]);
            let time = start + (self.present - rng.i64(0..=disorder)) * unit;
            let source = rng.usize(..self.sources.len());
            let partition = rng.usize(..self.sources[source].partitions.len().min(spread));
            let k = pick(rng, &[Some(1), Some(1), Some(1), Some(2), Some(2), Some(3), None]);
            self.add(rig, (source, partition), time, k, (rng.u8(..8) > 0).then(|| rng.i64(0..9)));
        }
    }

    fn add(
        &mut self,
        rig: &mut Rig,
        at: (usize, usize),
        time: i64,
        k: Option<i64>,
        v: Option<i64>,
    ) {
        let Source { name, partitions, .. } = &mut self.sources[at.0];
        let Partition { events, active_at } = &mut partitions[at.1];
        let high = events.iter().map(|event| event.time).fold(time, i64::max);
        let watermark = self.announced.max(high - self.traffic.delay());
        let position = (high, at.0, at.1, events.len());
        let event = Event { position, watermark, id: self.count, time, k, v };
        if !self.traffic.from_files {
            rig.send(name, at.1, time, &Value::Null, &to_json(&event));
        }
        events.push(event);
        self.fresh.push(event);
        (*active_at, self.count) = (self.now, self.count + 1);
    }

    /// Lets events come or the clock move, and drains. The last round on topics ends the input.
    pub fn next(&mut self, rig: &mut Rig, rng: &mut Rng) -> Option<Round> {
        self.rounds_left = self.rounds_left.checked_sub(1)?;
        let ends = self.rounds_left == 0;
        if self.fresh.is_empty() {
            if self.traffic.pauses && rng.u8(..3) == 0 {
                let pause = pick(rng, &[1_000, QUIET_AFTER - 1_000, QUIET_AFTER]);
                self.now += pause;
                rig.wait(pause);
            } else {
                self.produce(rig, rng, 20);
            }
        }
        if ends {
            rig.end_input();
        }
        Some(self.drain(rig, ends))
    }

    pub fn has_ended(&self) -> bool {
        self.rounds_left == 0
    }

    /// A last round that takes the watermark far past all other events. Its own have the key 0.
    pub fn flush(&mut self, rig: &mut Rig) -> Round {
        for source in
            (0..self.sources.len()).filter(|_| !self.traffic.from_files).collect::<Vec<_>>()
        {
            self.add(rig, (source, 0), self.horizon() * 2, Some(0), None);
        }
        self.drain(rig, true)
    }

    /// A time between the other events and those of [`flush`](Self::flush).
    pub fn horizon(&self) -> i64 {
        self.traffic.start + (self.present + 1_000) * self.traffic.unit
    }

    fn drain(&mut self, rig: &mut Rig, has_ended: bool) -> Round {
        rig.drain();
        let mark = |partition: &Partition| {
            let high = partition.events.iter().map(|event| event.time).max();
            let quiet = has_ended || self.now - partition.active_at >= QUIET_AFTER;
            (high.map_or(i64::MIN, |high| high - self.traffic.delay()), quiet)
        };
        let mut marks = Vec::new();
        for source in &mut self.sources {
            let (watermark, quiet) = joint(&source.partitions.iter().map(mark).collect::<Vec<_>>());
            source.watermark = source.watermark.max(watermark);
            marks.push((source.watermark, quiet));
        }
        self.announced =
            if self.traffic.from_files { i64::MAX } else { self.announced.max(joint(&marks).0) };
        let mut events = std::mem::take(&mut self.fresh);
        events.sort_by_key(|event| event.position);
        Round { events, watermark: self.announced, now: self.now }
    }

    /// The processing log must name the places of these events as late, and nothing else.
    #[track_caller]
    pub fn assert_late(&self, rig: &Rig, ids: &[i64]) {
        let event = |entry: &Value| -> Row {
            assert_eq!(entry["cause"], "late", "{entry}");
            let is_named = |source: &&Source| entry["source"] == source.name.to_uppercase();
            let source = self.sources.iter().find(is_named).unwrap_or_else(|| panic!("{entry}"));
            let number = |name: &str| entry[name].as_u64().unwrap() as usize;
            if let Some(file) = entry["file"].as_str() {
                let is_file = |index: &usize| file.ends_with(&format!("{index}.jsonl"));
                let partition = (0..source.partitions.len()).find(is_file).unwrap();
                return source.partitions[partition].events[number("line") - 1].id.into();
            }
            let records = rig.records(source.name).swap_remove(number("partition"));
            let record = records.iter().find(|record| entry["offset"] == record.offset).unwrap();
            record.value.as_ref().unwrap()["id"].clone()
        };
        let logged: Vec<_> = rig.processing_log().iter().map(event).collect();
        let expected: Vec<Row> = ids.iter().map(|&id| id.into()).collect();
        assert_same("the processing log", &logged, &expected);
    }
}
