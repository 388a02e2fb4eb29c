//! What each stage has done, counted once for each batch and tied to the plan's nodes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use freshet_plan::Plan;
use serde::{Deserialize, Serialize};

use crate::state::State;

/// One stage's totals since its dataflow was built.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StageMetrics {
    /// The node that it works for, counted in the order of [`Plan::visit`]. Filters and projections
    /// count towards the node that reads them, and the sink towards the root.
    pub node: usize,
    pub name: Arc<str>,
    /// Additions and retractions alike.
    pub rows_in: u64,
    pub rows_out: u64,
    pub busy: Duration,
    pub state_bytes: u64,
}

impl StageMetrics {
    /// Adds another worker's share of the same stage.
    pub fn add(&mut self, other: &Self) {
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.busy += other.busy;
        self.state_bytes += other.state_bytes;
    }
}

pub type Meter = Rc<RefCell<StageMetrics>>;

/// The meters of one dataflow on one worker.
#[derive(Default)]
pub struct Meters {
    numbers: RefCell<HashMap<*const Plan, usize>>,
    /// The node that is being lowered.
    node: Cell<usize>,
    /// Each with the number of parts of state that had been made before its stage was.
    stages: RefCell<Vec<(Meter, usize)>>,
}

impl Meters {
    pub fn number_nodes(&self, plan: &Plan) {
        let mut numbers = self.numbers.borrow_mut();
        plan.visit(&mut |plan| {
            let number = numbers.len();
            numbers.insert(plan, number);
        });
    }

    /// Gives the stages that are built from now on to this node, and tells whose they were.
    pub fn enter(&self, plan: &Plan) -> usize {
        let number = self.numbers.borrow().get(&std::ptr::from_ref(plan)).copied();
        self.node.replace(number.unwrap_or(self.node.get()))
    }

    pub fn return_to(&self, node: usize) {
        self.node.set(node);
    }

    /// A meter for a stage, which is charged the state made since the one before it.
    pub fn add(&self, name: &str, states: usize) -> Meter {
        let metrics =
            StageMetrics { node: self.node.get(), name: name.into(), ..Default::default() };
        let meter = Meter::new(metrics.into());
        self.stages.borrow_mut().push((Rc::clone(&meter), states));
        meter
    }

    pub fn read(&self, states: &[State]) -> Vec<StageMetrics> {
        let mut start = 0;
        let read = |(meter, end): &(Meter, usize)| {
            let own = &states[std::mem::replace(&mut start, *end)..*end];
            let state_bytes = own.iter().map(State::size).sum();
            StageMetrics { state_bytes, ..meter.borrow().clone() }
        };
        self.stages.borrow().iter().map(read).collect()
    }
}
