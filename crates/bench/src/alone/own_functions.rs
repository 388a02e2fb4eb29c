//! What a call costs of a function that `CREATE FUNCTION` has made.

use std::fs;
use std::io::read_to_string;
use std::process::Stdio;

use anyhow::{Result, ensure};
use freshet_formats::Format;

use crate::engines::{freshet, quoted};
use crate::options::{Options, directory};
use crate::process::Running;
use crate::report::{Cell, Table};
use crate::workloads::{scaled, shop};

const FUNCTIONS: &str = "
    CREATE FUNCTION in_sql(x BIGINT) RETURNS BIGINT RETURN x * 2;
    CREATE FUNCTION in_script(x BIGINT) RETURNS BIGINT LANGUAGE JAVASCRIPT AS $$ return x * 2 $$;
    CREATE AGGREGATE FUNCTION script_sum(x BIGINT) RETURNS BIGINT LANGUAGE JAVASCRIPT AS $$
      const start = () => 0, add = (sum, x) => sum + x, merge = add;
    $$;";

const SUMS: [(&str, &str); 4] = [
    ("None", "SUM(price * 2)"),
    ("SQL", "SUM(in_sql(price))"),
    ("JavaScript", "SUM(in_script(price))"),
    ("JavaScript aggregate", "script_sum(price * 2)"),
];

pub fn run(options: &Options) -> Result<Table> {
    const RUNS: usize = 3;
    let sales = shop::sales(scaled(5_000_000, options.scale), 1000);
    let file = format!("FILE={}", quoted(&sales.file(Format::Csv)?.display().to_string()));
    let (source, script) = (freshet::declaration(&sales, &file), directory().join("sum.sql"));
    let title = format!("Your own functions, in a sum over {} rows", Cell::Count(sales.rows));
    let mut table = Table::new(title, &["Function", "CPU-s", "CPU ratio", "Added ns a call"]);
    let mut first = None;
    for (name, sum) in SUMS {
        fs::write(&script, format!("{FUNCTIONS}\n{source}SELECT {sum} AS total FROM sales;\n"))?;
        let (mut seconds, mut total) = (f64::INFINITY, String::new());
        for _ in 0..RUNS {
            let command = freshet::command(options, &script, 1);
            let mut running = Running::start(&command, Stdio::piped())?;
            total = read_to_string(running.stdout()?)?;
            seconds = seconds.min(running.finish()?.cpu_seconds);
        }
        let (baseline, expected) = first.get_or_insert((seconds, total.clone()));
        ensure!(total == *expected, "{sum} gives {total}, not {expected}");
        table.push([
            name.into(),
            Cell::Number(seconds),
            Cell::Ratio(seconds / *baseline),
            Cell::Number((seconds - *baseline) * 1e9 / sales.rows as f64),
        ]);
    }
    Ok(table)
}
