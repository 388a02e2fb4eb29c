//! Skewed lookups in state that is eight times the memory limit, and in the same state in memory.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use freshet_formats::Format;
use tempfile::TempDir;

use super::eviction::Evictor;
use crate::dataset::Dataset;
use crate::engines::{freshet, quoted};
use crate::options::{Options, directory};
use crate::process::Killable;
use crate::report::{Cell, Table};
use crate::workloads::{scaled, shop};

const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(1200);
const NO_LIMIT: u64 = 1 << 50;

struct Run {
    seconds: f64,
    peak_bytes: u64,
    result: String,
}

pub fn run(options: &Options) -> Result<Table> {
    let (keys, lookups) = (scaled(8_000_000, options.scale), scaled(500_000, options.scale));
    let declare = |input: Dataset| {
        let path = quoted(&input.file(Format::Csv)?.display().to_string());
        anyhow::Ok(freshet::declaration(&input, &format!("FILE={path}")))
    };
    let (customers, visits) = (
        declare(shop::customers_with_names(keys, 950..1050))?,
        declare(shop::visits(lookups, keys))?,
    );
    // The join holds all the state. The first result marks the end of loading it.
    let sql = format!(
        "{customers}\
         CREATE STREAM lookups (id BIGINT KEY, price BIGINT)\n\
         WITH (KAFKA_TOPIC='lookups', VALUE_FORMAT='JSON');\n\
         CREATE MATERIALIZED VIEW found AS\n\
         SELECT COUNT(*) AS n, SUM(INSTR(c.name, 'e', -1)) AS total\n\
         FROM lookups l JOIN customers c ON l.id = c.id;\n\
         SELECT n FROM found;\n\
         {visits}\
         INSERT INTO lookups SELECT id, price FROM visits;\n\
         SELECT * FROM found;\n"
    );
    let script = directory().join("large-state.sql");
    fs::write(&script, sql)?;

    // The engine needs some memory however little state it has.
    let limit = scaled(1_000_000_000, options.scale).max(128_000_000);
    let (free, limited) = (measure(options, &script, NO_LIMIT)?, measure(options, &script, limit)?);
    ensure!(free.result.starts_with(&format!("{lookups},")), "the lookups gave {}", free.result);
    ensure!(limited.result == free.result, "the results differ");
    let title =
        format!("{} lookups among {} rows of 1 kB", Cell::Count(lookups), Cell::Count(keys));
    let mut table = Table::new(
        title,
        &["Limit MB", "Seconds", "Lookups/s", "Peak MB, with page cache", "Speed"],
    );
    for (limit, run) in [(Cell::Blank, &free), (Cell::Count(limit / 1_000_000), &limited)] {
        let figures = [run.seconds, lookups as f64 / run.seconds, run.peak_bytes as f64 / 1e6];
        let speed = Cell::Ratio(free.seconds / run.seconds);
        table.push([&[limit][..], &figures.map(Cell::Number), &[speed]].concat());
    }
    Ok(table)
}

fn measure(options: &Options, script: &Path, limit: u64) -> Result<Run> {
    let spill = TempDir::new_in(directory())?;
    let mut command = freshet::command(options, script, options.workers.get());
    command.args(["--format", "csv", "--memory-limit", &limit.to_string()]);
    eprintln!("  {command:?}");
    command.env("TMPDIR", spill.path()).stdin(Stdio::null()).stdout(Stdio::piped());
    let mut engine = Killable(command.spawn()?);
    let output = BufReader::new(engine.0.stdout.take().context("the output is not piped")?);
    let lines = thread::spawn(move || {
        output.lines().map_while(Result::ok).map(|line| (line, Instant::now())).collect::<Vec<_>>()
    });
    let (mut evictor, mut peak_bytes) = (Evictor::new(engine.0.id(), spill.path())?, 0);
    let start = Instant::now();
    while engine.0.try_wait()?.is_none() {
        ensure!(start.elapsed() < PATIENCE, "it is unfinished, with a peak of {peak_bytes} bytes");
        peak_bytes = peak_bytes.max(evictor.keep_within(limit)?);
        thread::sleep(CHECK_INTERVAL);
    }
    ensure!(engine.0.wait()?.success(), "the engine failed");
    let lines = lines.join().ok().and_then(|lines| <[_; 4]>::try_from(lines).ok());
    let [_, (_, loaded), _, (result, finished)] = lines.context("two results were expected")?;
    Ok(Run { seconds: (finished - loaded).as_secs_f64(), peak_bytes, result })
}
