//! Aggregates in JavaScript.
//!
//! The body declares the steps as functions, and runs anew for each, so that a group's state is
//! all that passes from one to the next.

use std::sync::Arc;

use freshet_data::{Datum, Packer, Type};
use serde::{Deserialize, Serialize};

use super::{Code, check_types};
use crate::{Fold, TypeError, Written};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScriptAggregate {
    pub name: String,
    pub parameters: Vec<Type>,
    pub state: Type,
    pub returns: Type,
    /// Declares `start`, `add`, `merge` and, unless the state is the result, `finish`.
    pub body: String,
}

impl ScriptAggregate {
    /// Refuses a body that lacks a step, or cannot start a state of its type.
    pub fn check(&self) -> Result<(), TypeError> {
        check_types(self.parameters.iter().chain([&self.state, &self.returns]))?;
        let finish = (self.state != self.returns).then_some("finish");
        let declared = ["start", "add", "merge"].into_iter().chain(finish).map(|step| {
            format!("if (typeof {step} !== 'function') throw Error('it has no function {step}');")
        });
        let trial = self.code(&format!("{} return start()", declared.collect::<String>()));
        trial.check()?;
        let mut state = Vec::new();
        trial.call(&mut std::iter::empty(), &self.state, &mut Packer::row(&mut state)).map_err(
            |why| {
                TypeError::new(format!("the aggregate cannot start: {why}")).hint(
                    "Declare start(), add(state, …), merge(state, state) and, if STATE is \
                     another type than the result, finish(state).",
                )
            },
        )
    }

    pub(crate) fn fold(self: &Arc<Self>) -> Arc<dyn Fold> {
        Arc::new(Steps {
            declared: Arc::clone(self),
            code: self.code(
                "{ const [step, isNew, ...rest] = arguments;
                   if (isNew) rest[0] = start();
                   if (step === 0) return add(...rest);
                   if (step === 1) return merge(...rest);
                   return typeof finish === 'function' ? finish(...rest) : rest[0]; }",
            ),
        })
    }

    fn code(&self, ending: &str) -> Code {
        Code::new("", &format!("{}\n;{ending}", self.body))
    }
}

/// As the code numbers them.
#[derive(Clone, Copy)]
enum Step {
    Add,
    Merge,
    Finish,
}

struct Steps {
    declared: Arc<ScriptAggregate>,
    code: Code,
}

impl Steps {
    fn run(
        &self,
        step: Step,
        state: Option<Datum<'_>>,
        rest: &[Datum<'_>],
        out: &mut Packer<'_>,
    ) -> Written {
        let ScriptAggregate { parameters, state: ty, returns, .. } = &*self.declared;
        let (types, returns) = match step {
            Step::Add => (&parameters[..], ty),
            Step::Merge => (std::slice::from_ref(ty), ty),
            Step::Finish => (&[][..], returns),
        };
        let first = [
            (Datum::Int(step as i64), &Type::Int),
            (Datum::Bool(state.is_none()), &Type::Boolean),
            (state.unwrap_or(Datum::Null), ty),
        ];
        self.code.call(&mut first.into_iter().chain(rest.iter().copied().zip(types)), returns, out)
    }
}

impl Fold for Steps {
    fn is_order_sensitive(&self) -> bool {
        false
    }

    fn add(&self, state: Option<Datum<'_>>, args: &[Datum<'_>], out: &mut Packer<'_>) -> Written {
        self.run(Step::Add, state, args, out)
    }

    fn merge(&self, first: Datum<'_>, second: Datum<'_>, out: &mut Packer<'_>) -> Written {
        self.run(Step::Merge, Some(first), &[second], out)
    }

    fn finish(&self, state: Option<Datum<'_>>, out: &mut Packer<'_>) -> Written {
        self.run(Step::Finish, state, &[], out)
    }
}
