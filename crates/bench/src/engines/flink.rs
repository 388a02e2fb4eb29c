//! Flink SQL in streaming mode, through `peers/flink/Main.java`.

use std::process::Command;

use anyhow::Result;
use freshet_data::Type;
use freshet_plan::Kind;
use tempfile::TempDir;

use super::{Engine, Measured, measure_stretch, quoted};
use crate::dataset::Dataset;
use crate::job::{Job, Medium};
use crate::options::directory;

pub const FLINK: Engine = Engine { name: "Flink", run };

/// The collector with the best throughput. State is on the heap, which is Flink's quickest store.
const JAVA_OPTIONS: [&str; 2] = ["-XX:+UseParallelGC", "-XX:MaxRAMPercentage=60"];

fn run(job: &Job<'_>, output: &str) -> Result<Measured> {
    let query = job.workload.spelled(include_str!("../../peers/flink/queries.sql"));
    let scratch = TempDir::new_in(directory())?;
    let within = |name| scratch.path().join(name).display().to_string();
    let sink = match (job.workload.kind, job.topic("flink")?) {
        (Kind::Table, _) => "'connector' = 'blackhole'".into(),
        (Kind::Stream, None) => storage(job, &within("result")),
        (Kind::Stream, Some(topic)) => format!(
            "{}, 'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = {}, \
             'properties.transaction.timeout.ms' = '600000', 'properties.linger.ms' = '50', \
             'properties.batch.size' = '131072'",
            storage(job, &topic),
            quoted(&topic)
        ),
    };
    let checkpoints = match job.medium {
        Medium::Topics(_) => format!("file://{}", within("checkpoints")),
        Medium::Files(_) => String::new(),
    };
    let mut command = Command::new("java");
    command
        .args(JAVA_OPTIONS)
        .args(["-cp", &xtask::flink_classpath()?])
        .arg(xtask::root().join("crates/bench/peers/flink/Main.java"))
        .args([&job.options.workers.to_string(), output, &sink, &checkpoints])
        .arg(query.replace("FORMAT_TIMESTAMP(", "DATE_FORMAT("))
        .args(job.inputs.iter().map(|(input, place)| declaration(job, input, place)));
    measure_stretch(&command, job)
}

fn storage(job: &Job<'_>, place: &str) -> String {
    let place = quoted(place);
    match job.medium {
        Medium::Files(_) => format!(
            "'connector' = 'filesystem', 'path' = {place}, 'format' = 'json', \
             'json.timestamp-format.standard' = 'ISO-8601'"
        ),
        Medium::Topics(kafka) => format!(
            "'connector' = 'kafka', 'topic' = {place}, 'properties.bootstrap.servers' = {}, \
             'value.format' = 'json', 'value.json.timestamp-format.standard' = 'ISO-8601'",
            quoted(&kafka.address)
        ),
    }
}

fn declaration(job: &Job<'_>, input: &Dataset, place: &str) -> String {
    let precision = |ty: &Type| if *ty == Type::Timestamp { "(3)" } else { "" };
    let mut columns: Vec<_> = (input.fields.iter())
        .map(|field| format!("{} {}{}", field.name, field.ty, precision(&field.ty)))
        .collect();
    if input.kind == Kind::Stream {
        columns.push("WATERMARK FOR ts AS ts - INTERVAL '1' SECOND".into());
    }
    let mut storage = storage(job, place);
    if let Medium::Topics(_) = job.medium {
        storage += &format!(
            ", 'key.format' = 'raw', 'key.fields' = '{}', 'value.fields-include' = 'EXCEPT_KEY', \
             'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset', \
             'properties.isolation.level' = 'read_committed'",
            input.fields[0].name
        );
    }
    format!("CREATE TABLE {} ({}) WITH ({storage})", input.name, columns.join(", "))
}
