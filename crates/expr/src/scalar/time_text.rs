//! Between times and text, by Java's patterns.

use freshet_data::Datum;

use super::arguments::Arguments;
use super::memo::Memo;
use crate::Semantics::{Ksqldb, Standard};
use crate::datetime::{Leniency, TimePattern, Zone};
use crate::function::Param::{BigInt, Date, Int, String as Text, Time, Timestamp};
use crate::function::{Check, Prepared, prepared};
use crate::{Expr, Kind, Overload};

functions! { Kind::Scalar, "Dates and times";
    /// Writes a timestamp by a pattern of Java's `DateTimeFormatter`, in a zone or else in GMT.
    FORMAT_TIMESTAMP: "FORMAT_TIMESTAMP(FROM_UNIXTIME(0), 'd MMM HH:mm', 'Asia/Tokyo')" => "1 Jan 09:00" [
        Overload::prepare(&[Timestamp, Text], Text, |_| format(Zone::GMT))
            .compiles(PATTERN_AND_ZONE),
        Overload::prepare(&[Timestamp, Text, Text], Text, |_| format(Zone::GMT))
            .compiles(PATTERN_AND_ZONE),
    ]
    /// Reads a timestamp by a pattern. Unless the text names a zone, it is in the one given or
    /// else in GMT. Missing fields are those of 1970-01-01T00:00.
    PARSE_TIMESTAMP: "PARSE_TIMESTAMP('9/3/2024 10', 'd/M/yyyy HH')" => "2024-03-09T10:00:00.000" [
        Overload::prepare(&[Text, Text], Timestamp, |_| parse(STRICT, Zone::GMT)).only(Standard)
            .compiles(PATTERN_AND_ZONE),
        Overload::prepare(&[Text, Text], Timestamp, |_| parse(CLAMP, Zone::GMT)).only(Ksqldb),
        Overload::prepare(&[Text, Text, Text], Timestamp, |_| parse(STRICT, Zone::GMT))
            .only(Standard)
            .compiles(PATTERN_AND_ZONE),
        Overload::prepare(&[Text, Text, Text], Timestamp, |_| parse(CLAMP, Zone::GMT)).only(Ksqldb),
    ]
    /// Writes a date by a pattern.
    FORMAT_DATE: "FORMAT_DATE(FROM_DAYS(1), 'EEEE d MMMM')" => "Friday 2 January" [
        Overload::prepare(&[Date, Text], Text, format_date)
            .compiles(PATTERN_AND_ZONE),
    ]
    /// Reads a date by a pattern.
    PARSE_DATE: "PARSE_DATE('09.03.2024', 'dd.MM.yyyy')" => "2024-03-09" [
        Overload::prepare(&[Text, Text], Date, |_| read(STRICT, TimePattern::parse_date))
            .only(Standard)
            .compiles(PATTERN_AND_ZONE),
        Overload::prepare(&[Text, Text], Date, |_| read(ROLL, TimePattern::parse_date)).only(Ksqldb),
    ]
    /// Writes a time of day by a pattern.
    FORMAT_TIME: "FORMAT_TIME(CAST('15:04:05' AS TIME), 'h:mm a')" => "3:04 PM" [
        Overload::prepare(&[Time, Text], Text, format_time)
            .compiles(PATTERN_AND_ZONE),
    ]
    /// Reads a time of day by a pattern.
    PARSE_TIME: "FORMAT_TIME(PARSE_TIME('3:04 pm', 'h:mm a'), 'HH:mm')" => "15:04" [
        Overload::prepare(&[Text, Text], Time, |_| read(STRICT, TimePattern::parse_time))
            .compiles(PATTERN_AND_ZONE),
    ]
    /// As `FORMAT_TIMESTAMP`, for milliseconds since 1970.
    TIMESTAMPTOSTRING: "TIMESTAMPTOSTRING(90000, 'mm:ss', 'UTC')" => "01:30" [
        Overload::prepare(&[BigInt, Text], Text, |_| format(Zone::UTC)).only(Standard)
            .compiles(PATTERN_AND_ZONE),
        Overload::prepare(&[BigInt, Text], Text, |_| format(Zone::system())).only(Ksqldb),
        Overload::prepare(&[BigInt, Text, Text], Text, |_| format(Zone::UTC))
            .compiles(PATTERN_AND_ZONE),
    ]
    /// As `PARSE_TIMESTAMP`, giving milliseconds since 1970.
    STRINGTOTIMESTAMP: "STRINGTOTIMESTAMP('01:30', 'mm:ss', 'UTC')" => "90000" [
        Overload::prepare(&[Text, Text], BigInt, |_| parse(STRICT, Zone::UTC)).only(Standard)
            .compiles(PATTERN_AND_ZONE),
        Overload::prepare(&[Text, Text], BigInt, |_| parse(CLAMP, Zone::system())).only(Ksqldb),
        Overload::prepare(&[Text, Text, Text], BigInt, |_| parse(STRICT, Zone::UTC)).only(Standard)
            .compiles(PATTERN_AND_ZONE),
        Overload::prepare(&[Text, Text, Text], BigInt, |_| parse(CLAMP, Zone::UTC)).only(Ksqldb),
    ]
    /// As `FORMAT_DATE`, for days since 1970.
    DATETOSTRING: "DATETOSTRING(31, 'yyyy-MM-dd')" => "1970-02-01" [
        Overload::prepare(&[Int, Text], Text, format_date)
            .compiles(PATTERN_AND_ZONE),
    ]
    /// Reads a whole date by a pattern, giving days since 1970.
    STRINGTODATE: "STRINGTODATE('1970-02-01', 'yyyy-MM-dd')" => "31" [
        Overload::prepare(&[Text, Text], Int, |_| read(STRICT, TimePattern::parse_whole_date))
            .only(Standard)
            .compiles(PATTERN_AND_ZONE),
        Overload::prepare(&[Text, Text], Int, |_| read(CLAMP, TimePattern::parse_whole_date))
            .only(Ksqldb),
    ]
}

type Compile = fn(&str) -> Result<TimePattern, String>;

const STRICT: Compile = TimePattern::new;
const CLAMP: Compile = |pattern| TimePattern::with_leniency(pattern, Leniency::Clamp);
const ROLL: Compile = |pattern| TimePattern::with_leniency(pattern, Leniency::Roll);

const PATTERN_AND_ZONE: &[(usize, Check)] = &[(1, |pattern| STRICT(pattern).map(drop)), (2, ZONE)];
pub(super) const ZONE: Check = |name| Zone::new(name).map(drop);

fn format(default: Zone) -> Prepared {
    let (patterns, zones) = (Memo::new(STRICT), Memo::new(Zone::new));
    prepared(move |args, cx| {
        let zone = args.at(2).str().map(|name| zones.get(name)).transpose()?;
        let zone = zone.as_deref().unwrap_or(&default);
        cx.text(|out| Ok(patterns.get(args.text(1))?.format(args.int(0), zone, out)?))
    })
}

fn parse(compile: Compile, default: Zone) -> Prepared {
    let (patterns, zones) = (Memo::new(compile), Memo::new(Zone::new));
    prepared(move |args, _| {
        let zone = args.at(2).str().map(|name| zones.get(name)).transpose()?;
        let zone = zone.as_deref().unwrap_or(&default);
        Ok(Datum::Int(patterns.get(args.text(1))?.parse(args.text(0), zone)?))
    })
}

fn format_date(_: &Expr) -> Prepared {
    write(TimePattern::format_date)
}

fn format_time(_: &Expr) -> Prepared {
    write(TimePattern::format_time)
}

fn write(print: fn(&TimePattern, i64, &mut dyn std::fmt::Write) -> Result<(), String>) -> Prepared {
    let patterns = Memo::new(STRICT);
    prepared(move |args, cx| {
        cx.text(|out| Ok(print(&*patterns.get(args.text(1))?, args.int(0), out)?))
    })
}

fn read(compile: Compile, parse: fn(&TimePattern, &str) -> Result<i64, String>) -> Prepared {
    let patterns = Memo::new(compile);
    prepared(move |args, _| Ok(Datum::Int(parse(&*patterns.get(args.text(1))?, args.text(0))?)))
}
