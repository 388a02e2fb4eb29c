//! SUM, SUM_LIST and AVG. State: the number of terms, and their exact total.

use std::marker::PhantomData;

use freshet_data::{Datum, Datums, Decimal, Packer, Position, Type};
use serde::{Deserialize, Serialize};

use super::column::{Aggregate, next_int, parts};
use super::exact::{Exact, read_big, read_wide, save_big, save_wide};
use crate::eval::{decimal_to_double, fit_decimal, fit_integer};
use crate::{Context, Outcome, Overflow};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Sum {
    pub(super) is_mean: bool,
    /// With no terms the result is zero, not NULL.
    pub(super) zero_when_empty: bool,
    pub(super) overflow: Overflow,
    /// The terms are `INT`s, so that is where a total wraps.
    pub(super) is_narrow: bool,
}

/// The exact total of numbers of one kind.
pub(super) trait Total: Default + 'static {
    fn add(&mut self, term: Datum<'_>, times: i64);
    fn merge(&mut self, saved: &mut Datums<'_>);
    fn save(&self, out: &mut Packer<'_>);
    fn sum<'a>(self, settings: Sum, ty: &Type, cx: &'a Context) -> Outcome<'a>;
    fn mean(self, settings: Sum, count: f64) -> f64;
}

#[derive(Clone)]
pub(super) struct Totals<T>(Sum, PhantomData<T>);

impl<T> Totals<T> {
    pub(super) fn new(settings: &Sum) -> Self {
        Self(*settings, PhantomData)
    }
}

impl<T: Total> Aggregate for Totals<T> {
    type State = (i64, T);

    fn is_retractable(&self) -> bool {
        true
    }

    #[inline]
    fn update(&self, (count, total): &mut (i64, T), args: &[Datum<'_>], diff: i64, _: &Position) {
        let mut add = |term: Datum<'_>| {
            if !term.is_null() {
                *count += diff;
                total.add(term, diff);
            }
        };
        match args[0] {
            Datum::List(terms) => terms.iter().for_each(add),
            term => add(term),
        }
    }

    #[inline]
    fn merge(&self, (count, total): &mut (i64, T), saved: Datum<'_>) {
        let mut saved = parts(saved);
        *count += next_int(&mut saved);
        total.merge(&mut saved);
    }

    fn save(&self, (count, total): &(i64, T), out: &mut Packer<'_>) {
        out.list(|out| {
            out.int(*count);
            total.save(out);
        });
    }

    fn finish<'a>(&self, saved: Datum<'a>, ty: &Type, cx: &'a Context) -> Outcome<'a> {
        match self.load(saved) {
            (0, _) if !self.0.zero_when_empty => Ok(Datum::Null),
            (count, total) if self.0.is_mean => {
                Ok(Datum::Double(total.mean(self.0, count.max(1) as f64)))
            }
            (_, total) => total.sum(self.0, ty, cx),
        }
    }
}

/// The counts of rows fit in 64 bits, so their totals fit in 128.
impl Total for i128 {
    #[inline]
    fn add(&mut self, term: Datum<'_>, times: i64) {
        *self += i128::from(term.int().unwrap_or(0)) * i128::from(times);
    }

    #[inline]
    fn merge(&mut self, saved: &mut Datums<'_>) {
        *self += saved.next().and_then(read_wide).unwrap_or(0);
    }

    fn save(&self, out: &mut Packer<'_>) {
        save_wide(*self, out);
    }

    fn sum<'a>(self, settings: Sum, ty: &Type, _: &'a Context) -> Outcome<'a> {
        fit_integer(self, ty, settings.overflow).map(Datum::Int)
    }

    fn mean(self, settings: Sum, count: f64) -> f64 {
        match settings.overflow {
            Overflow::Fail => self as f64 / count,
            Overflow::Wrap if settings.is_narrow => f64::from(self as i32) / count,
            Overflow::Wrap => self as i64 as f64 / count,
        }
    }
}

impl Total for Exact {
    #[inline]
    fn add(&mut self, term: Datum<'_>, times: i64) {
        self.add_double(term.double().unwrap_or(0.0), times);
    }

    fn merge(&mut self, saved: &mut Datums<'_>) {
        Exact::merge(self, saved);
    }

    fn save(&self, out: &mut Packer<'_>) {
        Exact::save(self, out);
    }

    fn sum<'a>(self, _: Sum, _: &Type, _: &'a Context) -> Outcome<'a> {
        Ok(Datum::Double(self.scaled().get()))
    }

    fn mean(self, _: Sum, count: f64) -> f64 {
        self.scaled().over(count).get()
    }
}

fn add_decimal(total: &mut Decimal, term: &Decimal) {
    if term.scale > total.scale {
        *total = total.rounded(term.scale);
    }
    total.unscaled += &*term.unscaled_at(total.scale);
}

impl Total for Decimal {
    fn add(&mut self, term: Datum<'_>, times: i64) {
        let Some(mut term) = term.decimal().map(|term| term.get()) else { return };
        if times != 1 {
            term.unscaled *= times;
        }
        add_decimal(self, &term);
    }

    fn merge(&mut self, saved: &mut Datums<'_>) {
        let scale = next_int(saved) as u32;
        add_decimal(self, &Self::new(saved.next().map(read_big).unwrap_or_default(), scale));
    }

    fn save(&self, out: &mut Packer<'_>) {
        let total = self.clone().normalized();
        out.int(total.scale.into());
        save_big(&total.unscaled, out);
    }

    fn sum<'a>(self, _: Sum, ty: &Type, cx: &'a Context) -> Outcome<'a> {
        Ok(cx.decimal(&fit_decimal(self, ty)?))
    }

    fn mean(self, _: Sum, count: f64) -> f64 {
        decimal_to_double(&self) / count
    }
}
