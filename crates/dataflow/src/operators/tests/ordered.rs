//! Top-k and window functions. Column 0 is the partition, 1 and 2 are sort keys, and 2 is the value.

use std::cmp::Ordering;

use freshet_expr::{AggregateCall, Comparison, Semantics};
use freshet_plan::{Frame, FrameUnit, Over, OverCall, Ranking, SortKey, TopK};

use super::*;

fn order(keys: usize) -> impl Strategy<Value = Vec<SortKey>> {
    any::<[(bool, bool); 2]>().prop_map(move |flags| {
        let key = |(column, (descending, nulls_first))| SortKey { column, descending, nulls_first };
        (1..=keys).zip(flags).map(key).collect()
    })
}

fn ranking() -> impl Strategy<Value = Ranking> {
    prop::sample::select(&[Ranking::RowNumber, Ranking::Rank, Ranking::DenseRank][..])
}

fn compare(a: &Row, b: &Row, order: &[SortKey]) -> Ordering {
    let rank = |row: &Row| -> Vec<i64> {
        let place = |key: &SortKey| match row[key.column] {
            None if key.nulls_first => i64::MIN,
            None => i64::MAX,
            Some(value) if key.descending => -value,
            Some(value) => value,
        };
        order.iter().map(place).collect()
    };
    rank(a).cmp(&rank(b))
}

fn partitions(mut rows: Vec<Row>, order: &[SortKey]) -> Vec<Vec<Row>> {
    let columns = |row: &Row| row.iter().copied().map(datum).collect::<Vec<_>>();
    rows.sort_by(|a, b| {
        a[0].cmp(&b[0]).then(compare(a, b, order)).then(columns(a).cmp(&columns(b)))
    });
    rows.chunk_by(|a, b| a[0] == b[0]).map(<[_]>::to_vec).collect()
}

fn rank(rows: &[Row], index: usize, order: &[SortKey], ranking: Ranking) -> i64 {
    let ties = |a: &Row, b: &Row| compare(a, b, order).is_eq();
    let before = match ranking {
        Ranking::RowNumber => index,
        Ranking::Rank => rows[..index].iter().filter(|row| !ties(row, &rows[index])).count(),
        Ranking::DenseRank => rows[..=index].chunk_by(ties).count() - 1,
    };
    before as i64 + 1
}

fn frame() -> impl Strategy<Value = Frame> {
    let bound = || prop::option::weighted(0.8, -3..=3_i64);
    let unit = prop_oneof![Just(FrameUnit::Rows), Just(FrameUnit::Range)];
    (unit, bound(), bound()).prop_map(|(unit, start, end)| match (start, end) {
        (Some(a), Some(b)) => Frame { unit, start: Some(a.min(b)), end: Some(a.max(b)) },
        _ => Frame { unit, start, end },
    })
}

fn call() -> impl Strategy<Value = OverCall> {
    let functions =
        [("SUM", false), ("SUM", true), ("COUNT", true), ("MIN", false), ("COLLECT_LIST", false)];
    let aggregate = (prop::sample::select(functions.to_vec()), any::<bool>(), frame());
    let aggregate = aggregate.prop_map(|((name, distinct), filtered, frame)| {
        let semantics = Semantics::default();
        let filter = filtered
            .then(|| Expr::compare(Comparison::Gt, column(2), Expr::bigint(0), semantics).unwrap());
        let call = AggregateCall::new(name, vec![column(2)], distinct, filter, semantics);
        OverCall::Aggregate(call.unwrap(), frame)
    });
    prop_oneof![
        2 => ranking().prop_map(OverCall::Rank),
        1 => (1..7_u64).prop_map(OverCall::Tile),
        2 => (-3..=3_i64).prop_map(|by| OverCall::Shift { value: column(2), by, default: column(1) }),
        2 => frame().prop_map(|frame| OverCall::FirstValue(column(2), frame)),
        2 => frame().prop_map(|frame| OverCall::LastValue(column(2), frame)),
        8 => aggregate,
    ]
}

/// The values in a row's frame, under one sort key.
fn framed(rows: &[Row], index: usize, order: &[SortKey], frame: Frame) -> Vec<Cell> {
    let against = |other: usize, distance: i64| match frame.unit {
        FrameUnit::Rows => (other as i64).cmp(&(index as i64 + distance)),
        FrameUnit::Range => {
            let shift = if order[0].descending { -distance } else { distance };
            compare(&rows[other], &vec![None, rows[index][1].map(|value| value + shift)], order)
        }
    };
    let is_within = |&other: &usize| {
        frame.start.is_none_or(|start| against(other, start).is_ge())
            && frame.end.is_none_or(|end| against(other, end).is_le())
    };
    (0..rows.len()).filter(is_within).map(|other| rows[other][2]).collect()
}

fn evaluate(call: &OverCall, rows: &[Row], index: usize, order: &[SortKey]) -> Vec<Cell> {
    let framed = |frame: &Frame| framed(rows, index, order, *frame);
    vec![match call {
        OverCall::Rank(ranking) => Some(rank(rows, index, order, *ranking)),
        OverCall::Tile(tiles) => Some(
            sorted((1..=*tiles as i64).cycle().take(rows.len()).map(|tile| vec![Some(tile)]))
                [index][0]
                .unwrap(),
        ),
        OverCall::Shift { by, .. } => {
            let other = index.checked_add_signed(*by as isize).and_then(|other| rows.get(other));
            other.map_or(rows[index][1], |row| row[2])
        }
        OverCall::FirstValue(_, frame) => framed(frame).first().copied().flatten(),
        OverCall::LastValue(_, frame) => framed(frame).last().copied().flatten(),
        OverCall::Aggregate(call, frame) => {
            let mut values = framed(frame);
            values.retain(|&value| call.filter.is_none() || value > Some(0));
            if call.distinct {
                values.sort_unstable();
                values.dedup();
            }
            let known = values.iter().copied().flatten();
            match call.name() {
                "SUM" => known.reduce(|a, b| a + b),
                "COUNT" => Some(known.count() as i64),
                "MIN" => known.min(),
                _ => return values,
            }
        }
    }]
}

proptest! {
    #![proptest_config(config(120))]

    #[test]
    fn top_k_is_the_front_of_each_sorted_partition(
        batches in history(40, [2, 5, 3]),
        order in (0..=2_usize).prop_flat_map(order),
        ranking in ranking(),
        (offset, limit) in (0..3_u64, prop_oneof![9 => 0..5_u64, 1 => Just(u64::MAX)]),
        (shows_rank, is_table) in any::<(bool, bool)>(),
    ) {
        let input = if is_table { table() } else { stream() };
        let partition = vec![0];
        let top = TopK { input, partition, order: order.clone(), ranking, offset, limit, shows_rank, only_grows: false };
        check(&plan(Node::TopK(top.into()), 3 + usize::from(shows_rank)), &batches, |batches| {
            let mut winners = Vec::new();
            for rows in partitions(contents(batches, is_table), &order) {
                for (index, row) in rows.iter().enumerate() {
                    let rank = rank(&rows, index, &order, ranking);
                    if rank as u64 > offset && rank as u64 - offset <= limit {
                        winners.push(row.iter().copied().chain(shows_rank.then_some(Some(rank))).collect());
                    }
                }
            }
            winners
        })?;
    }
}

proptest! {
    #![proptest_config(config(250))]

    #[test]
    fn window_functions_equal_their_definitions(
        batches in prop_oneof![history(70, [1, 40, 4]), history(30, [2, 3, 2])],
        order in order(1),
        calls in prop::collection::vec(call(), 1..3),
    ) {
        let over = Over { input: table(), partition: vec![0], order: order.clone(), calls: calls.clone() };
        check(&plan(Node::Over(over.into()), 3 + calls.len()), &batches, |batches| {
            let mut results = Vec::new();
            for rows in partitions(contents(batches, true), &order) {
                for (index, row) in rows.iter().enumerate() {
                    let added = calls.iter().flat_map(|call| evaluate(call, &rows, index, &order));
                    results.push(row.iter().copied().chain(added).collect());
                }
            }
            results
        })?;
    }
}

#[test]
fn a_streams_losers_are_neither_exchanged_nor_kept() {
    let record = |id| Record {
        id,
        row: vec![Some(0), Some(id), None],
        is_live: true,
        time: 0,
        watermark: 0,
    };
    let batch = Batch { records: (0..40_000).map(record).collect(), ..Batch::default() };
    let top = TopK {
        input: stream(),
        partition: Vec::new(),
        order: vec![SortKey { column: 1, descending: true, nulls_first: false }],
        ranking: Ranking::RowNumber,
        offset: 0,
        limit: 2,
        shows_rank: false,
        only_grows: false,
    };
    let outcome = run(&project(plan(Node::TopK(top.into()), 3), &[1]), &[batch], 1).remove(0);
    assert_eq!(outcome.rows, [[Some(39_998)], [Some(39_999)]]);
    let [contenders, winners, sink] = &outcome.standings[0].stages[..] else {
        panic!("three stages")
    };
    assert_eq!((contenders.node, winners.node, sink.node), (1, 1, 0));
    assert_eq!((contenders.rows_in, winners.rows_in, winners.rows_out), (40_000, 6, 2));
    assert!((1..100).contains(&winners.state_bytes));
}
