//! The fields that pattern letters stand for.

use freshet_data::text::{MONTHS, WEEKDAYS};
use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::calendar::{HOUR, MINUTE, SECOND, days_of, since_monday, since_sunday};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    Era,
    Year,
    YearOfEra,
    WeekYear,
    Quarter,
    Month,
    WeekOfYear,
    WeekOfMonth,
    /// Which of the month's Mondays (or Tuesdays…) it is.
    WeekdayInMonth,
    DayOfYear,
    Day,
    /// Monday is 1.
    Weekday,
    /// Sunday is 1.
    LocalWeekday,
    // The fields of a time of day start here.
    Afternoon,
    Hour,
    /// 1 to 24.
    ClockHour,
    /// 0 to 11.
    HalfDayHour,
    /// 1 to 12.
    HalfDayClockHour,
    Minute,
    Second,
    Milli,
    Nano,
    MilliOfDay,
    NanoOfDay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Width {
    Short,
    Full,
    Narrow,
}

pub(super) const NANOS_PER_MILLI: i64 = 1_000_000;

impl Field {
    pub const COUNT: usize = Self::NanoOfDay as usize + 1;

    pub fn is_of_date(self) -> bool {
        self < Self::Afternoon
    }

    pub fn range(self) -> RangeInclusive<i64> {
        match self {
            Self::Era | Self::Afternoon => 0..=1,
            Self::Year | Self::WeekYear => -9999..=9999,
            Self::YearOfEra => 1..=9999,
            Self::Quarter => 1..=4,
            Self::Month | Self::HalfDayClockHour => 1..=12,
            Self::WeekOfYear => 1..=53,
            Self::WeekOfMonth => 1..=6,
            Self::WeekdayInMonth => 1..=5,
            Self::DayOfYear => 1..=366,
            Self::Day => 1..=31,
            Self::Weekday | Self::LocalWeekday => 1..=7,
            // 24:00 is the end of the day.
            Self::Hour | Self::ClockHour => 0..=24,
            Self::HalfDayHour => 0..=11,
            Self::Minute | Self::Second => 0..=59,
            Self::Milli => 0..=999,
            Self::Nano => 0..=999_999_999,
            Self::MilliOfDay => 0..=86_399_999,
            Self::NanoOfDay => 0..=86_399_999_999_999,
        }
    }

    /// The field's value on `date`, `time` milliseconds after midnight.
    pub fn of(self, date: Date, time: i64) -> i64 {
        let year = i64::from(date.year());
        let week_since = |first: Date, day: i64| (since_sunday(days_of(first)) + day - 1) / 7 + 1;
        let in_next_years_week =
            || date.month() == 12 && i64::from(date.day()) - since_sunday(days_of(date)) > 25;
        match self {
            Self::Era => (year > 0).into(),
            Self::Year => year,
            Self::YearOfEra => date.era_year().0.into(),
            Self::WeekYear => year + i64::from(in_next_years_week()),
            Self::Quarter => (i64::from(date.month()) + 2) / 3,
            Self::Month => date.month().into(),
            Self::WeekOfYear if in_next_years_week() => 1,
            Self::WeekOfYear => week_since(date.first_of_year(), date.day_of_year().into()),
            Self::WeekOfMonth => week_since(date.first_of_month(), date.day().into()),
            Self::WeekdayInMonth => (i64::from(date.day()) + 6) / 7,
            Self::DayOfYear => date.day_of_year().into(),
            Self::Day => date.day().into(),
            Self::Weekday => since_monday(days_of(date)) + 1,
            Self::LocalWeekday => since_sunday(days_of(date)) + 1,
            Self::Afternoon => time / HOUR / 12,
            Self::Hour => time / HOUR,
            Self::ClockHour => (time / HOUR + 23) % 24 + 1,
            Self::HalfDayHour => time / HOUR % 12,
            Self::HalfDayClockHour => (time / HOUR + 11) % 12 + 1,
            Self::Minute => time / MINUTE % 60,
            Self::Second => time / SECOND % 60,
            Self::Milli => time % SECOND,
            Self::Nano => time % SECOND * NANOS_PER_MILLI,
            Self::MilliOfDay => time,
            Self::NanoOfDay => time * NANOS_PER_MILLI,
        }
    }

    /// The word for `value`, which is within the range of a field that has words.
    pub fn word(self, value: i64, width: Width) -> &'static str {
        let index = (value - self.range().start()) as usize;
        let full = match (self, width) {
            (Self::Era, Width::Short) => return ["BC", "AD"][index],
            (Self::Era, _) => ["Before Christ", "Anno Domini"][index],
            (Self::Quarter, Width::Short) => return ["Q1", "Q2", "Q3", "Q4"][index],
            (Self::Quarter, _) => {
                ["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"][index]
            }
            (Self::Month, _) => MONTHS[index],
            (Self::Weekday, _) => WEEKDAYS[index],
            _ => return ["AM", "PM"][index],
        };
        match width {
            Width::Short => &full[..3],
            Width::Full => full,
            Width::Narrow => &full[..1],
        }
    }
}
