//! Deciding where each dataflow gets its records.
//!
//! Queries that stand at the same place share a cursor, and with it the reading and decoding. One
//! that starts later gets a cursor of its own, which merges into the other once it is level. A
//! derived stream feeds its readers directly; a reader that comes later first catches up from the
//! stream's topic.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use freshet_dataflow::{DataflowId, Export};
use freshet_plan::{Column, Kind, Node, Plan, RelationId, Start, Writer};

use super::Coordinator;
use super::cursor::{Cursor, Life};
use super::dataflow::Dataflow;
use super::opening::Opening;
use crate::runtime::protocol::{Begin, Command, CursorId, Feed, InletId};
use crate::runtime::store::manifest::Recipe;
use crate::runtime::{Failure, Result};

/// How much of its streams a dataflow wants.
#[derive(Clone, Copy)]
pub struct Appetite {
    pub start: Start,
    /// Only what they hold now.
    pub bounded: bool,
    /// It goes on where this dataflow stands.
    pub successor_of: Option<DataflowId>,
    /// It reads a table that is being replaced as it will be.
    pub reads_shadows: bool,
}

impl From<Start> for Appetite {
    fn from(start: Start) -> Self {
        Self { start, bounded: false, successor_of: None, reads_shadows: false }
    }
}

fn fields_of(columns: &[Column]) -> Vec<usize> {
    columns
        .iter()
        .filter_map(|column| if let Column::Field(field) = column { Some(*field) } else { None })
        .collect()
}

/// One of a plan's `Records`.
pub struct Input {
    relation: RelationId,
    pub fields: Vec<usize>,
    from_topic: bool,
}

pub fn inputs_of(plan: &Plan) -> Vec<Input> {
    let mut inputs = Vec::new();
    plan.visit(&mut |plan| {
        if let Node::Records { relation, columns, from_topic } = &plan.node {
            inputs.push(Input {
                relation: *relation,
                fields: fields_of(columns),
                from_topic: *from_topic,
            });
        }
    });
    inputs
}

impl Coordinator {
    /// The dataflow that exports a stream.
    pub(super) fn producer(&self, stream: RelationId) -> Option<DataflowId> {
        let private =
            || self.dataflows.keys().copied().find(|&id| Self::private_relation(id) == stream);
        self.relations.get(&stream).map_or_else(private, |known| known.saved.dataflow)
    }

    pub(super) fn writers<'a>(
        &'a self,
        topic: Option<&'a str>,
    ) -> impl Iterator<Item = DataflowId> + 'a {
        let writers = self
            .dataflows
            .iter()
            .filter(move |(_, dataflow)| topic.is_some() && dataflow.topic() == topic);
        writers.map(|(&id, _)| id)
    }

    pub(super) fn source_of(&self, feed: Feed) -> RelationId {
        match feed {
            Feed::Cursor(id) => self.cursors[&id].relation.id,
            Feed::Stream(relation) => relation,
        }
    }

    /// For each of the plan's `Records`, its feed and the fields that it reads.
    pub(super) fn choose_feeds(
        &mut self,
        plan: &Plan,
        dataflow: &mut Dataflow,
        appetite: Appetite,
    ) -> Result<Vec<(Feed, Vec<usize>)>> {
        let mut chosen: Vec<(Feed, Vec<usize>)> = Vec::new();
        for Input { relation, fields, from_topic } in inputs_of(plan) {
            let earlier = chosen.iter().map(|(feed, _)| *feed).filter(|_| appetite.bounded);
            let inherited = appetite
                .successor_of
                .iter()
                .flat_map(|old| self.dataflows[old].feeds.iter().copied());
            let feed = match earlier.chain(inherited).find(|&feed| self.source_of(feed) == relation)
            {
                Some(feed) => self.renewed(feed)?,
                None => self.choose_feed(relation, from_topic, dataflow, appetite)?,
            };
            chosen.push((feed, fields));
        }
        Ok(chosen)
    }

    /// A feed that stands where this one does, and knows the relation's present columns.
    fn renewed(&mut self, feed: Feed) -> Result<Feed> {
        let Feed::Cursor(id) = feed else { return Ok(feed) };
        let cursor = &self.cursors[&id];
        let relation = Arc::clone(&self.relations[&cursor.relation.id].saved.relation);
        if Arc::ptr_eq(&relation, &cursor.relation) && !cursor.paused {
            return Ok(feed);
        }
        self.fork(id, relation).map(Feed::Cursor)
    }

    fn choose_feed(
        &mut self,
        id: RelationId,
        from_topic: bool,
        reader: &mut Dataflow,
        appetite: Appetite,
    ) -> Result<Feed> {
        let known = self.known(id)?;
        let relation = Arc::clone(&known.saved.relation);
        let is_stream = relation.kind == Kind::Stream;
        let latest = appetite.start == Start::Latest && is_stream;
        let base = known.saved.base.clone();
        let producer = known.saved.dataflow.filter(|_| is_stream && !known.saved.has_other_writers);
        let mut life = if appetite.bounded { Life::Bounded } else { Life::Open };
        if let Some(producer) = producer.filter(|_| !from_topic || relation.topic().is_none()) {
            if !appetite.bounded && (latest || !self.dataflows[&producer].counts.has_run) {
                return Ok(Feed::Stream(id));
            }
            if relation.topic().is_none() {
                return self.replicate(producer, reader, appetite);
            }
            life = if appetite.bounded { life } else { Life::CatchingUp };
        }
        let is_fresh = |cursor: &Cursor| {
            Arc::ptr_eq(&cursor.relation, &relation)
                && cursor.life == life
                && cursor.is_active()
                && cursor.is_at_beginning
        };
        if let Some((&shared, _)) =
            self.cursors.iter().find(|(_, cursor)| !latest && !appetite.bounded && is_fresh(cursor))
        {
            return Ok(Feed::Cursor(shared));
        }
        let starts = match (latest && relation.topic().is_some(), relation.writer) {
            (true, _) => Opening::End,
            (false, Writer::Query) => Opening::At(base.unwrap_or_default()),
            (false, Writer::External) => Opening::At(Vec::new()),
        };
        let cursor = self.open_cursor(relation, starts, life)?;
        self.cursors.entry(cursor).and_modify(|cursor| cursor.is_at_beginning = !latest);
        Ok(Feed::Cursor(cursor))
    }

    /// A stream that goes to a file has no topic to catch up from, so its query is run again.
    fn replicate(
        &mut self,
        producer: DataflowId,
        reader: &mut Dataflow,
        appetite: Appetite,
    ) -> Result<Feed> {
        let plan = self.dataflows[&producer].recipe.spec.plan.clone();
        let id = DataflowId(self.new_id());
        let copy = Self::private_relation(id);
        let recipe =
            Recipe::new(id, plan, None, Export::Stream(copy), reader.recipe.spec.persistent);
        let appetite = Appetite { successor_of: None, ..appetite };
        reader.recipe.helpers.push(self.install(Dataflow::new(recipe), Begin::Fresh, appetite)?);
        Ok(Feed::Stream(copy))
    }

    pub(super) fn connect(&mut self, inlet: InletId, to: Feed, fields: Vec<usize>) {
        self.broadcast(Command::Connect { inlet, to });
        let feeds = &mut self.dataflows.get_mut(&inlet.0).expect("the dataflow exists").feeds;
        if let Feed::Cursor(id) = std::mem::replace(&mut feeds[inlet.1], to) {
            self.cursors.entry(id).and_modify(|cursor| drop(cursor.readers.remove(&inlet)));
        }
        if let Feed::Cursor(id) = to {
            self.cursors.entry(id).and_modify(|cursor| drop(cursor.readers.insert(inlet, fields)));
        }
    }

    fn move_readers(&mut self, from: CursorId, to: Feed, only: Option<DataflowId>) {
        let readers = self.cursors[&from].readers.clone();
        for (inlet, fields) in
            readers.into_iter().filter(|(inlet, _)| only.is_none_or(|only| inlet.0 == only))
        {
            self.connect(inlet, to, fields);
        }
        self.close_unread_cursors();
    }

    pub(super) fn close_unread_cursors(&mut self) {
        let unread: Vec<_> =
            self.cursors.extract_if(.., |_, cursor| cursor.readers.is_empty()).collect();
        unread.into_iter().for_each(|(id, _)| self.broadcast(Command::CloseCursor(id)));
    }

    /// Tells the workers which fields each cursor's readers now need.
    pub(super) fn set_decoding(&mut self) {
        let mut commands = Vec::new();
        for (&id, cursor) in &mut self.cursors {
            let fields: BTreeSet<_> = cursor.readers.values().flatten().copied().collect();
            if cursor.decoded.as_ref().is_none_or(|decoded| !decoded.iter().eq(&fields)) {
                commands.push(Command::Decode(
                    id,
                    cursor.decoded.insert(fields.into_iter().collect()).clone(),
                ));
            }
        }
        commands.into_iter().for_each(|command| self.broadcast(command));
    }

    /// Pairs each cursor with the one that is furthest ahead of those like it. A client's query
    /// stays by itself while it has a backlog, so that the client sets its pace.
    fn followers(&self) -> Vec<(CursorId, CursorId)> {
        let mut leaders: HashMap<RelationId, Vec<CursorId>> = HashMap::new();
        let mut cursors: Vec<_> = self.cursors.iter().collect();
        cursors.sort_by_key(|(_, cursor)| {
            std::cmp::Reverse(cursor.partitions.iter().map(|p| p.next).sum::<u64>())
        });
        let mut pairs = Vec::new();
        for (&id, cursor) in cursors {
            if !cursor.is_caught_up()
                && cursor.readers.keys().all(|inlet| self.dataflows[&inlet.0].client.is_some())
            {
                continue;
            }
            let leaders = leaders.entry(cursor.relation.id).or_default();
            match leaders.iter().find(|leader| self.cursors[leader].is_like(cursor)) {
                Some(&leader) => pairs.push((id, leader)),
                None => leaders.push(id),
            }
        }
        pairs
    }

    pub(super) fn merge_cursors(&mut self) {
        for (follower, leader) in self.followers() {
            if self.cursors[&follower].offsets() == self.cursors[&leader].offsets() {
                // Someone may be waiting for records that only the follower has heard of.
                let (theirs, now) =
                    (self.cursors[&follower].partitions.clone(), self.process.now());
                let own = self
                    .cursors
                    .get_mut(&leader)
                    .into_iter()
                    .flat_map(|cursor| &mut cursor.partitions);
                own.zip(theirs)
                    .filter(|(_, theirs)| !theirs.is_caught_up())
                    .for_each(|(own, theirs)| own.extend_to(theirs.end, now));
                self.move_readers(follower, Feed::Cursor(leader), None);
            }
        }
    }

    /// How far each follower may read, and the leaders that stand still for one close behind.
    pub(super) fn pace_cursors(&self) -> (HashMap<CursorId, Vec<u64>>, BTreeSet<CursorId>) {
        let (mut limits, mut waiting) = (HashMap::new(), BTreeSet::new());
        for (follower, leader) in self.followers() {
            let (behind, ahead) =
                (self.cursors[&follower].offsets(), self.cursors[&leader].offsets());
            if behind.iter().zip(&ahead).all(|(behind, ahead)| behind <= ahead) {
                limits.insert(follower, ahead);
                waiting.extend(self.cursors[&follower].close_behind.then_some(leader));
            }
        }
        (limits, waiting)
    }

    /// Whether all that a stream's query has passed to its readers is in its topic, committed.
    fn is_settled(&self, producer: DataflowId) -> bool {
        let producer = &self.dataflows[&producer];
        producer.standing.waits.is_empty() && producer.counts.last_written <= self.commits.last()
    }

    /// A cursor that catches up with a stream must not get ahead of the stream's query, whose
    /// results are still to come.
    pub(super) fn watermark_limit(&self, id: CursorId) -> Option<i64> {
        let cursor = self.cursors.get(&id).filter(|cursor| cursor.life == Life::CatchingUp)?;
        let (_, output) = self.dataflows[&self.producer(cursor.relation.id)?].standing.marks?;
        Some(output.settled_watermark())
    }

    /// The query that is about to take over a cursor's readers.
    pub(super) fn hands_over_to(&self, id: CursorId) -> Option<DataflowId> {
        let cursor = self.cursors.get(&id)?;
        let is_near = cursor.life == Life::CatchingUp
            && cursor.is_active()
            && (cursor.is_caught_up() || cursor.is_handing_over);
        let producer = is_near.then(|| self.producer(cursor.relation.id))??;
        self.dataflows[&producer].standing.waits.is_empty().then_some(producer)
    }

    /// Moves readers that have caught up with a derived stream from its topic to its query. For
    /// that the query must stand still until they have read its last commit: tells which cursors
    /// must, or `None` if no epoch may be cut before the next commit.
    pub(super) fn hand_over(&mut self) -> Result<Option<BTreeSet<CursorId>>> {
        let mut stopped = BTreeSet::new();
        for id in self.cursors.keys().copied().collect::<Vec<_>>() {
            let Some(producer) = self.hands_over_to(id) else { continue };
            let stream = self.cursors[&id].relation.id;
            if !self.is_settled(producer) {
                self.commits.want(self.epoch);
                return Ok(None);
            }
            self.refresh_ends(id)?;
            if self.cursors[&id].is_caught_up() {
                self.move_readers(id, Feed::Stream(stream), None);
                self.stirred = true;
            } else {
                self.cursors.entry(id).and_modify(|cursor| cursor.is_handing_over = true);
                stopped.extend(self.upstream(&[producer], false).cursors);
            }
        }
        Ok(Some(stopped))
    }

    /// A cursor at the present end of a derived stream's topic, for some of those that it feeds.
    fn move_to_topic(
        &mut self,
        stream: RelationId,
        only: Option<DataflowId>,
        life: Life,
    ) -> Result<()> {
        let relation = Arc::clone(&self.known(stream)?.saved.relation);
        let readers = self.dataflows.iter().filter(|(id, _)| only.is_none_or(|only| **id == only));
        let inlets = readers.flat_map(|(&id, dataflow)| {
            let fed = dataflow
                .feeds
                .iter()
                .enumerate()
                .filter(|(_, feed)| **feed == Feed::Stream(stream));
            fed.map(move |(index, _)| InletId(id, index))
        });
        let inlets: Vec<_> = inlets.collect();
        if !inlets.is_empty() {
            let fields: Vec<_> = (0..relation.fields.len()).collect();
            let cursor = Feed::Cursor(self.open_cursor(relation, Opening::End, life)?);
            inlets.into_iter().for_each(|inlet| self.connect(inlet, cursor, fields.clone()));
        }
        Ok(())
    }

    /// Makes a derived stream's readers use its topic. Tells whether it could do so now.
    pub fn open_to_writers(&mut self, stream: RelationId) -> Result<bool> {
        let known = self.known(stream)?;
        let is_fed = known.saved.relation.kind == Kind::Stream
            && known.saved.relation.topic().is_some()
            && !known.saved.has_other_writers;
        let Some(producer) = known.saved.dataflow.filter(|_| is_fed) else { return Ok(true) };
        if !self.is_settled(producer) {
            return Ok(false);
        }
        self.move_to_topic(stream, None, Life::Open)?;
        let catching_up = self
            .cursors
            .values_mut()
            .filter(|cursor| cursor.relation.id == stream && cursor.life == Life::CatchingUp);
        catching_up.for_each(|cursor| cursor.life = Life::Open);
        self.known(stream)?.saved.has_other_writers = true;
        self.definitions = None;
        Ok(true)
    }

    /// Gives a dataflow cursors of its own that stand still, or sets those going again.
    pub(super) fn set_paused(&mut self, id: DataflowId, paused: bool) -> Result<()> {
        for index in (0..self.dataflows[&id].feeds.len()).filter(|_| paused) {
            match self.dataflows[&id].feeds[index] {
                Feed::Cursor(cursor)
                    if self.cursors[&cursor].readers.keys().all(|inlet| inlet.0 == id) => {}
                Feed::Cursor(cursor) => {
                    let fork = self.fork(cursor, Arc::clone(&self.cursors[&cursor].relation))?;
                    self.move_readers(cursor, Feed::Cursor(fork), Some(id));
                }
                Feed::Stream(stream) => {
                    let has_topic = self
                        .relations
                        .get(&stream)
                        .is_some_and(|known| known.saved.relation.topic().is_some());
                    let producer = self.producer(stream).filter(|_| has_topic);
                    let producer = producer.ok_or_else(|| {
                        Failure::of(
                            "a query cannot pause while it reads a stream that has no topic",
                        )
                    })?;
                    self.commit_now()?;
                    if !self.is_settled(producer) {
                        return Err(Failure::of(
                            "the query cannot pause until its input has worked off its backlog",
                        ));
                    }
                    self.move_to_topic(stream, Some(id), Life::CatchingUp)?;
                }
            }
        }
        for feed in self.dataflows[&id].feeds.clone() {
            if let Feed::Cursor(cursor) = feed {
                self.cursors.entry(cursor).and_modify(|cursor| cursor.paused = paused);
            }
        }
        self.broadcast(Command::Pause(id, paused));
        self.dataflows.entry(id).and_modify(|dataflow| dataflow.recipe.paused = paused);
        self.definitions = None;
        self.stirred = true;
        Ok(())
    }
}
