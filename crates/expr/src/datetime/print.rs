//! Writing a time by a pattern.

use std::fmt::Write;

use jiff::civil::Date;

use super::calendar::{DAY, SECOND, date_of};
use super::field::Field;
use super::pattern::{OffsetStyle, Token};
use super::zone::Id;
use super::{Result, TimePattern, Zone};

/// What is being written. A pattern may use only the parts that it has.
#[derive(Default)]
struct Subject<'a> {
    date: Option<Date>,
    time: Option<i64>,
    zoned: Option<Zoned<'a>>,
}

struct Zoned<'a> {
    zone: &'a Zone,
    millis: i64,
    offset: i64,
}

impl TimePattern {
    /// Writes the instant `millis` after the epoch as it is seen in `zone`.
    pub fn format(&self, millis: i64, zone: &Zone, out: &mut dyn Write) -> Result<()> {
        let offset = zone.offset_at(millis)?;
        let local = millis + offset;
        let subject = Subject {
            date: Some(date_of(local.div_euclid(DAY))?),
            time: Some(local.rem_euclid(DAY)),
            zoned: Some(Zoned { zone, millis, offset }),
        };
        self.print(&subject, "TIMESTAMP", out)
    }

    /// Writes the date `days` after the epoch.
    pub fn format_date(&self, days: i64, out: &mut dyn Write) -> Result<()> {
        self.print(&Subject { date: Some(date_of(days)?), ..Subject::default() }, "DATE", out)
    }

    /// Writes the time `millis` after midnight.
    pub fn format_time(&self, millis: i64, out: &mut dyn Write) -> Result<()> {
        let subject = Subject { time: Some(millis.rem_euclid(DAY)), ..Subject::default() };
        self.print(&subject, "TIME", out)
    }

    fn print(&self, subject: &Subject<'_>, kind: &str, out: &mut dyn Write) -> Result<()> {
        self.tokens.iter().try_for_each(|token| subject.write(token, out)).ok_or_else(|| {
            format!("the pattern '{}' has a field that this {kind} cannot fill", self.text)
        })
    }
}

impl Subject<'_> {
    fn get(&self, field: Field) -> Option<i64> {
        Some(match field.is_of_date() {
            true => field.of(self.date?, 0),
            false => field.of(Date::ZERO, self.time?),
        })
    }

    /// Whether the subject has the part that `token` shows.
    fn fills(&self, token: &Token) -> bool {
        match token {
            Token::Literal(_) | Token::Optional(_) => true,
            Token::Number { field, .. } | Token::ShortYear(field) | Token::Word(field, _) => {
                self.get(*field).is_some()
            }
            Token::Fraction(_) => self.time.is_some(),
            Token::Padded(_, token) => self.fills(token),
            _ => self.zoned.is_some(),
        }
    }

    fn write(&self, token: &Token, out: &mut dyn Write) -> Option<()> {
        let zoned = self.zoned.as_ref();
        match *token {
            Token::Literal(ref text) => out.write_str(text).ok(),
            Token::Number { field, min, .. } => digits(self.get(field)?, min, out),
            Token::ShortYear(field) => digits(self.get(field)?.abs() % 100, 2, out),
            Token::Fraction(count) => {
                digits(self.get(Field::Nano)? / 10i64.pow(9 - count as u32), count, out)
            }
            Token::Word(field, width) => out.write_str(field.word(self.get(field)?, width)).ok(),
            Token::Offset(style) => offset(zoned?.offset, style, 2, out),
            Token::GmtOffset { full } => {
                let width = 1 + usize::from(full);
                let style = OffsetStyle { min_parts: width, ..OffsetStyle::iso(5, false) };
                prefixed_offset("GMT", zoned?.offset, style, width, out)
            }
            Token::ZoneId | Token::ZoneName { .. } => zoned?.write_zone(token, out),
            Token::Optional(ref tokens) if tokens.iter().all(|token| self.fills(token)) => {
                tokens.iter().try_for_each(|token| self.write(token, out))
            }
            Token::Optional(_) => Some(()),
            Token::Padded(width, ref token) => {
                let mut text = String::new();
                self.write(token, &mut text)?;
                (0..width.checked_sub(text.len())?).try_for_each(|_| out.write_char(' ')).ok()?;
                out.write_str(&text).ok()
            }
        }
    }
}

impl Zoned<'_> {
    fn write_zone(&self, token: &Token, out: &mut dyn Write) -> Option<()> {
        let style = OffsetStyle::iso(5, true);
        match (self.zone.id(), token) {
            (Id::Fixed(""), _) => offset(self.offset, style, 2, out),
            (Id::Fixed(prefix), _) if self.offset != 0 || matches!(token, Token::ZoneId) => {
                prefixed_offset(prefix, self.offset, style, 2, out)
            }
            (Id::Region(region), Token::ZoneId) => out.write_str(region).ok(),
            _ => {
                let full = matches!(token, Token::ZoneName { full: true });
                self.zone.with_name(self.millis, full, |name| out.write_str(name).ok()).ok()?
            }
        }
    }
}

fn digits(value: i64, width: usize, out: &mut dyn Write) -> Option<()> {
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(value.unsigned_abs());
    if value < 0 {
        out.write_char('-').ok()?;
    }
    (text.len()..width).try_for_each(|_| out.write_char('0')).ok()?;
    out.write_str(text).ok()
}

fn prefixed_offset(
    prefix: &str,
    millis: i64,
    style: OffsetStyle,
    hour_width: usize,
    out: &mut dyn Write,
) -> Option<()> {
    out.write_str(prefix).ok()?;
    if millis == 0 { Some(()) } else { offset(millis, style, hour_width, out) }
}

fn offset(millis: i64, style: OffsetStyle, hour_width: usize, out: &mut dyn Write) -> Option<()> {
    if millis == 0 && style.zulu {
        return out.write_char('Z').ok();
    }
    let seconds = millis.abs() / SECOND;
    let parts = [seconds / 3600, seconds / 60 % 60, seconds % 60];
    let needed =
        parts[..style.max_parts].iter().rposition(|&part| part != 0).map_or(0, |at| at + 1);
    out.write_char(if millis < 0 { '-' } else { '+' }).ok()?;
    digits(parts[0], hour_width, out)?;
    parts[1..needed.max(style.min_parts)].iter().try_for_each(|&part| {
        out.write_str(if style.colons { ":" } else { "" }).ok()?;
        digits(part, 2, out)
    })
}
