//! Dates and times as spreadsheets write them: `2026/3/4`, `4 Mar 2026`, `3/4/2026 1:05 PM`,
//! `2026년 3월 4일`. A time without an offset is in UTC.

use freshet_data::Type;
use freshet_data::text::{MILLIS_PER_DAY, MONTHS, WEEKDAYS};
use jiff::civil::{self, Date};

use super::is_one_of;
use crate::DateOrder;
use crate::scalar::{Why, parse_iso};

pub const AMBIGUOUS: Why = "the order of its day, month and year is unclear; state \
                            DATE_ORDER='DMY', 'MDY' or 'YMD'";
const OTHER_UNIT: Why = "its size suggests another unit, such as seconds; declare it BIGINT, and \
                         give FROM_UNIXTIME its milliseconds";
const NOT_DATE: Why = "it is not a date";
const NOT_TIME: Why = "it is not a time of day";

/// Reads a value of a time type as the integer that holds it.
pub fn read(text: &str, ty: &Type, order: Option<DateOrder>) -> Result<i64, Why> {
    if let Ok(count) = text.parse::<i64>() {
        return match ty {
            Type::Timestamp => read_count(count, ty),
            Type::Date if text.len() == 8 => read_count(count, ty),
            _ => Err("a bare number may count from any day or in any unit; declare it INT"),
        };
    }
    parse_iso(text, ty).or_else(|_| read_spelled(text, ty, order))
}

/// As [`read`], but neither a number nor a mere month.
pub fn read_spelled(text: &str, ty: &Type, order: Option<DateOrder>) -> Result<i64, Why> {
    let (date, time) = split_time(text);
    let (millis, offset) = time.map_or(Some((0, 0)), read_time).ok_or(NOT_TIME)?;
    match ty {
        Type::Time if date.is_empty() && offset == 0 => Ok(millis),
        Type::Time => Err(NOT_TIME),
        Type::Date if millis != 0 => Err("it has a time of day; declare it TIMESTAMP"),
        Type::Date => read_date(date, order),
        _ => Ok(read_date(date, order)? * MILLIS_PER_DAY + millis - offset),
    }
}

/// The order that `text` must be in, if its day is too high for a month.
pub fn evidence(text: &str) -> Option<DateOrder> {
    let fits = |order| read_date(split_time(text).0, Some(order)).is_ok();
    match (fits(DateOrder::Dmy), fits(DateOrder::Mdy)) {
        _ if !has_full_year(text) => None,
        (true, false) => Some(DateOrder::Dmy),
        (false, true) => Some(DateOrder::Mdy),
        _ => None,
    }
}

/// Whether a date is two short numbers and then a year of four digits.
pub fn has_full_year(text: &str) -> bool {
    let parts = Parts::of(split_time(text).0);
    matches!(parts, Some(Parts([Part::Short(_), Part::Short(_), Part::Year(_)])))
}

/// `YYYYMMDD`, `YYYYMMDDhhmmss`, or else days or milliseconds since 1970.
pub fn read_count(count: i64, ty: &Type) -> Result<i64, Why> {
    let compact = |date: i64| days(date / 10_000, date / 100 % 100, date % 100).ok_or(NOT_DATE);
    match (ty, count.checked_ilog10().map_or(0, |power| power + 1)) {
        (Type::Date, 8) => compact(count),
        (Type::Timestamp, 8) => Ok(compact(count)? * MILLIS_PER_DAY),
        (Type::Timestamp, 14) => {
            let time = clock(count / 10_000 % 100, count / 100 % 100, count % 100);
            Ok(compact(count / 1_000_000)? * MILLIS_PER_DAY + time.ok_or(NOT_TIME)?)
        }
        (Type::Timestamp, 10 | 16..) | (Type::Date, 9..) => Err(OTHER_UNIT),
        _ => Ok(count),
    }
}

/// Parts a date from the time after it, which starts with the hour before the first colon.
fn split_time(text: &str) -> (&str, Option<&str>) {
    let Some((before, _)) = text.split_once(':') else { return (text, None) };
    let date = before.trim_end_matches(|mark: char| mark.is_ascii_digit()).trim_end();
    let date = date.strip_suffix("오전").or(date.strip_suffix("오후")).unwrap_or(date);
    let time = text[date.len()..].trim_start();
    let is_joined = date.ends_with('T') && date.len() + time.len() == text.len();
    (date[..date.len() - usize::from(is_joined)].trim_end(), Some(time))
}

/// Milliseconds since midnight, and the offset from UTC in milliseconds.
fn read_time(mut text: &str) -> Option<(i64, i64)> {
    let rest = &mut text;
    let korean_half = take_word(rest, &["오전", "오후"]);
    let mut hour = take_digits(rest, 2)?;
    take_word(rest, &[":"])?;
    let minute = take_digits(rest, 2)?;
    let second = take_word(rest, &[":"]).map_or(Some(0), |_| take_digits(rest, 2))?;
    let mut millis = 0;
    if take_word(rest, &[".", ","]).is_some() {
        let before = rest.len();
        millis = take_digits(rest, 3)? * 10i64.pow((3 + rest.len() - before) as u32);
        *rest = rest.trim_start_matches(|mark: char| mark.is_ascii_digit());
    }
    if let Some(half) = korean_half.or_else(|| take_word(rest, &["am", "pm"])) {
        hour = (hour <= 12).then_some(hour % 12 + 12 * half)?;
    }
    take_word(rest, &["z", "utc", "gmt"]);
    let mut offset = 0;
    if let Some(west) = take_word(rest, &["+", "-"]) {
        let hours = take_digits(rest, 2)?;
        take_word(rest, &[":"]);
        offset = clock(hours, take_digits(rest, 2).unwrap_or(0), 0)? * (1 - 2 * west);
    }
    rest.is_empty().then_some((clock(hour, minute, second)? + millis, offset))
}

/// Passes one of `words`, in any case and with any spaces around it, and gives its index.
fn take_word(rest: &mut &str, words: &[&str]) -> Option<i64> {
    let text = rest.trim_start();
    (0..).zip(words).find_map(|(index, word)| {
        let (start, after) = text.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then(|| *rest = after.trim_start()).map(|()| index)
    })
}

fn take_digits(rest: &mut &str, most: usize) -> Option<i64> {
    let (digits, after) =
        rest.split_at(rest.bytes().take(most).take_while(u8::is_ascii_digit).count());
    *rest = after;
    digits.parse().ok()
}

fn clock(hour: i64, minute: i64, second: i64) -> Option<i64> {
    let valid = (0..24).contains(&hour) && (0..60).contains(&minute) && (0..60).contains(&second);
    valid.then_some(((hour * 60 + minute) * 60 + second) * 1000)
}

fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?);
    Some(date.ok()?.duration_since(civil::date(1970, 1, 1)).as_hours() / 24)
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// A number of one or two digits.
    Short(i64),
    Year(i64),
    MonthName(i64),
}

struct Parts([Part; 3]);

impl Parts {
    fn of(mut text: &str) -> Option<Self> {
        let (mut parts, mut count) = ([Part::Short(0); 3], 0);
        loop {
            text = text.trim_start_matches([' ', '-', '/', '.', ',', '년', '월', '일']);
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            let letters = text.bytes().take_while(u8::is_ascii_alphabetic).count();
            let (token, rest) = text.split_at(digits + letters);
            text = rest;
            let part = match (digits, letters) {
                (0, 0) => return (count == 3 && text.is_empty()).then_some(Self(parts)),
                (1 | 2, _) => Part::Short(token.parse().ok()?),
                (4, _) => Part::Year(token.parse().ok()?),
                (0, _) if is_one_of(token, &["st", "nd", "rd", "th"]) => continue,
                (0, _) if abbreviated(token, &WEEKDAYS).is_some() => continue,
                _ => Part::MonthName(abbreviated(token, &MONTHS)?),
            };
            *parts.get_mut(count)? = part;
            count += 1;
        }
    }
}

/// Which of `names`, counted from 1, starts with the three or more letters of `word`.
fn abbreviated(word: &str, names: &[&str]) -> Option<i64> {
    let starts = |name: &str| name.get(..word.len()).is_some_and(|s| s.eq_ignore_ascii_case(word));
    (1..).zip(names).find(|(_, name)| word.len() >= 3 && starts(name)).map(|(number, _)| number)
}

fn read_date(text: &str, order: Option<DateOrder>) -> Result<i64, Why> {
    use DateOrder::{Dmy, Mdy, Ymd};
    use Part::{MonthName, Short, Year};
    // Two digits stand for a year from 1969 to 2068, as in POSIX.
    let century = |year: i64| year + if year < 69 { 2000 } else { 1900 };
    let date = match (Parts::of(text).ok_or(NOT_DATE)?.0, order) {
        ([Year(y), Short(m) | MonthName(m), Short(d)], _)
        | ([Short(d), MonthName(m), Year(y)] | [MonthName(m), Short(d), Year(y)], _)
        | ([Short(d), Short(m), Year(y)], Some(Dmy))
        | ([Short(m), Short(d), Year(y)], Some(Mdy)) => days(y, m, d),
        ([Short(y), Short(m) | MonthName(m), Short(d)], Some(Ymd))
        | ([Short(d), MonthName(m), Short(y)] | [MonthName(m), Short(d), Short(y)], _)
        | ([Short(d), Short(m), Short(y)], Some(Dmy))
        | ([Short(m), Short(d), Short(y)], Some(Mdy)) => days(century(y), m, d),
        ([Short(a), Short(b), Year(y)], _) => match (days(y, b, a), days(y, a, b)) {
            (Some(one), Some(other)) if one != other => return Err(AMBIGUOUS),
            (one, other) => one.or(other),
        },
        ([Short(_), Short(_), Short(_)], None) => return Err(AMBIGUOUS),
        _ => None,
    };
    date.ok_or(if order.is_some() { "it is not a date in the file's DATE_ORDER" } else { NOT_DATE })
}
