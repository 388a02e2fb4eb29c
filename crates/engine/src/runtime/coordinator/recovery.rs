//! Saving where the coordinator stands, and going on from there after a restart.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use freshet_dataflow::{DataflowId, Epoch, Export, Location};
use freshet_sql::{Catalog, Change};

use super::Coordinator;
use super::cursor::Cursor;
use super::dataflow::Dataflow;
use super::epoch::Marks;
use super::feeds::inputs_of;
use crate::runtime::Failure;
use crate::runtime::Result;
use crate::runtime::committer::{OutputFile, Saving, Work};
use crate::runtime::protocol::{Begin, Command, CursorId, Destination, Feed, InletId};
use crate::runtime::store::manifest::{
    Contents, Definitions, Manifest, Progress, Recipe, SavedCursor, json_blob,
};

impl Coordinator {
    /// Notes changes that are about to be made. After a restart, the engine completes them.
    pub fn record(&mut self, changes: Vec<Change>) -> Result<()> {
        changes.into_iter().for_each(|change| self.catalog.apply(change));
        let now = Instant::now();
        self.changed_at.get_or_insert((now, now)).1 = now;
        self.definitions = None;
        Ok(())
    }

    pub fn set_catalog(&mut self, catalog: Catalog) -> Result<()> {
        self.catalog = catalog;
        self.record(Vec::new())
    }

    /// The dataflows that outlive the engine, each after those that it reads.
    pub(super) fn lasting(&self) -> Vec<DataflowId> {
        let is_root = |dataflow: &Dataflow| {
            let recipe = &dataflow.recipe;
            dataflow.replaces.is_none()
                && (recipe.query.is_some() || matches!(recipe.spec.export, Export::StoredTable(_)))
        };
        let roots =
            self.dataflows.iter().filter(|(_, dataflow)| is_root(dataflow)).map(|(&id, _)| id);
        let (mut order, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
        let mut open: Vec<_> = roots.rev().map(|id| (id, false)).collect();
        while let Some((id, has_inputs)) = open.pop() {
            if has_inputs {
                order.push(id);
            } else if seen.insert(id) {
                let Recipe { tables, helpers, .. } = &self.dataflows[&id].recipe;
                open.push((id, true));
                open.extend(tables.iter().chain(helpers).map(|&input| (input, false)));
            }
        }
        order
    }

    pub(super) fn saving(&mut self, lasting: &[DataflowId]) -> Result<Saving> {
        let definitions = match &self.definitions {
            Some(definitions) => Arc::clone(definitions),
            None => {
                let relations = self.relations.values().map(|known| known.saved.clone()).collect();
                let dataflows =
                    lasting.iter().map(|id| self.dataflows[id].recipe.clone()).collect();
                let definitions =
                    Definitions { catalog: self.catalog.clone(), relations, dataflows };
                Arc::clone(self.definitions.insert(json_blob(&definitions)?))
            }
        };
        let feeds: BTreeMap<_, _> =
            lasting.iter().map(|&id| (id, self.dataflows[&id].feeds.clone())).collect();
        let is_read =
            |cursor: &Cursor| cursor.readers.keys().any(|inlet| feeds.contains_key(&inlet.0));
        let cursors = self.cursors.iter().filter(|(_, cursor)| is_read(cursor));
        let cursors = cursors
            .map(|(&id, cursor)| {
                cursor.save(id, &self.relations[&cursor.relation.id].saved.relation)
            })
            .collect();
        Ok(Saving::Coordinator {
            now: self.last_cut,
            progress: Progress { cursors, feeds },
            definitions,
        })
    }

    /// Builds all that the last commit had, and tells its catalog.
    pub fn recover(&mut self) -> Result<Option<Catalog>> {
        let (reply, answer) = mpsc::channel();
        drop(self.process.committer.send(Work::Recover(reply)));
        let manifest = answer.recv().unwrap_or_else(|_| Err(self.process.failure_or_stop()))?;
        let Some((Manifest { epoch, now, contents }, store)) =
            manifest.zip(self.process.store.clone())
        else {
            return Ok(None);
        };
        let Contents { definitions, progress, mut stored, file_lengths } = contents;
        let Definitions { catalog, relations, dataflows } = store.load_json(&definitions)?;
        check_functions(&catalog)?;

        (self.epoch, self.last_cut) = (epoch, now);
        self.commits.resume(epoch);
        if self.process.config.stepped {
            self.process.advance_clock(now - self.process.now());
        }
        let blobs: Vec<Location> = stored.blobs().cloned().collect();
        self.broadcast(Command::Resume { epoch: Epoch { number: epoch, now }, blobs });
        for saved in relations {
            self.declare(saved.relation.as_ref().clone())?;
            let id = saved.relation.id;
            self.known(id)?.saved = saved;
        }
        for recipe in dataflows {
            let id = recipe.spec.id;
            self.next_id = self.next_id.max(id.0);
            if let Some(Destination::File { relation }) = &recipe.destination {
                let file = OutputFile::open(
                    relation,
                    Some(&store),
                    file_lengths.get(&relation.id).copied(),
                )?;
                drop(self.process.committer.send(Work::OpenFile(relation.id, file)));
            }
            self.build(
                Dataflow::new(recipe),
                Begin::Restored(stored.states.remove(&id).unwrap_or_default()),
            );
        }
        self.restore_feeds(progress)?;
        self.catalog = catalog.clone();

        // Shared indexes are rebuilt in an epoch that changes nothing else.
        self.run_inert_epoch(Marks::Blank)?;
        Ok(Some(catalog))
    }

    fn restore_feeds(&mut self, Progress { cursors, feeds }: Progress) -> Result<()> {
        let restore = |saved: SavedCursor| Ok((saved.id, self.restore_cursor(saved)?));
        let renamed: HashMap<CursorId, CursorId> =
            cursors.into_iter().map(restore).collect::<Result<_>>()?;
        for (id, feeds) in feeds {
            let rename = |feed| {
                if let Feed::Cursor(old) = feed { Feed::Cursor(renamed[&old]) } else { feed }
            };
            let feeds: Vec<_> = feeds.into_iter().map(rename).collect();
            let dataflow = self
                .dataflows
                .get_mut(&id)
                .expect("a manifest has a recipe for each of its dataflows");
            dataflow.feeds.clone_from(&feeds);
            let inputs = inputs_of(&dataflow.recipe.spec.plan);
            for (index, (feed, input)) in feeds.into_iter().zip(inputs).enumerate() {
                self.connect(InletId(id, index), feed, input.fields);
            }
        }
        Ok(())
    }
}

/// A plan only names the functions that a program has registered.
fn check_functions(catalog: &Catalog) -> Result<()> {
    for entry in catalog.queries() {
        if let Some(name) = entry.query.plan.clone().missing_function() {
            return Err(Failure(format!(
                "the stored state was made by another topology or program: {} calls {name}, which \
                 this one lacks or gives other types. Run the one that made it, or start afresh \
                 under another id and data directory",
                entry.query.id.0
            )));
        }
    }
    Ok(())
}
