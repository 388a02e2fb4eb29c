//! Sums of doubles that round only when they are read, and so depend on no order.
//!
//! A finite double is an integer times a power of two. Terms within some 70 binary orders of each
//! other add up in 128 bits; the rest go to an integer of any length.

use std::ops::{AddAssign, Mul, Sub};

use dashu_int::IBig;
use dashu_int::ops::{BitTest, UnsignedAbs};
use freshet_data::{Datum, Datums, Packer};

/// `mantissa` × 2^`exponent`.
#[derive(Clone, Default)]
pub(super) struct Dyadic {
    mantissa: IBig,
    exponent: i32,
}

impl Dyadic {
    pub(super) fn new(mantissa: impl Into<IBig>, exponent: i32) -> Self {
        Self { mantissa: mantissa.into(), exponent }
    }

    /// The value rounded to 53 bits, with an exponent that is free of a double's limits.
    pub(super) fn scaled(&self) -> Scaled {
        let magnitude = (&self.mantissa).unsigned_abs();
        let dropped = magnitude.bit_len().saturating_sub(64);
        let inexact = magnitude.trailing_zeros().is_some_and(|zeros| zeros < dropped);
        // The lowest bit stands for all that were dropped, which is enough to round correctly.
        let top = u64::try_from(magnitude >> dropped).unwrap_or(u64::MAX) | u64::from(inexact);
        let sign = if self.mantissa < IBig::ZERO { -1.0 } else { 1.0 };
        Scaled(sign * top as f64, self.exponent + dropped as i32)
    }
}

impl AddAssign for Dyadic {
    fn add_assign(&mut self, other: Self) {
        if other.exponent < self.exponent {
            self.mantissa <<= (self.exponent - other.exponent) as usize;
            self.exponent = other.exponent;
        }
        self.mantissa += other.mantissa << (other.exponent - self.exponent) as usize;
    }
}

impl Sub for Dyadic {
    type Output = Self;

    fn sub(mut self, other: Self) -> Self {
        self += Self::new(-other.mantissa, other.exponent);
        self
    }
}

impl Mul for &Dyadic {
    type Output = Dyadic;

    fn mul(self, other: Self) -> Dyadic {
        Dyadic::new(&self.mantissa * &other.mantissa, self.exponent + other.exponent)
    }
}

/// A double of moderate size, times a power of two.
#[derive(Clone, Copy)]
pub(super) struct Scaled(pub(super) f64, pub(super) i32);

impl Scaled {
    pub(super) fn over(self, divisor: f64) -> Self {
        Self(self.0 / divisor, self.1)
    }

    pub(super) fn sqrt(self) -> Self {
        Self((self.0 * f64::from(1 + self.1.rem_euclid(2))).sqrt(), self.1.div_euclid(2))
    }

    pub(super) fn get(self) -> f64 {
        let Self(mut value, mut exponent) = self;
        while exponent != 0 {
            let step = exponent.clamp(-800, 800);
            value *= f64::from_bits(((1023 + step) as u64) << 52);
            exponent -= step;
        }
        value
    }
}

/// A finite double as an odd integer, or zero, and a power of two.
#[inline]
pub(super) fn decompose(value: f64) -> Option<(i64, i32)> {
    let bits = value.to_bits();
    let (biased, fraction) = ((bits >> 52 & 0x7ff) as i32, (bits & ((1 << 52) - 1)) as i64);
    let magnitude = fraction | i64::from(biased != 0) << 52;
    let zeros = magnitude.trailing_zeros() % 64;
    let mantissa = if value < 0.0 { -magnitude } else { magnitude } >> zeros;
    value.is_finite().then_some((mantissa, biased.max(1) - 1075 + zeros as i32))
}

#[derive(Clone, Default)]
pub(super) struct Exact {
    mantissa: i128,
    exponent: i32,
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Default)]
struct Rare {
    spilled: Dyadic,
    /// How many terms are NaN, +∞ and −∞.
    non_finite: [i64; 3],
}

impl Exact {
    #[inline]
    pub(super) fn add_double(&mut self, value: f64, times: i64) {
        match decompose(value) {
            Some((mantissa, exponent)) => {
                self.add(i128::from(mantissa) * i128::from(times), exponent)
            }
            None => {
                self.rare().non_finite[usize::from(!value.is_nan()) + usize::from(value < 0.0)] +=
                    times
            }
        }
    }

    #[inline]
    pub(super) fn add_product(&mut self, a: (i64, i32), b: (i64, i32), times: i64) {
        let (product, exponent) = (i128::from(a.0) * i128::from(b.0), a.1 + b.1);
        match product.checked_mul(times.into()) {
            Some(term) => self.add(term, exponent),
            None => self.rare().spilled += Dyadic::new(IBig::from(product) * times, exponent),
        }
    }

    #[inline]
    fn add(&mut self, mantissa: i128, exponent: i32) {
        if mantissa == 0 {
            return;
        }
        let shifted = |value: i128, by: i32| {
            ((by as u32) < value.unsigned_abs().leading_zeros()).then(|| value << by)
        };
        let (sum, at) = match exponent - self.exponent {
            _ if self.mantissa == 0 => (Some(mantissa), exponent),
            gap @ 0.. => (
                shifted(mantissa, gap).and_then(|term| term.checked_add(self.mantissa)),
                self.exponent,
            ),
            gap => {
                (shifted(self.mantissa, -gap).and_then(|sum| sum.checked_add(mantissa)), exponent)
            }
        };
        match sum {
            Some(sum) => (self.mantissa, self.exponent) = (sum, at),
            None => self.spill(mantissa, exponent),
        }
    }

    #[cold]
    fn spill(&mut self, mantissa: i128, exponent: i32) {
        let old = Dyadic::new(self.mantissa, self.exponent);
        self.rare().spilled += old;
        (self.mantissa, self.exponent) = (mantissa, exponent);
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// The sum of the finite terms.
    pub(super) fn finite(&self) -> Dyadic {
        let mut sum = Dyadic::new(self.mantissa, self.exponent);
        if let Some(rare) = &self.rare {
            sum += rare.spilled.clone();
        }
        sum
    }

    pub(super) fn scaled(&self) -> Scaled {
        match self.rare.as_ref().map(|rare| rare.non_finite) {
            None => Scaled(self.mantissa as f64, self.exponent),
            Some([0, 0, 0]) => self.finite().scaled(),
            Some([0, _, 0]) => Scaled(f64::INFINITY, 0),
            Some([0, 0, _]) => Scaled(f64::NEG_INFINITY, 0),
            Some(_) => Scaled(f64::NAN, 0),
        }
    }

    /// Packs the counts of non-finite terms if there are any, the exponent and an odd mantissa.
    pub(super) fn save(&self, out: &mut Packer<'_>) {
        let Some(rare) = &self.rare else {
            let zeros = self.mantissa.trailing_zeros() % 128;
            out.int(if self.mantissa == 0 {
                0
            } else {
                i64::from(self.exponent) + i64::from(zeros)
            });
            return save_wide(self.mantissa >> zeros, out);
        };
        if rare.non_finite != [0; 3] {
            out.list(|out| out.extend(rare.non_finite.map(Datum::Int)));
        }
        let Dyadic { mantissa, exponent } = self.finite();
        let zeros = mantissa.trailing_zeros();
        out.int(zeros.map_or(0, |zeros| i64::from(exponent) + zeros as i64));
        save_big(&(mantissa >> zeros.unwrap_or(0)), out);
    }

    pub(super) fn merge(&mut self, saved: &mut Datums<'_>) {
        let mut first = saved.next();
        if let Some(Datum::List(counts)) = first {
            let counts = counts.iter().filter_map(Datum::int);
            self.rare().non_finite.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
            first = saved.next();
        }
        let exponent = first.and_then(Datum::int).unwrap_or(0) as i32;
        let mantissa = saved.next().unwrap_or(Datum::Null);
        match read_wide(mantissa) {
            Some(mantissa) => self.add(mantissa, exponent),
            None => self.rare().spilled += Dyadic::new(read_big(mantissa), exponent),
        }
    }
}

/// Packs an integer as itself or, beyond 64 bits, as a list of words with the signed highest first.
#[inline]
pub(super) fn save_wide(value: i128, out: &mut Packer<'_>) {
    match i64::try_from(value) {
        Ok(narrow) => out.int(narrow),
        Err(_) => out.list(|out| out.extend([(value >> 64) as i64, value as i64].map(Datum::Int))),
    }
}

pub(super) fn save_big(value: &IBig, out: &mut Packer<'_>) {
    fn words(value: &IBig, out: &mut Packer<'_>) {
        if let Ok(highest) = i64::try_from(value) {
            return out.int(highest);
        }
        words(&(value >> 64), out);
        out.int((value & u64::MAX) as i64);
    }
    match i128::try_from(value) {
        Ok(wide) => save_wide(wide, out),
        Err(_) => out.list(|out| words(value, out)),
    }
}

/// A saved integer, unless it needs more than 128 bits.
#[inline]
pub(super) fn read_wide(saved: Datum<'_>) -> Option<i128> {
    let Datum::List(words) = saved else { return Some(saved.int().unwrap_or(0).into()) };
    let mut words = words.iter();
    let (high, low) = (words.next()?.int()?, words.next()?.int()?);
    words.rest().is_empty().then_some(i128::from(high) << 64 | i128::from(low as u64))
}

pub(super) fn read_big(saved: Datum<'_>) -> IBig {
    read_wide(saved).map_or_else(
        || {
            let mut words = saved.list().unwrap_or_default().iter().filter_map(Datum::int);
            let highest = IBig::from(words.next().unwrap_or(0));
            words.fold(highest, |value, word| (value << 64) + word as u64)
        },
        IBig::from,
    )
}
