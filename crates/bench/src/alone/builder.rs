//! The library's builder against the same queries in SQL.

use std::env;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use freshet::{Config, Topology};
use serde::{Deserialize, Serialize};

use crate::compare::Comparison;
use crate::engines::freshet::WITH_CHECKPOINTS;
use crate::engines::{COMMIT_INTERVAL_MS, Engine, Measured};
use crate::job::{Job, Medium};
use crate::kafka::Kafka;
use crate::options::Options;
use crate::process::Running;
use crate::report::Table;
use crate::workloads::{Workload, relational, scaled};

/// Makes this program the [`application`], so that it is measured as a whole process.
pub const COMMAND: &str = "builder-application";

const BUILDER: Engine = Engine { name: "Builder", run: measure };
const SQL: Engine = Engine { name: "SQL", ..WITH_CHECKPOINTS };

pub fn run(options: &Options) -> Result<Table> {
    let (kafka, events) = (Kafka::start(options)?, scaled(8_000_000, options.scale));
    let mut comparison = Comparison::new("The builder against SQL", Medium::Topics(&kafka));
    let workloads: [Workload; 4] = [
        relational::filter(events),
        relational::sum("sum-1k", events, 1000),
        relational::sum("sum-1k-in-order", events, 1000),
        relational::join(options.scale),
    ];
    for workload in workloads {
        comparison.add(&workload, &[&BUILDER, &SQL], options)?;
        if !options.keep {
            kafka.delete_topics()?;
        }
    }
    Ok(comparison.table)
}

fn measure(job: &Job<'_>, output: &str) -> Result<Measured> {
    let Medium::Topics(kafka) = job.medium else { bail!("the builder reads only topics") };
    let mut command = Command::new(env::current_exe()?);
    let workers = job.options.workers.to_string();
    command.args([COMMAND, job.workload.name, &kafka.address, &workers, output]);
    command.args(job.inputs.iter().map(|(_, topic)| topic));
    eprintln!("  {command:?}");
    let before = job.broker_cpu()?;
    let usage = Running::start(&command, Stdio::null())?.finish()?;
    Ok(Measured { usage, broker_cpu_seconds: job.broker_cpu_since(before)? })
}

/// Runs a workload up to the end of its input.
pub fn application(arguments: &[String]) -> Result<()> {
    let [workload, broker, workers, output, inputs @ ..] = arguments else {
        bail!("{COMMAND} takes a workload, a broker, the workers, an output topic and input topics")
    };
    let topology = Topology::new();
    match (workload.as_str(), inputs) {
        ("filter", [orders]) => filter(&topology, orders, output),
        ("sum-1k", [orders]) => sum(&topology, orders, output, false),
        ("sum-1k-in-order", [orders]) => sum(&topology, orders, output, true),
        ("table-join", [customers, accounts]) => join(&topology, [customers, accounts], output),
        _ => bail!("the builder has no workload {workload} with {} inputs", inputs.len()),
    }
    let config = Config::new(output).kafka(broker).workers(workers.parse()?);
    let app = topology.start(config.set("commit.interval.ms", &COMMIT_INTERVAL_MS.to_string()))?;
    app.catch_up()?;
    Ok(app.close()?)
}

fn filter(topology: &Topology, orders: &str, output: &str) {
    #[derive(Serialize, Deserialize)]
    struct Order {
        id: i64,
        product: String,
        status: String,
        quantity: i32,
        price: i64,
    }
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    struct Sale {
        id: i64,
        product: String,
        amount: i64,
    }
    let paid = topology.stream::<i64, Order>(orders).filter(|_, order| order.status == "paid");
    let sale = |Order { id, product, quantity, price, .. }| Sale {
        id,
        product,
        amount: i64::from(quantity) * price,
    };
    paid.map_values(sale).to(output);
}

fn sum(topology: &Topology, orders: &str, output: &str, in_order: bool) {
    #[derive(Serialize, Deserialize)]
    struct Order {
        price: i64,
    }
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    struct Total {
        total: i64,
    }
    let orders = topology.stream::<i64, Order>(orders).group_by_key();
    let orders = if in_order { orders } else { orders.unordered() };
    let totals = orders.aggregate(|| 0, |total, order| total + order.price, |a, b| a + b);
    totals.map_values(|total| Total { total }).to(output);
}

fn join(topology: &Topology, [customers, accounts]: [&str; 2], output: &str) {
    #[derive(Serialize, Deserialize)]
    struct Customer {
        name: String,
        city: String,
    }
    #[derive(Serialize, Deserialize)]
    struct Account {
        balance: i64,
    }
    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    struct Statement {
        name: String,
        city: String,
        balance: i64,
    }
    let statement =
        |Customer { name, city }, Account { balance }| Statement { name, city, balance };
    topology.table::<i64, _>(customers).join(&topology.table(accounts), statement).to(output);
}
