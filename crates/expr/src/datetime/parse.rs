//! Reading the fields of a text by a pattern. Letters match in either case.

use super::calendar::{DAY, HOUR, MINUTE, SECOND};
use super::field::{Field, Width};
use super::pattern::{OffsetStyle, Token};
use super::resolve::Fields;
use super::{Leniency, Result, TimePattern, Zone};

impl TimePattern {
    /// Reads milliseconds since the epoch. The text is in `zone` unless it names its own, and
    /// fields that it lacks are those of 1970-01-01T00:00.
    pub fn parse(&self, text: &str, zone: &Zone) -> Result<i64> {
        self.read(text, |fields| fields.instant(zone))
    }

    /// Reads days since the epoch. A time of day other than midnight is an error.
    pub fn parse_date(&self, text: &str) -> Result<i64> {
        self.read(text, |fields| match fields.instant(&Zone::UTC)? {
            millis if millis % DAY == 0 => Ok(millis / DAY),
            _ => Err("a DATE has no time of day".into()),
        })
    }

    /// Reads days since the epoch from a text that gives a whole date, ignoring any time of day.
    pub fn parse_whole_date(&self, text: &str) -> Result<i64> {
        self.read(text, Fields::whole_date)
    }

    /// Reads milliseconds since midnight.
    pub fn parse_time(&self, text: &str) -> Result<i64> {
        self.read(text, Fields::time_alone)
    }

    fn read(&self, text: &str, resolve: impl FnOnce(&Fields) -> Result<i64>) -> Result<i64> {
        let mut reader = Reader { rest: text, fields: Fields::new(self.leniency) };
        let matched = self.tokens.iter().try_for_each(|token| reader.token(token)).is_some();
        let result = match reader.rest {
            rest if matched && (rest.is_empty() || reader.old_style()) => resolve(&reader.fields),
            "" => Err("it ends too soon".into()),
            rest => Err(format!("'{rest}' does not fit")),
        };
        result.map_err(|cause| format!("cannot read '{text}' as '{}': {cause}", self.text))
    }
}

#[derive(Clone)]
struct Reader<'a> {
    rest: &'a str,
    fields: Fields,
}

impl Reader<'_> {
    fn old_style(&self) -> bool {
        self.fields.leniency == Leniency::Roll
    }

    fn token(&mut self, token: &Token) -> Option<()> {
        match *token {
            Token::Literal(ref text) => self.literal(text),
            Token::Number { field, min, max, reserved } => self.number(field, min, max, reserved),
            Token::ShortYear(field) => {
                let year = 2000 + self.digits(2, 2)?;
                self.fields.set(field, year)
            }
            Token::Fraction(count) => {
                let nanos = self.digits(count, count)? * 10i64.pow(9 - count as u32);
                self.fields.set(Field::Nano, nanos)
            }
            Token::Word(field, width) => self.word(field, width),
            Token::Offset(style) => {
                let zulu = style.zulu && self.literal("Z").is_some();
                self.fields.offset = Some(if zulu { 0 } else { self.offset(style, 2)? });
                Some(())
            }
            Token::GmtOffset { full } => {
                self.literal("GMT")?;
                let width = 1 + usize::from(full);
                let style = OffsetStyle { min_parts: width, ..OffsetStyle::iso(5, false) };
                let signed = self.rest.starts_with(['+', '-']);
                self.fields.offset = Some(if signed { self.offset(style, width)? } else { 0 });
                Some(())
            }
            Token::ZoneId | Token::ZoneName { .. } => {
                let (zone, length) = Zone::read(self.rest, !matches!(token, Token::ZoneId))?;
                self.fields.zone = Some(zone);
                self.rest = &self.rest[length..];
                Some(())
            }
            Token::Optional(ref tokens) => {
                let mut attempt = self.clone();
                if tokens.iter().try_for_each(|token| attempt.token(token)).is_some() {
                    *self = attempt;
                }
                Some(())
            }
            Token::Padded(width, ref token) => {
                let (padded, rest) = self.rest.split_at_checked(width)?;
                self.rest = padded.trim_start_matches(' ');
                self.token(token).filter(|()| self.rest.is_empty())?;
                self.rest = rest;
                Some(())
            }
        }
    }

    fn literal(&mut self, text: &str) -> Option<()> {
        let (start, rest) = self.rest.split_at_checked(text.len())?;
        start.eq_ignore_ascii_case(text).then(|| self.rest = rest)
    }

    fn digits(&mut self, min: usize, max: usize) -> Option<i64> {
        let digits = self.rest.bytes().take(max).take_while(u8::is_ascii_digit);
        let (count, value) = digits
            .fold((0, 0), |(count, sum), byte| (count + 1, sum * 10 + i64::from(byte - b'0')));
        (count >= min).then(|| {
            self.rest = &self.rest[count..];
            value
        })
    }

    fn number(&mut self, field: Field, min: usize, mut max: usize, reserved: usize) -> Option<()> {
        if self.old_style() {
            self.rest = self.rest.trim_start();
        }
        let negative = field == Field::Year && self.literal("-").is_some();
        if reserved > 0 {
            let run = self.rest.bytes().take(max + reserved).take_while(u8::is_ascii_digit).count();
            max = run.saturating_sub(reserved).max(min);
        }
        let value = self.digits(min, max)?;
        self.fields.set(field, if negative { -value } else { value })
    }

    /// A full word may be cut short: Java's root locale knows only the short ones.
    fn word(&mut self, field: Field, width: Width) -> Option<()> {
        let mut find =
            |width| field.range().find(|&value| self.literal(field.word(value, width)).is_some());
        let value = find(width).or_else(|| find(Width::Short).filter(|_| width == Width::Full))?;
        self.fields.set(field, value)
    }

    fn offset(&mut self, style: OffsetStyle, hour_width: usize) -> Option<i64> {
        let sign = self.literal("+").map(|()| 1).or_else(|| self.literal("-").map(|()| -1))?;
        let mut total = self.digits(hour_width, 2)? * HOUR;
        for (index, unit) in (1..style.max_parts).zip([MINUTE, SECOND]) {
            let before = self.rest;
            let separated = !style.colons || self.literal(":").is_some();
            match self.digits(2, 2).filter(|&part| separated && part < 60) {
                Some(part) => total += part * unit,
                None => {
                    self.rest = before;
                    if index < style.min_parts {
                        return None;
                    }
                    break;
                }
            }
        }
        (total <= 18 * HOUR).then_some(sign * total)
    }
}
