//! Keyed state with timers.

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::rows::{KEY, Part, Rows, verbatim};
use crate::{Data, Stream};

/// A time to come back to a key at, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// When the watermark reaches this event time.
    Watermark(i64),
    /// When the clock does.
    Clock(i64),
}

/// Why the closure of [`Stream::process`] is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<V> {
    /// The key has a record with this value.
    Record(V),
    /// One of the key's timers is due.
    Timer(Timer),
}

/// One key's state `S` and timers, and the way to give `W`s under that key.
pub struct Keyed<S, W> {
    /// What the key's last call left. With `None` and no timers, the key takes no room.
    pub state: Option<S>,
    time: i64,
    now: i64,
    output: Vec<W>,
    timers: Vec<TimerChange>,
}

/// The result of a step of SQL's `PROCESS`.
#[derive(Serialize, Deserialize)]
struct Step<S, W> {
    state: Option<S>,
    output: Vec<W>,
    timers: Vec<TimerChange>,
}

#[derive(Serialize, Deserialize)]
struct TimerChange {
    at: i64,
    clock: bool,
    cancel: bool,
}

impl<S, W> Keyed<S, W> {
    /// The event time of the call and of what it emits: the record's, a watermark timer's own, or
    /// for a clock timer the highest so far.
    pub fn time(&self) -> i64 {
        self.time
    }

    /// The engine's clock.
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Adds a record to the resulting stream.
    pub fn emit(&mut self, value: W) {
        self.output.push(value);
    }

    /// Sets a timer, unless the key has it already. One in the past fires after this call.
    pub fn set_timer(&mut self, timer: Timer) {
        self.change(timer, false);
    }

    /// Removes a timer, if the key has it.
    pub fn cancel_timer(&mut self, timer: Timer) {
        self.change(timer, true);
    }

    fn change(&mut self, timer: Timer, cancel: bool) {
        let (Timer::Watermark(at) | Timer::Clock(at)) = timer;
        self.timers.push(TimerChange { at, clock: matches!(timer, Timer::Clock(_)), cancel });
    }
}

impl<K: Data, V: Data> Stream<K, V> {
    /// Calls a closure for each record and timer of a key, in order, with that key's state.
    ///
    /// State and timers are committed with the output, and survive restarts. A call that panics
    /// changes neither, and emits nothing.
    pub fn process<S: Data, W: Data>(
        &self,
        step: impl Fn(&K, Event<V>, &mut Keyed<S, W>) + Send + Sync + 'static,
    ) -> Stream<K, W> {
        let (rows, mut call) = (self.plain(), Call::new(&self.topology));
        let (key, value) = (call.part(&rows.key, "L"), call.part(&rows.value, "L"));
        let state = call.expression("STATE");
        let [time, now] = ["ROWTIME", "UNIX_TIMESTAMP()"].map(|sql| call.expression(sql));
        let [by_watermark, by_clock] =
            ["WATERMARK_TIMER", "CLOCK_TIMER"].map(|sql| call.expression::<Option<i64>>(sql));
        let step = call.scalar("PROCESS", move |args| {
            let event = match (by_watermark.read(args)?, by_clock.read(args)?) {
                (Some(at), _) => Event::Timer(Timer::Watermark(at)),
                (_, Some(at)) => Event::Timer(Timer::Clock(at)),
                _ => Event::Record(value.read(args)?),
            };
            let (state, time, now) = (state.read(args)?, time.read(args)?, now.read(args)?);
            let mut keyed = Keyed { state, time, now, output: Vec::new(), timers: Vec::new() };
            step(&key.read(args)?, event, &mut keyed);
            Ok(Step { state: keyed.state, output: keyed.output, timers: keyed.timers })
        });
        let state = verbatim(&self.topology.shape::<S>().ty.to_string());
        let from =
            format!("PROCESS(TABLE {} L PARTITION BY {KEY}, STATE {state}, {step})", rows.from);
        let rows = Rows { from, key: Part::whole(KEY), value: Part::whole("OUTPUT") };
        Stream::new(&self.topology, rows)
    }
}
