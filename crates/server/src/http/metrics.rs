//! `/metrics`, in Prometheus's text format.

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use freshet_engine::runtime::{QueryState, QueryStatus, Status};

use super::{Api, Result, blocking};

/// A name without its prefix, what it tells, and its value. A counter's name ends in `_total`.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const ENGINE: &[Metric<Status>] = &[
    ("epochs_total", "Epochs run.", |s| Some(s.progress.epochs as f64)),
    ("rows_read_total", "Records read.", |s| Some(s.progress.rows_read as f64)),
    ("read_bytes_total", "Bytes read.", |s| Some(s.progress.bytes_read as f64)),
    ("rows_written_total", "Rows written.", |s| Some(s.progress.rows_written as f64)),
    ("set_aside_total", "Records set aside.", |s| Some(s.set_aside.total() as f64)),
    ("persistent_queries", "Persistent queries.", |s| Some(s.queries.len() as f64)),
];

const QUERY: &[Metric<QueryStatus>] = &[
    ("query_running", "1 unless paused or failed.", |q| {
        Some((q.state == QueryState::Running).into())
    }),
    ("query_failed", "1 if failed.", |q| Some(matches!(q.state, QueryState::Failed(_)).into())),
    ("query_rows_read_total", "Records read from topics and files.", |q| Some(q.rows_read as f64)),
    ("query_rows_written_total", "Rows written.", |q| Some(q.rows_written as f64)),
    ("query_lag_records", "Records not read yet.", |q| Some(q.lag as f64)),
    ("query_state_bytes", "The size of the state.", |q| Some(q.state_bytes as f64)),
    ("query_open_windows", "Results still to come.", |q| Some(q.open_windows as f64)),
    ("query_input_watermark_seconds", "The inputs' event time.", |q| seconds(q.input_watermark)),
    ("query_output_watermark_seconds", "The output's event time.", |q| seconds(q.output_watermark)),
    ("query_oldest_work_seconds", "The age of unfinished work.", |q| {
        seconds(q.oldest_work.or(Some(0)))
    }),
];

fn seconds(millis: Option<i64>) -> Option<f64> {
    millis.filter(|&millis| millis != i64::MAX).map(|millis| millis as f64 / 1000.0)
}

pub async fn metrics(State(api): State<Arc<Api>>) -> Result<Response> {
    let server = Arc::clone(&api.server);
    let status =
        move || Ok(server.engine.runtime().status().map_err(freshet_engine::Error::from)?);
    let (status, mut out) = (blocking(status).await?, String::new());
    let mut family = |name: &str, help: &str, samples: &mut dyn Iterator<Item = (String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(out, "# HELP freshet_{name} {help}\n# TYPE freshet_{name} {kind}").ok();
        for (labels, value) in samples {
            writeln!(out, "freshet_{name}{labels} {value}").ok();
        }
    };
    let plain = |value: Option<f64>| value.into_iter().map(|value| (String::new(), value));
    for (name, help, value) in ENGINE {
        family(name, help, &mut plain(value(&status)));
    }
    let (queries, feeds) = (api.server.push_queries.count(), api.server.feeds.count());
    family("push_queries", "Clients of push queries.", &mut plain(Some(queries as f64)));
    family(
        "shared_push_dataflows",
        "Push dataflows open to sharing.",
        &mut plain(Some(feeds as f64)),
    );
    for (name, help, value) in QUERY {
        let sample = |query| Some((format!("{{{}}}", label(query)), value(query)?));
        family(name, help, &mut status.queries.iter().filter_map(sample));
    }
    let mut busy = status.queries.iter().flat_map(|query| {
        query.stages.iter().zip(1..).map(move |(stage, position): (_, u32)| {
            let labels =
                format!("{{{},stage=\"{position}\",name=\"{}\"}}", label(query), stage.name);
            (labels, stage.busy.as_secs_f64())
        })
    });
    family("query_operator_seconds_total", "Time spent in each operator.", &mut busy);
    let mut set_aside = status.queries.iter().flat_map(|query| {
        query.set_aside.iter().map(move |(cause, &count)| {
            (format!("{{{},cause=\"{}\"}}", label(query), cause.name()), count as f64)
        })
    });
    family("query_set_aside_total", "Records set aside, by cause.", &mut set_aside);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out).into_response())
}

fn label(query: &QueryStatus) -> String {
    let id = query.id.0.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("query=\"{id}\"")
}
