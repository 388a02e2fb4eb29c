//! How long a record takes from its producer, through an engine, to a consumer of committed output.

use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use freshet_connectors::log::{Limit, Reader};
use serde::Deserialize;
use tempfile::TempDir;

use crate::engines::Service;
use crate::engines::freshet::{self, FRESHET};
use crate::engines::streams::{self, STREAMS};
use crate::job::{Job, Medium};
use crate::kafka::Kafka;
use crate::options::{Options, directory};
use crate::process::Killable;
use crate::report::{Cell, Table};
use crate::workloads::{relational, scaled, shop};

const BACKLOG: u64 = 2_000_000;
const SECONDS_OF_INPUT: u64 = 10;
const RATE_WITHOUT_PEER: u64 = 100_000;
const PATIENCE: Duration = Duration::from_secs(120);

/// One sending of the orders.
struct Pass {
    /// The events a second that the producer reached.
    rate: f64,
    /// Of each result, in rising order.
    latencies: Vec<Duration>,
}

impl Pass {
    fn milliseconds(&self, percentile: usize) -> f64 {
        self.latencies[(self.latencies.len() * percentile).div_ceil(100) - 1].as_secs_f64() * 1e3
    }
}

pub fn run(options: &Options) -> Result<Table> {
    let kafka = Kafka::start(options)?;
    let rate = match options.only {
        Some(_) => RATE_WITHOUT_PEER,
        None => (top_rate(&kafka, options)? / 2.0).ceil() as u64,
    };
    let workload = relational::filter(scaled(rate * SECONDS_OF_INPUT, options.scale));
    let engines: [(_, Service); 2] =
        [(FRESHET.name, freshet::service_with_defaults), (STREAMS.name, streams::service)];
    let columns = ["Engine", "Events/s asked", "Events/s sent", "Results", "Median ms", "p99 ms"];
    let mut table = Table::new("Latency from producer to committed output", &columns);
    let mut first = None;
    for (index, (name, service)) in engines.into_iter().enumerate() {
        if index > 0 && options.only.is_some() {
            break;
        }
        let [input, output] = ["orders", "result"].map(|of| format!("{}-{of}-{index}", kafka.run));
        let inputs = vec![(&workload.inputs[0], input)];
        let job = Job { workload: &workload, medium: Medium::Topics(&kafka), options, inputs };
        let pass = measure(&job, &kafka, &output, service, rate)?;
        let digest = kafka.digest(&output, workload.kind)?.digest;
        let (median, p99) = (pass.milliseconds(50), pass.milliseconds(99));
        eprintln!("  {name}: p99 of {p99:.1} ms, {digest}");
        let (first_median, first_p99, expected) = *first.get_or_insert((median, p99, digest));
        ensure!(digest == expected, "the results differ; --keep leaves them to be read");
        table.push([
            name.into(),
            Cell::Count(rate),
            Cell::Number(pass.rate),
            Cell::Count(pass.latencies.len() as u64),
            Cell::Number(median),
            Cell::Number(p99),
        ]);
        if index > 0 {
            let ratios = [first_median / median, first_p99 / p99].map(Cell::Ratio);
            let heading = ["Ratio".into(), Cell::Blank, Cell::Blank, Cell::Blank];
            table.push(heading.into_iter().chain(ratios));
        }
    }
    if !options.keep {
        kafka.delete_topics()?;
    }
    Ok(table)
}

/// The events a second at which Kafka Streams works off a backlog.
fn top_rate(kafka: &Kafka, options: &Options) -> Result<f64> {
    let workload = relational::filter(scaled(BACKLOG, options.scale));
    let outcome = Job::load(&workload, Medium::Topics(kafka), options)?.run(&STREAMS)?;
    Ok(workload.events() as f64 / outcome.measured.usage.seconds)
}

/// Starts the engine and sends it the orders twice: to warm it up, and to time it.
fn measure(
    job: &Job<'_>,
    kafka: &Kafka,
    output: &str,
    service: Service,
    rate: u64,
) -> Result<Pass> {
    let (scratch, (orders, input)) = (TempDir::new_in(directory())?, &job.inputs[0]);
    let (events, paid) = (orders.rows, shop::count_paid(orders)?);
    ensure!(paid > 0, "no order passes the filter; raise --scale");
    kafka.create(input)?;
    kafka.create(output)?;
    let mut command = service(job, output, scratch.path())?;
    let mut engine = Killable(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?);
    let mut results = kafka.follow(output)?;
    // A dataset cannot be shared between threads, so the producer makes its own.
    let send = || kafka.pace(input, &relational::filter(events).inputs[0], rate);
    let mut pass = || -> Result<Pass> {
        let (sent, arrivals) = thread::scope(|scope| {
            let producer = scope.spawn(send);
            let arrivals = receive(&mut *results, job.options.workers.get(), paid, &mut engine);
            (producer.join().expect("the producer panicked"), arrivals)
        });
        let (sent, arrivals) = (sent?, arrivals?);
        let mut latencies: Vec<_> = arrivals.iter().map(|&(id, at)| at - sent.times[id]).collect();
        latencies.sort_unstable();
        Ok(Pass { rate: events as f64 / sent.seconds, latencies })
    };
    pass()?;
    pass()
}

/// Waits for `count` results, and gives the id of each one's order with its time of arrival.
fn receive(
    results: &mut dyn Reader,
    partitions: u32,
    count: usize,
    engine: &mut Killable,
) -> Result<Vec<(usize, Instant)>> {
    #[derive(Deserialize)]
    struct Order {
        #[serde(rename = "ID")]
        id: usize,
    }
    let (start, mut arrivals) = (Instant::now(), Vec::with_capacity(count));
    while arrivals.len() < count {
        if let Some(status) = engine.0.try_wait()? {
            bail!("the engine stopped ({status})");
        }
        ensure!(start.elapsed() < PATIENCE, "{} of {count} results were committed", arrivals.len());
        let before = arrivals.len();
        for partition in 0..partitions {
            let limit = Limit { max_bytes: usize::MAX, end: None };
            results.read(partition, limit, &mut |record| {
                let order = serde_json::from_slice::<Order>(record.value.unwrap_or_default());
                arrivals.push(order.map(|order| (order.id, Instant::now())));
            })?;
        }
        if arrivals.len() == before {
            thread::park_timeout(Duration::from_millis(100));
        }
    }
    ensure!(arrivals.len() == count, "{} results were committed, not {count}", arrivals.len());
    Ok(arrivals.into_iter().collect::<Result<_, _>>()?)
}
