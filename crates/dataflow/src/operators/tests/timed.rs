//! Operators that act on the clock or on event time.

use freshet_plan::FirstBy;

use super::*;
use crate::Cause;

/// Gives the records times that rise, roughly, and watermarks that trail them by `delay`.
fn timed(mut batches: Vec<Batch>, delay: i64) -> Vec<Batch> {
    let (mut base, mut high) = (0, 0);
    for batch in &mut batches {
        batch.records.retain(|record| record.is_live);
        for record in &mut batch.records {
            (record.time, record.watermark) = (base + record.row[1].unwrap_or(0), high - delay);
            (base, high) = (base + record.id % 2, high.max(record.time));
        }
        batch.watermark = high - delay;
    }
    batches
}

/// Each key's first record so far, and how many records came too late to be one.
fn firsts(batches: &[Batch], by: FirstBy) -> (Vec<&Record>, usize) {
    let (mut firsts, mut late) = (BTreeMap::new(), 0);
    for record in batches.iter().flat_map(|batch| &batch.records) {
        let first = firsts.entry(record.row[0]).or_insert(record);
        if by == FirstBy::Time && record.time < first.time {
            if first.time <= record.watermark { late += 1 } else { *first = record }
        }
    }
    (firsts.into_values().collect(), late)
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn each_key_gives_its_first_row_once(
        batches in history(30, [12, 8, 50]),
        delay in 0..8_i64,
        by in prop_oneof![Just(FirstBy::Position), Just(FirstBy::Time)],
    ) {
        let batches = timed(batches, delay);
        let first = plan(Node::First { input: stream().into(), key: vec![0], by }, 3);
        check(&first, &batches, |batches| {
            let watermark = batches[batches.len() - 1].watermark;
            let is_out = |first: &&Record| by == FirstBy::Position || first.time <= watermark;
            firsts(batches, by).0.into_iter().filter(is_out).map(|first| first.row.clone()).collect()
        })?;
        let standings = run(&first, &batches, 3).into_iter().flat_map(|outcome| outcome.standings);
        let causes: Vec<_> = standings.flat_map(|standing| standing.faults).map(|fault| fault.cause).collect();
        prop_assert_eq!(causes, vec![Cause::Late; firsts(&batches, by).1]);
    }

    #[test]
    fn rows_hold_between_their_bounds(
        mut batches in history(30, [12, 24, 24]),
        ticks in prop::collection::vec(0..4_i64, 12),
    ) {
        for (index, batch) in batches.iter_mut().enumerate() {
            batch.now = ticks[..index].iter().sum();
        }
        let bounds = |row: &Row| Some(row[0]?..row[1]?.min(row[2]?));
        let until = vec![column(1), column(2)];
        let during = plan(Node::During { input: table().into(), from: vec![column(0)], until }, 3);
        check(&during, &batches, |batches| {
            let mut rows = contents(batches, true);
            rows.retain(|row| bounds(row).is_some_and(|span| span.contains(&batches[batches.len() - 1].now)));
            rows
        })?;
        for (epoch, outcome) in run(&during, &batches, 3).iter().enumerate() {
            let (now, rows) = (batches[epoch].now, contents(&batches[..=epoch], true));
            let spans = rows.iter().filter_map(bounds).filter(|span| !span.is_empty());
            let next = spans.flat_map(|span| [span.start, span.end]).filter(|&due| due > now).min();
            let timer = outcome.standings.iter().filter_map(|standing| standing.timer).min();
            prop_assert!(timer.is_none_or(|timer| timer > now));
            prop_assert!(timer.unwrap_or(i64::MAX) <= next.unwrap_or(i64::MAX));
        }
    }
}
