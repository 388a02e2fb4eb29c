//! The text of doubles, dates and times. Nothing here allocates.

use std::fmt::Write;

use arrayvec::ArrayString;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

/// A short string on the stack, which dereferences to `str`.
pub type Text = ArrayString<32>;

pub const MILLIS_PER_DAY: i64 = 86_400_000;
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const SECONDS_PER_DAY: i64 = 86_400;
/// The calendar repeats every 400 years, which brings any date within the range that `jiff` has.
const DAYS_PER_CYCLE: i64 = 146_097;

/// As Java writes a double: `0.5`, `100.0`, `1.0E10`, `NaN`, `-Infinity`.
pub fn double(value: f64) -> Text {
    let mut out = Text::new();
    let mut buffer = zmij::Buffer::new();
    if value.is_sign_negative() && !value.is_nan() {
        out.push('-');
    }
    match value.abs() {
        size if size.is_nan() => out.push_str("NaN"),
        f64::INFINITY => out.push_str("Infinity"),
        size @ (0.0 | 1e-3..1e7) => out.push_str(buffer.format_finite(size)),
        // Java gives at least two digits, and only here is the second not a zero.
        size @ ..=1e-322 => {
            let mut nearest = Text::new();
            write!(nearest, "{size:.1e}").expect("two digits fit");
            scientific(&mut out, &nearest);
        }
        size => scientific(&mut out, buffer.format_finite(size)),
    }
    out
}

fn scientific(out: &mut Text, shortest: &str) {
    let (number, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits = Text::new();
    digits.push_str(whole);
    digits.push_str(fraction);
    let significant = digits.trim_start_matches('0');
    let exponent = exponent.parse().unwrap_or(0) + significant.len() as i32 - fraction.len() as i32;
    let (first, rest) = significant.trim_end_matches('0').split_at(1);
    for part in [first, ".", if rest.is_empty() { "0" } else { rest }, "E"] {
        out.push_str(part);
    }
    out.push_str(itoa::Buffer::new().format(exponent - 1));
}

/// `2024-03-09`. A year beyond 9999 or before 0 has a sign.
pub fn date(days: i64) -> Text {
    let within_cycle = Timestamp::from_second(days.rem_euclid(DAYS_PER_CYCLE) * SECONDS_PER_DAY);
    let date = Offset::UTC.to_datetime(within_cycle.expect("400 years are in range"));
    let year = i64::from(date.year()) + 400 * days.div_euclid(DAYS_PER_CYCLE);
    let mut out = Text::new();
    let sign = match year {
        ..0 => "-",
        0..10_000 => "",
        _ => "+",
    };
    out.push_str(sign);
    if year.abs() >= 10_000 {
        out.push_str(itoa::Buffer::new().format(year.abs() / 10_000));
    }
    let year = year.abs() % 10_000;
    let fields = [year / 100, year % 100, date.month().into(), date.day().into()];
    fill(&mut out, *b"yyyy-mm-dd", [0, 2, 5, 8], fields);
    out
}

/// `10:11:12`, or `10:11:12.500` if there is a fraction.
pub fn time(millis: i64) -> Text {
    let mut out = Text::new();
    clock(&mut out, "", millis);
    if millis % 1000 == 0 {
        out.truncate("10:11:12".len());
    }
    out
}

/// `2024-03-09T10:11:12.000`, in UTC.
pub fn timestamp(millis: i64) -> Text {
    let mut out = date(millis.div_euclid(MILLIS_PER_DAY));
    clock(&mut out, "T", millis);
    out
}

fn clock(out: &mut Text, prefix: &str, millis: i64) {
    let millis = millis.rem_euclid(MILLIS_PER_DAY);
    out.push_str(prefix);
    // The fraction's two pairs share its middle digit.
    let (seconds, fraction) = (millis / 1000, millis % 1000);
    let fields = [seconds / 3600, seconds / 60 % 60, seconds % 60, fraction / 10, fraction % 100];
    fill(out, *b"hh:mm:ss.fff", [0, 3, 6, 9, 10], fields);
}

/// Appends `form`, with a pair of digits at each of the places.
#[inline(always)]
fn fill<const L: usize, const N: usize>(
    out: &mut Text,
    mut form: [u8; L],
    places: [usize; N],
    pairs: [i64; N],
) {
    for (place, pair) in places.into_iter().zip(pairs) {
        (form[place], form[place + 1]) = (b'0' + pair as u8 / 10, b'0' + pair as u8 % 10);
    }
    out.push_str(crate::ascii(&form).expect("digits and punctuation"));
}

/// Reads `2024-03-09`, `2024-03` or `2024` as days since 1970.
pub fn parse_date(text: &str) -> Result<i64, &'static str> {
    Reader::whole(text, Reader::date).ok_or("expected a date such as 2024-03-09")
}

/// Reads `10:11`, `10:11:12` or `10:11:12.123` as milliseconds. Further digits are dropped.
pub fn parse_time(text: &str) -> Result<i64, &'static str> {
    let time = Reader::whole(text, Reader::time).filter(|&time| time < MILLIS_PER_DAY);
    let time = time.filter(|_| text.contains(':'));
    time.ok_or("expected a time such as 10:11:12")
}

/// Reads `2024-03-09T10:11:12.123` as milliseconds since 1970. Any trailing part may be left out,
/// a space may stand for the `T`, and `Z`, `+02`, `+0200` or `+02:00` may follow the time.
/// `24:00` is the end of the day.
pub fn parse_timestamp(text: &str) -> Result<i64, &'static str> {
    Reader::whole(text, Reader::timestamp).ok_or("expected a timestamp such as 2024-03-09T10:11:12")
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn whole(text: &'a str, read: impl FnOnce(&mut Self) -> Option<i64>) -> Option<i64> {
        let mut reader = Self(text.as_bytes());
        read(&mut reader).filter(|_| reader.0.is_empty())
    }

    #[inline(always)]
    fn eat(&mut self, one_of: &[u8]) -> bool {
        self.0.first().is_some_and(|byte| one_of.contains(byte))
            && self.0.split_off_first().is_some()
    }

    fn digits_ahead(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    #[inline(always)]
    fn number(&mut self, width: usize) -> Option<i64> {
        let mut digits = self.0.split_off(..width)?.iter();
        digits.try_fold(0, |sum, &byte| Some(sum * 10 + i64::from(char::from(byte).to_digit(10)?)))
    }

    /// Two digits after `separator`, or `default` if that does not come next.
    #[inline(always)]
    fn part(&mut self, separator: u8, default: i64) -> Option<i64> {
        if self.eat(&[separator]) { self.number(2) } else { Some(default) }
    }

    #[inline(always)]
    fn sign(&mut self) -> Option<i64> {
        if self.eat(b"-") { Some(-1) } else { self.eat(b"+").then_some(1) }
    }

    fn date(&mut self) -> Option<i64> {
        let year = match self.sign() {
            Some(sign) => sign * self.number(self.digits_ahead().clamp(4, 6))?,
            None => self.number(4)?,
        };
        let (month, day) = (self.part(b'-', 1)?, self.part(b'-', 1)?);
        let date = Date::new(year.rem_euclid(400) as i16, month as i8, day as i8).ok()?;
        let midnight = Offset::UTC.to_timestamp(date.into()).ok()?;
        Some(midnight.as_second() / SECONDS_PER_DAY + year.div_euclid(400) * DAYS_PER_CYCLE)
    }

    fn time(&mut self) -> Option<i64> {
        let (hour, minute, second) = (self.number(2)?, self.part(b':', 0)?, self.part(b':', 0)?);
        let mut millis = 0;
        if self.eat(b".") {
            let digits = self.0.split_off(..self.digits_ahead().clamp(1, 9))?;
            digits[0].is_ascii_digit().then_some(())?;
            let worth = |(&digit, unit)| i64::from(digit - b'0') * unit;
            millis = digits.iter().zip([100_i64, 10, 1]).map(worth).sum();
        }
        let time = ((hour * 60 + minute) * 60 + second) * 1000 + millis;
        (time <= MILLIS_PER_DAY && minute < 60 && second < 60).then_some(time)
    }

    fn timestamp(&mut self) -> Option<i64> {
        let midnight = self.date()? * MILLIS_PER_DAY;
        if !self.eat(b"Tt ") || self.0.is_empty() {
            return Some(midnight);
        }
        Some(midnight + self.time()? - self.offset()?)
    }

    fn offset(&mut self) -> Option<i64> {
        self.eat(b" ");
        if self.eat(b"Zz") || self.0.is_empty() {
            return Some(0);
        }
        let (sign, hours) = (self.sign()?, self.number(2)?);
        let minutes = if self.eat(b":") || !self.0.is_empty() { self.number(2)? } else { 0 };
        (hours <= 18 && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60_000)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn doubles_are_spelled_as_in_java() {
        let spellings = "0.0 -0.0 0.001 9.9E-4 1.5E-7 100.0 9999999.5 1.0E7 1.2345E10 -1.0E21 \
                         1.7976931348623157E308 4.9E-324 -9.9E-324 2.0E-323 NaN Infinity -Infinity";
        for text in spellings.split(' ') {
            assert_eq!(double(text.parse().unwrap()).as_str(), text);
        }
    }

    #[test]
    fn times_are_written_in_iso_form() {
        assert_eq!(date(-1).as_str(), "1969-12-31");
        assert_eq!(time(60_000).as_str(), "00:01:00");
        assert_eq!(time(36_672_050).as_str(), "10:11:12.050");
        assert_eq!(timestamp(1_709_979_072_123).as_str(), "2024-03-09T10:11:12.123");
        assert_eq!(timestamp(i64::MAX).as_str(), "+292278994-08-17T07:12:55.807");
        assert_eq!(timestamp(i64::MIN).as_str(), "-292275055-05-16T16:47:04.192");
    }

    #[test]
    fn partial_timestamps_and_offsets_are_read() {
        for (text, expected) in [
            ("2024", "2024-01-01T00:00:00.000"),
            ("2024-02-29T10", "2024-02-29T10:00:00.000"),
            ("2024-02-29T24", "2024-03-01T00:00:00.000"),
            ("2024-03-09 10:11:12.5", "2024-03-09T10:11:12.500"),
            ("2024-03-09T10:11:12.123999Z", "2024-03-09T10:11:12.123"),
            ("2024-03-09T10:11+0200", "2024-03-09T08:11:00.000"),
            ("2024-03-09T23:11:12-01:30", "2024-03-10T00:41:12.000"),
        ] {
            assert_eq!(timestamp(parse_timestamp(text).unwrap()).as_str(), expected);
        }
    }

    #[test]
    fn impossible_times_are_refused() {
        for text in [
            "",
            "24",
            "2023-02-29",
            "2024-13",
            "2024-03-09T24:01",
            "2024-03-09T10:11+2",
            "20240309",
            "é",
        ] {
            assert!(parse_timestamp(text).is_err(), "{text}");
        }
        assert!(["10", "10:60", "24:00"].iter().all(|text| parse_time(text).is_err()));
        assert!(parse_date("2024-03-09T10:11").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn text_reads_back(value: f64, millis in -(1i64 << 54)..1 << 54, shift in 0..30u32) {
            prop_assert_eq!(double(value).parse(), Ok(value));
            let millis = millis >> shift;
            prop_assert_eq!(parse_timestamp(&timestamp(millis)), Ok(millis));
            prop_assert_eq!(parse_time(&time(millis)), Ok(millis.rem_euclid(MILLIS_PER_DAY)));
        }
    }
}
