//! Prepared key lookups over the Postgres protocol, beside PostgreSQL's own on the same rows.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::options::Options;
use crate::report::{Cell, Table};

const ROWS: f64 = 1e6;
const SECONDS: f64 = 15.0;
/// The writer's pace: statements a second, and rows in each.
const WRITES: u32 = 100;
const ROWS_PER_WRITE: u64 = 100;
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

struct Server {
    process: Child,
    port: String,
}

pub fn run(options: &Options) -> Result<Table> {
    let rows = ((ROWS * options.scale) as u64).max(2 * ROWS_PER_WRITE);
    let directory = tempfile::tempdir()?;
    let columns = "CREATE TABLE accounts (id INT PRIMARY KEY, owner TEXT, balance BIGINT)";
    let freshet = Server::freshet(options, directory.path())?;
    freshet.psql(&format!("{columns} WITH (KAFKA_TOPIC='accounts', VALUE_FORMAT='JSON')"), "")?;
    let postgres =
        options.only.is_none().then(|| Server::postgres(directory.path())).transpose()?;
    postgres.iter().try_for_each(|postgres| postgres.psql(columns, "").map(drop))?;

    let data: String = (1..=rows).map(|id| format!("{id}\towner {id}\t{}\n", id % 997)).collect();
    let sample =
        format!("SELECT * FROM accounts WHERE id IN (1, {}, {rows}) ORDER BY id", rows / 2);
    let mut samples = Vec::new();
    for server in postgres.iter().chain([&freshet]) {
        server.psql("COPY accounts FROM STDIN", &data)?;
        samples.push(server.psql(&sample, "")?);
    }
    ensure!(samples.iter().all(|one| *one == samples[0]), "the servers disagree: {samples:?}");
    postgres.iter().try_for_each(|postgres| postgres.psql("VACUUM ANALYZE", "").map(drop))?;

    let written = WRITES as u64 * ROWS_PER_WRITE;
    let title = format!(
        "Prepared lookups a second among {rows} rows, idle and under {written} upserts a second"
    );
    let mut table = Table::new(title, &["Load", "Freshet", "PostgreSQL", "Ratio"]);
    let values = (0..ROWS_PER_WRITE).map(|row| format!("(:id + {row}, 'owner', :id)"));
    let insert = format!("INSERT INTO accounts VALUES {}", values.collect::<Vec<_>>().join(", "));
    let upsert = format!("{insert} ON CONFLICT (id) DO UPDATE SET balance = excluded.balance");
    let script = |name: &str, statement: &str| -> Result<PathBuf> {
        let path = directory.path().join(name);
        fs::write(&path, format!("\\set id random(1, {})\n{statement};\n", rows - ROWS_PER_WRITE))?;
        Ok(path)
    };
    let lookup = script("lookup.sql", "SELECT owner, balance FROM accounts WHERE id = :id")?;
    let writes = [script("insert.sql", &insert)?, script("upsert.sql", &upsert)?];
    for (load, writes) in [("idle", [None, None]), ("ingesting", writes.map(Some))] {
        let ours = freshet.lookups(options, &lookup, writes[0].as_deref())?;
        let theirs =
            postgres.as_ref().map(|peer| peer.lookups(options, &lookup, writes[1].as_deref()));
        let compared =
            theirs.transpose()?.map(|rate| [Cell::Count(rate as u64), Cell::Ratio(ours / rate)]);
        let [theirs, ratio] = compared.unwrap_or([Cell::Blank, Cell::Blank]);
        table.push([load.into(), Cell::Count(ours as u64), theirs, ratio]);
    }
    Ok(table)
}

impl Server {
    fn freshet(options: &Options, directory: &Path) -> Result<Self> {
        let (port, mut command) = (free_port()?, Command::new(&options.freshet));
        command.args(["server", "--listen=127.0.0.1:0", &format!("--pg-listen=127.0.0.1:{port}")]);
        command.arg(format!("--workers={}", options.workers)).current_dir(directory);
        Self::start(command, port)
    }

    fn postgres(directory: &Path) -> Result<Self> {
        let programs = output(Command::new("pg_config").arg("--bindir"), "")?;
        let (port, data) = (free_port()?, directory.join("postgres"));
        let owner = (directory.metadata()?.uid() == 0).then_some(NOBODY);
        chown(directory, owner, None)?;
        let command = |name: &str| {
            let mut command = Command::new(Path::new(programs.trim()).join(name));
            command.arg("-D").arg(&data).current_dir(directory);
            if let Some(owner) = owner {
                command.uid(owner);
            }
            command
        };
        output(command("initdb").args(["--auth=trust", "--username=bench", "--no-sync"]), "")?;
        let mut server = command("postgres");
        server.args(["-h", "127.0.0.1", "-p", &port, "-k", "", "-c", "shared_buffers=512MB"]);
        Self::start(server, port)
    }

    fn start(mut command: Command, port: String) -> Result<Self> {
        let process = command.stderr(Stdio::null()).spawn();
        let server =
            Self { process: process.with_context(|| format!("cannot run {command:?}"))?, port };
        let start = Instant::now();
        while server.psql("SELECT 1", "").is_err() {
            ensure!(start.elapsed() < Duration::from_secs(30), "psql cannot reach {command:?}");
            thread::sleep(Duration::from_millis(100));
        }
        Ok(server)
    }

    fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(["-h", "127.0.0.1", "-p", &self.port, "-U", "bench"])
            .env("PGDATABASE", "postgres");
        command
    }

    fn psql(&self, statement: &str, input: &str) -> Result<String> {
        output(self.client("psql").args(["--no-psqlrc", "--csv", "-c", statement]), input)
    }

    /// Lookups a second, with one client for each worker.
    fn lookups(&self, options: &Options, lookup: &Path, write: Option<&Path>) -> Result<f64> {
        let seconds = format!("--time={}", (SECONDS * options.scale.min(1.0)).ceil());
        let pgbench = |script: &Path, flags: &[String]| {
            let mut command = self.client("pgbench");
            output(command.args(["--no-vacuum", &seconds, "--file"]).arg(script).args(flags), "")
        };
        let clients = options.workers;
        let flags = ["--protocol=prepared".into(), format!("-c{clients}"), format!("-j{clients}")];
        let report = thread::scope(|scope| {
            let writer =
                write.map(|script| scope.spawn(|| pgbench(script, &[format!("--rate={WRITES}")])));
            let report = pgbench(lookup, &flags)?;
            if let Some(writer) = writer {
                let pace = rate(&writer.join().expect("the writer does not panic")?)?;
                eprintln!(
                    "  port {}: the writer made {pace:.0} of {WRITES} statements a second",
                    self.port
                );
            }
            anyhow::Ok(report)
        })?;
        rate(&report)
    }
}

impl Drop for Server {
    /// SIGINT lets PostgreSQL end its other processes too.
    fn drop(&mut self) {
        let interrupt = format!("kill -INT {}", self.process.id());
        drop((Command::new("sh").args(["-c", &interrupt]).status(), self.process.wait()));
    }
}

fn rate(report: &str) -> Result<f64> {
    let figure = report.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next());
    Ok(figure.context("pgbench gave no rate")?.parse()?)
}

fn free_port() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string())
}

fn output(command: &mut Command, input: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot run `{program}`; install PostgreSQL"))?;
    // If it stops reading, its status says why.
    drop(child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes())));
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "`{program}`: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
