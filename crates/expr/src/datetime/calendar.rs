//! Between counts from the epoch and the civil calendar.

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::Result;

pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

const EPOCH: Date = Date::constant(1970, 1, 1);

pub fn out_of_range() -> String {
    "the time is outside the years -9999 to 9999".into()
}

pub fn instant(millis: i64) -> Result<Timestamp> {
    Timestamp::from_second(millis.div_euclid(SECOND)).map_err(|_| out_of_range())
}

/// The date `days` after 1970-01-01.
pub fn date_of(days: i64) -> Result<Date> {
    let seconds = SignedDuration::from_secs(days.saturating_mul(DAY / SECOND));
    EPOCH.checked_add(seconds).map_err(|_| out_of_range())
}

pub fn days_of(date: Date) -> i64 {
    date.duration_since(EPOCH).as_hours() / 24
}

pub fn millis_of(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

/// The first day of a month. Months outside 1 to 12 run into other years.
pub fn first_of_month(year: i64, month: i64) -> Result<Date> {
    let months = i128::from(year) * 12 + i128::from(month) - 1;
    let year = i16::try_from(months.div_euclid(12)).map_err(|_| out_of_range())?;
    Date::new(year, months.rem_euclid(12) as i8 + 1, 1).map_err(|_| out_of_range())
}

/// The same day in another month, or that month's last day if it is too short.
pub fn add_months(days: i64, months: i64) -> Result<i64> {
    let date = date_of(days)?;
    let first = first_of_month(date.year().into(), months.saturating_add(date.month().into()))?;
    Ok(days_of(first) + i64::from(date.day().min(first.days_in_month())) - 1)
}

/// Days since the last Sunday.
pub fn since_sunday(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}

/// Days since the last Monday.
pub fn since_monday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}
