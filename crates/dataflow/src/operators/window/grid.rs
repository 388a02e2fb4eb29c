//! Windows whose bounds are known beforehand, numbered in order.

use std::ops::Range;

use freshet_plan::{CalendarUnit, WindowShape};
use jiff::civil::{self, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const DAY: i64 = 86_400_000;
/// Windows cover the years 1 to 9000, so no sum of a time and a length overflows.
pub const TIMES: Range<i64> = -62_135_596_800_000..221_845_392_000_000;
const ORIGIN: DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);

#[derive(Clone)]
pub enum Grid {
    Hopping { size: i64, advance: i64, offset: i64 },
    Calendar(Calendar),
}

#[derive(Clone)]
pub struct Calendar {
    step: Step,
    offset: i64,
    zone: TimeZone,
    /// The last window that was asked for, and its bounds.
    last: (i64, Range<i64>),
}

#[derive(Clone, Copy)]
enum Step {
    /// On the local clock.
    Millis(i64),
    Months(i64),
}

impl Grid {
    pub fn new(shape: &WindowShape) -> Option<Self> {
        match *shape {
            WindowShape::Hopping { size, advance, offset } => {
                Some(Self::Hopping { size, advance, offset })
            }
            WindowShape::Calendar { count, unit, ref zone, offset } => {
                let (step, shift) = match unit {
                    CalendarUnit::Millisecond => (Step::Millis(count), 0),
                    CalendarUnit::Day => (Step::Millis(count.saturating_mul(DAY)), 0),
                    // Weeks start on Monday, and 1970 on a Thursday.
                    CalendarUnit::Week => (Step::Millis(count.saturating_mul(7 * DAY)), -3 * DAY),
                    CalendarUnit::Month => (Step::Months(count), 0),
                };
                let zone = freshet_expr::datetime::Zone::new(zone)
                    .expect("the planner has checked the zone")
                    .into_rules();
                Some(Self::Calendar(Calendar {
                    step,
                    offset: offset + shift,
                    zone,
                    last: (0, 0..0),
                }))
            }
            _ => None,
        }
    }

    /// The first window that ends after `time`.
    #[inline]
    pub fn first_after(&mut self, time: i64) -> i64 {
        let time = time.clamp(TIMES.start - 1, TIMES.end);
        match self {
            Self::Hopping { size, advance, offset } => {
                (time - *offset - *size).div_euclid(*advance) + 1
            }
            Self::Calendar(calendar) => calendar.window_of(time),
        }
    }

    /// The first and last of the windows that hold `time`.
    #[inline]
    pub fn holding(&mut self, time: i64) -> [i64; 2] {
        let first = self.first_after(time);
        match *self {
            Self::Hopping { size, advance, offset } if size != advance => {
                let last = (time - offset).div_euclid(advance);
                // As in Kafka Streams, hopping windows start no earlier than 1970.
                let earliest =
                    if (0..size).contains(&time) { -offset.div_euclid(advance) } else { i64::MIN };
                [first.max(earliest.min(last)), last]
            }
            _ => [first, first],
        }
    }

    pub fn bounds(&self, window: i64) -> Range<i64> {
        match self {
            Self::Hopping { size, advance, offset } => {
                let start = offset + window * advance;
                start..start + size
            }
            Self::Calendar(calendar)
                if calendar.last.0 == window && !calendar.last.1.is_empty() =>
            {
                calendar.last.1.clone()
            }
            Self::Calendar(calendar) => calendar.start(window)..calendar.start(window + 1),
        }
    }

    /// No window is longer. A zone's clocks change by a day at most.
    pub fn longest(&self) -> i64 {
        match *self {
            Self::Hopping { size, .. } => size,
            Self::Calendar(Calendar { step: Step::Millis(step), .. }) => step + DAY,
            Self::Calendar(Calendar { step: Step::Months(step), .. }) => (step * 31 + 1) * DAY,
        }
    }

    /// How many windows one row can be in.
    pub fn overlap(&self) -> i64 {
        match self {
            Self::Hopping { size, advance, .. } => (size + advance - 1) / advance,
            Self::Calendar(_) => 1,
        }
    }
}

impl Calendar {
    /// A local time that comes twice stands for its first coming, and one that is skipped for the
    /// end of the gap. Windows thus leave no time out and never overlap.
    fn start(&self, window: i64) -> i64 {
        let local = match self.step {
            Step::Millis(step) => {
                ORIGIN.saturating_add(SignedDuration::from_millis(window.saturating_mul(step)))
            }
            Step::Months(step) => {
                let months = window.saturating_mul(step).clamp(-130_000, 96_000);
                civil::date(
                    (1970 + months.div_euclid(12)) as i16,
                    months.rem_euclid(12) as i8 + 1,
                    1,
                )
                .into()
            }
        };
        let local = local.saturating_add(SignedDuration::from_millis(self.offset));
        let ambiguous = self.zone.to_ambiguous_timestamp(local);
        let instant = match ambiguous.offset() {
            jiff::tz::AmbiguousOffset::Gap { .. } => ambiguous
                .earlier()
                .ok()
                .and_then(|before| Some(self.zone.following(before).next()?.timestamp())),
            _ => ambiguous.earlier().ok(),
        };
        instant.unwrap_or(if window < 0 { Timestamp::MIN } else { Timestamp::MAX }).as_millisecond()
    }

    fn window_of(&mut self, time: i64) -> i64 {
        if !self.last.1.contains(&time) {
            let local =
                self.zone.to_datetime(Timestamp::from_millisecond(time).unwrap_or_default());
            let local = local.saturating_sub(SignedDuration::from_millis(self.offset));
            let mut window = match self.step {
                Step::Millis(step) => {
                    (local.duration_since(ORIGIN).as_millis() as i64).div_euclid(step)
                }
                Step::Months(step) => {
                    (i64::from(local.year() - 1970) * 12 + i64::from(local.month()) - 1)
                        .div_euclid(step)
                }
            };
            // While the clocks repeat an hour, the windows of that hour have started already.
            while self.start(window + 1) <= time {
                window += 1;
            }
            self.last = (window, self.start(window)..self.start(window + 1));
        }
        self.last.0
    }
}
