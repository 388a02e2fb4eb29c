//! What the coordinator knows of one dataflow.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_dataflow::{Cause, DataflowId, Export, Mark, Spec, StageMetrics, Standing, Wait};
use freshet_plan::Plan;

use crate::runtime::process::random;
use crate::runtime::protocol::{Destination, Feed};
use crate::runtime::results::{Client, FirstFault};
use crate::runtime::store::manifest::Recipe;

pub struct Dataflow {
    pub recipe: Recipe,
    /// One for each of the plan's `Records`.
    pub feeds: Vec<Feed>,
    pub client: Option<Client>,
    pub first_fault: FirstFault,
    /// It is the shadow of this dataflow, and writes nothing until it takes its place.
    pub replaces: Option<DataflowId>,
    pub counts: Counts,
    pub standing: Summary,
}

#[derive(Default)]
pub struct Counts {
    /// It has seen an epoch, so it may have made rows.
    pub has_run: bool,
    pub last_written: u64,
    pub rows_read: u64,
    pub rows_written: u64,
    pub set_aside: BTreeMap<Cause, u64>,
}

/// How it stood on all workers at the end of the last epoch.
#[derive(Default)]
pub struct Summary {
    pub marks: Option<(Mark, Mark)>,
    pub waits: Vec<Wait>,
    pub timer: Option<i64>,
    pub open_windows: u64,
    pub state_bytes: u64,
    pub burst_bytes: u64,
    pub stages: Vec<StageMetrics>,
    pub failure: Option<String>,
}

impl Recipe {
    pub fn new(
        id: DataflowId,
        plan: Plan,
        key: Option<Vec<usize>>,
        export: Export,
        persistent: bool,
    ) -> Self {
        Self {
            spec: Arc::new(Spec { id, plan, key, export, persistent, seed: random() }),
            destination: None,
            query: None,
            name: None,
            tables: Vec::new(),
            helpers: Vec::new(),
            paused: false,
            terminated: false,
            layout: None,
            leash: None,
        }
    }
}

impl Dataflow {
    pub fn new(recipe: Recipe) -> Self {
        Self {
            recipe,
            feeds: Vec::new(),
            client: None,
            first_fault: FirstFault::default(),
            replaces: None,
            counts: Counts::default(),
            standing: Summary::default(),
        }
    }

    /// The topic that it writes.
    pub fn topic(&self) -> Option<&str> {
        match &self.recipe.destination {
            Some(Destination::Topic { relation, .. }) => relation.topic(),
            _ => None,
        }
    }

    pub fn begin_standing(&mut self) {
        self.counts.has_run = true;
        self.standing = Summary { failure: self.standing.failure.take(), ..Summary::default() };
    }
}

impl Summary {
    pub fn add(&mut self, standing: Standing) {
        let lower = |a: Mark, b: Mark| if b.watermark < a.watermark { b } else { a };
        let (input, output) = self.marks.unwrap_or((standing.input, standing.output));
        self.marks = Some((lower(input, standing.input), lower(output, standing.output)));
        self.waits.extend(standing.waits);
        self.timer = self.timer.into_iter().chain(standing.timer).min();
        self.open_windows += standing.open_windows;
        self.state_bytes += standing.state_bytes;
        self.burst_bytes += standing.burst_bytes;
        self.failure = self.failure.take().or(standing.failure);
        if self.stages.is_empty() {
            self.stages = standing.stages;
        } else {
            self.stages.iter_mut().zip(&standing.stages).for_each(|(sum, stage)| sum.add(stage));
        }
    }
}
