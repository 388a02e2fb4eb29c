//! Counts the videos in each viewer's sittings. A sitting lasts as long as its videos play, and
//! five minutes more: a session whose gap each record chooses.

use std::ops::Range;
use std::time::Duration;

use freshet::{Config, Topology, Window, Windows};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Play {
    pub minutes: u8,
}

struct Sittings;

impl Windows<Play> for Sittings {
    fn longest(&self) -> Duration {
        Duration::from_mins(255 + 5)
    }

    fn assign(&self, start: i64, play: &Play) -> Vec<Range<i64>> {
        vec![Range { start, end: start + (i64::from(play.minutes) + 5) * 60_000 }]
    }

    fn merges(&self, first: &Range<i64>, second: &Range<i64>) -> bool {
        second.start < first.end
    }
}

pub fn topology() -> Topology {
    let topology = Topology::new();
    let plays = topology.stream::<String, Play>("plays").group_by_key();
    plays.windowed_by(Window::custom(Sittings).emit_final()).count().to("sittings");
    topology
}

fn main() -> freshet::Result<()> {
    Err(topology().start(Config::new("sittings").kafka("localhost:9092"))?.wait())
}
