//! Counts each shop's orders by the minute, waiting half a minute for stragglers.

use std::time::Duration;

use freshet::{Config, Topic, Topology, Window};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub placed_at: i64,
}

pub fn topology() -> Topology {
    let topology = Topology::new();
    let orders = topology.stream::<String, Order>(Topic::new("orders").timestamp("placed_at"));
    let minute = Window::tumbling(Duration::from_secs(60)).grace(Duration::from_secs(30));
    let counts = orders.group_by_key().windowed_by(minute.emit_final()).count();
    counts.name("per_minute").to("orders-per-minute");
    topology
}

fn main() -> freshet::Result<()> {
    Err(topology().start(Config::new("orders-per-minute").kafka("localhost:9092"))?.wait())
}
