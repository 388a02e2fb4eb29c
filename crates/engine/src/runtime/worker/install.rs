//! Building a worker's dataflows, from nothing or from saved state, and saving that state.

use freshet_dataflow::{DataflowId, Epoch, Inheritance, Loaded, Location, Saved, Setup};

use super::{Worker, sink};
use crate::runtime::Result;
use crate::runtime::committer::{Saving, Unsaved};
use crate::runtime::protocol::{Begin, Destination};
use crate::runtime::store::Store;
use crate::runtime::store::manifest::Recipe;

impl Worker {
    fn store(&self) -> &Store {
        self.process.store.as_ref().expect("all processes save their state, or none does")
    }

    pub(super) fn resume(&mut self, epoch: Epoch, blobs: &[Location]) -> Result<()> {
        self.epoch = epoch;
        self.dataflows.resume(epoch);
        let store = self.store();
        if self.local == 0 && self.process.config.index > 0 {
            let is_needed = |file: &str| blobs.iter().any(|blob| blob.file == file);
            store.remove_others(&is_needed).map_err(|error| store.failure(error))?;
        }
        store.prepare(&blobs.iter().collect::<Vec<_>>())
    }

    pub(super) fn install(
        &mut self,
        recipe: &Recipe,
        begin: &Begin,
        is_shadow: bool,
    ) -> Result<()> {
        let Recipe { spec, destination, .. } = recipe;
        let inheritance = match begin {
            Begin::Fresh => Inheritance::Nothing,
            Begin::From(old) => Inheritance::From(*old),
            Begin::Restored(saved) if recipe.terminated => {
                self.dataflows.restore_frozen(
                    spec.id,
                    spec.export,
                    recipe.layout.clone(),
                    self.load(saved)?,
                );
                return Ok(());
            }
            Begin::Restored(saved) => Inheritance::Restored(self.load(saved)?),
        };
        let sink = destination
            .as_ref()
            .map(|destination| sink::new(spec.id, destination, &self.outbox, &self.process));
        let lasts = spec.persistent && !matches!(destination, Some(Destination::Client));
        let setup = Setup {
            tables: recipe.tables.clone(),
            sink: sink.transpose()?,
            inheritance,
            is_shadow,
            leash: recipe.leash.clone(),
            is_durable: lasts && self.process.store.is_some(),
        };
        self.inlets.insert(spec.id, self.dataflows.install(&mut self.timely, spec, setup));
        if recipe.paused {
            self.dataflows.pause(spec.id, true);
        }
        Ok(())
    }

    /// This worker's share of the state of all, however many there were.
    fn load(&self, saved: &[Saved<Location>]) -> Result<Vec<Saved<Loaded>>> {
        let load = |mut part: Saved<Location>| {
            part.narrow(self.timely.index(), self.timely.peers());
            part.try_map(|blob| self.store().load(blob))
        };
        saved.iter().cloned().map(load).collect()
    }

    pub(super) fn save(&self, dataflows: &[DataflowId]) -> Option<Saving> {
        // An epoch has ended, so every worker has loaded what it needs.
        self.process.store.as_ref()?.end_recovery();
        let mut unsaved = Unsaved { worker: self.local, ..Unsaved::default() };
        for &id in dataflows {
            let mut parts = self.dataflows.save(id, &mut unsaved.rewrites);
            parts.iter_mut().for_each(|part| part.narrow(self.timely.index(), self.timely.peers()));
            unsaved.states.insert(id, parts);
        }
        Some(Saving::Worker(unsaved))
    }
}
