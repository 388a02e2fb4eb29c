//! A workload with its inputs in place, ready for any engine.

use std::fs;

use anyhow::{Context, Result};
use freshet_formats::Format;

use crate::dataset::{Dataset, extension};
use crate::digest::{self, Written};
use crate::engines::{Engine, Measured};
use crate::kafka::Kafka;
use crate::options::{Options, directory};
use crate::workloads::Workload;

/// Where inputs and results are.
#[derive(Clone, Copy)]
pub enum Medium<'a> {
    Topics(&'a Kafka),
    Files(Format),
}

pub struct Job<'a> {
    pub workload: &'a Workload,
    pub medium: Medium<'a>,
    pub options: &'a Options,
    /// Each input, with its topic or path.
    pub inputs: Vec<(&'a Dataset, String)>,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub measured: Measured,
    pub written: Written,
}

impl<'a> Job<'a> {
    pub fn load(workload: &'a Workload, medium: Medium<'a>, options: &'a Options) -> Result<Self> {
        let mut inputs = Vec::new();
        for input in &workload.inputs {
            let place = match medium {
                Medium::Files(format) => input.file(format)?.display().to_string(),
                Medium::Topics(kafka) => {
                    let topic = format!("{}-{}-{}", kafka.run, workload.name, input.name);
                    kafka.load(&topic, input)?;
                    topic
                }
            };
            inputs.push((input, place));
        }
        Ok(Self { workload, medium, options, inputs })
    }

    /// Runs the engine, and reads back what it wrote.
    pub fn run(&self, engine: &Engine) -> Result<Outcome> {
        let kafka = match self.medium {
            Medium::Topics(kafka) => kafka,
            Medium::Files(format) => return self.run_to_file(engine, format),
        };
        let topic = format!("{}-{}", kafka.run, self.output_name(engine));
        kafka.create(&topic)?;
        self.measure(engine, &topic, || kafka.digest(&topic, self.workload.kind))
    }

    pub fn run_to_file(&self, engine: &Engine, format: Format) -> Result<Outcome> {
        let path = directory().join(self.output_name(engine)).with_extension(extension(format));
        // What an earlier run kept must not pass for this one's result.
        fs::write(&path, "")?;
        let outcome =
            self.measure(engine, &path.display().to_string(), || digest::of_file(&path))?;
        if !self.options.keep {
            fs::remove_file(path)?;
        }
        Ok(outcome)
    }

    fn output_name(&self, engine: &Engine) -> String {
        format!("{}-{}", self.workload.name, engine.name).to_lowercase().replace(' ', "-")
    }

    fn measure(
        &self,
        engine: &Engine,
        output: &str,
        read_back: impl FnOnce() -> Result<Written>,
    ) -> Result<Outcome> {
        let (measured, written) = ((engine.run)(self, output).context(engine.name)?, read_back()?);
        eprintln!("  {}: {:.2} s, {}", engine.name, measured.usage.seconds, written.digest);
        Ok(Outcome { measured, written })
    }

    /// Makes a topic for an engine's timed run, if the medium is topics.
    pub fn topic(&self, engine: &str) -> Result<Option<String>> {
        let Medium::Topics(kafka) = self.medium else { return Ok(None) };
        let topic = format!("{}-{}-{engine}", kafka.run, self.workload.name);
        kafka.create(&topic).map(|()| Some(topic))
    }

    /// The broker's CPU time so far, if there is one that can be measured.
    pub fn broker_cpu(&self) -> Result<Option<f64>> {
        match self.medium {
            Medium::Topics(kafka) => kafka.cpu_seconds(),
            Medium::Files(_) => Ok(None),
        }
    }

    pub fn broker_cpu_since(&self, before: Option<f64>) -> Result<Option<f64>> {
        Ok(self.broker_cpu()?.zip(before).map(|(now, before)| now - before))
    }
}
