//! Copies the large orders to a topic of their own.

use freshet::{Config, Topology};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub item: String,
    pub amount: i64,
}

pub fn topology() -> Topology {
    let topology = Topology::new();
    let orders = topology.stream::<String, Order>("orders");
    orders.filter(|_, order| order.amount >= 100).to("large-orders");
    topology
}

fn main() -> freshet::Result<()> {
    Err(topology().start(Config::new("filter-orders").kafka("localhost:9092"))?.wait())
}
