//! Numbers as spreadsheets write them: `1,234.50`, `1.234,50`, `(12)`, `₩5,000`.

use crate::scalar::{NOT_NUMBER, Why};
use crate::{DecimalSeparator, Encoding};

pub const AMBIGUOUS: Why = "its separator may mark decimals or thousands; state \
                            DECIMAL_SEPARATOR='.' or DECIMAL_SEPARATOR=','";
const OTHER_SEPARATOR: Why = "it has another DECIMAL_SEPARATOR than the one stated or used before";
/// What may stand before or after the digits without changing their value.
const DECORATION: [char; 7] = ['$', '€', '£', '¥', '₩', ' ', '\u{a0}'];

#[derive(Clone, Copy)]
pub struct Numbers {
    separator: Option<DecimalSeparator>,
    /// Semicolons part cells where the comma is the decimal separator, so they cast doubt on 1.234.
    doubts_point: bool,
}

impl Numbers {
    pub fn of(encoding: &Encoding) -> Self {
        Self {
            separator: encoding.decimal_separator,
            doubts_point: encoding.delimiter == Some(';'),
        }
    }

    /// The number as Rust reads it: `text` itself, or what is written to `buffer`.
    #[inline]
    pub fn plain<'a>(self, text: &'a str, buffer: &'a mut String) -> Result<&'a str, Why> {
        let trusts_point = match self.separator {
            Some(separator) => separator == DecimalSeparator::Point,
            None => !self.doubts_point,
        };
        let is_plain =
            |byte: u8| byte.is_ascii_digit() || byte == b'-' || byte == b'.' && trusts_point;
        if text.bytes().all(is_plain) { Ok(text) } else { self.rewrite(text, buffer) }
    }

    fn rewrite<'a>(self, text: &'a str, buffer: &'a mut String) -> Result<&'a str, Why> {
        let (negative, body) = strip_sign(text);
        let separator = match (self.separator, fitting_separators(body)) {
            // Perhaps `NaN` or `Infinity`: the column's type decides.
            (_, (false, false)) if !text.contains(['.', ',']) => return Ok(text),
            (_, (false, false)) => return Err(NOT_NUMBER),
            (Some(DecimalSeparator::Point), (true, _)) | (None, (true, false)) => '.',
            (Some(DecimalSeparator::Comma), (_, true)) | (None, (false, true)) => ',',
            (Some(_), _) => return Err(OTHER_SEPARATOR),
            (None, _) if body.contains(',') => return Err(AMBIGUOUS),
            (None, _) if body.contains('.') && self.doubts_point => return Err(AMBIGUOUS),
            (None, _) => '.',
        };
        buffer.clear();
        buffer.extend(negative.then_some('-'));
        buffer.extend(body.chars().filter_map(|mark| match mark {
            _ if mark == separator => Some('.'),
            _ => (!is_grouping(mark)).then_some(mark),
        }));
        Ok(buffer)
    }
}

/// The decimal separator that `text` must be using, if only one fits.
pub fn evidence(text: &str) -> Option<DecimalSeparator> {
    match fitting_separators(strip_sign(text).1) {
        (true, false) => Some(DecimalSeparator::Point),
        (false, true) => Some(DecimalSeparator::Comma),
        _ => None,
    }
}

/// Whether a number is negative, and its digits without sign or currency.
fn strip_sign(text: &str) -> (bool, &str) {
    let text = text.trim_matches(DECORATION);
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
    let negated = text.strip_prefix(['-', '−']).or_else(bracketed);
    let body = negated.or(text.strip_prefix('+')).unwrap_or(text);
    (negated.is_some(), body.trim_matches(DECORATION))
}

/// Whether an unsigned number is well formed with a decimal point, and with a decimal comma.
fn fitting_separators(body: &str) -> (bool, bool) {
    let (body, exponent) = body.split_once(['e', 'E']).unwrap_or((body, "0"));
    let fits = |separator| {
        let (whole, fraction) = body.split_once(separator).unwrap_or((body, ""));
        whole.len() + fraction.len() > 0
            && is_digits(fraction)
            && (is_digits(whole) || is_grouped(whole))
            && exponent.parse::<i32>().is_ok()
    };
    (fits('.'), fits(','))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_grouping(mark: char) -> bool {
    matches!(mark, ',' | '.' | ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}')
}

/// Whether digits stand in threes, or with commas in India's twos before the last three.
fn is_grouped(whole: &str) -> bool {
    let Some(mark) = whole.chars().find(|mark| is_grouping(*mark)) else { return false };
    let has = |group: &str, digits: usize| group.len() == digits && is_digits(group);
    let mut groups = whole.split(mark);
    groups.next().is_some_and(|first| (1..=3).any(|n| has(first, n)) && !first.starts_with('0'))
        && groups.next_back().is_some_and(|last| has(last, 3))
        && groups.all(|group| has(group, 3) || mark == ',' && has(group, 2))
}
