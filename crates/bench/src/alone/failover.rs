//! How long output is held up when a service gains a process, and when it loses one.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use freshet_connectors::log::{Limit, Reader};
use tempfile::TempDir;

use crate::engines::freshet::{self, FRESHET};
use crate::engines::streams::{self, STREAMS};
use crate::job::{Job, Medium};
use crate::kafka::Kafka;
use crate::options::{Options, directory};
use crate::process::Killable;
use crate::report::{Cell, Table};
use crate::workloads::{relational, scaled, shop};

/// The least that a broker allows by default.
const FAILURE_TIMEOUT_MS: &str = "6000";
/// Accounts a second.
const RATE: u64 = 20;
/// The first are those of the last customers, so their results show that all have been read.
const FIRST_ACCOUNTS: u64 = 100;
/// Kafka Streams moves a task with much state to a new instance after a minute at the earliest.
const RESCALE_SECONDS: f64 = 66.0;
const KILL_SECONDS: u64 = 5;
const PATIENCE: Duration = Duration::from_secs(900);

/// The commands of the process that is killed, of the one that is added, and of any standby.
type Commands = fn(&Job<'_>, &str, &[TempDir]) -> Result<Vec<Command>>;

fn freshet_commands(job: &Job<'_>, output: &str, scratch: &[TempDir]) -> Result<Vec<Command>> {
    let server = |(scratch, flags): (&TempDir, &[&str])| {
        let mut command = freshet::server(job, output, scratch.path())?;
        command.arg(format!("--set=session.timeout.ms={FAILURE_TIMEOUT_MS}")).args(flags);
        Ok(command)
    };
    scratch.iter().zip([&[][..], &[], &["--standby"]]).map(server).collect()
}

/// Each instance is the other's standby.
fn streams_commands(job: &Job<'_>, output: &str, scratch: &[TempDir]) -> Result<Vec<Command>> {
    let instance = |scratch: &TempDir| {
        let mut command = streams::service(job, output, scratch.path())?;
        command.env("STREAMS_FAILURE_TIMEOUT_MS", FAILURE_TIMEOUT_MS);
        Ok(command)
    };
    scratch[..2].iter().map(instance).collect()
}

pub fn run(options: &Options) -> Result<Table> {
    let count = scaled(1_000_000, options.scale).max(10_000);
    let accounts = shop::accounts_of(FIRST_ACCOUNTS, move |index| (count - 1 - index) as i64);
    let workload = relational::join_of(shop::customers_with_names(count, 950..1050), accounts);
    let kafka = Kafka::start(options)?;
    let customers = format!("{}-customers", kafka.run);
    kafka.load(&customers, &workload.inputs[0])?;

    let engines: [(_, Commands); 2] =
        [(FRESHET.name, freshet_commands), (STREAMS.name, streams_commands)];
    let title = format!("The longest wait for a result, with {} GB of state", options.scale);
    let mut table = Table::new(title, &["Engine", "Seconds, one added", "Seconds, one killed"]);
    let mut first = None;
    let engines = engines.into_iter().take(if options.only.is_some() { 1 } else { 2 });
    for (index, (name, commands)) in engines.enumerate() {
        let [input, output] =
            ["accounts", "result"].map(|of| format!("{}-{of}-{index}", kafka.run));
        kafka.load(&input, &workload.inputs[1])?;
        kafka.create(&output)?;
        let inputs = workload.inputs.iter().zip([customers.clone(), input]).collect();
        let job = Job { workload: &workload, medium: Medium::Topics(&kafka), options, inputs };
        let scratch =
            (0..3).map(|_| TempDir::new_in(directory())).collect::<Result<Vec<_>, _>>()?;
        let waits = measure(&job, &kafka, &output, commands(&job, &output, &scratch)?)?;
        let digest = kafka.digest(&output, workload.kind)?.digest;
        eprintln!("  {name}: {waits:.2?} s, {digest}");
        let (baseline, expected) = *first.get_or_insert((waits, digest));
        ensure!(digest == expected, "the results differ; --keep leaves them to be read");
        table.push([name.into(), Cell::Number(waits[0]), Cell::Number(waits[1])]);
        if index > 0 {
            let [added, killed] = [0, 1].map(|event| Cell::Ratio(waits[event] / baseline[event]));
            table.push(["Against Freshet".into(), added, killed]);
        }
    }
    if !options.keep {
        kafka.delete_topics()?;
    }
    Ok(table)
}

/// Sends a trickle of accounts, and gives the longest wait for a result before and after the kill.
fn measure(
    job: &Job<'_>,
    kafka: &Kafka,
    output: &str,
    mut commands: Vec<Command>,
) -> Result<[f64; 2]> {
    let start = |command: &mut Command| -> Result<_> {
        Ok(Killable(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?))
    };
    let (partitions, mut arrivals) = (job.options.workers.get(), HashMap::new());
    let mut results = kafka.follow(output)?;
    let first = start(&mut commands[0])?;
    let _standby = commands.get_mut(2).map(start).transpose()?;
    receive(&mut *results, partitions, &mut arrivals, FIRST_ACCOUNTS)?;

    let rescale = Duration::from_secs_f64((RESCALE_SECONDS * job.options.scale).clamp(15.0, 120.0));
    let (count, topic) = (RATE * (rescale.as_secs() + KILL_SECONDS), &job.inputs[1].1);
    let _second = start(&mut commands[1])?;
    let (sent, killed, received) = thread::scope(|scope| {
        let accounts = move || shop::accounts_of(count, |index| index as i64);
        let producer = scope.spawn(move || kafka.pace(topic, &accounts(), RATE));
        let killer = scope.spawn(move || {
            thread::sleep(rescale);
            let time = Instant::now();
            drop(first);
            time
        });
        let received = receive(&mut *results, partitions, &mut arrivals, FIRST_ACCOUNTS + count);
        let sent = producer.join().expect("the producer panicked");
        (sent, killer.join().expect("the killer panicked"), received)
    });
    received?;
    let mut waits = [0.0_f64; 2];
    for (id, sent) in (0_i64..).zip(sent?.times) {
        let arrived = arrivals[&id.to_be_bytes()[..]];
        let longest = &mut waits[usize::from(arrived > killed)];
        *longest = longest.max((arrived - sent).as_secs_f64());
    }
    Ok(waits)
}

/// Notes when each key is first committed, until there are `count`.
fn receive(
    results: &mut dyn Reader,
    partitions: u32,
    arrivals: &mut HashMap<Vec<u8>, Instant>,
    count: u64,
) -> Result<()> {
    let start = Instant::now();
    while (arrivals.len() as u64) < count {
        ensure!(start.elapsed() < PATIENCE, "{} of {count} results were committed", arrivals.len());
        thread::park_timeout(Duration::from_millis(10));
        for partition in 0..partitions {
            results.read(partition, Limit { max_bytes: usize::MAX, end: None }, &mut |record| {
                arrivals.entry(record.key.unwrap_or_default().into()).or_insert_with(Instant::now);
            })?;
        }
    }
    Ok(())
}
