//! Plans that are read in several places, and the limits on a plan's size.

use std::cell::{Cell, RefCell};

use freshet_plan::{LocalId, Node, Plan};

use super::Binder;
use super::decorrelate::has_parameters;
use crate::{Code, Error, Result, Span};

/// Every pass over a plan, and the dataflow, recurse once for each level.
const MAX_HEIGHT: usize = 600;
const MAX_SHARED: usize = 256;
/// Counts every query that is bound and every operator that is copied.
const MAX_WORK: usize = 100_000;

/// What all levels of one statement have in common.
#[derive(Default)]
pub(super) struct Shared {
    /// Each reads only those before it.
    values: RefCell<Vec<Value>>,
    ids: Cell<u32>,
    work: Cell<usize>,
}

struct Value {
    id: LocalId,
    plan: Plan,
    height: usize,
    /// The columns that hold the event time.
    times: Vec<usize>,
}

impl Shared {
    pub fn next_id(&self) -> LocalId {
        LocalId(self.ids.replace(self.ids.get() + 1))
    }

    pub fn spend(&self, work: usize, span: Span) -> Result<()> {
        self.work.set(self.work.get() + work);
        if self.work.get() > MAX_WORK { Err(too_large(span)) } else { Ok(()) }
    }

    pub fn copy(&self, plan: &Plan, span: Span) -> Result<Plan> {
        let mut size = 0;
        plan.visit(&mut |_| size += 1);
        self.spend(size, span).map(|()| plan.clone())
    }

    pub fn holds_event_time(&self, id: LocalId, column: usize) -> bool {
        self.values.borrow().iter().any(|value| value.id == id && value.times.contains(&column))
    }

    pub fn check_height(&self, plan: &Plan, span: Span) -> Result<usize> {
        let height = self.height(plan);
        if height > MAX_HEIGHT { Err(too_large(span)) } else { Ok(height) }
    }

    fn height(&self, plan: &Plan) -> usize {
        if let Node::Local { id, .. } = plan.node {
            return self.values.borrow().iter().find(|v| v.id == id).map_or(1, |v| v.height);
        }
        1 + plan.inputs().into_iter().map(|input| self.height(input)).max().unwrap_or(0)
    }

    /// The finished plan, under a `Let` for each value that it reads more than once.
    pub fn close(&self, mut plan: Plan) -> Plan {
        let mut values = self.values.take();
        let mut reads = vec![0; self.ids.get() as usize];
        count_reads(&plan, &mut reads);
        for value in values.iter().rev() {
            if reads[value.id.0 as usize] > 0 {
                count_reads(&value.plan, &mut reads);
            }
        }
        values.retain(|value| reads[value.id.0 as usize] > 0);

        let (mut inlined, mut kept) = (vec![None; reads.len()], Vec::new());
        for Value { id, mut plan, .. } in values {
            inline(&mut plan, &mut inlined, &mut reads);
            if reads[id.0 as usize] == 1 || is_plain_read(&mut plan) {
                inlined[id.0 as usize] = Some(plan);
            } else {
                kept.push((id, plan));
            }
        }
        inline(&mut plan, &mut inlined, &mut reads);
        kept.into_iter().rfold(plan, |body, (id, value)| Plan {
            fields: body.fields.clone(),
            node: Node::Let { id, value: Box::new(value), body: Box::new(body) },
        })
    }
}

impl Binder<'_> {
    /// A plan with the same rows that is cheap to [copy](Shared::copy). One that depends on an
    /// enclosing row or round cannot be computed apart, and stays as it is.
    pub(super) fn share(&self, mut plan: Plan, span: Span) -> Result<Plan> {
        if has_parameters(&mut plan) || self.recursions.iter().any(|id| plan.reads_local(*id)) {
            return Ok(plan);
        }
        if self.shared.values.borrow().len() == MAX_SHARED {
            let message =
                format!("a query can have at most {MAX_SHARED} WITH tables and subqueries");
            return Err(Error::new(Code::LimitExceeded, message).at(span));
        }
        let (id, height) = (self.shared.next_id(), self.shared.check_height(&plan, span)?);
        let node = Node::Local { id, columns: (0..plan.fields.len()).collect(), kind: plan.kind() };
        let read = Plan { node, fields: plan.fields.clone() };
        let times =
            (0..plan.fields.len()).filter(|&index| self.holds_event_time(&plan, index)).collect();
        self.shared.values.borrow_mut().push(Value { id, plan, height, times });
        Ok(read)
    }
}

fn count_reads(plan: &Plan, reads: &mut [usize]) {
    plan.visit(&mut |plan| {
        if let Node::Local { id, .. } = plan.node {
            reads[id.0 as usize] += 1;
        }
    });
}

fn inline(plan: &mut Plan, values: &mut [Option<Plan>], reads: &mut [usize]) {
    let Node::Local { id, .. } = plan.node else {
        return plan.inputs_mut().into_iter().for_each(|input| inline(input, values, reads));
    };
    let id = id.0 as usize;
    reads[id] -= 1;
    if let Some(value) = if reads[id] == 0 { values[id].take() } else { values[id].clone() } {
        plan.node = value.node;
    }
}

/// Each reader of such a plan does better to use the table's own arrangements.
fn is_plain_read(plan: &mut Plan) -> bool {
    plan.exprs_mut().iter().all(|expr| expr.is_deterministic())
        && match &plan.node {
            Node::Map { input, .. } => matches!(input.node, Node::Table { .. }),
            node => matches!(node, Node::Table { .. }),
        }
}

fn too_large(span: Span) -> Error {
    Error::new(Code::LimitExceeded, "this query is too large or too deeply nested")
        .at(span)
        .hint("Make a materialized view of a part of it.")
}
