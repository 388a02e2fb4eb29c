//! Time zones, named as Java names them.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::Result;
use super::calendar::{SECOND, instant, millis_of, out_of_range};

/// A region such as `Europe/Paris`, or a fixed offset such as `+02:00` or `GMT-5`.
#[derive(Clone, Debug)]
pub struct Zone {
    rules: TimeZone,
    /// The name of a fixed offset, if it was given with one: `GMT`, `UTC` or `UT`.
    prefix: &'static str,
}

/// Abbreviations with their full names and the region that each stands for in parsed text.
const NAMES: &[(&str, &str, &str)] = &[
    ("UTC", "Coordinated Universal Time", "UTC"),
    ("GMT", "Greenwich Mean Time", "GMT"),
    ("PST", "Pacific Standard Time", "America/Los_Angeles"),
    ("PDT", "Pacific Daylight Time", "America/Los_Angeles"),
    ("MST", "Mountain Standard Time", "America/Denver"),
    ("MDT", "Mountain Daylight Time", "America/Denver"),
    ("CST", "Central Standard Time", "America/Chicago"),
    ("CDT", "Central Daylight Time", "America/Chicago"),
    ("EST", "Eastern Standard Time", "America/New_York"),
    ("EDT", "Eastern Daylight Time", "America/New_York"),
    ("AKST", "Alaska Standard Time", "America/Anchorage"),
    ("AKDT", "Alaska Daylight Time", "America/Anchorage"),
    ("HST", "Hawaii-Aleutian Standard Time", "Pacific/Honolulu"),
    ("BST", "British Summer Time", "Europe/London"),
    ("WET", "Western European Standard Time", "Europe/Lisbon"),
    ("WEST", "Western European Summer Time", "Europe/Lisbon"),
    ("CET", "Central European Standard Time", "Europe/Paris"),
    ("CEST", "Central European Summer Time", "Europe/Paris"),
    ("EET", "Eastern European Standard Time", "Europe/Bucharest"),
    ("EEST", "Eastern European Summer Time", "Europe/Bucharest"),
    ("MSK", "Moscow Standard Time", "Europe/Moscow"),
    ("IST", "India Standard Time", "Asia/Kolkata"),
    ("HKT", "Hong Kong Standard Time", "Asia/Hong_Kong"),
    ("JST", "Japan Standard Time", "Asia/Tokyo"),
    ("KST", "Korean Standard Time", "Asia/Seoul"),
    ("AEST", "Australian Eastern Standard Time", "Australia/Sydney"),
    ("AEDT", "Australian Eastern Daylight Time", "Australia/Sydney"),
    ("NZST", "New Zealand Standard Time", "Pacific/Auckland"),
    ("NZDT", "New Zealand Daylight Time", "Pacific/Auckland"),
];

impl Zone {
    pub const UTC: Self = Self { rules: TimeZone::UTC, prefix: "UTC" };
    pub const GMT: Self = Self { rules: TimeZone::UTC, prefix: "GMT" };

    pub fn new(name: &str) -> Result<Self> {
        let prefix = ["GMT", "UTC", "UT"].into_iter().find(|prefix| name.starts_with(prefix));
        let prefix = prefix.unwrap_or("");
        let offset = match &name[prefix.len()..] {
            "" if !prefix.is_empty() => Some(Offset::UTC),
            "Z" if prefix.is_empty() => Some(Offset::UTC),
            rest => offset(rest),
        };
        match offset {
            Some(offset) => Ok(Self { rules: TimeZone::fixed(offset), prefix }),
            None => TimeZone::get(name)
                .ok()
                .filter(|rules| !rules.is_unknown())
                .map(|rules| Self { rules, prefix: "" })
                .ok_or_else(|| {
                    format!("unknown time zone '{name}': write it like 'Europe/Paris' or '+02:00'")
                }),
        }
    }

    pub fn into_rules(self) -> TimeZone {
        self.rules
    }

    /// The zone of the machine.
    pub fn system() -> Self {
        TimeZone::try_system().map_or(Self::UTC, |rules| Self { rules, prefix: "" })
    }

    /// The milliseconds by which local time is ahead of UTC at an instant.
    pub fn offset_at(&self, millis: i64) -> Result<i64> {
        Ok(millis_of(self.rules.to_offset(instant(millis)?)))
    }

    /// The instant of a local time: the earlier if clocks went back, and after the gap if they
    /// went forward.
    pub fn instant_of(&self, local: i64) -> Result<i64> {
        let civil = Offset::UTC.to_datetime(instant(local)?);
        let second = self.rules.to_timestamp(civil).map_err(|_| out_of_range())?;
        Ok(Timestamp::as_millisecond(second) + local.rem_euclid(SECOND))
    }

    /// The name of a region, or else what comes before the offset in the zone's name.
    pub(super) fn id(&self) -> Id<'_> {
        match self.rules.iana_name() {
            Some(region) if self.prefix.is_empty() && self.rules != TimeZone::UTC => {
                Id::Region(region)
            }
            _ => Id::Fixed(self.prefix),
        }
    }

    /// Lends the name of the time in force at an instant, such as `PDT`, to `read`.
    pub(super) fn with_name<R>(
        &self,
        millis: i64,
        full: bool,
        read: impl FnOnce(&str) -> R,
    ) -> Result<R> {
        let at = instant(millis)?;
        let info = self.rules.to_offset_info(at);
        let short = if self.prefix.is_empty() { info.abbreviation() } else { self.prefix };
        if !full {
            return Ok(read(short));
        }
        // An abbreviation can mean several things: CST is also China's time.
        let agrees =
            |region| Self::new(region).is_ok_and(|z| z.rules.to_offset(at) == info.offset());
        let known = NAMES.iter().find(|name| name.0 == short && agrees(name.2));
        Ok(read(known.map_or(short, |name| name.1)))
    }

    /// Reads a zone's id or, if `names`, the name of its time from the start of `text`.
    pub(super) fn read(text: &str, names: bool) -> Option<(Self, usize)> {
        const LONGEST_ID: usize = 40;
        let in_id = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte);
        let word = text.bytes().take(LONGEST_ID).take_while(in_id).count();
        let named = NAMES
            .iter()
            .filter(|_| names)
            .flat_map(|&(short, full, region)| [(full, region), (short, region)])
            .find(|(name, _)| text.get(..name.len()).is_some_and(|s| s.eq_ignore_ascii_case(name)))
            .and_then(|(name, region)| Some((Self::new(region).ok()?, name.len())));
        let shortest = named.as_ref().map_or(1, |named| named.1 + 1);
        let id = (shortest..=word).rev().find_map(|end| Some((Self::new(&text[..end]).ok()?, end)));
        id.or(named)
    }
}

pub(super) enum Id<'a> {
    Region(&'a str),
    Fixed(&'a str),
}

/// Reads `+h`, `+hh`, `+hhmm`, `+hh:mm`, `+hhmmss` or `+hh:mm:ss`.
fn offset(text: &str) -> Option<Offset> {
    let digits = match *text.strip_prefix(['+', '-'])?.as_bytes() {
        [h] => [b'0', h, b'0', b'0', b'0', b'0'],
        [g, h] => [g, h, b'0', b'0', b'0', b'0'],
        [g, h, l, m] | [g, h, b':', l, m] => [g, h, l, m, b'0', b'0'],
        [g, h, l, m, r, s] | [g, h, b':', l, m, b':', r, s] => [g, h, l, m, r, s],
        _ => return None,
    };
    if !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let [hours, minutes, seconds] =
        [0, 2, 4].map(|at| i32::from(digits[at] - b'0') * 10 + i32::from(digits[at + 1] - b'0'));
    let total = hours * 3600 + minutes * 60 + seconds;
    if minutes > 59 || seconds > 59 || total > 18 * 3600 {
        return None;
    }
    Offset::from_seconds(if text.starts_with('-') { -total } else { total }).ok()
}
