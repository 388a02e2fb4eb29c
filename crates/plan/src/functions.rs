//! Whether this process can run a plan that another has made.

use crate::{Node, OverCall, Plan};

impl Plan {
    /// A function that the plan calls, and that the process has not registered with those types.
    pub fn missing_function(&mut self) -> Option<String> {
        let aggregate = match &self.node {
            Node::Aggregate(aggregate) => {
                aggregate.calls.iter().find_map(|call| call.missing_function())
            }
            Node::Over(over) => over.calls.iter().find_map(|call| match call {
                OverCall::Aggregate(call, _) => call.missing_function(),
                _ => None,
            }),
            _ => None,
        };
        aggregate
            .map(str::to_owned)
            .or_else(|| {
                self.exprs_mut().iter().find_map(|expr| expr.missing_function()).map(str::to_owned)
            })
            .or_else(|| self.inputs_mut().into_iter().find_map(Self::missing_function))
    }
}
