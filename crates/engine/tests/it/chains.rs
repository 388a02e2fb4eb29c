//! Windows over windows and over joins. The second operator has no grace, so it loses rows if the
//! first lets its watermark run ahead of them.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use crate::events::{History, Traffic};
use crate::rig::{Rig, Row, assert_same, fuzz, numbered, pick};
use crate::window_model::{Emit, Rules};
use crate::{stream_joins, windows};

/// Counts the rows of `input`, and sums a column, by another and in tumbling windows.
struct Totals {
    size: i64,
    is_final: bool,
}

impl Totals {
    fn start(rig: &mut Rig, rng: &mut Rng, input: &str, key: &str, summed: &str) -> Self {
        let (size, is_final) = (rng.i64(1..30), rng.u8(..4) > 0);
        let columns = [
            "AS_VALUE(WINDOWSTART)",
            "COUNT(*)",
            &format!("SUM({summed})"),
            &format!("AS_VALUE({key})"),
        ];
        rig.start(&format!(
            "CREATE TABLE totals AS SELECT {key} AS own_key, {} FROM {input} WINDOW TUMBLING \
             (SIZE {size} MILLISECONDS, RETENTION 1 DAY, GRACE PERIOD 0 SECONDS) \
             GROUP BY {key} EMIT {}",
            numbered(&columns),
            if is_final { "FINAL" } else { "CHANGES" },
        ));
        Self { size, is_final }
    }

    /// Each input is a key, a value and a time. Windows from `horizon` on are not compared.
    #[track_caller]
    fn assert(&self, rig: &mut Rig, inputs: impl Iterator<Item = [Option<i64>; 3]>, horizon: i64) {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for [key, value, time] in inputs {
            groups.entry((time.unwrap() / self.size * self.size, key)).or_default().push(value);
        }
        let total = |((start, key), values): ((i64, _), Vec<Option<i64>>)| {
            json!([start, values.len(), values.iter().flatten().copied().reduce(|a, b| a + b), key])
        };
        let is_early = |row: &Row| row[0].as_i64().unwrap() < horizon;
        let expected: Vec<_> = groups.into_iter().map(total).filter(is_early).collect();
        let rows = rig.sql(&format!("SELECT c0, c1, c2, c3 FROM totals WHERE c0 < {horizon}"));
        assert_same("the totals", &rows, &expected);
        if self.is_final {
            let written: Vec<_> = rig.stream_topic("totals").into_iter().filter(is_early).collect();
            assert_same("the final totals", &written, &expected);
        }
    }
}

#[test]
fn windows_over_windows() {
    fuzz(80, |rig, rng| {
        let traffic = Traffic::random(rng);
        let shapes = [windows::tumbling, windows::hopping, windows::session, windows::sliding];
        let (shape, window) = pick(rng, &shapes)(rng);
        let (emit, clause) = pick(rng, &[(Emit::Final, "FINAL"), (Emit::Changes, "CHANGES")]);
        let rules = Rules { shape, grace: pick(rng, &[0, 5]), emit, ordered: rng.u8(..4) == 0 };
        let mut history = History::new(rig, rng, &["s"], traffic);
        let (mut model, _) = windows::start(rig, "w", rules, &window, clause);
        // The second query may start late, and has to catch up.
        if rng.bool() {
            model.apply(&history.next(rig, rng).unwrap());
        }
        let totals = Totals::start(rig, rng, "w", "w.c0 % 2", "w.c4");
        while let Some(round) = history.next(rig, rng) {
            model.apply(&round);
        }
        model.apply(&history.flush(rig));
        let input = |(row, time): (Row, i64)| {
            [row[0].as_i64().map(|key| key % 2), row[4].as_i64(), Some(time)]
        };
        totals.assert(rig, model.results().into_iter().map(input), history.horizon());
        history.assert_late(rig, &model.late);
    });
}

#[test]
fn windows_over_joins() {
    fuzz(50, |rig, rng| {
        let traffic = Traffic::punctual(rng);
        let mut history = History::new(rig, rng, &["l", "r"], traffic);
        let mut model = stream_joins::Model::start(rig, rng);
        // A query that starts late catches up from the join's topic, which keeps no watermarks. It
        // does so before more comes: a silent partition can put that topic in any disorder.
        let starts_late = rng.bool();
        if starts_late {
            model.apply(&history.next(rig, rng).unwrap());
        }
        let totals = Totals::start(rig, rng, "j", "j.c2", "j.c0");
        if starts_late {
            rig.drain();
        }
        while let Some(round) = history.next(rig, rng) {
            model.apply(&round);
        }
        model.apply(&history.flush(rig));
        let inputs = model.rows.iter().map(|row| [2, 0, 3].map(|column| row[column].as_i64()));
        totals.assert(rig, inputs, history.horizon());
        history.assert_late(rig, &[]);
    });
}
