//! The clock, and arithmetic on dates and times.

use freshet_data::Datum;

use super::arguments::Arguments;
use super::memo::Memo;
use super::time_text::ZONE;
use crate::datetime::Zone;
use crate::datetime::calendar::{
    DAY, HOUR, MINUTE, SECOND, add_months, date_of, days_of, first_of_month, out_of_range,
    since_monday, since_sunday,
};
use crate::function::Param::{BigInt, Date, Int, String as Text, Time, Timestamp, Unit};
use crate::function::{Prepared, prepared};
use crate::{Context, Expr, Kind, Outcome, Overload};

functions! { Kind::Scalar, "Dates and times";
    /// The time at which the row is processed.
    NOW | CURRENT_TIMESTAMP: "NOW() = FROM_UNIXTIME(UNIX_TIMESTAMP())" => "true" [
        Overload::eval(&[], Timestamp, now).volatile(),
    ]
    /// The date of `NOW()`, in UTC.
    CURRENT_DATE: "CURRENT_DATE = CAST(NOW() AS DATE)" => "true" [
        Overload::eval(&[], Date, today).volatile(),
    ]
    /// The milliseconds from 1970 to a timestamp, or to now.
    UNIX_TIMESTAMP: "UNIX_TIMESTAMP(CAST('1970-01-01T00:01' AS TIMESTAMP))" => "60000" [
        Overload::eval(&[], BigInt, now).volatile(),
        Overload::eval(&[Timestamp], BigInt, |a, _| Ok(a[0])),
    ]
    /// The days from 1970 to a date, or to today.
    UNIX_DATE: "UNIX_DATE(CAST('1970-02-01' AS DATE))" => "31" [
        Overload::eval(&[], Int, today).volatile(),
        Overload::eval(&[Date], Int, |a, _| Ok(a[0])),
    ]
    /// The timestamp a number of milliseconds after 1970 began.
    FROM_UNIXTIME: "FROM_UNIXTIME(1500)" => "1970-01-01T00:00:01.500" [
        Overload::eval(&[BigInt], Timestamp, |a, _| Ok(a[0])),
    ]
    /// The date a number of days after 1970 began.
    FROM_DAYS: "FROM_DAYS(31)" => "1970-02-01" [Overload::eval(&[Int], Date, |a, _| Ok(a[0]))]
    /// Adds a number of units, from `MILLISECONDS` to `DAYS`, to a timestamp.
    TIMESTAMPADD: "TIMESTAMPADD(HOURS, 2, FROM_UNIXTIME(0))" => "1970-01-01T02:00:00.000" [
        Overload::eval(&[Unit, BigInt, Timestamp], Timestamp, shift_timestamp::<1>),
    ]
    /// Subtracts a number of units from a timestamp.
    TIMESTAMPSUB: "TIMESTAMPSUB(HOURS, 2, FROM_UNIXTIME(0))" => "1969-12-31T22:00:00.000" [
        Overload::eval(&[Unit, BigInt, Timestamp], Timestamp, shift_timestamp::<-1>),
    ]
    /// Adds a number of units to the start of a date, and gives the date of the result.
    DATEADD: "DATEADD(HOURS, 50, FROM_DAYS(0))" => "1970-01-03" [
        Overload::eval(&[Unit, BigInt, Date], Date, shift_date::<1>),
    ]
    /// Subtracts a number of units from the start of a date, and gives the date of the result.
    DATESUB: "DATESUB(DAYS, 1, FROM_DAYS(31))" => "1970-01-31" [
        Overload::eval(&[Unit, BigInt, Date], Date, shift_date::<-1>),
    ]
    /// Adds a number of units to a time of day, wrapping at midnight.
    TIMEADD: "FORMAT_TIME(TIMEADD(HOURS, 2, CAST('23:00' AS TIME)), 'HH:mm')" => "01:00" [
        Overload::eval(&[Unit, BigInt, Time], Time, shift_time::<1>),
    ]
    /// Subtracts a number of units from a time of day, wrapping at midnight.
    TIMESUB: "FORMAT_TIME(TIMESUB(HOURS, 2, CAST('01:00' AS TIME)), 'HH:mm')" => "23:00" [
        Overload::eval(&[Unit, BigInt, Time], Time, shift_time::<-1>),
    ]
    /// Adds calendar months. A day that the month lacks becomes its last.
    ADD_MONTHS: "ADD_MONTHS(CAST('2024-01-31' AS DATE), 1)" => "2024-02-29" [
        Overload::eval(&[Date, BigInt], Date, |a, _| Ok(Datum::Int(add_months(a.int(0), a.int(1))?))),
        Overload::eval(&[Timestamp, BigInt], Timestamp, |a, _| {
            let days = add_months(a.int(0).div_euclid(DAY), a.int(1))?;
            Ok(Datum::Int(days * DAY + a.int(0).rem_euclid(DAY)))
        }),
    ]
    /// Adds to a timestamp the difference between the offsets of two zones at that instant.
    CONVERT_TZ: "CONVERT_TZ(FROM_UNIXTIME(0), 'UTC', 'Asia/Tokyo')" => "1970-01-01T09:00:00.000" [
        Overload::prepare(&[Timestamp, Text, Text], Timestamp, convert_zone)
            .compiles(&[(1, ZONE), (2, ZONE)]),
    ]
    /// One field, in UTC: `millennium`, `century`, `decade`, `year`, `quarter`, `month`, `week`
    /// (ISO), `day`, `hour`, `minute`, `second`, `millisecond` (of the minute), `dow` (Sunday is
    /// 0), `isodow` (Monday is 1), `doy`, `isoyear`, or `epoch` (whole seconds since 1970).
    DATE_PART: "DATE_PART('month', FROM_DAYS(31))" => "2" [
        Overload::prepare(&[Text, Timestamp], BigInt, |_| by_part(Part::of))
            .compiles(&[(0, |name| Part::named(name).map(drop))]),
        Overload::prepare(&[Text, Time], BigInt, |_| by_part(Part::of_time))
            .compiles(&[(0, |name| Part::named(name).map(drop))]),
    ]
    /// The start, in UTC, of a period from `millennium` to `millisecond`, as `DATE_PART` names
    /// them. Weeks start on Monday.
    DATE_TRUNC: "DATE_TRUNC('month', CAST('2024-03-09' AS DATE))" => "2024-03-01" [
        Overload::prepare(&[Text, Timestamp], Timestamp, |_| by_part(Part::start))
            .compiles(&[(0, |name| Part::named(name).map(drop))]),
        Overload::prepare(&[Text, Date], Date, |_| {
            by_part(|part, days| Ok(part.start(days.saturating_mul(DAY))? / DAY))
        }),
    ]
}

fn now<'a>(_: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    Ok(Datum::Int(cx.now()))
}

fn today<'a>(_: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    Ok(Datum::Int(cx.now().div_euclid(DAY)))
}

/// The milliseconds that a shift gives, for a value that counts in `unit`s.
fn shifted(args: &[Datum<'_>], sign: i64, unit: i64) -> i128 {
    let [length, count, value] = [0, 1, 2].map(|index| i128::from(args.int(index)));
    value * i128::from(unit) + i128::from(sign) * count * length
}

fn shift_timestamp<'a, const SIGN: i64>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    Ok(Datum::Int(shifted(args, SIGN, 1).try_into().map_err(|_| out_of_range())?))
}

fn shift_date<'a, const SIGN: i64>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    let days = i32::try_from(shifted(args, SIGN, DAY).div_euclid(DAY.into()));
    Ok(Datum::Int(days.map_err(|_| out_of_range())?.into()))
}

fn shift_time<'a, const SIGN: i64>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    Ok(Datum::Int(shifted(args, SIGN, 1).rem_euclid(DAY.into()) as i64))
}

fn convert_zone(_: &Expr) -> Prepared {
    let zones = Memo::new(Zone::new);
    prepared(move |args, _| {
        let millis = args.int(0);
        let from = zones.get(args.text(1))?.offset_at(millis)?;
        let to = zones.get(args.text(2))?.offset_at(millis)?;
        Ok(Datum::Int(millis + to - from))
    })
}

fn by_part(apply: fn(Part, i64) -> Result<i64, String>) -> Prepared {
    let parts = Memo::new(Part::named);
    prepared(move |args, _| Ok(Datum::Int(apply(*parts.get(args.text(0))?, args.int(1))?)))
}

#[derive(Clone, Copy)]
enum Part {
    /// Periods of `length` years. The one numbered `first` starts with the year `first`.
    Years {
        length: i64,
        first: i64,
    },
    Months(i64),
    Week,
    Day,
    /// Periods of `length` milliseconds, counted anew in each `cycle`.
    Clock {
        length: i64,
        cycle: i64,
    },
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
}

impl Part {
    fn named(name: &str) -> Result<Self, String> {
        Ok(match name.to_ascii_lowercase().trim_end_matches('s') {
            "millennium" => Self::Years { length: 1000, first: 1 },
            "century" => Self::Years { length: 100, first: 1 },
            "decade" => Self::Years { length: 10, first: 0 },
            "year" => Self::Years { length: 1, first: 0 },
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Week,
            "day" => Self::Day,
            "hour" => Self::Clock { length: HOUR, cycle: DAY },
            "minute" => Self::Clock { length: MINUTE, cycle: HOUR },
            "second" => Self::Clock { length: SECOND, cycle: MINUTE },
            "millisecond" => Self::Clock { length: 1, cycle: MINUTE },
            "dow" | "dayofweek" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" | "dayofyear" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "epoch" => Self::Epoch,
            _ => return Err(format!("'{name}' is not a part of a time, as 'year' and 'hour' are")),
        })
    }

    fn of(self, millis: i64) -> Result<i64, String> {
        let days = millis.div_euclid(DAY);
        let date = || date_of(days);
        Ok(match self {
            Self::Years { length, first } => {
                (i64::from(date()?.year()) - first).div_euclid(length) + first
            }
            Self::Months(length) => (i64::from(date()?.month()) - 1) / length + 1,
            Self::Week => date()?.iso_week_date().week().into(),
            Self::Day => date()?.day().into(),
            Self::Clock { length, cycle } => millis.rem_euclid(cycle) / length,
            Self::DayOfWeek => since_sunday(days),
            Self::IsoDayOfWeek => since_monday(days) + 1,
            Self::DayOfYear => date()?.day_of_year().into(),
            Self::IsoYear => date()?.iso_week_date().year().into(),
            Self::Epoch => millis.div_euclid(SECOND),
        })
    }

    fn of_time(self, millis: i64) -> Result<i64, String> {
        match self {
            Self::Clock { .. } | Self::Epoch => self.of(millis),
            _ => Err("a TIME has no date".into()),
        }
    }

    fn start(self, millis: i64) -> Result<i64, String> {
        let floor =
            |unit: i64| millis.checked_sub(millis.rem_euclid(unit)).ok_or_else(out_of_range);
        let days = millis.div_euclid(DAY);
        let first_day = match self {
            Self::Clock { length, .. } => return floor(length),
            Self::Day => return floor(DAY),
            Self::Week => date_of(days - since_monday(days))?,
            Self::Years { length, first } => {
                first_of_month((self.of(millis)? - first) * length + first, 1)?
            }
            Self::Months(length) => {
                first_of_month(date_of(days)?.year().into(), (self.of(millis)? - 1) * length + 1)?
            }
            _ => return Err("DATE_TRUNC needs a period, such as 'month' or 'hour'".into()),
        };
        Ok(days_of(first_day) * DAY)
    }
}
