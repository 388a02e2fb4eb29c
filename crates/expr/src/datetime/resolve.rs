//! From the fields that a text gave to a date and a time.

use super::calendar::{DAY, HOUR, MINUTE, SECOND, date_of, days_of, first_of_month, since_sunday};
use super::field::{Field, NANOS_PER_MILLI};
use super::{Leniency, Result, Zone};

#[derive(Clone)]
pub(super) struct Fields {
    values: [i64; Field::COUNT],
    /// A bit for each field that has a value.
    given: u32,
    /// The first value that was outside its field's range.
    invalid: Option<i64>,
    pub leniency: Leniency,
    pub offset: Option<i64>,
    pub zone: Option<Zone>,
}

impl Fields {
    pub fn new(leniency: Leniency) -> Self {
        let values = [0; Field::COUNT];
        Self { values, given: 0, invalid: None, leniency, offset: None, zone: None }
    }

    /// Fails if the field already has another value.
    pub fn set(&mut self, field: Field, value: i64) -> Option<()> {
        if self.get(field).is_some_and(|earlier| earlier != value) {
            return None;
        }
        // The bound keeps sums of rolled fields far from overflow.
        let valid = if self.rolls() { value < 1 << 30 } else { field.range().contains(&value) };
        if !valid {
            self.invalid.get_or_insert(value);
        }
        self.values[field as usize] = value;
        self.given |= 1 << field as u32;
        Some(())
    }

    pub fn instant(&self, default_zone: &Zone) -> Result<i64> {
        self.check_ranges()?;
        let local = self.days()? * DAY + self.time()?;
        match self.offset {
            Some(offset) => Ok(local - offset),
            None => self.zone.as_ref().unwrap_or(default_zone).instant_of(local),
        }
    }

    pub fn whole_date(&self) -> Result<i64> {
        self.check_ranges()?;
        match self.names_a_day() {
            true => self.days(),
            false => Err("a date needs a year, a month and a day".into()),
        }
    }

    pub fn time_alone(&self) -> Result<i64> {
        use Field::*;
        self.check_ranges()?;
        if self.given & ((1 << Afternoon as u32) - 1) != 0 {
            return Err("a TIME has no date".into());
        }
        let by_half_day = self.any(&[HalfDayHour, HalfDayClockHour]) && self.any(&[Afternoon]);
        if !by_half_day && !self.any(&[Hour, ClockHour, MilliOfDay, NanoOfDay]) {
            return Err("a TIME needs an hour: HH, or hh with a".into());
        }
        Ok(self.time()? % DAY)
    }

    fn get(&self, field: Field) -> Option<i64> {
        (self.given >> field as u32 & 1 == 1).then(|| self.values[field as usize])
    }

    fn any(&self, fields: &[Field]) -> bool {
        fields.iter().any(|&field| self.get(field).is_some())
    }

    fn rolls(&self) -> bool {
        self.leniency == Leniency::Roll
    }

    fn check_ranges(&self) -> Result<()> {
        self.invalid.map_or(Ok(()), |value| Err(format!("{value} is out of range for its field")))
    }

    fn year(&self) -> Option<i64> {
        self.get(Field::Year).or_else(|| {
            Some(match self.get(Field::YearOfEra)? {
                year if self.get(Field::Era) == Some(0) => 1 - year,
                // Java's century follows the clock. A fixed one gives the same result on replay.
                year @ ..100 if self.rolls() => 1950 + (year + 50) % 100,
                year => year,
            })
        })
    }

    /// Days since Sunday.
    fn weekday(&self) -> Option<i64> {
        let local = self.get(Field::LocalWeekday).map(|day| day - 1);
        local.or(self.get(Field::Weekday).map(|day| day % 7))
    }

    fn by_week(&self) -> Option<(i64, i64, i64)> {
        Some((self.get(Field::WeekYear)?, self.get(Field::WeekOfYear)?, self.weekday()?))
    }

    fn names_a_day(&self) -> bool {
        let by_month = self.any(&[Field::Month]) && self.any(&[Field::Day]);
        self.year().is_some() && (by_month || self.any(&[Field::DayOfYear]))
            || self.by_week().is_some()
    }

    fn days(&self) -> Result<i64> {
        use Field::*;
        // A week-based year with no week is a slip for `yyyy`, and is taken as one.
        let year = self.year().or(self.get(WeekYear)).unwrap_or(1970);
        let days = if let (Some((year, week, weekday)), None) = (self.by_week(), self.get(Day)) {
            let first = days_of(first_of_month(year, 1)?);
            first - since_sunday(first) + (week - 1) * 7 + weekday
        } else if let Some(day) = self.get(DayOfYear) {
            let first = first_of_month(year, 1)?;
            if day > first.days_in_year().into() && !self.rolls() {
                return Err(format!("{year} has no day {day}"));
            }
            days_of(first) + day - 1
        } else {
            let month = self.get(Month).or(self.get(Quarter).map(|quarter| quarter * 3 - 2));
            let first = first_of_month(year, month.unwrap_or(1))?;
            let (day, last) = (self.get(Day).unwrap_or(1), first.days_in_month().into());
            let day = match self.leniency {
                Leniency::Strict if day > last => {
                    return Err(format!("the month has no day {day}"));
                }
                Leniency::Clamp => day.min(last),
                _ => day,
            };
            days_of(first) + day - 1
        };
        if self.rolls() {
            return date_of(days).map(|_| days);
        }
        if self.names_a_day() && self.any(&[Quarter, DayOfYear, Weekday, LocalWeekday]) {
            let date = date_of(days)?;
            let differs = |field: Field| self.get(field).is_some_and(|v| v != field.of(date, 0));
            if [Quarter, Month, Day, Weekday, LocalWeekday].into_iter().any(differs) {
                return Err("its fields name different days".into());
            }
        }
        Ok(days)
    }

    /// Milliseconds since midnight, which reach a whole day at 24:00.
    fn time(&self) -> Result<i64> {
        use Field::*;
        let nanos = |field| self.get(field).map(|nanos| nanos / NANOS_PER_MILLI);
        if let Some(millis) = self.get(MilliOfDay).or(nanos(NanoOfDay)) {
            return Ok(millis);
        }
        let afternoon = self.get(Afternoon);
        let half_day = self.get(HalfDayHour).or(self.get(HalfDayClockHour).map(|hour| hour % 12));
        let hour = match self.get(Hour).or(self.get(ClockHour).map(|hour| hour % 24)) {
            Some(hour) if !self.rolls() && afternoon.is_some_and(|half| half != hour / 12) => {
                return Err("its hour disagrees with AM or PM".into());
            }
            Some(hour) => hour,
            None => half_day.unwrap_or(0) + 12 * afternoon.unwrap_or(0),
        };
        let time = hour * HOUR
            + self.get(Minute).unwrap_or(0) * MINUTE
            + self.get(Second).unwrap_or(0) * SECOND
            + self.get(Milli).or(nanos(Nano)).unwrap_or(0);
        if time > DAY && !self.rolls() {
            return Err("the day ends at 24:00".into());
        }
        Ok(time)
    }
}
