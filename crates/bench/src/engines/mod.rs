//! The engines that run workloads, one to a file.

pub mod duckdb;
pub mod flink;
pub mod freshet;
pub mod streams;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::job::Job;
use crate::process::{Running, Usage};

/// The least time between commits, for every engine.
pub const COMMIT_INTERVAL_MS: u32 = 100;

pub struct Engine {
    pub name: &'static str,
    /// Runs a job, and writes its results to the given file or topic.
    pub run: fn(&Job<'_>, &str) -> Result<Measured>,
}

/// Makes a command that runs a job until it is killed, given its output and a directory.
pub type Service = fn(&Job<'_>, &str, &Path) -> Result<Command>;

#[derive(Clone, Copy)]
pub struct Measured {
    pub usage: Usage,
    pub broker_cpu_seconds: Option<f64>,
}

/// Runs a peer that warms up, prints `start`, does the work and prints `stop SECONDS CPU_SECONDS`.
fn measure_stretch(command: &Command, job: &Job<'_>) -> Result<Measured> {
    let mut running = Running::start(command, Stdio::piped())?;
    let (mut before, mut stretch) = (None, None);
    for line in BufReader::new(running.stdout()?).lines() {
        match line?.split(' ').collect::<Vec<_>>()[..] {
            ["start"] => before = job.broker_cpu()?,
            ["stop", seconds, cpu_seconds] => {
                let broker = job.broker_cpu_since(before)?;
                stretch = Some((seconds.parse()?, cpu_seconds.parse()?, broker));
            }
            _ => {}
        }
    }
    let whole = running.finish()?;
    let (seconds, cpu_seconds, broker_cpu_seconds) = stretch.context("the peer gave no time")?;
    Ok(Measured { usage: Usage { seconds, cpu_seconds, ..whole }, broker_cpu_seconds })
}

/// As a string literal of SQL.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
