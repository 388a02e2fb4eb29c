//! Declared relations, and the rows that statements insert into them.

use std::sync::{Arc, mpsc};

use freshet_data::{Position, Value};
use freshet_dataflow::{Change, DataflowId, Rows, Stamp};
use freshet_plan::{Kind, Location, Relation, RelationId, Writer};

use super::Coordinator;
use super::dataflow::Dataflow;
use super::report::SourceNotes;
use crate::runtime::committer::{Target, Work};
use crate::runtime::protocol::Command;
use crate::runtime::record::{Origin, RecordEncoder};
use crate::runtime::store::manifest::SavedRelation;
use crate::runtime::{Failure, Result, Status};

pub struct Known {
    pub saved: SavedRelation,
    /// For `INSERT`.
    encoder: Option<RecordEncoder>,
    pub notes: SourceNotes,
}

/// Whether a query writes the relation to a file.
pub fn writes_file(relation: &Relation) -> bool {
    let location = relation.storage.as_ref().map(|storage| &storage.location);
    relation.writer == Writer::Query && matches!(location, Some(Location::File { .. }))
}

impl Coordinator {
    pub fn declare(&mut self, relation: Relation) -> Result<()> {
        let (id, relation) = (relation.id, Arc::new(relation));
        if self.relations.get(&id).is_some_and(|known| known.saved.relation == relation) {
            return Ok(());
        }
        self.broadcast(Command::Declare(id, relation.fields.clone()));
        self.definitions = None;
        let Some(Known { saved, encoder, .. }) = self.relations.get_mut(&id) else {
            let saved = SavedRelation {
                relation,
                dataflow: None,
                earlier: Vec::new(),
                base: None,
                has_other_writers: false,
            };
            self.relations
                .insert(id, Known { saved, encoder: None, notes: SourceNotes::default() });
            return Ok(());
        };
        if relation.writer == Writer::External {
            saved.earlier.extend(saved.dataflow.take());
            self.process.forget_table(id);
        }
        (saved.relation, *encoder) = (relation, None);
        Ok(())
    }

    pub(super) fn known(&mut self, id: RelationId) -> Result<&mut Known> {
        self.relations
            .get_mut(&id)
            .ok_or_else(|| Failure::of("a stream or table was dropped while it was in use"))
    }

    pub fn drop_relation(&mut self, id: RelationId) -> Result<()> {
        let Some(Known { saved, .. }) = self.relations.get(&id) else { return Ok(()) };
        let own: Vec<_> = saved.dataflow.iter().chain(&saved.earlier).copied().collect();
        let relation = Arc::clone(&saved.relation);
        let reads = |dataflow: &Dataflow| {
            dataflow.recipe.tables.iter().any(|table| own.contains(table))
                || dataflow.feeds.iter().any(|&feed| self.source_of(feed) == id)
        };
        // Only clients' queries can still be reading it.
        let readers =
            self.dataflows.iter().filter(|(id, dataflow)| !own.contains(id) && reads(dataflow));
        for reader in readers.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.evict(reader, &format!("{} was dropped", relation.name));
        }
        own.into_iter().for_each(|dataflow| self.remove(dataflow));
        self.relations.remove(&id);
        self.definitions = None;
        if let Some(topic) = relation.topic() {
            drop(self.process.committer.send(Work::ForgetTopic(topic.into())));
        }
        if writes_file(&relation) { self.finish_file(id, true) } else { Ok(()) }
    }

    /// Removes a client's query, or the one that a helper serves, and tells the client why.
    pub(super) fn evict(&mut self, id: DataflowId, reason: &str) {
        let owner =
            self.dataflows.iter().find(|(_, dataflow)| dataflow.recipe.helpers.contains(&id));
        if let Some((&owner, _)) = owner {
            return self.evict(owner, reason);
        }
        if let Some(client) =
            self.dataflows.get_mut(&id).and_then(|dataflow| dataflow.client.take())
        {
            client.end(Err(Failure::of(reason)));
        }
        self.remove(id);
    }

    /// Has the workers keep the catalog's indexes, on the dataflows that keep their tables now.
    pub(super) fn align_indexes(&mut self) {
        let wanted = self.catalog.indexes().values().filter_map(|index| {
            let saved = &self.relations.get(&index.relation)?.saved;
            let place = |name| saved.relation.fields.iter().position(|field| field.name == name);
            let key = index.columns.iter().map(String::as_str).map(place).collect::<Option<_>>()?;
            Some((saved.dataflow?, key))
        });
        let wanted: Vec<_> = wanted.collect();
        if wanted != self.indexes {
            self.broadcast(Command::KeepIndexes(wanted.clone()));
            self.indexes = wanted;
        }
    }

    /// The relations that are declared.
    pub fn relation_ids(&self) -> Vec<RelationId> {
        self.relations.keys().copied().collect()
    }

    /// Keeps the rows that `insert` writes only if it writes them all.
    pub fn all_or_none(&mut self, insert: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let before = self.own_output.len();
        insert(self).inspect_err(|_| self.own_output.truncate(before))
    }

    /// With a negative `diff`, writes a tombstone for the row's key.
    pub fn insert(
        &mut self,
        id: RelationId,
        row: &[Value],
        time: Option<i64>,
        diff: i64,
    ) -> Result<()> {
        let process = Arc::clone(&self.process);
        // Rows without a key take the partitions in turn.
        let position = Position { partition: self.new_id() as u32, ..Position::MIN };
        let known = self.known(id)?;
        let relation = Arc::clone(&known.saved.relation);
        let topic = relation
            .topic()
            .ok_or_else(|| Failure(format!("{} has no topic to insert into", relation.name)))?;
        let encoder = match &mut known.encoder {
            Some(encoder) => encoder,
            empty => {
                let partitions =
                    process.config.log.offsets(topic).map_err(Failure::of)?.len() as u32;
                empty.insert(RecordEncoder::new(&relation, partitions, Origin::Insert, &process)?)
            }
        };
        let stamp = Stamp { position, time: time.unwrap_or_else(|| process.now()), ..Stamp::NONE };
        let row: Vec<_> = row.iter().map(Value::datum).collect();
        let mut rows = Rows::default();
        let partition = encoder
            .encode(&Change { row: &row, diff, stamp: &stamp }, rows.packed.buffer())
            .map_err(Failure)?;
        rows.packed.seal(partition, 0, 1);
        rows.stamp(&stamp, &[]);
        self.own_output.push((Target::Topic(topic.into()), rows.into()));
        *self.topic_writes.entry(topic.into()).or_default() += 1;
        self.inserted.insert(topic.into());
        self.inserts.uncommitted.insert(topic.into());
        Ok(())
    }

    pub fn tables_with_files(&self) -> Vec<Arc<Relation>> {
        let relations = self.relations.values().map(|known| &known.saved.relation);
        relations
            .filter(|relation| relation.kind == Kind::Table && writes_file(relation))
            .cloned()
            .collect()
    }

    fn finish_file(&self, relation: RelationId, is_dropped: bool) -> Result<()> {
        let (reply, answer) = mpsc::channel();
        drop(self.process.committer.send(Work::FinishFile { relation, is_dropped, reply }));
        answer.recv().unwrap_or_else(|_| Err(self.process.failure_or_stop()))
    }

    /// A file whose query has failed is not whole, and so does not appear.
    pub fn check(&mut self) -> Result<()> {
        let all = super::waiting::Upstream {
            // A client's query fails for that client alone.
            dataflows: (self
                .dataflows
                .iter()
                .filter(|(_, dataflow)| dataflow.recipe.leash.is_none())
                .map(|(&id, _)| id))
            .collect(),
            cursors: self.cursors.keys().copied().collect(),
        };
        self.failure_among(&all).map_or(Ok(()), Err)
    }

    /// No epoch is cut after this.
    pub fn close(&mut self) -> Result<Status> {
        self.commit_now()?;
        self.is_closed = true;
        if self.process.store.is_some() {
            self.process.config.log.maintain(self.process.now()).map_err(Failure::of)?;
        }
        let files = self
            .relations
            .values()
            .map(|known| &known.saved.relation)
            .filter(|relation| writes_file(relation));
        files
            .map(|relation| relation.id)
            .try_for_each(|relation| self.finish_file(relation, false))?;
        Ok(self.status())
    }
}
