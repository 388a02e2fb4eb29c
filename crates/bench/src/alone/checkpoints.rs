//! What checkpoints cost while an engine runs, and what they save when it starts again.

use std::collections::HashSet;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use freshet_connectors::log::Limit;
use tempfile::TempDir;

use crate::compare::Comparison;
use crate::digest::Digest;
use crate::engines::Service;
use crate::engines::freshet::{self, FRESHET, WITH_CHECKPOINTS};
use crate::engines::streams::{self, STREAMS};
use crate::job::{Job, Medium};
use crate::kafka::Kafka;
use crate::options::{Options, directory};
use crate::process::Killable;
use crate::report::{Cell, Table};
use crate::workloads::{event_time, relational, scaled, shop};

const PATIENCE: Duration = Duration::from_secs(900);

pub fn cost(options: &Options) -> Result<Table> {
    const WORKLOADS: [&str; 5] = ["sum-1k", "sum-2m", "table-join", "tumbling", "stream-join"];
    let kafka = Kafka::start(options)?;
    let mut comparison = Comparison::new("The cost of checkpoints", Medium::Topics(&kafka));
    let all = relational::all(options.scale).into_iter().chain(event_time::all(options.scale));
    for workload in all.filter(|workload| WORKLOADS.contains(&workload.name)) {
        comparison.add(&workload, &[&WITH_CHECKPOINTS, &FRESHET], options)?;
        if !options.keep {
            kafka.delete_topics()?;
        }
    }
    Ok(comparison.table)
}

pub fn restart(options: &Options) -> Result<Table> {
    let count = scaled(1_000_000, options.scale) + 1;
    // The last customers have the first accounts, so their results show that all have been read.
    let accounts =
        shop::accounts_of(2 * count.div_ceil(100), move |index| (count - 1 - index) as i64);
    let workload = relational::join_of(shop::customers_with_names(count, 950..1050), accounts);
    let kafka = Kafka::start(options)?;
    let customers = format!("{}-customers", kafka.run);
    kafka.load(&customers, &workload.inputs[0])?;

    let engines: [(_, Service); 2] =
        [(FRESHET.name, freshet::service), (STREAMS.name, streams::service)];
    let title = format!("A restart after kill -9, with {} GB of state", options.scale);
    let mut table = Table::new(title, &["Engine", "Seconds", "Against Freshet"]);
    let mut first = None;
    for (index, (name, service)) in engines.into_iter().enumerate() {
        if index > 0 && options.only.is_some() {
            break;
        }
        let topics = [customers.clone(), format!("{}-accounts-{index}", kafka.run)];
        let inputs = workload.inputs.iter().zip(topics).collect();
        let job = Job { workload: &workload, medium: Medium::Topics(&kafka), options, inputs };
        let (seconds, digest) =
            kill_and_restart(&job, &kafka, &format!("{}-result-{index}", kafka.run), service)?;
        eprintln!("  {name}: {seconds:.2} s, {digest}");
        let (baseline, expected) = *first.get_or_insert((seconds, digest));
        ensure!(digest == expected, "the results differ; --keep leaves them to be read");
        table.push([name.into(), Cell::Number(seconds), Cell::Ratio(seconds / baseline)]);
    }
    if !options.keep {
        kafka.delete_topics()?;
    }
    Ok(table)
}

/// Starts the engine for each half of the accounts, and times the second start.
fn kill_and_restart(
    job: &Job<'_>,
    kafka: &Kafka,
    output: &str,
    service: Service,
) -> Result<(f64, Digest)> {
    let (scratch, (accounts, topic)) = (TempDir::new_in(directory())?, &job.inputs[1]);
    kafka.create(topic)?;
    kafka.create(output)?;
    let mut command = service(job, output, scratch.path())?;
    let (mut results, mut keys, mut seconds) = (kafka.follow(output)?, HashSet::new(), 0.0);
    for rows in [0..accounts.rows / 2, accounts.rows / 2..accounts.rows] {
        kafka.append(topic, accounts, rows.clone())?;
        let start = Instant::now();
        let mut engine = Killable(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?);
        while (keys.len() as u64) < rows.end {
            if let Some(status) = engine.0.try_wait()? {
                bail!("the engine stopped ({status})");
            }
            ensure!(start.elapsed() < PATIENCE, "only {} results were committed", keys.len());
            thread::park_timeout(Duration::from_millis(10));
            for partition in 0..job.options.workers.get() {
                let limit = Limit { max_bytes: usize::MAX, end: None };
                results.read(partition, limit, &mut |record| {
                    keys.insert(record.key.map(Vec::from));
                })?;
            }
        }
        seconds = start.elapsed().as_secs_f64();
    }
    Ok((seconds, kafka.digest(output, job.workload.kind)?.digest))
}
