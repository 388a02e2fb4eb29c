//! Writing a process's output, in transactions of whole epochs.
//!
//! The coordinator says which epochs end a commit. With a data directory, the same transaction then
//! holds the changes to the state and the journal's next entry. Only after it are the epochs'
//! tables shown to readers.

mod files;
mod saver;
mod transaction;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

pub use files::OutputFile;
use freshet_dataflow::{Blob, Chunk, Location, View};
use freshet_plan::RelationId;
use saver::Saver;
pub use saver::Unsaved;
use transaction::Transactions;

use super::process::{Process, lock};
use super::protocol::Report;
use super::store::journal::Entry;
use super::store::manifest::{Contents, Manifest, Progress, Stored, json_blob};
use super::{Failure, Result};

#[derive(Clone)]
pub enum Target {
    Topic(Arc<str>),
    File(RelationId),
}

/// What one worker, the coordinator or another process has made in one epoch.
#[derive(Default)]
pub struct Part {
    /// The epoch ends a commit.
    pub commits: bool,
    pub output: Vec<(Target, Chunk)>,
    /// A worker's parts of the tables that have changed, each with the worker's local index.
    pub views: Vec<(RelationId, usize, View)>,
    pub saving: Option<Saving>,
}

pub enum Saving {
    Worker(Unsaved),
    Coordinator { now: i64, progress: Progress, definitions: Arc<Blob> },
    Process(Stored),
}

pub enum Work {
    /// Takes over the service, and answers with what it last committed.
    Recover(Sender<Result<Option<Manifest>>>),
    Part(u64, Part),
    OpenFile(RelationId, OutputFile),
    /// Puts a file in place, and answers.
    FinishFile {
        relation: RelationId,
        is_dropped: bool,
        reply: Sender<Result<()>>,
    },
    ForgetTable(RelationId),
    ForgetTopic(String),
    Stop,
}

pub struct Committer {
    process: Arc<Process>,
    transactions: Transactions,
    saver: Option<Saver>,
    /// The last manifest's place and contents.
    manifest: Option<(Location, Vec<u8>)>,
    has_committed: bool,
    files: BTreeMap<RelationId, OutputFile>,
    /// The parts of epochs that are not whole yet.
    arriving: BTreeMap<u64, Vec<Part>>,
    /// Each table's parts as of the last whole epoch, and the tables that readers have not been
    /// shown so.
    views: HashMap<RelationId, Vec<Option<View>>>,
    changed: Vec<RelationId>,
}

impl Committer {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            transactions: Transactions::new(Arc::clone(&process)),
            saver: process.store.clone().map(Saver::new),
            manifest: None,
            has_committed: false,
            files: BTreeMap::new(),
            arriving: BTreeMap::new(),
            views: HashMap::new(),
            changed: Vec::new(),
            process,
        }
    }

    pub fn run(mut self, inbox: &Receiver<Work>) -> Result<()> {
        if self.saver.is_some() && self.process.config.index > 0 {
            self.transactions.fence()?;
        }
        for work in inbox {
            match work {
                Work::Recover(reply) => drop(reply.send(self.recover())),
                Work::Part(epoch, part) => self.add(epoch, part)?,
                Work::OpenFile(relation, file) => drop(self.files.insert(relation, file)),
                Work::FinishFile { relation, is_dropped, reply } => {
                    drop(reply.send(
                        self.files.remove(&relation).map_or(Ok(()), |file| file.finish(is_dropped)),
                    ));
                }
                Work::ForgetTable(relation) => {
                    self.views.remove(&relation);
                    self.process.forget_table(relation);
                }
                Work::ForgetTopic(topic) => self.transactions.forget_topic(&topic),
                Work::Stop => break,
            }
        }
        Ok(())
    }

    fn recover(&mut self) -> Result<Option<Manifest>> {
        let Some(saver) = &mut self.saver else { return Ok(None) };
        let store = Arc::clone(&saver.store);
        store.create_topics()?;
        // Listed before the fence, so that nothing of a successor's is among them.
        let mut strays = store.uploaded()?;
        self.transactions.fence()?;
        let Some(location) = self.transactions.claim_journal(saver)?.manifest else {
            store.check_is_unused()?;
            return store.discard(&strays).map(|()| None);
        };
        let manifest: Manifest = store.load_json(&location)?;
        saver.need(manifest.contents.locations().chain([&location]));
        store.remove_others(&|file| saver.needs(file)).map_err(|error| store.failure(error))?;
        strays.retain(|(file, _)| !saver.needs(file));
        store.discard(&strays)?;
        Ok(Some(manifest))
    }

    fn add(&mut self, epoch: u64, part: Part) -> Result<()> {
        self.arriving.entry(epoch).or_default().push(part);
        let process = Arc::clone(&self.process);
        // Process 0 also hears from the coordinator and, if state is saved, from the others.
        let whole = |parts: &[Part]| match (
            process.config.index,
            parts[0].commits && process.store.is_some(),
        ) {
            (0, true) => process.config.workers + process.processes(),
            (0, false) => process.config.workers + 1,
            _ => process.config.workers,
        };
        while let Some(first) =
            self.arriving.first_entry().filter(|first| first.get().len() == whole(first.get()))
        {
            let (epoch, parts) = first.remove_entry();
            // A worker that is cut short may have set rows aside only for that reason.
            if !self.process.is_stopping() {
                self.take_epoch(epoch, parts)?;
            }
        }
        Ok(())
    }

    fn take_epoch(&mut self, epoch: u64, parts: Vec<Part>) -> Result<()> {
        let (commits, mut saving) = (parts[0].commits, Vec::new());
        for part in parts {
            for (target, chunk) in part.output {
                match target {
                    Target::Topic(topic) => self.transactions.add(topic, chunk),
                    Target::File(relation) => self
                        .files
                        .get_mut(&relation)
                        .map_or(Ok(()), |file| file.write(chunk.bytes()))?,
                }
            }
            for (relation, worker, view) in part.views {
                self.views
                    .entry(relation)
                    .or_insert_with(|| vec![None; self.process.config.workers])[worker] =
                    Some(view);
                self.changed.push(relation);
            }
            saving.extend(part.saving);
        }
        if commits {
            self.commit(epoch, saving)?;
            self.publish(epoch);
            self.process.report(Report::Committed { process: self.process.config.index, epoch });
        }
        Ok(())
    }

    fn commit(&mut self, epoch: u64, saving: Vec<Saving>) -> Result<()> {
        let Some(mut saver) = self.saver.take() else {
            return self.transactions.commit(None, None);
        };
        let store = Arc::clone(&saver.store);
        let (mut workers, mut others, mut coordinator) = (Vec::new(), Stored::default(), None);
        for part in saving {
            match part {
                Saving::Worker(unsaved) => workers.push(unsaved),
                Saving::Process(stored) => others.absorb(stored),
                Saving::Coordinator { now, progress, definitions } => {
                    coordinator = Some((now, progress, definitions))
                }
            }
        }
        workers.sort_by_key(|unsaved| unsaved.worker);
        let mut stored = saver.save(workers).map_err(|error| store.failure(error))?;
        let entry = match coordinator {
            None => {
                saver.need(stored.blobs().chain(&stored.rewrites));
                others = stored;
                None
            }
            Some((now, progress, definitions)) => {
                stored.absorb(std::mem::take(&mut others));
                let definitions =
                    saver.place(&definitions).map_err(|error| store.failure(error))?;
                let file_lengths =
                    self.files.iter_mut().map(|(&relation, file)| Ok((relation, file.sync()?)));
                let contents = Contents {
                    definitions,
                    progress,
                    stored,
                    file_lengths: file_lengths.collect::<Result<_>>()?,
                };
                self.next_entry(&mut saver, Manifest { epoch, now, contents })?
            }
        };
        saver.flush()?;
        self.transactions.commit(Some(&saver), entry.as_ref())?;
        saver.settle(entry.is_some())?;
        if self.manifest.is_some() && !std::mem::replace(&mut self.has_committed, true) {
            store.mark_as_used().map_err(|error| store.failure(error))?;
        }
        self.saver = Some(saver);
        if self.process.config.index > 0 {
            self.process.report(Report::Saved { epoch, stored: others });
        }
        Ok(())
    }

    /// `None` if there is nothing to commit.
    fn next_entry(&mut self, saver: &mut Saver, manifest: Manifest) -> Result<Option<Entry>> {
        let contents = serde_json::to_vec(&manifest.contents).map_err(Failure::of)?;
        let is_same = self.manifest.as_ref().is_some_and(|(_, last)| *last == contents);
        if is_same && !self.transactions.has_output() && !saver.has_uploads() {
            return Ok(None);
        }
        let location =
            saver.place(&*json_blob(&manifest)?).map_err(|error| saver.store.failure(error))?;
        saver.need(manifest.contents.locations().chain([&location]));
        self.manifest = Some((location.clone(), contents));
        Ok(Some(saver.store.entry(Some(location))))
    }

    /// Readers see a commit's tables once every process has made it.
    fn publish(&mut self, epoch: u64) {
        let mut changed = std::mem::take(&mut self.changed);
        changed.sort_unstable();
        changed.dedup();
        let whole = |relation| {
            Some((relation, self.views.get(&relation)?.iter().flatten().cloned().collect()))
        };
        let changed = changed.into_iter().filter_map(whole).collect();
        lock(&self.process.staged).push_back((epoch, changed));
        if self.process.processes() == 1 {
            self.process.show(epoch);
        }
    }
}
