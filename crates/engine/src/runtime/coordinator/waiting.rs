//! Waiting until inputs are read to their present end, and the results committed.
//!
//! What a query writes to a topic may be another's input, so the ends are asked for again for as
//! long as that can be the reason why they move, and no longer: a producer need not ever stop.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::Sender;

use freshet_dataflow::DataflowId;
use freshet_plan::{QueryId, RelationId};

use super::Coordinator;
use super::cursor::Cursor;
use crate::runtime::protocol::{CursorId, Feed};
use crate::runtime::{Failure, Result};

/// Whose inputs are waited for.
pub enum Scope {
    /// Nobody's: only what is done already must be committed.
    Nothing,
    Everything,
    /// The queries that read a topic which rows have been inserted into.
    Inserted,
    Relations(Vec<RelationId>),
    Query(QueryId),
    Dataflows(Vec<DataflowId>),
}

pub enum Then {
    Reply(Sender<Result<()>>),
    /// Tells a dataflow's client that there are no more rows.
    EndFeed(DataflowId),
}

pub struct Waiter {
    scope: Scope,
    then: Then,
    /// The ends to reach, for each relation that is read.
    targets: BTreeMap<RelationId, Vec<u64>>,
    /// The epoch that must be committed, once the targets are reached.
    epoch: Option<u64>,
    /// The first epoch that can count.
    earliest: u64,
    /// How often the engine had written to the inputs' topics when the targets were taken.
    writes: u64,
    rounds: usize,
}

impl Waiter {
    pub fn reads(&self) -> bool {
        !matches!(self.scope, Scope::Nothing) && self.epoch.is_none()
    }
}

/// All that some dataflows' results depend on, with those dataflows.
#[derive(Default)]
pub struct Upstream {
    pub dataflows: BTreeSet<DataflowId>,
    pub cursors: BTreeSet<CursorId>,
}

impl Coordinator {
    pub fn wait(&mut self, scope: Scope, then: Then) -> Result<()> {
        let mut waiter = Waiter {
            scope,
            then,
            targets: BTreeMap::new(),
            epoch: None,
            earliest: 0,
            writes: 0,
            rounds: 0,
        };
        self.aim(&mut waiter)?;
        self.waiters.push(waiter);
        Ok(())
    }

    /// With `through_topics`, a cursor depends on the queries that write its topic.
    pub(super) fn upstream(&self, roots: &[DataflowId], through_topics: bool) -> Upstream {
        let mut upstream = Upstream::default();
        let mut open = roots.to_vec();
        while let Some(id) = open.pop() {
            let Some(dataflow) = self.dataflows.get(&id).filter(|_| upstream.dataflows.insert(id))
            else {
                continue;
            };
            open.extend(&dataflow.recipe.tables);
            for feed in &dataflow.feeds {
                match *feed {
                    Feed::Stream(relation) => open.extend(self.producer(relation)),
                    Feed::Cursor(cursor) if upstream.cursors.insert(cursor) && through_topics => {
                        open.extend(self.writers(self.cursors[&cursor].relation.topic()));
                    }
                    Feed::Cursor(_) => {}
                }
            }
        }
        upstream
    }

    fn scope(&self, scope: &Scope) -> Upstream {
        let roots: Vec<_> = match scope {
            Scope::Nothing => Vec::new(),
            Scope::Everything => self.dataflows.keys().copied().collect(),
            Scope::Dataflows(ids) => ids.clone(),
            Scope::Inserted => {
                let is_inserted = |cursor: &&Cursor| {
                    let topic = cursor.relation.topic();
                    !cursor.is_bounded() && topic.is_some_and(|topic| self.inserted.contains(topic))
                };
                let cursors = self.cursors.iter().filter(|(_, cursor)| is_inserted(cursor));
                return Upstream {
                    cursors: cursors.map(|(&id, _)| id).collect(),
                    ..Upstream::default()
                };
            }
            Scope::Query(id) => self.find(id).into_iter().collect(),
            // Any query can add to the processing log.
            Scope::Relations(relations) if relations.contains(&super::processing_log::RELATION) => {
                return self.scope(&Scope::Everything);
            }
            Scope::Relations(relations) => {
                let known = relations.iter().filter_map(|relation| self.relations.get(relation));
                known
                    .flat_map(|known| {
                        self.writers(known.saved.relation.topic()).chain(known.saved.dataflow)
                    })
                    .collect()
            }
        };
        self.upstream(&roots, true)
    }

    fn writes_to(&self, cursors: &BTreeSet<CursorId>) -> u64 {
        let topics: BTreeSet<_> =
            cursors.iter().filter_map(|id| self.cursors[id].relation.topic()).collect();
        topics.into_iter().filter_map(|topic| self.topic_writes.get(topic)).sum()
    }

    /// Takes the present ends as the waiter's targets.
    fn aim(&mut self, waiter: &mut Waiter) -> Result<()> {
        let cursors = self.scope(&waiter.scope).cursors;
        let pending = !self.own_output.is_empty() || !self.commits.uncommitted.is_empty();
        // Output that is not committed yet may move the ends that are about to be taken.
        waiter.writes = if pending { u64::MAX } else { self.writes_to(&cursors) };
        waiter.targets.clear();
        for id in cursors {
            if self.cursors[&id].is_active() {
                let ends = self.refresh_ends(id)?;
                let targets = waiter
                    .targets
                    .entry(self.cursors[&id].relation.id)
                    .or_insert_with(|| ends.clone());
                targets.iter_mut().zip(ends).for_each(|(target, end)| *target = end.max(*target));
            }
        }
        let is_due = self.timer().is_some_and(|time| time <= self.process.now());
        let changed = waiter.reads() && (self.stirred || is_due) || !self.own_output.is_empty();
        waiter.earliest = self.epoch + u64::from(changed);
        Ok(())
    }

    pub(super) fn review_waiters(&mut self) {
        for mut waiter in std::mem::take(&mut self.waiters) {
            let Some(result) = self.review(&mut waiter).transpose() else {
                self.waiters.push(waiter);
                continue;
            };
            match waiter.then {
                Then::Reply(reply) => drop(reply.send(result)),
                Then::EndFeed(id) => {
                    self.unanswered_windows +=
                        self.dataflows.get(&id).map_or(0, |ended| ended.standing.open_windows);
                    let client =
                        self.dataflows.get_mut(&id).and_then(|dataflow| dataflow.client.take());
                    client
                        .into_iter()
                        .zip([result])
                        .for_each(|(client, result)| client.end(result));
                }
            }
        }
        self.end_failed_feeds();
    }

    /// `Some` once the wait is over.
    fn review(&mut self, waiter: &mut Waiter) -> Result<Option<()>> {
        loop {
            let cursors = self.scope(&waiter.scope).cursors;
            let reached = |id: &CursorId| {
                let cursor = &self.cursors[id];
                let targets = waiter.targets.get(&cursor.relation.id).into_iter().flatten();
                let mut partitions = cursor.partitions.iter().zip(targets);
                !cursor.is_active()
                    || partitions.all(|(partition, &target)| {
                        partition.is_caught_up() || partition.next >= target
                    })
            };
            // Only the stream's query can tell a reader its watermark, or that it is complete.
            if waiter.reads() && cursors.iter().any(|&id| self.hands_over_to(id).is_some()) {
                waiter.earliest = self.epoch + 1;
            }
            if waiter.epoch.is_none()
                && self.epoch >= waiter.earliest
                && cursors.iter().all(reached)
            {
                let epoch = self.epoch + u64::from(self.has_unsaved_definitions());
                self.commits.want(*waiter.epoch.insert(epoch));
            }
            if waiter.epoch.is_none_or(|epoch| epoch > self.commits.last()) {
                return Ok(None);
            }
            let is_written = |id: &&CursorId| {
                let cursor = &self.cursors[*id];
                !cursor.is_bounded()
                    && cursor
                        .relation
                        .topic()
                        .is_some_and(|topic| self.topic_writes.contains_key(topic))
            };
            if self.writes_to(&cursors) == waiter.writes
                || waiter.rounds >= cursors.iter().filter(is_written).count()
            {
                return self.failure_among(&self.scope(&waiter.scope)).map_or(Ok(Some(())), Err);
            }
            (waiter.rounds, waiter.epoch) = (waiter.rounds + 1, None);
            self.aim(waiter)?;
        }
    }

    pub fn check_dataflow(&self, id: DataflowId) -> Result<()> {
        self.failure_among(&self.upstream(&[id], false)).map_or(Ok(()), Err)
    }

    pub(super) fn failure_among(&self, upstream: &Upstream) -> Option<Failure> {
        let mut dataflows = upstream.dataflows.iter().filter_map(|id| self.dataflows.get(id));
        if let Some(reason) = dataflows.find_map(|dataflow| dataflow.standing.failure.clone()) {
            return Some(Failure(reason));
        }
        upstream.cursors.iter().map(|id| &self.cursors[id]).find_map(|cursor| {
            Some(Failure(format!(
                "cannot read {}: {}",
                cursor.relation.name,
                cursor.failure.as_ref()?
            )))
        })
    }

    fn end_failed_feeds(&mut self) {
        if self.cursors.values().all(|cursor| cursor.failure.is_none())
            && self.dataflows.values().all(|dataflow| dataflow.standing.failure.is_none())
        {
            return;
        }
        let feeds: Vec<_> = self
            .dataflows
            .iter()
            .filter(|(_, dataflow)| dataflow.client.is_some())
            .map(|(&id, _)| id)
            .collect();
        for id in feeds {
            if let Some(failure) = self.failure_among(&self.upstream(&[id], false))
                && let Some(client) =
                    self.dataflows.get_mut(&id).and_then(|dataflow| dataflow.client.take())
            {
                client.end(Err(failure));
            }
        }
    }
}
