//! Whole runs of `freshet`, set against a limit or against each other.

use std::process::Stdio;

use anyhow::Result;
use freshet_formats::Format;
use freshet_plan::Kind;

use crate::compare::Comparison;
use crate::engines::freshet::{self, FRESHET, TWO_PROCESSES, TWO_WORKERS};
use crate::job::{Job, Medium};
use crate::options::Options;
use crate::process::{Running, Usage};
use crate::report::{Cell, Table};
use crate::workloads::event_time::{HOPPING, SESSION, TUMBLING, stream_join};
use crate::workloads::{Workload, relational, scaled, shop};

pub fn readme(options: &Options) -> Result<Table> {
    const RUNS: usize = 21;
    let script = xtask::root().join("docs/examples/orders.sql");
    let command = freshet::command(options, &script, options.workers.get());
    let runs = (0..RUNS).map(|_| Running::start(&command, Stdio::null())?.finish());
    let mut runs = runs.collect::<Result<Vec<_>>>()?;
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let (median, slowest) = (runs[RUNS / 2], runs[RUNS - 1]);
    let mut table = Table::new("The README's example", &["Median ms", "Slowest ms", "Peak MB"]);
    table.push(
        [median.seconds * 1e3, slowest.seconds * 1e3, median.peak_megabytes].map(Cell::Number),
    );
    Ok(table)
}

pub fn large_file(options: &Options) -> Result<Table> {
    let gigabytes = options.large_file_gb * options.scale;
    let filter = relational::filter((gigabytes * 1e9 / shop::ORDER_BYTES).ceil() as u64);
    let title = format!("A filter over {gigabytes} GB of JSON Lines");
    let mut comparison = Comparison::new(&title, Medium::Files(Format::Json));
    comparison.add(&filter, &[&FRESHET], options)?;
    Ok(comparison.table)
}

pub fn window_memory(options: &Options) -> Result<Table> {
    let (few, many) = (scaled(5_000_000, options.scale), scaled(50_000_000, options.scale));
    let title = format!("Memory over {} and {} events", Cell::Count(few), Cell::Count(many));
    let mut table = Table::new(title, &["Workload", "Peak MB, short", "Peak MB, long", "Ratio"]);
    for (short, long) in bounded_workloads(few).iter().zip(&bounded_workloads(many)) {
        let peak = |workload| anyhow::Ok(measure(workload, options)?.0.peak_megabytes);
        let (low, high) = (peak(short)?, peak(long)?);
        table.push([
            short.name.into(),
            Cell::Number(low),
            Cell::Number(high),
            Cell::Ratio(high / low),
        ]);
    }
    Ok(table)
}

/// Those whose state should not grow with their input.
fn bounded_workloads(events: u64) -> [Workload; 4] {
    let windows = |name, window| Workload {
        name,
        inputs: vec![shop::sales(events, 5000)],
        kind: Kind::Table,
        query: format!(
            "SELECT id, SUM(price) AS total FROM sales \
             WINDOW {window}, RETENTION 2 MINUTES, GRACE PERIOD 5 SECONDS) GROUP BY id"
        ),
    };
    let mut join = stream_join(events);
    // Few results are written, and no row can be ruled out before it is joined.
    join.query += " WHERE (i.price + p.price) % 100 = 0";
    [windows("tumbling", TUMBLING), windows("hopping", HOPPING), windows("session", SESSION), join]
}

pub fn fine_hops(options: &Options) -> Result<Table> {
    let events = scaled(10_000_000, options.scale);
    let title = format!("One-hour windows over {} events, under EMIT FINAL", Cell::Count(events));
    let mut table =
        Table::new(title, &["Window", "CPU-s", "Peak MB", "Records written", "CPU ratio"]);
    let mut baseline = None;
    for (name, window) in [
        ("hour-tumbling", "TUMBLING (SIZE 1 HOUR"),
        ("hour-by-second", "HOPPING (SIZE 1 HOUR, ADVANCE BY 1 SECOND"),
    ] {
        let query = format!(
            "SELECT id, SUM(price) AS total FROM sales WINDOW {window}, GRACE PERIOD 5 SECONDS) \
             GROUP BY id HAVING SUM(price) % 100 = 0 EMIT FINAL"
        );
        let inputs = vec![shop::sales(events, 100)];
        let (usage, records) =
            measure(&Workload { name, inputs, kind: Kind::Table, query }, options)?;
        table.push([
            name.into(),
            Cell::Number(usage.cpu_seconds),
            Cell::Number(usage.peak_megabytes),
            Cell::Count(records),
            Cell::Ratio(usage.cpu_seconds / *baseline.get_or_insert(usage.cpu_seconds)),
        ]);
    }
    Ok(table)
}

pub fn processes(options: &Options) -> Result<Table> {
    let mut comparison = Comparison::new("Processes against workers", Medium::Files(Format::Json));
    for workload in relational::all(options.scale) {
        comparison.add(&workload, &[&TWO_PROCESSES, &TWO_WORKERS], options)?;
    }
    Ok(comparison.table)
}

/// From CSV, which keeps long inputs small. Also gives the records written after the header.
fn measure(workload: &Workload, options: &Options) -> Result<(Usage, u64)> {
    let outcome = Job::load(workload, Medium::Files(Format::Csv), options)?.run(&FRESHET)?;
    Ok((outcome.measured.usage, outcome.written.records.saturating_sub(1)))
}
