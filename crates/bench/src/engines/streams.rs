//! Kafka Streams, through the application in `peers/streams`.

use std::fs;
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
    let Medium::Topics(kafka) = job.medium else { bail!("it reads only topics") };
    let (jars, scratch) = (xtask::kafka_classpath()?, TempDir::new_in(directory())?);
    let mut compile = Command::new("javac");
    compile.args(["-proc:none", "-cp", &jars, "-d"]).arg(scratch.path());
    for source in fs::read_dir(xtask::root().join("crates/bench/peers/streams"))? {
        compile.arg(source?.path());
    }
    xtask::run(&mut compile)?;

    let warm_up_output = format!("{output}-warm-up");
    kafka.create(&warm_up_output)?;
    let mut command = Command::new("java");
    command
        .args(JAVA_OPTIONS)
        .args(["-cp", &format!("{}:{jars}", scratch.path().display()), "Main", &kafka.address])
        .args([job.options.workers.to_string(), COMMIT_INTERVAL_MS.to_string()])
        .arg(scratch.path().join("state"))
        .args([job.workload.name, output, &warm_up_output])
        .args(job.inputs.iter().map(|(_, topic)| topic));
    measure_stretch(&command, job)
}
