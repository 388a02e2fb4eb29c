//! What a server costs with many subscribers, with many queries, with changes, and with nothing to do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::options::Options;
use crate::process::cpu_seconds;
use crate::report::{Cell, Table};
use crate::workloads::scaled;

const SOURCE: &str = "CREATE STREAM events (k BIGINT, n BIGINT) \
                      WITH (KAFKA_TOPIC='events', VALUE_FORMAT='JSON');";

pub fn subscribers(options: &Options) -> Result<Table> {
    const ROUNDS: usize = 200;
    let (server, count) = (Server::start(options)?, scaled(1000, options.scale));
    server.execute("CREATE TABLE totals AS SELECT k, SUM(n) AS total FROM events GROUP BY k;")?;
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let subscribe = |_| server.post("/query-stream", "SELECT * FROM totals EMIT CHANGES;");
    let mut clients = (0..count).map(subscribe).collect::<Result<Vec<_>>>()?;
    clients.iter_mut().try_for_each(|client| line(client).map(drop))?;

    let (cpu, mut delays) = (server.cpu_seconds()?, Vec::new());
    for round in 1..=ROUNDS {
        let start = Instant::now();
        server.execute("INSERT INTO events VALUES (0, 1);")?;
        for client in &mut clients {
            let row = line(client)?;
            ensure!(row == format!("[0,{round}]\n"), "a subscriber got {row} in round {round}");
        }
        delays.push(start.elapsed().as_secs_f64() * 1e3);
    }
    let micros = (server.cpu_seconds()? - cpu) * 1e6 / (ROUNDS as f64 * count as f64);
    delays.sort_by(f64::total_cmp);
    let mut table = Table::new(
        format!("From an insert to the last of {} push subscribers", Cell::Count(count)),
        &["Median ms", "p99 ms", "CPU µs a delivery", "Peak MB", "Threads"],
    );
    let figures = [delays[ROUNDS / 2], delays[ROUNDS * 99 / 100], micros, server.peak_megabytes()?];
    table.push(
        figures.map(Cell::Number).into_iter().chain([Cell::Count(server.status("Threads")?)]),
    );
    Ok(table)
}

pub fn queries(options: &Options) -> Result<Table> {
    const ROWS_EACH: u64 = 10;
    let (server, count) = (Server::start(options)?, scaled(1000, options.scale));
    let start = Instant::now();
    for k in 0..count {
        server.execute(&format!(
            "CREATE TABLE t{k} AS SELECT n, COUNT(*) AS c FROM events WHERE k = {k} GROUP BY n;"
        ))?;
    }
    let created = start.elapsed().as_secs_f64();
    let rows: Vec<_> = (0..count * ROWS_EACH).map(|n| format!("({}, {n})", n % count)).collect();
    server.execute(&format!("INSERT INTO events VALUES {};", rows.join(", ")))?;
    let last = server.post("/query-stream", &format!("SELECT * FROM t{};", count - 1))?;
    ensure!(last.lines().count() as u64 == 1 + ROWS_EACH, "the last query's table is incomplete");
    let mut table = Table::new(
        format!("{} small persistent queries", Cell::Count(count)),
        &["Seconds to create", "Idle, % of a core", "Peak MB"],
    );
    table.push([created, server.idle_percent()?, server.peak_megabytes()?].map(Cell::Number));
    Ok(table)
}

pub fn idle(options: &Options) -> Result<Table> {
    let server = Server::start(options)?;
    server.execute(
        "CREATE TABLE minutes AS SELECT k, COUNT(*) AS c FROM events \
         WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k; INSERT INTO events VALUES (0, 0);",
    )?;
    let _subscriber = server.post("/query-stream", "SELECT * FROM minutes EMIT CHANGES;")?;
    let title = "An idle server with one window and one subscriber";
    let mut table = Table::new(title, &["% of a core", "Peak MB"]);
    table.push([server.idle_percent()?, server.peak_megabytes()?].map(Cell::Number));
    Ok(table)
}

/// Through the script with which the tests compare the same views with DuckDB. Below a scale factor
/// of 0.01, the generator repeats keys.
pub fn tpch(options: &Options) -> Result<Table> {
    let (server, scale_factor) = (Server::start(options)?, (0.1 * options.scale).max(0.01));
    let mut script = Command::new(xtask::python()?);
    script.arg("-B").arg(xtask::root().join("tests/oracle/tpch.py"));
    script.args([&server.address, "time"]).arg(server.data.path());
    script.args([scale_factor.to_string(), options.workers.to_string()]);
    let output = script.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the comparison with DuckDB failed");
    let mut table = Table::new(
        format!("TPC-H as views, at scale factor {scale_factor:.2}"),
        &["Query", "Seconds to build", "100 changes, ms", "DuckDB anew, ms", "Ratio"],
    );
    for line in output.stdout.lines() {
        let (name, built, ours, theirs): (String, f64, f64, f64) = serde_json::from_str(&line?)?;
        let figures = [built, ours * 1e3, theirs * 1e3].map(Cell::Number);
        table.push([&[Cell::Text(name)][..], &figures, &[Cell::Ratio(theirs / ours)]].concat());
    }
    Ok(table)
}

/// The least row of one group is deleted again and again, under views that must find the next.
pub fn large_group(options: &Options) -> Result<Table> {
    const ROUNDS: u64 = 101;
    let title = "Deleting a group's least row, under MIN, a top 10 and COUNT(DISTINCT)";
    let (mut table, mut baseline) = (Table::new(title, &["Rows", "Median ms", "Ratio"]), None);
    for thousands in [5, scaled(5000, options.scale)] {
        let server = Server::start(options)?;
        server.execute(&format!(
            "CREATE STREAM fill WITH (KAFKA_TOPIC='t') AS SELECT id, id * 2 AS v FROM (
               SELECT high * 1000 + EXPLODE(GENERATE_SERIES(0, 999)) AS id
               FROM (SELECT EXPLODE(GENERATE_SERIES(k, n)) AS high FROM events) h) i PARTITION BY id;
             INSERT INTO events VALUES (0, {});
             CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON');
             CREATE MATERIALIZED VIEW ends AS SELECT MIN(v) AS low, COUNT(DISTINCT v) AS n FROM t;
             CREATE MATERIALIZED VIEW ten AS SELECT v FROM t ORDER BY v LIMIT 10;",
            thousands - 1
        ))?;
        let mut delays = Vec::new();
        for gone in 1..=ROUNDS {
            let start = Instant::now();
            server.execute(&format!("DELETE FROM t WHERE id = {};", gone - 1))?;
            delays.push(start.elapsed().as_secs_f64() * 1e3);
        }
        let seen = server
            .post("/query-stream", "SELECT low, n, SUM(v) FROM ends, ten GROUP BY low, n;")?;
        let seen = seen.lines().last().context("no reply")??;
        let expected =
            format!("[{},{},{}]", 2 * ROUNDS, thousands * 1000 - ROUNDS, 20 * ROUNDS + 90);
        ensure!(seen == expected, "the views hold {seen}, not {expected}");
        delays.sort_by(f64::total_cmp);
        let median = delays[delays.len() / 2];
        let ratio = median / *baseline.get_or_insert(median);
        table.push([Cell::Count(thousands * 1000), Cell::Number(median), Cell::Ratio(ratio)]);
    }
    Ok(table)
}

/// Killed when it is dropped.
struct Server {
    process: Child,
    address: String,
    data: TempDir,
}

impl Server {
    fn start(options: &Options) -> Result<Self> {
        let data = TempDir::new()?;
        let mut process = Command::new(&options.freshet)
            .args(["server", "--listen=127.0.0.1:0", "--pg-listen=127.0.0.1:0"])
            .arg(format!("--workers={}", options.workers))
            .arg(format!("--data-dir={}", data.path().display()))
            .arg(format!("--files={}", data.path().display()))
            .stderr(Stdio::piped())
            .spawn()?;
        let mut log = BufReader::new(process.stderr.take().context("the log is not piped")?);
        let mut server = Self { process, address: String::new(), data };
        while server.address.is_empty() {
            let entry = line(&mut log)?;
            let entry: Value = serde_json::from_str(&entry).context(entry)?;
            server.address = entry["http"].as_str().unwrap_or_default().to_owned();
        }
        thread::spawn(move || io::copy(&mut log, &mut io::sink()));
        server.execute(SOURCE)?;
        Ok(server)
    }

    /// The body of the reply. In HTTP/1.0 it comes as it is, and ends with the connection.
    fn post(&self, path: &str, sql: &str) -> Result<BufReader<TcpStream>> {
        let (mut stream, body) =
            (TcpStream::connect(&self.address)?, json!({"ksql": sql}).to_string());
        let request =
            format!("POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes())?;
        let mut reply = BufReader::new(stream);
        ensure!(line(&mut reply)?.contains(" 200 "), "{}", io::read_to_string(reply)?);
        while line(&mut reply)? != "\r\n" {}
        Ok(reply)
    }

    fn execute(&self, sql: &str) -> Result<()> {
        Ok(self.post("/ksql", sql)?.read_to_end(&mut Vec::new()).map(drop)?)
    }

    fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(self.process.id())
    }

    fn idle_percent(&self) -> Result<f64> {
        const SPAN: Duration = Duration::from_secs(10);
        let before = self.cpu_seconds()?;
        thread::sleep(SPAN);
        Ok((self.cpu_seconds()? - before) / SPAN.as_secs_f64() * 100.0)
    }

    fn peak_megabytes(&self) -> Result<f64> {
        Ok(self.status("VmHWM")? as f64 * 1024.0 / 1e6)
    }

    fn status(&self, name: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let value =
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1));
        Ok(value.with_context(|| format!("a process's status has no {name}"))?.parse()?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

fn line(from: &mut impl BufRead) -> Result<String> {
    let mut line = String::new();
    ensure!(from.read_line(&mut line)? > 0, "the server fell silent");
    Ok(line)
}
