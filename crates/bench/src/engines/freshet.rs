//! `freshet run`, measured as a whole process.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use freshet_plan::Kind;
use tempfile::TempDir;

use super::{COMMIT_INTERVAL_MS, Engine, Measured, quoted};
use crate::dataset::Dataset;
use crate::job::{Job, Medium};
use crate::options::{Options, directory};
use crate::process::Running;

pub const FRESHET: Engine = Engine {
    name: "Freshet",
    run: |job, output| run(job, output, 1, job.options.workers.get(), None),
};
/// For results that need have no key.
pub const WITH_VIEWS: Engine = Engine { name: "Freshet", run: run_and_print };
pub const WITH_CHECKPOINTS: Engine = Engine {
    name: "Freshet with checkpoints",
    run: |job, output| {
        let data = TempDir::new_in(directory())?;
        run(job, output, 1, job.options.workers.get(), Some(data.path()))
    },
};
pub const TWO_WORKERS: Engine =
    Engine { name: "One process of two workers", run: |job, output| run(job, output, 1, 2, None) };
pub const TWO_PROCESSES: Engine =
    Engine { name: "Two processes of one worker", run: |job, output| run(job, output, 2, 1, None) };

pub fn command(options: &Options, script: &Path, workers: u32) -> Command {
    let mut command = Command::new(&options.freshet);
    command.arg("run").arg(script).args(["--workers", &workers.to_string()]);
    command
}

/// A command that goes on until it is killed, and keeps its state in `scratch`.
pub fn service(job: &Job<'_>, output: &str, scratch: &Path) -> Result<Command> {
    service_with_defaults(job, output, scratch).map(with_commit_interval)
}

/// As [`service`], but commits as often as Freshet does unless it is told otherwise.
pub fn service_with_defaults(job: &Job<'_>, output: &str, scratch: &Path) -> Result<Command> {
    let mut command = job_command(job, output, job.options.workers.get())?;
    command.args(["--follow", "--data-dir"]).arg(scratch);
    Ok(command)
}

/// As [`service`], but joins the others that write this output.
pub fn server(job: &Job<'_>, output: &str, scratch: &Path) -> Result<Command> {
    let run = job_command(job, output, job.options.workers.get())?;
    let mut command = Command::new(run.get_program());
    command.args(["server", "--listen=127.0.0.1:0", "--pg-listen=127.0.0.1:0", "--script"]);
    command.args(run.get_args().skip(1)).arg("--data-dir").arg(scratch);
    Ok(with_commit_interval(command))
}

fn with_commit_interval(mut command: Command) -> Command {
    command.args(["--set", &format!("commit.interval.ms={COMMIT_INTERVAL_MS}")]);
    command
}

fn job_command(job: &Job<'_>, output: &str, workers: u32) -> Result<Command> {
    let (kind, query) = (keyword(job.workload.kind), &job.workload.query);
    let result = format!("CREATE {kind} result WITH ({}) AS\n{query};\n", storage(job, output));
    script_command(job, &result, output, workers)
}

fn script_command(job: &Job<'_>, result: &str, service: &str, workers: u32) -> Result<Command> {
    let mut command = command(job.options, &write_script(job, result)?, workers);
    if let Medium::Topics(kafka) = job.medium {
        command.args(["--kafka", &kafka.address, "--service-id", service]);
    }
    Ok(command)
}

fn run(
    job: &Job<'_>,
    output: &str,
    processes: usize,
    workers: u32,
    data: Option<&Path>,
) -> Result<Measured> {
    let peers = free_addresses(processes)?.join(",");
    let commands =
        (0..processes).map(|_| job_command(job, output, workers).map(with_commit_interval));
    let commands = commands.collect::<Result<Vec<_>>>()?;
    let before = job.broker_cpu()?;
    let mut running = Vec::new();
    for (index, mut command) in commands.into_iter().enumerate() {
        if let Some(data) = data {
            command.arg("--data-dir").arg(data);
        }
        if processes > 1 {
            command.args(["--peers", &peers, "--index", &index.to_string()]);
        }
        eprintln!("  {command:?}");
        running.push(Running::start(&command, Stdio::null())?);
    }
    let usages: Vec<_> = running.into_iter().map(Running::finish).collect();
    let mut usage = Default::default();
    for each in usages {
        usage = each?.beside(usage);
    }
    Ok(Measured { usage, broker_cpu_seconds: job.broker_cpu_since(before)? })
}

/// A stream is written to the medium. A table is kept up to date as a view, and printed at the end.
fn run_and_print(job: &Job<'_>, output: &str) -> Result<Measured> {
    let (query, topic) = (&job.workload.query, job.topic("freshet")?);
    let print = |statements: &str, data: Option<&Path>| {
        let service = topic.as_deref().unwrap_or_default();
        let command = script_command(job, statements, service, job.options.workers.get())?;
        let mut command = with_commit_interval(command);
        command.args(["--format", "json"]);
        if let Some(data) = data {
            command.arg("--data-dir").arg(data);
        }
        eprintln!("  {command:?}");
        let before = job.broker_cpu()?;
        let usage = Running::start(&command, File::create(output)?.into())?.finish()?;
        Ok(Measured { usage, broker_cpu_seconds: job.broker_cpu_since(before)? })
    };
    match (job.workload.kind, &topic) {
        (Kind::Stream, None) => (FRESHET.run)(job, output),
        (Kind::Stream, Some(topic)) => {
            print(&format!("{query};\n"), None)?;
            (WITH_CHECKPOINTS.run)(job, topic)
        }
        (Kind::Table, _) => {
            let data = topic.as_ref().map(|_| TempDir::new_in(directory())).transpose()?;
            let view = format!("CREATE MATERIALIZED VIEW result AS\n{query};\n");
            print(&(view + "SELECT * FROM result;\n"), data.as_ref().map(TempDir::path))
        }
    }
}

fn free_addresses(count: usize) -> Result<Vec<String>> {
    let held: Result<Vec<_>, _> = (0..count).map(|_| TcpListener::bind("127.0.0.1:0")).collect();
    held?.iter().map(|listener| Ok(listener.local_addr()?.to_string())).collect()
}

/// The inputs' declarations, and then `result`.
fn write_script(job: &Job<'_>, result: &str) -> Result<PathBuf> {
    let inputs = job.inputs.iter().map(|(input, place)| declaration(input, &storage(job, place)));
    let suffix = match job.medium {
        Medium::Topics(_) => "kafka",
        Medium::Files(format) => format.name(),
    };
    let path = directory().join(format!("{}-{}.sql", job.workload.name, suffix.to_lowercase()));
    fs::write(&path, inputs.collect::<String>() + result)?;
    Ok(path)
}

fn storage(job: &Job<'_>, place: &str) -> String {
    let (property, format) = match job.medium {
        Medium::Topics(_) => ("KAFKA_TOPIC", "JSON"),
        Medium::Files(format) => ("FILE", format.name()),
    };
    format!("{property}={}, VALUE_FORMAT='{format}'", quoted(place))
}

pub fn declaration(input: &Dataset, storage: &str) -> String {
    let mut columns: Vec<_> =
        input.fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
    columns[0] += if input.kind == Kind::Table { " PRIMARY KEY" } else { " KEY" };
    let (kind, columns) = (keyword(input.kind), columns.join(", "));
    let properties = [&[storage], input.properties].concat().join(", ");
    format!("CREATE {kind} {} ({columns})\nWITH ({properties});\n", input.name)
}

fn keyword(kind: Kind) -> &'static str {
    if kind == Kind::Table { "TABLE" } else { "STREAM" }
}
