//! DuckDB, through `peers/duckdb/driver.py`.

use std::process::Command;

use anyhow::{Result, bail};
use freshet_formats::Format;

use super::{Engine, Measured, measure_stretch, quoted};
use crate::dataset::Dataset;
use crate::job::{Job, Medium};

pub const DUCKDB: Engine = Engine { name: "DuckDB", run };

fn run(job: &Job<'_>, output: &str) -> Result<Measured> {
    let Medium::Files(format) = job.medium else { bail!("it reads only files") };
    let views: String = job.inputs.iter().map(|(input, path)| view(input, path, format)).collect();
    let query = job.workload.spelled(include_str!("../../peers/duckdb/queries.sql"));
    let mut command = Command::new(xtask::python()?);
    command
        .arg(xtask::root().join("crates/bench/peers/duckdb/driver.py"))
        .arg(job.options.workers.to_string())
        .args([&views, query, output, format.name()]);
    measure_stretch(&command, job)
}

/// The columns are declared, so that no time goes on detecting them.
fn view(input: &Dataset, path: &str, format: Format) -> String {
    let columns: Vec<_> =
        input.fields.iter().map(|field| format!("{}: '{}'", field.name, field.ty)).collect();
    let (function, layout) = match format {
        Format::Csv => ("read_csv", "header = true, auto_detect = false"),
        _ => ("read_json", "format = 'newline_delimited'"),
    };
    let (name, path, columns) = (input.name, quoted(path), columns.join(", "));
    format!("CREATE VIEW {name} AS FROM {function}({path}, {layout}, columns = {{{columns}}});")
}
