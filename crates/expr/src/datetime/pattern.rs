//! Compiling a pattern into tokens.

use std::iter::Peekable;
use std::str::Chars;

use super::Result;
use super::field::{Field, Width};

/// A pattern of Java's `DateTimeFormatter`, such as `yyyy-MM-dd'T'HH:mm:ss.SSSX`.
#[derive(Clone, Debug)]
pub struct TimePattern {
    pub(super) text: Box<str>,
    pub(super) tokens: Vec<Token>,
    pub(super) leniency: Leniency,
}

/// What parsing does with a date that the calendar lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leniency {
    /// February 30 is an error.
    Strict,
    /// February 30 is the last day of February, as in `DateTimeFormatter`.
    Clamp,
    /// As `SimpleDateFormat`, whose letters the pattern then uses: February 30 is in March, a
    /// number may have any width, and text left over is ignored.
    Roll,
}

#[derive(Clone, Debug)]
pub(super) enum Token {
    Literal(String),
    /// From `min` to `max` digits. `reserved` digits are left for the numbers that follow at once.
    Number {
        field: Field,
        min: usize,
        max: usize,
        reserved: usize,
    },
    /// The last two digits of a year from 2000 to 2099.
    ShortYear(Field),
    /// The first digits of the fraction of a second.
    Fraction(usize),
    Word(Field, Width),
    Offset(OffsetStyle),
    /// `GMT+2`, or `GMT+02:00` if `full`.
    GmtOffset {
        full: bool,
    },
    ZoneId,
    ZoneName {
        full: bool,
    },
    Optional(Vec<Token>),
    /// A token with spaces before it, up to a width.
    Padded(usize, Box<Token>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct OffsetStyle {
    /// How many of hours, minutes and seconds are always written.
    pub min_parts: usize,
    pub max_parts: usize,
    pub colons: bool,
    /// Whether UTC is written `Z`.
    pub zulu: bool,
}

impl OffsetStyle {
    /// The style of `count` letters `X`.
    pub fn iso(count: usize, zulu: bool) -> Self {
        let max_parts = if count > 3 { 3 } else { 2 };
        Self { min_parts: count.min(2), max_parts, colons: count == 3 || count == 5, zulu }
    }
}

const MAX_NESTING: usize = 32;
/// The most digits that always fit an `i64`.
const MAX_DIGITS: usize = 18;

impl TimePattern {
    /// Compiles a pattern whose parsing is [strict](Leniency::Strict).
    pub fn new(pattern: &str) -> Result<Self> {
        Self::with_leniency(pattern, Leniency::Strict)
    }

    pub fn with_leniency(pattern: &str, leniency: Leniency) -> Result<Self> {
        let tokens = section(&mut pattern.chars().peekable(), leniency == Leniency::Roll, 0)
            .map_err(|cause| format!("invalid time pattern '{pattern}': {cause}"))?;
        Ok(Self { text: pattern.into(), tokens, leniency })
    }
}

/// Reads to the end of the pattern, or of the optional section that is open.
fn section(chars: &mut Peekable<Chars<'_>>, old_style: bool, depth: usize) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut padding = None;
    while let Some(char) = chars.next() {
        let token = match char {
            'a'..='z' | 'A'..='Z' => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&char)).count();
                if char == 'p' && !old_style && chars.peek().is_some_and(char::is_ascii_alphabetic)
                {
                    padding = Some(count);
                    continue;
                }
                let token = if old_style { old_letters(char, count) } else { letters(char, count) };
                token.ok_or_else(|| {
                    let run = char.to_string().repeat(count);
                    format!("{run} is not a field; put literal text in single quotes")
                })?
            }
            '\'' => Token::Literal(quoted(chars)?),
            _ if old_style => Token::Literal(char.into()),
            '[' if depth == MAX_NESTING => {
                return Err(format!("optional sections nest more than {MAX_NESTING} deep"));
            }
            '[' => Token::Optional(section(chars, old_style, depth + 1)?),
            ']' if depth == 0 => return Err("] has no [ before it".into()),
            ']' => break,
            '{' | '}' | '#' => return Err(format!("{char} is reserved; put it in single quotes")),
            _ => Token::Literal(char.into()),
        };
        tokens.push(match padding.take() {
            Some(width) => Token::Padded(width, Box::new(token)),
            None => token,
        });
    }
    if old_style {
        free_widths(&mut tokens);
    } else {
        reserve_digits(&mut tokens);
    }
    Ok(tokens)
}

/// Reads what follows an opening quote. Two quotes stand for one, inside or outside quotes.
fn quoted(chars: &mut Peekable<Chars<'_>>) -> Result<String> {
    let mut text = String::new();
    loop {
        match chars.next().ok_or("a quote is not closed")? {
            '\'' if chars.next_if_eq(&'\'').is_some() => text.push('\''),
            '\'' if text.is_empty() => return Ok("'".into()),
            '\'' => return Ok(text),
            char => text.push(char),
        }
    }
}

fn number(field: Field, min: usize, max: usize) -> Token {
    Token::Number { field, min, max, reserved: 0 }
}

fn letters(letter: char, count: usize) -> Option<Token> {
    let field = field_of(letter);
    let width = match count {
        4 => Width::Full,
        5 => Width::Narrow,
        _ => Width::Short,
    };
    Some(match (letter, count) {
        ('u' | 'y' | 'Y', 2) => Token::ShortYear(field?),
        ('u' | 'y' | 'Y' | 'A' | 'n' | 'N', ..=MAX_DIGITS) => number(field?, count, MAX_DIGITS),
        ('M' | 'L' | 'Q' | 'q' | 'd' | 'H' | 'k' | 'K' | 'h' | 'm' | 's' | 'D' | 'F', 1) => {
            number(field?, 1, MAX_DIGITS)
        }
        ('M' | 'L' | 'Q' | 'q' | 'd' | 'H' | 'k' | 'K' | 'h' | 'm' | 's' | 'e', 2)
        | ('e' | 'c' | 'W', 1) => number(field?, count, count),
        ('w', 1 | 2) => number(field?, count, 2),
        ('D', 2 | 3) => number(field?, count, 3),
        ('G' | 'E', ..=5) | ('M' | 'L' | 'Q' | 'q', 3..=5) | ('a', 1) => Token::Word(field?, width),
        ('e' | 'c', 3..=5) => Token::Word(Field::Weekday, width),
        ('S', ..=9) => Token::Fraction(count),
        ('X' | 'x', ..=5) => Token::Offset(OffsetStyle::iso(count, letter == 'X')),
        ('Z', ..=3) => Token::Offset(OffsetStyle::iso(2, false)),
        ('Z', 5) => Token::Offset(OffsetStyle::iso(5, true)),
        ('Z' | 'O', 4) | ('O', 1) => Token::GmtOffset { full: count == 4 },
        ('V', 2) => Token::ZoneId,
        ('z', ..=4) => Token::ZoneName { full: count == 4 },
        _ => return None,
    })
}

fn old_letters(letter: char, count: usize) -> Option<Token> {
    let digits = |field| number(field, 1, count.min(MAX_DIGITS));
    Some(match (letter, count) {
        ('G' | 'E' | 'a', _) | ('M' | 'L', 3..) => Token::Word(field_of(letter)?, Width::Full),
        ('y' | 'Y', _) => digits(Field::YearOfEra),
        ('u', _) => digits(Field::Weekday),
        ('S', _) => digits(Field::Milli),
        ('M' | 'L' | 'w' | 'W' | 'D' | 'd' | 'F' | 'H' | 'k' | 'K' | 'h' | 'm' | 's', _) => {
            digits(field_of(letter)?)
        }
        ('X', ..=3) => Token::Offset(OffsetStyle::iso(count, true)),
        ('z' | 'Z', _) => Token::ZoneName { full: false },
        _ => return None,
    })
}

fn field_of(letter: char) -> Option<Field> {
    Some(match letter {
        'G' => Field::Era,
        'u' => Field::Year,
        'y' => Field::YearOfEra,
        'Y' => Field::WeekYear,
        'Q' | 'q' => Field::Quarter,
        'M' | 'L' => Field::Month,
        'w' => Field::WeekOfYear,
        'W' => Field::WeekOfMonth,
        'F' => Field::WeekdayInMonth,
        'D' => Field::DayOfYear,
        'd' => Field::Day,
        'E' => Field::Weekday,
        'e' | 'c' => Field::LocalWeekday,
        'a' => Field::Afternoon,
        'H' => Field::Hour,
        'k' => Field::ClockHour,
        'K' => Field::HalfDayHour,
        'h' => Field::HalfDayClockHour,
        'm' => Field::Minute,
        's' => Field::Second,
        'n' => Field::Nano,
        'A' => Field::MilliOfDay,
        'N' => Field::NanoOfDay,
        _ => return None,
    })
}

/// Makes a number of free width leave room for the fixed ones after it, as in `yyyyMMdd`.
fn reserve_digits(tokens: &mut [Token]) {
    let mut following = 0;
    for token in tokens.iter_mut().rev() {
        match token {
            Token::Number { min, max, .. } if min == max => following += *min,
            Token::Number { reserved, .. } => *reserved = std::mem::take(&mut following),
            Token::ShortYear(_) => following += 2,
            Token::Fraction(digits) => following += *digits,
            _ => following = 0,
        }
    }
}

/// In the old style, the count of letters limits a number only if another follows it at once.
fn free_widths(tokens: &mut [Token]) {
    let mut number_follows = false;
    for token in tokens.iter_mut().rev() {
        if let (Token::Number { max, .. }, false) = (&mut *token, number_follows) {
            *max = 9;
        }
        number_follows = matches!(token, Token::Number { .. });
    }
}
