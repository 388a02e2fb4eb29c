//! A server's throughput while a dashboard shows its view, against that while none does.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::options::Options;
use crate::report::{Cell, Table};
use crate::workloads::scaled;

const SCRIPT: &str = "
    CREATE STREAM sales (id INT, price INT) WITH (FILE='sales.csv', VALUE_FORMAT='CSV');
    CREATE MATERIALIZED VIEW by_id AS SELECT id, SUM(price) AS total FROM sales GROUP BY id;
    CREATE MATERIALIZED VIEW progress AS SELECT COUNT(*) AS events FROM sales;";
const PANELS: [&str; 3] = [
    "SELECT * FROM by_id",
    "SELECT * FROM by_id ORDER BY total DESC LIMIT 20",
    "SELECT * FROM progress",
];
const WATCH: u64 = 1;
const RUN: u64 = 2;
/// Each side's quickest run counts.
const RUNS: usize = 3;

pub fn run(options: &Options) -> Result<Table> {
    let events = scaled(20_000_000, options.scale);
    let title = format!("{} events into a view, with and without a dashboard", Cell::Count(events));
    let columns = ["Rows in the view", "k events/s without", "k events/s with", "Ratio", "Frames"];
    let mut table = Table::new(title, &columns);
    for keys in [1000, 1_000_000] {
        let (mut random, mut input) = (fastrand::Rng::with_seed(keys), Vec::new());
        for event in 0..events {
            writeln!(input, "{},{}", event % keys, random.u32(1..1000))?;
        }
        let (mut without, mut with) = ((Duration::MAX, 0), (Duration::MAX, 0));
        for _ in 0..RUNS {
            without = without.min(measure(options, &input, events, &[])?);
            with = with.min(measure(options, &input, events, &PANELS)?);
        }
        let rate = |took: Duration| events as f64 / took.as_secs_f64() / 1e3;
        table.push([
            Cell::Count(keys.min(events)),
            Cell::Number(rate(without.0)),
            Cell::Number(rate(with.0)),
            Cell::Ratio(rate(with.0) / rate(without.0)),
            Cell::Count(with.1),
        ]);
    }
    Ok(table)
}

/// Ends the server when it is dropped.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

/// How long the server takes over `input`, and how often it sends the panels meanwhile.
fn measure(
    options: &Options,
    input: &[u8],
    events: u64,
    panels: &[&str],
) -> Result<(Duration, u64)> {
    let directory = tempfile::tempdir()?;
    fs::write(directory.path().join("script.sql"), SCRIPT)?;
    let mut sales = File::create(directory.path().join("sales.csv"))?;
    sales.write_all(b"id,price\n")?;
    let mut command = Command::new(std::path::absolute(&options.freshet)?);
    command.args(["server", "--script", "script.sql", "--workers", &options.workers.to_string()]);
    command.args(["--listen", "127.0.0.1:0", "--pg-listen", "127.0.0.1:0"]);
    let mut server = Server(command.current_dir(&directory).stderr(Stdio::piped()).spawn()?);
    let mut log = BufReader::new(server.0.stderr.as_mut().context("no log")?).lines();
    let address = loop {
        let line = log.next().context("the server has stopped")??;
        let entry: Value = serde_json::from_str(&line).context(line)?;
        if let Some(address) = entry["http"].as_str() {
            break address.to_owned();
        }
    };
    let url = format!("ws://{address}/console/socket");
    let (socket, _) = tungstenite::client(url, TcpStream::connect(&address)?)?;
    let mut page = Page { socket, frames: 0 };
    if !panels.is_empty() {
        page.ask(&json!({"id": WATCH, "ask": "watch", "queries": panels}))?;
    }

    let began = Instant::now();
    sales.write_all(input)?;
    let progress = json!({"id": RUN, "ask": "run", "sql": "SELECT * FROM progress"});
    while page.ask(&progress)?["outcome"]["rows"][0][0] != events.to_string().as_str() {
        thread::sleep(Duration::from_millis(20));
    }
    Ok((began.elapsed(), page.frames))
}

struct Page {
    socket: WebSocket<TcpStream>,
    frames: u64,
}

impl Page {
    /// The first reply to a request.
    fn ask(&mut self, request: &Value) -> Result<Value> {
        self.socket.send(request.to_string().into())?;
        loop {
            let Message::Text(text) = self.socket.read()? else { continue };
            let mut reply: Value = serde_json::from_str(&text)?;
            let body = reply["body"].take();
            let mut panels = body.as_array().into_iter().flatten();
            let error = panels.find_map(|panel| panel.get("error"));
            if let Some(error) = error.or(body["outcome"].get("error")) {
                bail!("{}", error["message"]);
            }
            self.frames += u64::from(reply["id"] == WATCH);
            if reply["id"] == request["id"] && !body.is_null() {
                return Ok(body);
            }
        }
    }
}
