//! Lengths of time: `5 SECONDS` and `INTERVAL '5' SECOND`.

use freshet_plan::Millis;

use super::cursor::{Parser, syntax};
use super::lexer::Kind;
use crate::ast::{Extent, Interval};
use crate::{Code, Error, Result, Span};

const UNITS: [(&str, Extent); 10] = [
    ("MILLISECONDS", Extent::Millis(1)),
    ("SECONDS", Extent::Millis(1_000)),
    ("MINUTES", Extent::Millis(60_000)),
    ("HOURS", Extent::Millis(3_600_000)),
    ("DAYS", Extent::Days(1)),
    ("WEEKS", Extent::Weeks(1)),
    ("MONTHS", Extent::Months(1)),
    ("QUARTERS", Extent::Months(3)),
    ("YEARS", Extent::Months(12)),
    ("ROWS", Extent::Rows(1)),
];

/// One of the unit that `word` names, in the singular or the plural.
fn unit(word: &str) -> Option<Extent> {
    let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
    let names = |plural: &str| plural[..plural.len() - 1].eq_ignore_ascii_case(singular);
    UNITS.iter().find(|(plural, _)| names(plural)).map(|(_, one)| *one)
}

impl Parser<'_> {
    /// An amount of time or of rows.
    pub(super) fn extent(&mut self) -> Result<Extent> {
        let start = self.here();
        let count = self.count()?;
        let times = |one: i64| one.checked_mul(count.cast_signed());
        match self.unit()? {
            Extent::Rows(_) => Some(Extent::Rows(count)),
            Extent::Months(one) => times(one).map(Extent::Months),
            Extent::Millis(one) => times(one).map(Extent::Millis),
            Extent::Days(one) => {
                times(one).map(Extent::Days).filter(|days| days.millis().is_some())
            }
            Extent::Weeks(one) => {
                times(one).map(Extent::Weeks).filter(|weeks| weeks.millis().is_some())
            }
        }
        .ok_or_else(|| {
            Error::new(Code::InvalidValue, "this length of time is too great").at(self.since(start))
        })
    }

    pub(super) fn duration(&mut self) -> Result<Millis> {
        let extent = self.spanned(Self::extent)?;
        extent.value.millis().ok_or_else(|| not_fixed(extent.span))
    }

    /// An `INTERVAL` without months.
    pub(super) fn fixed_interval(&mut self) -> Result<Millis> {
        let interval = self.spanned(Self::interval)?;
        if interval.value.months == 0 {
            Ok(interval.value.millis)
        } else {
            Err(not_fixed(interval.span))
        }
    }

    pub(super) fn interval(&mut self) -> Result<Interval> {
        let start = self.here();
        self.expect("INTERVAL")?;
        let text = if self.peek(0).kind == Kind::Number { self.text() } else { self.string()? };
        let words: Vec<_> = text.value.split_whitespace().collect();
        let interval = match words[..] {
            [] => None,
            [amount] => {
                let unit = self.unit()?;
                // The standard's `DAY(3)` only says how many digits the amount may have.
                if self.eat("(") {
                    self.count()?;
                    self.expect(")")?;
                }
                add(Interval::default(), amount, unit)
            }
            _ => words
                .chunks(2)
                .try_fold(Interval::default(), |sum, part| add(sum, part[0], unit(part.get(1)?)?)),
        };
        interval.ok_or_else(|| {
            Error::new(
                Code::InvalidValue,
                "this is not an interval of whole months and milliseconds",
            )
            .at(self.since(start))
            .hint("Write it like INTERVAL '90' MINUTE or INTERVAL '1 day 12 hours'.")
        })
    }

    fn unit(&mut self) -> Result<Extent> {
        let token = self.peek(0);
        let Some(unit) = unit(&token.text).filter(|_| token.kind == Kind::Word) else {
            let error = self.expected("a unit such as SECONDS, MINUTES, HOURS or DAYS");
            return Err(error.did_you_mean(&token.text, UNITS.map(|(name, _)| name)));
        };
        self.advance();
        Ok(unit)
    }
}

/// Adds `amount` units, if that can be done exactly.
fn add(mut sum: Interval, amount: &str, unit: Extent) -> Option<Interval> {
    let (total, one) = match unit {
        Extent::Months(months) => (&mut sum.months, months),
        _ => (&mut sum.millis, unit.millis()?),
    };
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    let scaled = format!("{whole}{fraction}").parse::<i64>().ok()?.checked_mul(one)?;
    let scale = 10_i64.checked_pow(fraction.len().try_into().ok()?)?;
    *total = total.checked_add(scaled / scale)?;
    (scaled % scale == 0).then_some(sum)
}

fn not_fixed(span: Span) -> Error {
    syntax("expected a fixed length of time", span).hint("Use a unit from MILLISECONDS to WEEKS.")
}
