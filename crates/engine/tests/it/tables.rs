//! Queries over changing tables, against recomputing each from the tables' present rows.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Rig, Row, fuzz, numbered, pick};

type Cell = Option<i64>;
/// The columns `id`, `g` and `v`.
type Entry = [Cell; 3];

/// The tables `a` and `b`, and the stream `s`, whose times rise.
#[derive(Default)]
struct Inputs {
    tables: [BTreeMap<i64, Entry>; 2],
    stream: Vec<Entry>,
}

type Model = Box<dyn Fn(&Inputs) -> Vec<Row>>;

struct Query {
    name: String,
    /// Without a key it is a view, and has no topic.
    key: Option<&'static str>,
    columns: Vec<&'static str>,
    from: String,
    model: Model,
}

fn query(
    name: &str,
    key: Option<&'static str>,
    columns: &[&'static str],
    from: &str,
    model: impl Fn(&Inputs) -> Vec<Row> + 'static,
) -> Query {
    Query {
        name: name.into(),
        key,
        columns: columns.into(),
        from: from.into(),
        model: Box::new(model),
    }
}

impl Inputs {
    fn table(&self, index: usize) -> Vec<Entry> {
        self.tables[index].values().copied().collect()
    }

    fn big(&self) -> Vec<Entry> {
        self.table(0).into_iter().filter(|&[_, _, v]| v > Some(2)).collect()
    }

    /// `big` by its groups: each one's number of rows, key and sum.
    fn sums(&self) -> Vec<Entry> {
        let sum_up = |(g, rows): (Cell, Vec<_>)| [Some(rows.len() as i64), g, sum(&rows)];
        groups(self.big(), 1).into_iter().map(sum_up).collect()
    }
}

fn groups(rows: Vec<Entry>, column: usize) -> BTreeMap<Cell, Vec<Entry>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|row| groups.entry(row[column]).or_default().push(row));
    groups
}

fn sum(rows: &[Entry]) -> Cell {
    rows.iter().filter_map(|row| row[2]).reduce(|a, b| a + b)
}

const CALLS: [&str; 11] = [
    "AS_VALUE(g)",
    "COUNT(*)",
    "COUNT(v)",
    "SUM(v)",
    "MIN(v)",
    "MAX(v)",
    "CAST(FLOOR(AVG(v) * 97 + 0.01) AS BIGINT)",
    "COUNT(DISTINCT v)",
    "SUM(DISTINCT v)",
    "TOPK(v, 2)",
    "COUNT(*) FILTER (WHERE v > 4)",
];

fn calls((g, rows): (Cell, Vec<Entry>)) -> Row {
    let mut values: Vec<_> = rows.iter().filter_map(|row| row[2]).collect();
    values.sort_unstable_by(|a, b| b.cmp(a));
    let distinct = BTreeSet::from_iter(values.clone());
    let (count, total) = (values.len(), sum(&rows));
    let average = total.map(|total| (total as f64 / count as f64 * 97.0 + 0.01) as i64);
    let distinct_sum = distinct.iter().copied().reduce(|a, b| a + b);
    let (least, most, top) = (values.last(), values.first(), &values[..count.min(2)]);
    let large = values.iter().filter(|&&v| v > 4).count();
    json!([
        g,
        rows.len(),
        count,
        total,
        least,
        most,
        average,
        distinct.len(),
        distinct_sum,
        top,
        large
    ])
}

fn equal(a: Cell, b: Cell) -> bool {
    a.is_some() && a == b
}

type Condition = fn(&Entry, &Entry) -> bool;

fn join(left: &[Entry], right: &[Entry], on: Condition, outer: [bool; 2]) -> Vec<[Entry; 2]> {
    let mut pairs = Vec::new();
    for l in left {
        let before = pairs.len();
        pairs.extend(right.iter().filter(|r| on(l, r)).map(|r| [*l, *r]));
        pairs.extend((outer[0] && pairs.len() == before).then_some([*l, [None; 3]]));
    }
    let alone = right.iter().filter(|r| outer[1] && !left.iter().any(|l| on(l, r)));
    pairs.extend(alone.map(|r| [[None; 3], *r]));
    pairs
}

/// A random join of `a` with `b` or with itself, and an aggregate of that.
fn joins(rng: &mut Rng, name: &str) -> [Query; 2] {
    let kinds = [
        ("INNER", [false, false]),
        ("LEFT", [true, false]),
        ("RIGHT", [false, true]),
        ("FULL OUTER", [true, true]),
    ];
    let conditions: [(_, Condition); 7] = [
        ("l.id = r.id", |l, r| l[0] == r[0]),
        ("l.id = r.id AND l.v < r.v", |l, r| l[0] == r[0] && l[2].is_some() && l[2] < r[2]),
        ("l.g = r.id", |l, r| l[1] == r[0]),
        ("l.g = r.g", |l, r| equal(l[1], r[1])),
        ("l.g = r.g AND l.v = r.v", |l, r| equal(l[1], r[1]) && equal(l[2], r[2])),
        ("l.g = r.g AND l.v < r.v", |l, r| equal(l[1], r[1]) && l[2].is_some() && l[2] < r[2]),
        ("l.g + 1 = r.id AND r.v > 3", |l, r| l[1].map(|g| g + 1) == r[0] && r[2] > Some(3)),
    ];
    let ((kind, outer), (text, on)) = (pick(rng, &kinds), pick(rng, &conditions));
    let (right, index) = pick(rng, &[("b", 1), ("b", 1), ("a", 0)]);
    let pairs = move |inputs: &Inputs| join(&inputs.table(0), &inputs.table(index), on, outer);
    let joined = query(
        name,
        rng.bool().then_some(""),
        &["l.id + 0", "r.id + 0", "l.g + 0", "r.v + 0"],
        &format!("a l {kind} JOIN {right} r ON {text}"),
        move |inputs| pairs(inputs).iter().map(|[l, r]| json!([l[0], r[0], l[1], r[2]])).collect(),
    );
    let summed = query(
        &format!("{name}_sums"),
        Some("j.c2 AS g, "),
        &["AS_VALUE(j.c2)", "COUNT(*)", "SUM(j.c3)"],
        &format!("{name} j GROUP BY j.c2"),
        move |inputs| {
            let rows = pairs(inputs).iter().map(|[l, r]| [None, l[1], r[2]]).collect();
            groups(rows, 1).iter().map(|(g, rows)| json!([g, rows.len(), sum(rows)])).collect()
        },
    );
    [joined, summed]
}

/// Chains of queries, in which each may read those before it.
fn families(rng: &mut Rng) -> Vec<Vec<Query>> {
    let by_group = Some("g, ");
    let stats = query("stats", by_group, &CALLS, "a GROUP BY g", |inputs| {
        groups(inputs.table(0), 1).into_iter().map(calls).collect()
    });
    let flow = query("flow", by_group, &CALLS, "s GROUP BY g", |inputs| {
        groups(inputs.stream.clone(), 1).into_iter().map(calls).collect()
    });
    let ordered =
        ["AS_VALUE(g)", "EARLIEST_BY_OFFSET(v)", "LATEST_BY_OFFSET(v)", "COLLECT_LIST(id)"];
    let order = query("in_order", by_group, &ordered, "s GROUP BY g", |inputs| {
        let ends = |(g, rows): (Cell, Vec<Entry>)| {
            let values: Vec<_> = rows.iter().filter_map(|row| row[2]).collect();
            json!([g, values.first(), values.last(), Vec::from_iter(rows.iter().map(|row| row[0]))])
        };
        groups(inputs.stream.clone(), 1).into_iter().map(ends).collect()
    });
    let crowded = "b GROUP BY g HAVING COUNT(*) > 1 AND MAX(v) > 3";
    let crowded = query("crowded", by_group, &["AS_VALUE(g)", "SUM(v)"], crowded, |inputs| {
        let mut groups = groups(inputs.table(1), 1);
        groups.retain(|_, rows| rows.len() > 1 && rows.iter().any(|row| row[2] > Some(3)));
        groups.iter().map(|(g, rows)| json!([g, sum(rows)])).collect()
    });
    let total = query("total", None, &["COUNT(*)", "SUM(v)", "MAX(g)"], "b", |inputs| {
        let rows = inputs.table(1);
        vec![json!([rows.len(), sum(&rows), rows.iter().filter_map(|row| row[1]).max()])]
    });
    let bag = query("bag", None, &["g", "v % 2"], "a", |inputs| {
        inputs.table(0).iter().map(|[_, g, v]| json!([g, v.map(|v| v % 2)])).collect()
    });
    let rows = |entries: Vec<Entry>| entries.iter().map(|entry| json!(entry)).collect();
    let big = ["AS_VALUE(id)", "g", "v"];
    let big = query("big", Some("id, "), &big, "a WHERE v > 2", move |inputs| rows(inputs.big()));
    let sums = ["COUNT(*)", "AS_VALUE(big.c1)", "SUM(big.c2)"];
    let sums = query("sums", Some("big.c1 AS g, "), &sums, "big GROUP BY big.c1", move |inputs| {
        rows(inputs.sums())
    });
    let sizes = ["AS_VALUE(sums.c0)", "MIN(sums.c2)"];
    let sizes = query("sizes", Some("sums.c0 AS n, "), &sizes, "sums GROUP BY sums.c0", |inputs| {
        let least = |rows: &[Entry]| rows.iter().filter_map(|row| row[2]).min();
        groups(inputs.sums(), 0).iter().map(|(n, rows)| json!([n, least(rows)])).collect()
    });
    let shares = "b LEFT JOIN sums ON b.g = sums.g";
    let shares = query("shares", Some(""), &["b.id + 0", "sums.c2"], shares, |inputs| {
        let pairs = join(&inputs.table(1), &inputs.sums(), |l, r| equal(l[1], r[1]), [true, false]);
        pairs.iter().map(|[l, r]| json!([l[0], r[2]])).collect()
    });
    let mut families: Vec<_> =
        [stats, flow, order, crowded, total, bag].map(|only| vec![only]).into();
    families.push(vec![big, sums, sizes, shares]);
    families.extend(["j1", "j2", "j3"].map(|name| joins(rng, name).into()));
    families
}

/// A family's queries that have been started, and the first of them that is paused.
struct Running {
    queries: Vec<Query>,
    ids: Vec<String>,
    /// With the rows that it had then.
    paused: Option<(usize, Vec<Row>)>,
}

impl Running {
    /// Starts, pauses or resumes a query, or does nothing. All input has been drained.
    fn meddle(&mut self, rig: &mut Rig, rng: &mut Rng, inputs: &Inputs) {
        if let Some((index, _)) = self.paused.take_if(|_| rng.bool()) {
            rig.sql(&format!("RESUME {}", self.ids[index]));
        } else if self.paused.is_none() && !self.ids.is_empty() && rng.u8(..5) == 0 {
            let index = rng.usize(..self.ids.len());
            rig.sql(&format!("PAUSE {}", self.ids[index]));
            self.paused = Some((index, (self.queries[index].model)(inputs)));
        }
        while let Some(query) = self.queries.get(self.ids.len()).filter(|_| rng.u8(..3) > 0) {
            let Query { name, key, columns, from, .. } = query;
            let (what, columns) = (key.map_or("MATERIALIZED VIEW", |_| "TABLE"), numbered(columns));
            let key = key.unwrap_or_default();
            self.ids.push(
                rig.start(&format!("CREATE {what} {name} AS SELECT {key}{columns} FROM {from}")),
            );
        }
    }

    fn check(&self, rig: &mut Rig, inputs: &Inputs) {
        let level = self.paused.as_ref().map_or(self.ids.len(), |paused| paused.0);
        let live = self.queries[..level].iter().map(|query| (query, (query.model)(inputs)));
        let frozen = self.paused.iter().map(|(index, rows)| (&self.queries[*index], rows.clone()));
        for (Query { name, key, columns, .. }, rows) in live.chain(frozen) {
            match key {
                Some(_) => rig.assert_table(name, columns.len(), &rows),
                None => rig.assert_view(name, columns.len(), &rows),
            }
        }
    }
}

#[test]
fn tables_equal_their_queries_recomputed_after_every_drain() {
    fuzz(60, |rig, rng| {
        let partitions = [(); 3].map(|()| rng.usize(1..=3));
        for (name, partitions) in ["a", "b", "s"].into_iter().zip(partitions) {
            let (kind, key) =
                if name == "s" { ("STREAM", "KEY") } else { ("TABLE", "PRIMARY KEY") };
            rig.create_topic(name, partitions);
            rig.sql(&format!(
                "CREATE {kind} {name} (id BIGINT {key}, g BIGINT, v BIGINT) \
                 WITH (KAFKA_TOPIC='{name}', KEY_FORMAT='JSON', VALUE_FORMAT='JSON')"
            ));
        }
        let mut families = families(rng);
        rng.shuffle(&mut families);
        let run = |queries| Running { queries, ids: Vec::new(), paused: None };
        let mut families: Vec<_> = families.into_iter().take(4).map(run).collect();
        let (mut inputs, mut time) = (Inputs::default(), 0);
        for _ in 0..6 {
            families.iter_mut().for_each(|family| family.meddle(rig, rng, &inputs));
            for _ in 0..pick(rng, &[0, 2, 10, 30]) {
                let (input, id, deletes) = (rng.usize(..3), rng.i64(0..7), rng.u8(..4) == 0);
                let [g, v] = [4, 9].map(|bound| (rng.u8(..6) > 0).then(|| rng.i64(0..bound)));
                let mut value = json!({"g": g, "v": v});
                match inputs.tables.get_mut(input) {
                    None => inputs.stream.push([Some(id), g, v]),
                    Some(table) if deletes => {
                        table.remove(&id);
                        value = Value::Null;
                    }
                    Some(table) => _ = table.insert(id, [Some(id), g, v]),
                }
                time += 1;
                // A table follows its offsets, whatever the records' times are.
                let stamp = if input == 2 { time } else { rng.i64(0..100) };
                rig.send(
                    ["a", "b", "s"][input],
                    id as usize % partitions[input],
                    stamp,
                    &id.into(),
                    &value,
                );
            }
            rig.drain();
            families.iter().for_each(|family| family.check(rig, &inputs));
        }
        assert_eq!(rig.processing_log(), [Value::Null; 0]);
    });
}
