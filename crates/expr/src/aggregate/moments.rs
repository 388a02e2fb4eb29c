//! Variance, deviation and correlation. State: exact sums of the values and of their products, so
//! that nothing cancels however large the mean is beside the spread.

use freshet_data::{Datum, Packer, Position, Type};
use serde::{Deserialize, Serialize};

use super::column::{Aggregate, next_int, parts};
use super::exact::{Dyadic, Exact, Scaled, decompose};
use crate::{Context, Outcome};

/// A number as an integer and a power of two.
type Term = (i64, i32);

const ONE: Term = (1, 0);

pub(super) struct Moments<const SUMS: usize> {
    count: i64,
    /// The rows that hold NaN or an infinity. They are in `count` but in no sum.
    non_finite: i64,
    sums: [Exact; SUMS],
}

impl<const SUMS: usize> Default for Moments<SUMS> {
    fn default() -> Self {
        Self { count: 0, non_finite: 0, sums: std::array::from_fn(|_| Exact::default()) }
    }
}

impl<const SUMS: usize> Moments<SUMS> {
    /// Adds to each sum the product of one pair of `factors`.
    fn add(
        &mut self,
        row: [Datum<'_>; 2],
        diff: i64,
        factors: impl Fn(Term, Term) -> [[Term; 2]; SUMS],
    ) {
        if row.iter().any(|value| value.is_null()) {
            return;
        }
        self.count += diff;
        let term =
            |value: Datum<'_>| value.int().map(|n| (n, 0)).or_else(|| decompose(value.double()?));
        let Some((x, y)) = term(row[0]).zip(term(row[1])) else {
            self.non_finite += diff;
            return;
        };
        for (sum, [a, b]) in self.sums.iter_mut().zip(factors(x, y)) {
            sum.add_product(a, b, diff);
        }
    }

    fn merge(&mut self, saved: Datum<'_>) {
        let mut saved = parts(saved);
        self.count += next_int(&mut saved);
        self.non_finite += next_int(&mut saved);
        self.sums.iter_mut().for_each(|sum| sum.merge(&mut saved));
    }

    fn save(&self, out: &mut Packer<'_>) {
        out.list(|out| {
            out.extend([self.count, self.non_finite].map(Datum::Int));
            self.sums.iter().for_each(|sum| sum.save(out));
        });
    }

    /// nΣxy − ΣxΣy, which is n² times the covariance.
    fn spread(&self, x: &Dyadic, y: &Dyadic, products: &Dyadic) -> Scaled {
        if self.non_finite != 0 {
            return Scaled(f64::NAN, 0);
        }
        (&Dyadic::new(self.count, 0) * products - x * y).scaled()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Variance {
    /// Of a sample, not of a whole population.
    pub(super) is_sample: bool,
    /// The result is its square root.
    pub(super) is_deviation: bool,
    /// With too few values the result is zero, not NULL.
    pub(super) zero_when_undefined: bool,
}

impl Aggregate for Variance {
    type State = Moments<2>;

    fn is_retractable(&self) -> bool {
        true
    }

    fn update(&self, state: &mut Moments<2>, args: &[Datum<'_>], diff: i64, _: &Position) {
        state.add([args[0]; 2], diff, |x, _| [[x, ONE], [x, x]]);
    }

    fn merge(&self, state: &mut Moments<2>, saved: Datum<'_>) {
        state.merge(saved);
    }

    fn save(&self, state: &Moments<2>, out: &mut Packer<'_>) {
        state.save(out);
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, _: &'a Context) -> Outcome<'a> {
        let state = self.load(saved);
        let freedom = state.count - i64::from(self.is_sample);
        if freedom < 1 {
            return Ok(if self.zero_when_undefined { Datum::Double(0.0) } else { Datum::Null });
        }
        let [x, xx] = state.sums.each_ref().map(Exact::finite);
        let variance = state.spread(&x, &x, &xx).over(state.count as f64 * freedom as f64);
        Ok(Datum::Double(if self.is_deviation { variance.sqrt() } else { variance }.get()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Correlation;

impl Aggregate for Correlation {
    type State = Moments<5>;

    fn is_retractable(&self) -> bool {
        true
    }

    fn update(&self, state: &mut Moments<5>, args: &[Datum<'_>], diff: i64, _: &Position) {
        state.add([args[0], args[1]], diff, |x, y| [[x, ONE], [y, ONE], [x, x], [y, y], [x, y]]);
    }

    fn merge(&self, state: &mut Moments<5>, saved: Datum<'_>) {
        state.merge(saved);
    }

    fn save(&self, state: &Moments<5>, out: &mut Packer<'_>) {
        state.save(out);
    }

    fn finish<'a>(&self, saved: Datum<'a>, _: &Type, _: &'a Context) -> Outcome<'a> {
        let state = self.load(saved);
        let [x, y, xx, yy, xy] = state.sums.each_ref().map(Exact::finite);
        let (of_x, of_y) = (state.spread(&x, &x, &xx), state.spread(&y, &y, &yy));
        let (joint, norm) =
            (state.spread(&x, &y, &xy), Scaled(of_x.0 * of_y.0, of_x.1 + of_y.1).sqrt());
        Ok(Datum::Double(Scaled(joint.0 / norm.0, joint.1 - norm.1).get().clamp(-1.0, 1.0)))
    }
}
