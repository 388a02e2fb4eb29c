//! Replacing a running query.
//!
//! The new query starts as a shadow, which writes nothing. If the old one's state fits, the shadow
//! takes that up and goes on from the same place. Otherwise it reads its inputs from their start,
//! as does a shadow of each query that reads the old table, and all take over together once they
//! are level. A table then writes only the difference, and a stream goes on with new rows.

use freshet_dataflow::{DataflowId, Export};
use freshet_expr::Expr;
use freshet_plan::{Aggregate, Kind, Node, Plan, Query, Start, Step};

use super::Coordinator;
use super::cursor::Life;
use super::dataflow::Dataflow;
use super::epoch::Marks;
use super::feeds::Appetite;
use crate::runtime::Result;
use crate::runtime::protocol::{Begin, Command, Destination};
use crate::runtime::store::manifest::Recipe;

/// The steps at the top of a plan, and what lies below them.
fn peel(plan: &Plan) -> (&[Step], &Plan) {
    match &plan.node {
        Node::Map { input, steps } => (steps, input),
        _ => (&[], plan),
    }
}

/// The column of the steps' input that one of their results is a copy of.
fn origin(steps: &[Step], column: usize) -> Option<usize> {
    steps.iter().try_rfold(column, |column, step| match step {
        Step::Project(exprs) => exprs[column].as_column(),
        Step::Unnest(_) => None,
        _ => Some(column),
    })
}

/// Whether the state of one query serves the other: neither has any, or both keep the same groups
/// of one stream, whatever they filter before and compute after.
fn state_fits(old: &Recipe, new: &Recipe) -> bool {
    let [(old_steps, old_base), (new_steps, new_base)] =
        [old, new].map(|recipe| peel(&recipe.spec.plan));
    let same_stream = |a: &Plan, b: &Plan| match (&peel(a).1.node, &peel(b).1.node) {
        (Node::Records { relation: a, .. }, Node::Records { relation: b, .. }) => a == b,
        _ => false,
    };
    // Columns are numbered by what a plan reads, so they are compared by name.
    let shape = |aggregate: &Aggregate| {
        let names: Vec<_> = aggregate.input.fields.iter().map(|field| &field.name).collect();
        let keys =
            aggregate.keys.iter().map(|key: &Expr| format!("{} {}", key.display(&names), key.ty()));
        let calls = aggregate
            .calls
            .iter()
            .map(|call| (call.display(&names).to_string(), call.without_arguments()));
        (
            keys.collect::<Vec<_>>(),
            calls.collect::<Vec<_>>(),
            aggregate.window.clone(),
            aggregate.emit,
        )
    };
    let keeps_key = |steps: &[Step], recipe: &Recipe| {
        recipe
            .spec
            .key
            .as_ref()
            .is_some_and(|key| key.iter().all(|&column| origin(steps, column).is_some()))
    };
    let is_ordered = |recipe: &Recipe| {
        !matches!(recipe.destination, Some(Destination::Topic { ordered: false, .. }))
    };
    match (&old_base.node, &new_base.node) {
        _ if old.terminated || is_ordered(old) != is_ordered(new) => false,
        _ if old.spec.plan == new.spec.plan => true,
        (Node::Aggregate(a), Node::Aggregate(b)) => {
            let is_bare =
                |aggregate: &Aggregate| matches!(aggregate.input.node, Node::Records { .. });
            let names_suffice = |aggregate: &Aggregate| {
                is_bare(aggregate)
                    || peel(&aggregate.input).0.iter().all(|step| match step {
                        Step::Project(exprs) => exprs.iter().all(|expr| expr.as_column().is_some()),
                        step => !matches!(step, Step::Unnest(_)),
                    })
            };
            same_stream(&a.input, &b.input)
                && (a.input == b.input || names_suffice(a) && names_suffice(b))
                && shape(a) == shape(b)
                && keeps_key(old_steps, old)
                && keeps_key(new_steps, new)
        }
        _ => {
            old.spec.plan.kind() == Kind::Stream
                && old.spec.key.is_none()
                && same_stream(old_base, new_base)
        }
    }
}

impl Coordinator {
    pub(super) fn shadow_of(&self, id: DataflowId) -> Option<DataflowId> {
        self.dataflows
            .iter()
            .find(|(_, dataflow)| dataflow.replaces == Some(id))
            .map(|(&shadow, _)| shadow)
    }

    fn reads_table_of(&self, reader: DataflowId, tables: &[DataflowId]) -> bool {
        let Recipe { tables: read, helpers, .. } = &self.dataflows[&reader].recipe;
        read.iter().any(|table| tables.contains(table))
            || helpers.iter().any(|&helper| self.reads_table_of(helper, tables))
    }

    /// Tells the shadows that have yet to take over.
    pub(super) fn replace(&mut self, old: DataflowId, query: Query) -> Result<Vec<DataflowId>> {
        let recipe = self.recipe(query)?;
        let before = &self.dataflows[&old];
        // Those who read a table run the last steps of its query themselves.
        let reads_alike = peel(&before.recipe.spec.plan).0 == peel(&recipe.spec.plan).0;
        let mut replaced = vec![old];
        let mut readers = Vec::new();
        for id in self.lasting() {
            if let Some(query) = self.dataflows[&id]
                .recipe
                .query
                .as_ref()
                .filter(|_| self.reads_table_of(id, &replaced))
            {
                readers.push((id, query.clone()));
                replaced.push(id);
            }
        }
        if state_fits(&before.recipe, &recipe)
            && (reads_alike || readers.is_empty())
            && before.standing.waits.is_empty()
        {
            let appetite = Appetite { successor_of: Some(old), ..Start::Earliest.into() };
            let shadow = self.install(
                Dataflow { replaces: Some(old), ..Dataflow::new(recipe) },
                Begin::From(old),
                appetite,
            )?;
            self.take_over(&[shadow], reads_alike)?;
            return Ok(Vec::new());
        }

        let mut shadows = Vec::new();
        let mut shadow = |this: &mut Self, old, recipe| {
            let appetite = Appetite { reads_shadows: true, ..Start::Earliest.into() };
            shadows.push(this.install(
                Dataflow { replaces: Some(old), ..Dataflow::new(recipe) },
                Begin::Fresh,
                appetite,
            )?);
            Ok(())
        };
        let started = shadow(self, old, recipe).and_then(|()| {
            readers.into_iter().try_for_each(|(old, query)| {
                self.recipe(query).and_then(|recipe| shadow(self, old, recipe))
            })
        });
        started.inspect_err(|_| self.abandon(&shadows))?;
        Ok(shadows)
    }

    pub fn abandon(&mut self, shadows: &[DataflowId]) {
        shadows.iter().rev().for_each(|&shadow| self.remove(shadow));
    }

    /// Lets the shadows take over if they have read exactly what those that they replace have.
    pub fn try_take_over(&mut self, shadows: &[DataflowId]) -> Result<bool> {
        self.merge_cursors();
        let old: Vec<_> =
            shadows.iter().filter_map(|shadow| self.dataflows[shadow].replaces).collect();
        let (new, old) = (self.upstream(shadows, false), self.upstream(&old, false));
        let is_level = |id| {
            let (cursor, is_shared) =
                (&self.cursors[id], old.cursors.contains(id) && new.cursors.contains(id));
            let has_twin = |other| other != id && self.cursors[other].is_like(cursor);
            is_shared
                || !cursor.is_active()
                || cursor.life == Life::Open
                    && cursor.is_caught_up()
                    && !old.cursors.union(&new.cursors).any(has_twin)
        };
        let is_level = old.cursors.union(&new.cursors).all(is_level);
        if is_level {
            self.take_over(shadows, false)?;
        }
        Ok(is_level)
    }

    /// With `shares_table`, the one shadow's table is the very one that the old query's was.
    fn take_over(&mut self, shadows: &[DataflowId], shares_table: bool) -> Result<()> {
        let (mut replaced, mut differences, mut paused) = (Vec::new(), Vec::new(), Vec::new());
        for &shadow in shadows {
            let dataflow =
                self.dataflows.get_mut(&shadow).expect("a shadow lives until it takes over");
            let (old, recipe) =
                (dataflow.replaces.take().expect("it is a shadow"), dataflow.recipe.clone());
            dataflow.counts.has_run = true;
            let is_table = matches!(recipe.spec.export, Export::Table(_));
            if let Some(destination) =
                recipe.destination.clone().filter(|_| is_table && !shares_table)
            {
                let (id, key) =
                    (DataflowId(self.new_id()), recipe.spec.key.clone().unwrap_or_default());
                self.broadcast(Command::WriteDifference {
                    id,
                    tables: [old, shadow],
                    key,
                    destination,
                });
                let difference =
                    Recipe::new(id, recipe.spec.plan.clone(), None, Export::None, false);
                self.dataflows.insert(
                    id,
                    Dataflow::new(Recipe {
                        destination: recipe.destination,
                        name: recipe.name,
                        ..difference
                    }),
                );
                differences.push(id);
            }
            self.broadcast(Command::Succeed {
                old,
                shadow,
                keeps_readers: !is_table || shares_table,
            });
            if let Some(relation) = recipe.spec.export.relation() {
                self.known(relation)?.saved.dataflow = Some(shadow);
            }
            let tables =
                self.dataflows.values_mut().flat_map(|dataflow| &mut dataflow.recipe.tables);
            tables.filter(|table| shares_table && **table == old).for_each(|table| *table = shadow);
            paused.extend(
                self.dataflows[&old]
                    .recipe
                    .paused
                    .then_some(shadow)
                    .filter(|_| shadow != shadows[0]),
            );
            replaced.push(old);
        }
        let readers: Vec<_> = self
            .dataflows
            .keys()
            .copied()
            .filter(|&id| self.reads_table_of(id, &replaced))
            .collect();
        for id in readers.into_iter().chain(replaced).rev() {
            self.evict(id, "a table that the query reads was replaced");
        }
        self.run_inert_epoch(Marks::Last)?;
        differences.into_iter().for_each(|id| self.remove(id));
        paused.into_iter().try_for_each(|id| self.set_paused(id, true))
    }
}
