//! Runs a program and measures it.
//!
//! Linux counts the memory of a process's parent in its peak. So each program is started by a
//! fresh, small copy of this one, which [reports](supervise) what its only child used.

use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// Set in the supervisor's environment, to where it writes the [`Usage`].
pub const USAGE_FILE: &str = "FRESHET_BENCH_USAGE_FILE";

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

impl Usage {
    /// Of two processes that ran at the same time.
    pub fn beside(self, other: Self) -> Self {
        Self {
            seconds: self.seconds.max(other.seconds),
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            peak_megabytes: self.peak_megabytes + other.peak_megabytes,
        }
    }
}

pub struct Running {
    supervisor: Child,
    usage: NamedTempFile,
    errors: NamedTempFile,
}

impl Running {
    /// Starts the command's program with its arguments.
    pub fn start(command: &Command, stdout: Stdio) -> Result<Self> {
        let (usage, errors) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let supervisor = Command::new(env::current_exe()?)
            .env(USAGE_FILE, usage.path())
            .arg(command.get_program())
            .args(command.get_args())
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(File::create(&errors)?)
            .spawn()?;
        Ok(Self { supervisor, usage, errors })
    }

    pub fn stdout(&mut self) -> Result<ChildStdout> {
        self.supervisor.stdout.take().context("the program's output is not piped")
    }

    /// Fails, with the program's standard error, unless it succeeds.
    pub fn finish(mut self) -> Result<Usage> {
        let succeeded = self.supervisor.wait()?.success();
        ensure!(succeeded, "{}", String::from_utf8_lossy(&fs::read(&self.errors)?).trim());
        Ok(serde_json::from_slice(&fs::read(&self.usage)?)?)
    }
}

/// A program that is killed, as by `kill -9`, when this is dropped.
pub struct Killable(pub Child);

impl Drop for Killable {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

/// Runs this process's arguments as a command.
pub fn supervise(usage_file: &Path) -> Result<()> {
    let mut arguments = env::args_os().skip(1);
    let program = arguments.next().context("there is no program to run")?;
    let start = Instant::now();
    xtask::run(Command::new(program).args(arguments))?;
    let seconds = start.elapsed().as_secs_f64();
    let used = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let usage = Usage {
        seconds,
        cpu_seconds: (used.user_time() + used.system_time()).num_microseconds() as f64 / 1e6,
        peak_megabytes: used.max_rss() as f64 * 1024.0 / 1e6,
    };
    Ok(fs::write(usage_file, serde_json::to_vec(&usage)?)?)
}

/// The CPU time that a running process has used so far.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // User and system time are the 12th and 13th fields after the name, which may hold spaces.
    let fields = stat.rsplit_once(')').context("a process has no name")?.1.split_whitespace();
    let ticks: Result<f64, _> = fields.skip(11).take(2).map(str::parse::<f64>).sum();
    Ok(ticks? / TICKS_PER_SECOND)
}
