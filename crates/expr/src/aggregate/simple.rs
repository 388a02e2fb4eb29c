//! COUNT, MIN and MAX, whose state is their result.

use freshet_data::{Datum, Packer, Position, Type};
use serde::{Deserialize, Serialize};

use super::Extreme;
use super::column::Aggregate;
use super::held::Held;
use crate::{Context, Outcome};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Count;

impl Aggregate for Count {
    type State = i64;

    fn is_retractable(&self) -> bool {
        true
    }

    fn update(&self, count: &mut i64, args: &[Datum<'_>], diff: i64, _: &Position) {
        if !args.iter().any(|arg| arg.is_null()) {
            *count += diff;
        }
    }

    fn merge(&self, count: &mut i64, saved: Datum<'_>) {
        *count += saved.int().unwrap_or(0);
    }

    fn save(&self, count: &i64, out: &mut Packer<'_>) {
        out.int(*count);
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, _: &'a Context) -> Outcome<'a> {
        Ok(saved)
    }
}

impl Aggregate for Extreme {
    type State = Held;

    fn is_retractable(&self) -> bool {
        false
    }

    fn update(&self, best: &mut Held, args: &[Datum<'_>], _: i64, _: &Position) {
        self.merge(best, args[0]);
    }

    #[inline]
    fn merge(&self, best: &mut Held, value: Datum<'_>) {
        let known = best.datum();
        let is_better = match self {
            Self::Min => value < known,
            Self::Max => !value.is_null() && (value > known || known.is_null()),
        };
        if is_better {
            best.set(value);
        }
    }

    fn save(&self, best: &Held, out: &mut Packer<'_>) {
        out.push(best.datum());
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, _: &'a Context) -> Outcome<'a> {
        Ok(saved)
    }
}
