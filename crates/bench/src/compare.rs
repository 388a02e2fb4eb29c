//! Freshet and a peer in turn, on the same input, with their results compared.

use std::array;

use anyhow::{Error, Result, ensure};
use freshet_formats::Format;

use crate::engines::Engine;
use crate::engines::duckdb::DUCKDB;
use crate::engines::flink::FLINK;
use crate::engines::freshet::{FRESHET, WITH_CHECKPOINTS, WITH_VIEWS};
use crate::engines::streams::STREAMS;
use crate::job::{Job, Medium, Outcome};
use crate::kafka::Kafka;
use crate::options::Options;
use crate::process::Usage;
use crate::report::{Cell, Table};
use crate::workloads::{Family, Workload, event_time, nexmark, relational};

pub struct Suite {
    name: &'static str,
    title: &'static str,
    /// With `None`, the input is in topics.
    files: Option<Format>,
    /// Freshet, and its peer.
    engines: [&'static Engine; 2],
    families: &'static [Family],
    /// The engines print their final rows as JSON, and those are compared.
    prints: bool,
}

pub const SUITES: &[Suite] = &[
    Suite {
        name: "kafka",
        title: "Kafka to Kafka",
        files: None,
        // Kafka Streams saves its state, so Freshet must.
        engines: [&WITH_CHECKPOINTS, &STREAMS],
        families: &[relational::all, event_time::all],
        prints: false,
    },
    Suite {
        name: "json",
        title: "From JSON Lines",
        files: Some(Format::Json),
        engines: [&FRESHET, &DUCKDB],
        families: &[relational::all],
        prints: false,
    },
    Suite {
        name: "csv",
        title: "From CSV",
        files: Some(Format::Csv),
        engines: [&FRESHET, &DUCKDB],
        families: &[relational::all],
        prints: false,
    },
    Suite {
        name: "nexmark",
        title: "Nexmark against a batch",
        files: Some(Format::Json),
        engines: [&WITH_VIEWS, &DUCKDB],
        families: &[nexmark::all],
        prints: true,
    },
    Suite {
        name: "flink",
        title: "Nexmark against Flink",
        files: Some(Format::Json),
        engines: [&WITH_VIEWS, &FLINK],
        families: &[nexmark::all],
        prints: true,
    },
    Suite {
        name: "flink-kafka",
        title: "Nexmark against Flink, through Kafka",
        files: None,
        engines: [&WITH_VIEWS, &FLINK],
        families: &[nexmark::all],
        prints: true,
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
        let engines = if options.only.is_some() { &self.engines[..1] } else { &self.engines };
        let mut comparison =
            Comparison { prints: self.prints, ..Comparison::new(self.title, medium) };
        for (name, workload) in &workloads {
            eprintln!("{name}");
            if let Err(error) = comparison.add(workload, engines, options) {
                note_failure(name, error);
            }
            if let (Medium::Topics(kafka), false) = (medium, options.keep) {
                kafka.delete_topics()?;
            }
        }
        comparison.add_mean();
        Ok(Some(comparison.table))
    }
}

/// A table with a row for each engine and workload, and one for the ratio of two engines.
pub struct Comparison<'a> {
    pub table: Table,
    medium: Medium<'a>,
    prints: bool,
    ratios: Vec<[f64; 4]>,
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
        Self { table: Table::new(title, &columns), medium, prints: false, ratios: Vec::new() }
    }

    /// Runs one engine, or two that must agree. A workload that fails adds no figures.
    pub fn add(
        &mut self,
        workload: &Workload,
        engines: &[&Engine],
        options: &Options,
    ) -> Result<()> {
        let job = Job::load(workload, self.medium, options)?;
        let run = |engine| {
            if self.prints { job.run_to_file(engine, Format::Json) } else { job.run(engine) }
        };
        if let Medium::Files(_) = self.medium {
            // Peers are timed warm. A virtual machine is slow to hand out memory that was long unused.
            run(engines[0])?;
        }
        let outcomes = engines.iter().copied().map(run).collect::<Result<Vec<_>>>()?;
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
            let ratios = array::from_fn(|index| first[index] / second[index]);
            self.push_ratios(Cell::Blank, ratios);
            self.ratios.push(ratios);
        }
        Ok(())
    }

    fn add_mean(&mut self) {
        if self.ratios.len() > 1 {
            let product =
                |index: usize| self.ratios.iter().map(|each| each[index]).product::<f64>();
            let means = array::from_fn(|index| product(index).powf(1.0 / self.ratios.len() as f64));
            self.push_ratios("Geometric mean".into(), means);
        }
    }

    fn push_ratios(&mut self, heading: Cell, ratios: [f64; 4]) {
        let heading = [heading, Cell::Blank, "Ratio".into()];
        self.push([&heading[..], &ratios.map(Cell::Ratio), &[Cell::Blank]].concat(), Cell::Blank);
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
