//! Freshet and a peer in turn, on the same input, with their results compared.

use anyhow::{Error, Result, ensure};
use freshet_formats::Format;

use crate::engines::Engine;
use crate::engines::duckdb::DUCKDB;
use crate::engines::freshet::{FRESHET, WITH_CHECKPOINTS};
use crate::engines::streams::STREAMS;
use crate::job::{Job, Medium, Outcome};
use crate::kafka::Kafka;
use crate::options::Options;
use crate::process::Usage;
use crate::report::{Cell, Table};
use crate::workloads::{Family, Workload, event_time, relational};

pub struct Suite {
    name: &'static str,
    title: &'static str,
    /// With `None`, the input is in topics.
    files: Option<Format>,
    peer: Engine,
    families: &'static [Family],
}

pub const SUITES: &[Suite] = &[
    Suite {
        name: "kafka",
        title: "Kafka to Kafka",
        files: None,
        peer: STREAMS,
        families: &[relational::all, event_time::all],
    },
    Suite {
        name: "json",
        title: "From JSON Lines",
        files: Some(Format::Json),
        peer: DUCKDB,
        families: &[relational::all],
    },
    Suite {
        name: "csv",
        title: "From CSV",
        files: Some(Format::Csv),
        peer: DUCKDB,
        families: &[relational::all],
    },
];

pub fn names() -> Vec<String> {
    SUITES.iter().flat_map(|suite| suite.workloads(1.0)).map(|(name, _)| name).collect()
}

impl Suite {
    fn workloads(&self, scale: f64) -> impl Iterator<Item = (String, Workload)> {
        let workloads = self.families.iter().flat_map(move |family| family(scale));
        workloads.map(|workload| (format!("{}/{}", self.name, workload.name), workload))
    }

    /// Runs the workloads that are selected, if any are.
    pub fn run(
        &self,
        options: &Options,
        note_failure: &mut dyn FnMut(&str, Error),
    ) -> Result<Option<Table>> {
        let workloads: Vec<_> =
            self.workloads(options.scale).filter(|(name, _)| options.selects(name)).collect();
        if workloads.is_empty() {
            return Ok(None);
        }
        let kafka;
        let medium = match self.files {
            Some(format) => Medium::Files(format),
            None => {
                kafka = Kafka::start(options)?;
                Medium::Topics(&kafka)
            }
        };
        // Kafka Streams saves its state, so Freshet must. DuckDB does not.
        let engines = [if self.files.is_none() { &WITH_CHECKPOINTS } else { &FRESHET }, &self.peer];
        let engines = if options.only.is_some() { &engines[..1] } else { &engines };
        let mut comparison = Comparison::new(self.title, medium);
        for (name, workload) in &workloads {
            eprintln!("{name}");
            if let Err(error) = comparison.add(workload, engines, options) {
                note_failure(name, error);
            }
            if let (Medium::Topics(kafka), false) = (medium, options.keep) {
                kafka.delete_topics()?;
            }
        }
        Ok(Some(comparison.table))
    }
}

/// A table with a row for each engine and workload, and one for the ratio of two engines.
pub struct Comparison<'a> {
    pub table: Table,
    medium: Medium<'a>,
}

impl<'a> Comparison<'a> {
    pub fn new(title: &str, medium: Medium<'a>) -> Self {
        let mut columns = vec![
            "Workload",
            "Events",
            "Engine",
            "Seconds",
            "Events/s",
            "Events/CPU-s",
            "Peak MB",
            "Records written",
        ];
        if let Medium::Topics(_) = medium {
            columns.push("Broker CPU-s");
        }
        Self { table: Table::new(title, &columns), medium }
    }

    /// Runs one engine, or two that must agree. A workload that fails adds no figures.
    pub fn add(
        &mut self,
        workload: &Workload,
        engines: &[&Engine],
        options: &Options,
    ) -> Result<()> {
        let job = Job::load(workload, self.medium, options)?;
        let outcomes = engines.iter().map(|engine| job.run(engine)).collect::<Result<Vec<_>>>()?;
        let digest = outcomes[0].written.digest;
        let header = matches!(self.medium, Medium::Files(Format::Csv));
        ensure!(digest.rows > u64::from(header), "{} gave no rows", engines[0].name);
        let agree = outcomes.iter().all(|outcome| outcome.written.digest == digest);
        ensure!(agree, "the results differ; --keep leaves them to be read");

        let events = workload.events();
        let mut heading = [workload.name.into(), Cell::Count(events)];
        for (engine, Outcome { measured, written }) in engines.iter().zip(&outcomes) {
            let figures = figures(events, measured.usage).map(Cell::Number);
            let rest = [Cell::Count(written.records - u64::from(header))];
            let broker = measured.broker_cpu_seconds.map_or(Cell::Blank, Cell::Number);
            self.push([&heading[..], &[engine.name.into()], &figures, &rest].concat(), broker);
            heading = [Cell::Blank, Cell::Blank];
        }
        if let [first, second] = outcomes[..] {
            let [first, second] = [first, second].map(|each| figures(events, each.measured.usage));
            let ratios: Vec<_> =
                first.iter().zip(second).map(|(a, b)| Cell::Ratio(a / b)).collect();
            self.push(
                [&heading[..], &["Ratio".into()], &ratios, &[Cell::Blank]].concat(),
                Cell::Blank,
            );
        }
        Ok(())
    }

    fn push(&mut self, row: Vec<Cell>, broker: Cell) {
        let broker = matches!(self.medium, Medium::Topics(_)).then_some(broker);
        self.table.push(row.into_iter().chain(broker));
    }
}

fn figures(events: u64, usage: Usage) -> [f64; 4] {
    let events = events as f64;
    [usage.seconds, events / usage.seconds, events / usage.cpu_seconds, usage.peak_megabytes]
}
