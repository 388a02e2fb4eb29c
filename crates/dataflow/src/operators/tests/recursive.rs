//! Recursion and sharing, over a table of edges from column 0 to column 1.

use freshet_expr::{Comparison, Semantics};
use freshet_plan::{Join, JoinKind, Kind, LocalId, Recursive};

use super::*;

const EDGES: LocalId = LocalId(0);
const PATHS: LocalId = LocalId(1);

fn local(id: LocalId) -> Plan {
    plan(Node::Local { id, columns: vec![0, 1], kind: Kind::Table }, 2)
}

fn less(left: usize, right: usize) -> Expr {
    Expr::compare(Comparison::Lt, column(left), column(right), Semantics::default()).unwrap()
}

/// Joins the end of each path to the start of each edge, perhaps of those that go upwards only.
fn extend(kind: JoinKind, upwards: bool) -> Plan {
    let is_flipped = kind == JoinKind::Right;
    let (sides, on, edge) = if is_flipped {
        ([EDGES, PATHS], (column(0), column(1)), 0)
    } else {
        ([PATHS, EDGES], (column(1), column(0)), 2)
    };
    let ([left, right], condition) = (sides.map(local), upwards.then(|| less(edge, edge + 1)));
    let join =
        Node::Join(Join { left, right, kind, on: vec![on], nulls_match: false, condition }.into());
    match kind {
        JoinKind::Semi | JoinKind::Anti => project(plan(join, 2), &[1, 0]),
        _ => project(plan(join, 4), &[2 - edge, edge + 1]),
    }
}

fn paths(step: Plan, distinct: bool, max_rounds: u64, max_rows: u64) -> Plan {
    assert!(step.is_linear_in(PATHS));
    let (name, base) = ("PATHS".to_owned(), local(EDGES));
    let recursive = Recursive { id: PATHS, name, base, step, distinct, max_rounds, max_rows };
    let body = plan(Node::Recursive(recursive.into()), 2).into();
    plan(Node::Let { id: EDGES, value: table().into(), body }, 2)
}

fn model(batches: &[Batch], kind: JoinKind, distinct: bool) -> Vec<Row> {
    let edges: Vec<Row> = contents(batches, true).iter().map(|row| row[..2].to_vec()).collect();
    let step = |path: &Row| {
        let joins = |edge: &&Row| {
            edge[0].is_some() && edge[0] == path[1] && (distinct || edge[0] < edge[1])
        };
        let longer: Vec<_> =
            edges.iter().filter(joins).map(|edge| vec![path[0], edge[1]]).collect();
        match (kind, longer.is_empty()) {
            (JoinKind::Left | JoinKind::Right, true) => vec![vec![path[0], None]],
            (JoinKind::Semi, false) | (JoinKind::Anti, true) => vec![vec![path[1], path[0]]],
            (JoinKind::Semi | JoinKind::Anti, _) => Vec::new(),
            _ => longer,
        }
    };
    let (mut all, mut round) = (Vec::new(), edges.clone());
    while !round.is_empty() {
        let known = all.len();
        for row in round {
            if !distinct || !all.contains(&row) {
                all.push(row);
            }
        }
        round = all[known..].iter().flat_map(step).collect();
    }
    all
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn a_recursion_is_its_fixed_point(
        batches in history(14, [8, 8, 1]),
        (kind, distinct) in prop::sample::select(vec![
            (JoinKind::Inner, false),
            (JoinKind::Inner, true),
            (JoinKind::Left, true),
            (JoinKind::Right, true),
            (JoinKind::Semi, true),
            (JoinKind::Anti, true),
        ]),
    ) {
        let plan = paths(extend(kind, !distinct), distinct, Recursive::MAX_ROUNDS, Recursive::MAX_ROWS);
        check(&plan, &batches, |batches| model(batches, kind, distinct))?;
    }

    #[test]
    fn each_reader_of_a_shared_stream_gets_all_its_rows(batches in history(10, [3, 3, 3])) {
        let read = |columns| plan(Node::Local { id: EDGES, columns, kind: Kind::Stream }, 2);
        let body = plan(Node::Union { inputs: vec![read(vec![0, 1]), read(vec![2, 0])] }, 2).into();
        check(&plan(Node::Let { id: EDGES, value: stream().into(), body }, 2), &batches, |batches| {
            let both = |row: Row| [vec![row[0], row[1]], vec![row[2], row[0]]];
            contents(batches, false).into_iter().flat_map(both).collect()
        })?;
    }
}

#[test]
fn an_endless_recursion_fails_and_leaves_its_last_result() {
    let edge = |id, to| {
        let record = Record {
            id,
            row: vec![Some(id), Some(to), None],
            is_live: true,
            time: 0,
            watermark: 0,
        };
        Batch { records: vec![record], ..Batch::default() }
    };
    let limits = [
        (50, u64::MAX, "has not ended after 50 rounds"),
        (u64::MAX, 99, "has made more than 99 rows"),
    ];
    for (max_rounds, max_rows, reason) in limits {
        for workers in [1, 3] {
            let plan = paths(extend(JoinKind::Inner, false), false, max_rounds, max_rows);
            let outcomes = run(&plan, &[edge(1, 2), edge(2, 1), edge(2, 3)], workers);
            for (epoch, Outcome { rows, standings }) in outcomes.iter().enumerate() {
                assert_eq!(rows, &[[Some(1), Some(2)]]);
                let failure = standings.iter().find_map(|standing| standing.failure.as_ref());
                assert_eq!(
                    failure.map(|failure| failure.contains(reason)),
                    (epoch > 0).then_some(true)
                );
            }
        }
    }
}
