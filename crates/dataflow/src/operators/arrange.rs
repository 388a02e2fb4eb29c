//! Indexing a collection by a key.
//!
//! Invariant: the arrangement holds every row, on the worker that owns its key's shard.
//! State: the rows, with each key column stored once.

use freshet_data::{Datum, Field, Packer, hash_key};
use freshet_expr::Expr;

use crate::collection::{Collection, Index};
use crate::lower::Lowering;
use crate::rows::{Chunk, Rows, by_hash};
use crate::scan::{Pick, Program, Scan, Update};
use crate::stage::{Edge, Epoch, Operator, Output};
use crate::trace::Arrangement;

/// Packs each row as a key and the other columns, and sends it to the key's worker.
struct Route {
    scan: Scan,
    key_columns: usize,
    /// Ends each row with its time, as an arrangement needs.
    timed: bool,
    key: Vec<u8>,
}

impl Operator for Route {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        self.scan.each(&chunk, |Update { row, diff, stamp, headers }| {
            let (key, value) = row.split_at(self.key_columns);
            self.key.clear();
            Packer::key(&mut self.key).extend(key.iter().copied());
            let hash = hash_key(&self.key);
            let rows = out.rows_by_hash(hash);
            rows.packed.buffer().extend_from_slice(&self.key);
            let mut packer = Packer::row(rows.packed.buffer());
            packer.extend(value.iter().copied());
            packer.extend(self.timed.then_some(Datum::Int(stamp.time)));
            rows.packed.seal(hash, self.key.len(), diff);
            rows.stamp(stamp, headers);
            Ok(())
        });
    }
}

struct Arrange {
    arrangement: Arrangement,
    chunks: Vec<Chunk>,
}

impl Operator for Arrange {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.chunks.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let parts = by_hash(std::mem::take(&mut self.chunks));
        let mut changes = Rows::with_room_for(&parts, 1);
        for part in parts.into_iter().map(Rows::consolidated) {
            changes.append(&part.packed, &part.stamps);
        }
        commit(&self.arrangement, epoch, changes, out);
    }
}

/// Adds an epoch's sorted and consolidated changes to an arrangement, and sends them on.
pub fn commit(arrangement: &Arrangement, epoch: Epoch, mut changes: Rows, out: &mut Output) {
    if !changes.is_empty() {
        changes.packed.shrink_to_fit();
        let chunk = Chunk::from(changes);
        arrangement.insert(epoch.number, chunk.packed.clone());
        out.send(chunk);
    }
}

/// Rows on their way to the workers that own their keys, in the layout of an arrangement.
pub struct Routed<'s> {
    pub edge: Edge<'s>,
    /// Gives back the columns as they were.
    pub program: Program,
}

/// The projection that puts `key` before the other columns, and the program that undoes it.
pub fn layout(fields: &[Field], key: &[Expr]) -> (Vec<Expr>, Program) {
    let mut exprs = key.to_vec();
    let mut packed = fields_of(key, fields);
    let mut places = vec![None; fields.len()];
    for (place, expr) in key.iter().enumerate() {
        if let Some(column) = expr.as_column() {
            places[column].get_or_insert(place);
        }
    }
    let mut place = |(column, field): (usize, &Field)| {
        Pick::Column(places[column].unwrap_or_else(|| {
            exprs.push(Expr::column(column, field.ty.clone()));
            packed.push(field.clone());
            packed.len() - 1
        }))
    };
    let picks: Vec<_> = fields.iter().enumerate().map(&mut place).collect();
    let mut program = Program::new(&packed, true);
    program.pick(picks);
    (exprs, program)
}

impl<'s> Lowering<'s, '_> {
    /// Records with a null value are dropped unless `null_values` is set.
    pub fn route(
        &self,
        input: Collection<'s>,
        fields: &[Field],
        key: &[Expr],
        null_values: bool,
    ) -> Routed<'s> {
        let (exprs, program) = layout(fields, key);
        Routed { edge: self.route_as(input, exprs, key.len(), null_values, true), program }
    }

    /// Sends the projected rows to the workers that own their keys, which are their first columns.
    pub fn route_stream(
        &self,
        input: Collection<'s>,
        projection: Vec<Expr>,
        key_columns: usize,
        null_values: bool,
    ) -> Edge<'s> {
        self.route_as(input, projection, key_columns, null_values, false)
    }

    fn route_as(
        &self,
        mut input: Collection<'s>,
        projection: Vec<Expr>,
        key_columns: usize,
        null_values: bool,
        timed: bool,
    ) -> Edge<'s> {
        input.program.project(projection);
        let scan = self.scan(input.program);
        let scan = if null_values { scan.with_null_values() } else { scan };
        let route = Route { scan, key_columns, timed, key: Vec::new() };
        self.stage("Route", vec![input.edge], Box::new(route)).routed()
    }

    /// `unique` promises that no two rows share a key.
    pub fn arrange(
        &mut self,
        input: Collection<'s>,
        fields: &[Field],
        key: &[Expr],
        unique: bool,
    ) -> Collection<'s> {
        let identity = unique.then_some(key.len());
        let index =
            Index { arrangement: self.arrangement(), key: key.len(), identity, inlet: None };
        self.arrange_into(index, input, fields, key)
    }

    pub fn arrange_into(
        &mut self,
        index: Index,
        input: Collection<'s>,
        fields: &[Field],
        key: &[Expr],
    ) -> Collection<'s> {
        let clock = input.clock.clone();
        let Routed { edge, program } = self.route(input, fields, key, false);
        let operator = Arrange { arrangement: index.arrangement.clone(), chunks: Vec::new() };
        let edge = self.stage("Arrange", vec![edge], Box::new(operator));
        Collection { edge, program, clock, index: Some(index) }
    }

    /// Arranges a table so that `key`, or else the whole row, identifies each row. An arrangement
    /// that does so already is kept.
    pub fn identify(
        &mut self,
        input: Collection<'s>,
        fields: &[Field],
        key: Option<&[usize]>,
    ) -> Collection<'s> {
        match key {
            Some(key) if input.is_identified_by(key) => input,
            Some(key) => self.arrange(input, fields, &columns(fields, key), true),
            None if input.index.is_some() => input,
            None => {
                let all: Vec<_> = (0..fields.len()).collect();
                self.arrange(input, fields, &columns(fields, &all), false)
            }
        }
    }
}

pub fn columns(fields: &[Field], columns: &[usize]) -> Vec<Expr> {
    columns.iter().map(|&column| Expr::column(column, fields[column].ty.clone())).collect()
}

/// Names for the results of expressions over `fields`.
pub fn fields_of(exprs: &[Expr], fields: &[Field]) -> Vec<Field> {
    let names: Vec<_> = fields.iter().map(|field| &field.name).collect();
    exprs
        .iter()
        .map(|expr| Field::new(expr.display(&names).to_string(), expr.ty().clone()))
        .collect()
}
