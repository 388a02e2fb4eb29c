//! Adds each order's customer's name to it.

use freshet::{Config, Topology};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub customer: i64,
    pub item: String,
}

#[derive(Serialize, Deserialize)]
pub struct Customer {
    pub name: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    pub item: String,
    pub recipient: Option<String>,
}

pub fn topology() -> Topology {
    let topology = Topology::new();
    let customers = topology.table::<i64, Customer>("customers");
    topology
        .stream::<(), Order>("orders")
        .select_key(|(), order| order.customer)
        .left_join_table(&customers, |order, customer| Parcel {
            item: order.item,
            recipient: customer.map(|customer| customer.name),
        })
        .to("parcels");
    topology
}

fn main() -> freshet::Result<()> {
    Err(topology().start(Config::new("enrich-orders").kafka("localhost:9092"))?.wait())
}
