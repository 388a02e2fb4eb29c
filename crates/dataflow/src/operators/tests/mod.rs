//! Operators against models that compute each epoch's result from nothing.

mod ordered;
mod recursive;
mod timed;

use std::collections::BTreeMap;

use freshet_data::{Datum, Field, Position, Type};
use freshet_expr::Expr;
use freshet_plan::{Column, Node, Plan, RelationId, Step};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{DataflowId, Dataflows, Epoch, Export, Mark, Read, Rows, Spec, Stamp, Standing, View};

const SOURCE: RelationId = RelationId(1);
const RESULT: RelationId = RelationId(2);

type Cell = Option<i64>;
type Row = Vec<Cell>;

/// A key and three columns. In a table, one that is not live deletes its key.
#[derive(Clone, Debug)]
struct Record {
    id: i64,
    row: Row,
    is_live: bool,
    time: i64,
    watermark: i64,
}

/// One epoch's input.
#[derive(Clone, Debug, Default)]
struct Batch {
    records: Vec<Record>,
    now: i64,
    watermark: i64,
}

/// How the result stands after one epoch.
#[derive(Default)]
struct Outcome {
    /// Sorted. An array is spread over several cells.
    rows: Vec<Row>,
    standings: Vec<Standing>,
}

fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Batches of records with `ids` keys, whose columns are NULL or below these bounds.
fn history(ids: i64, bounds: [i64; 3]) -> impl Strategy<Value = Vec<Batch>> {
    let row = bounds.map(|bound| prop::option::weighted(0.9, 0..bound));
    let record = (0..ids, row, prop::bool::weighted(0.75)).prop_map(|(id, row, is_live)| Record {
        id,
        row: row.to_vec(),
        is_live,
        time: 0,
        watermark: 0,
    });
    let sized = |most: i64| prop::collection::vec(record.clone(), 0..most as usize);
    let batch = prop_oneof![3 => sized(4), 1 => sized(ids)];
    prop::collection::vec(batch.prop_map(|records| Batch { records, ..Batch::default() }), 1..12)
}

fn fields(width: usize) -> Vec<Field> {
    vec![Field::new("C", Type::BigInt); width]
}

fn column(index: usize) -> Expr {
    Expr::column(index, Type::BigInt)
}

fn plan(node: Node, width: usize) -> Plan {
    Plan { node, fields: fields(width) }
}

fn project(input: Plan, columns: &[usize]) -> Plan {
    input.then(Step::Project(columns.iter().copied().map(column).collect()))
}

fn records() -> Plan {
    let columns = (0..4).map(Column::Field).collect();
    plan(Node::Records { relation: SOURCE, columns, from_topic: false }, 4)
}

fn stream() -> Plan {
    project(records(), &[1, 2, 3])
}

/// It has no key, so rows may repeat.
fn table() -> Plan {
    project(plan(Node::Upsert { input: records().into(), key: vec![0], ttl: None }, 4), &[1, 2, 3])
}

/// The rows of [`stream`] or [`table`] after these batches, sorted.
fn contents(batches: &[Batch], is_table: bool) -> Vec<Row> {
    let records = batches.iter().flat_map(|batch| &batch.records).zip(0..);
    let latest: BTreeMap<_, _> = records
        .map(|(record, offset)| (if is_table { record.id } else { offset }, record))
        .collect();
    sorted(latest.into_values().filter(|record| record.is_live).map(|record| record.row.clone()))
}

fn sorted(rows: impl IntoIterator<Item = Row>) -> Vec<Row> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort();
    rows
}

fn datum(cell: Cell) -> Datum<'static> {
    cell.map_or(Datum::Null, Datum::Int)
}

fn read(view: View, width: usize) -> Vec<Row> {
    let columns = (0..width).map(Column::Field).collect();
    let mut rows = Vec::new();
    View::read(
        &[view],
        &Read { relation: RESULT, columns, steps: Vec::new() },
        0,
        &mut |row, count| {
            let cells = row.iter().flat_map(|datum| match datum.list() {
                Some(list) => list.iter().map(Datum::int).collect(),
                None => vec![datum.int()],
            });
            let count = usize::try_from(count).expect("no row is retracted more often than added");
            rows.extend(std::iter::repeat_n(cells.collect(), count));
        },
    );
    rows
}

fn run(plan: &Plan, batches: &[Batch], workers: usize) -> Vec<Outcome> {
    let spec = Spec {
        id: DataflowId(1),
        plan: plan.clone(),
        key: None,
        export: Export::Table(RESULT),
        persistent: true,
        seed: 0,
    };
    let mut outcomes: Vec<_> = batches.iter().map(|_| Outcome::default()).collect();
    let batches = batches.to_vec();
    let guards = timely::execute(timely::Config::process(workers), move |worker| {
        let mut dataflows = Dataflows::default();
        dataflows.declare(SOURCE, fields(4));
        let inlets = dataflows.install(worker, &spec, crate::Setup::default());
        let (mut offsets, mut parts, mut view) = (0.., Vec::new(), None);
        for (batch, number) in batches.iter().zip(1..) {
            dataflows.begin(Epoch { number, now: batch.now });
            let mut rows = Rows::default();
            let records = batch.records.iter().zip(&mut offsets);
            for (record, offset) in records.skip(worker.index()).step_by(workers) {
                let cells = [Some(record.id)].into_iter().chain(record.row.iter().copied());
                let position = Position { offset, ..Position::MIN };
                let Record { time, watermark, .. } = *record;
                let stamp = Stamp { position, time, watermark, ..Stamp::NONE };
                rows.push(
                    &cells.map(datum).collect::<Vec<_>>(),
                    record.is_live.into(),
                    &stamp,
                    &[],
                );
            }
            let chunk = crate::Chunk::from(rows);
            for inlet in &inlets {
                inlet.send(chunk.clone());
                inlet.close(
                    number,
                    Mark { watermark: batch.watermark, unread: Position::MAX, ..Mark::START },
                );
            }
            while !dataflows.has_ended() {
                worker.step_or_park(None);
            }
            view = dataflows.changed_views().pop().map(|(_, view)| view).or(view);
            let view = view.clone().expect("the result is a table");
            parts.push((read(view, spec.plan.fields.len()), dataflows.standings()));
        }
        // A worker's last progress messages must go out before it drops the dataflow.
        worker.step();
        dataflows.remove(worker, spec.id);
        parts
    });
    for parts in guards.expect("the workers start").join() {
        for (outcome, (rows, standings)) in
            outcomes.iter_mut().zip(parts.expect("no worker panics"))
        {
            outcome.rows.extend(rows);
            outcome.rows.sort();
            outcome.standings.extend(standings);
        }
    }
    outcomes
}

/// Compares each epoch's rows, on one worker and on three, with the model's for the batches so far.
fn check(
    plan: &Plan,
    batches: &[Batch],
    model: impl Fn(&[Batch]) -> Vec<Row>,
) -> Result<(), TestCaseError> {
    for workers in [1, 3] {
        for (epoch, outcome) in run(plan, batches, workers).into_iter().enumerate() {
            let expected = sorted(model(&batches[..=epoch]));
            prop_assert_eq!(outcome.rows, expected, "epoch {} on {} workers", epoch, workers);
        }
    }
    Ok(())
}
