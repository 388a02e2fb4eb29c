//! Kafka Streams, through the application in `peers/streams`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use tempfile::TempDir;

use super::{COMMIT_INTERVAL_MS, Engine, Measured, measure_stretch};
use crate::job::{Job, Medium};
use crate::options::directory;

pub const STREAMS: Engine = Engine { name: "Kafka Streams", run };

/// The collector with the best throughput, on a heap that leaves the record cache ample room.
const JAVA_OPTIONS: [&str; 3] =
    ["-XX:+UseParallelGC", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"];

fn run(job: &Job<'_>, output: &str) -> Result<Measured> {
    let (scratch, warm_up_output) = (TempDir::new_in(directory())?, format!("{output}-warm-up"));
    measure_stretch(&command(job, output, Some(&warm_up_output), scratch.path())?, job)
}

/// A command that goes on until it is killed, and keeps its state in `scratch`.
pub fn service(job: &Job<'_>, output: &str, scratch: &Path) -> Result<Command> {
    command(job, output, None, scratch)
}

fn command(job: &Job<'_>, output: &str, warm_up: Option<&str>, scratch: &Path) -> Result<Command> {
    let Medium::Topics(kafka) = job.medium else { bail!("it reads only topics") };
    let jars = xtask::kafka_classpath()?;
    let mut compile = Command::new("javac");
    compile.args(["-proc:none", "-cp", &jars, "-d"]).arg(scratch);
    for source in fs::read_dir(xtask::root().join("crates/bench/peers/streams"))? {
        compile.arg(source?.path());
    }
    xtask::run(&mut compile)?;

    warm_up.map(|topic| kafka.create(topic)).transpose()?;
    let mut command = Command::new("java");
    command
        .args(JAVA_OPTIONS)
        // A JVM that is killed leaves RocksDB's library behind there.
        .arg(format!("-Djava.io.tmpdir={}", scratch.display()))
        .args(["-cp", &format!("{}:{jars}", scratch.display()), "Main", &kafka.address])
        .args([job.options.workers.to_string(), COMMIT_INTERVAL_MS.to_string()])
        .arg(scratch.join("state"))
        .args([job.workload.name, output, warm_up.unwrap_or_default()])
        .args(job.inputs.iter().map(|(_, topic)| topic));
    Ok(command)
}
