//! Getting a transaction through, whatever happens to it on the way.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_connectors::log::{self, ErrorKind, TopicHandle, Writer};
use freshet_dataflow::Chunk;

use super::saver::Saver;
use crate::runtime::process::Process;
use crate::runtime::protocol::Report;
use crate::runtime::record::record_at;
use crate::runtime::store::journal::Entry;
use crate::runtime::{Failure, Result, RuntimeConfig};

/// Without a journal, a transaction that keeps failing stops the engine.
const MOST_ATTEMPTS: usize = 5;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// An engine that has fenced this one gets this long to say so in the journal.
const SUCCESSOR_PATIENCE: Duration = Duration::from_secs(2);
/// Kafka fails the whole transaction of a record stamped an hour ahead of its clock, which may
/// differ from ours.
const MOST_AHEAD: i64 = 30 * 60_000;

pub struct Transactions {
    process: Arc<Process>,
    writer: Option<Box<dyn Writer + Send>>,
    topics: HashMap<Arc<str>, TopicHandle>,
    /// The open transaction's output, kept in case it must be sent again.
    output: Vec<(Arc<str>, Chunk)>,
    /// Why it must.
    broken: Option<log::Error>,
    /// The journal's last entry, which only this engine may change.
    last_entry: Option<Entry>,
}

fn open_writer(config: &RuntimeConfig, index: usize) -> log::Result<Box<dyn Writer + Send>> {
    config.log.writer(&format!("freshet-{}-{index}", config.service_id))
}

impl Transactions {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            process,
            writer: None,
            topics: HashMap::new(),
            output: Vec::new(),
            broken: None,
            last_entry: None,
        }
    }

    /// Opening it fences the earlier holder of this process's place in the service.
    fn writer(&mut self) -> log::Result<&mut dyn Writer> {
        let config = &self.process.config;
        Ok(match &mut self.writer {
            Some(writer) => &mut **writer,
            empty => {
                self.topics.clear();
                &mut **empty.insert(open_writer(config, config.index)?)
            }
        })
    }

    pub fn fence(&mut self) -> Result<()> {
        // The place may be a successor's by now.
        self.process.failure().map_or(Ok(()), Err)?;
        self.writer().map(drop).map_err(Failure::of)
    }

    /// Reads the journal, and signs it so that an earlier engine knows why it was fenced.
    pub fn claim_journal(&mut self, saver: &Saver) -> Result<Entry> {
        self.last_entry = saver.store.last_entry(true)?;
        self.last_entry.iter().try_for_each(|last| saver.store.check_mirror(last))?;
        // Each of this engine's processes fences the one that had its place. No one has the others'.
        let earlier = self.last_entry.as_ref().map_or(0, Entry::processes);
        for index in self.process.processes()..earlier {
            open_writer(&self.process.config, index).map_err(Failure::of)?;
        }
        let entry = saver.store.entry(self.last_entry.clone().and_then(|entry| entry.manifest));
        self.commit(Some(saver), Some(&entry))?;
        Ok(entry)
    }

    pub fn forget_topic(&mut self, topic: &str) {
        self.topics.remove(topic);
    }

    pub fn add(&mut self, topic: Arc<str>, chunk: Chunk) {
        if self.broken.is_none() {
            self.broken = self.send(&topic, &chunk).err();
        }
        self.output.push((topic, chunk));
    }

    fn send(&mut self, topic: &Arc<str>, chunk: &Chunk) -> log::Result<()> {
        self.writer()?;
        let handle = match self.topics.get(topic) {
            Some(&handle) => handle,
            None => self.writer()?.topic(topic)?,
        };
        self.topics.insert(Arc::clone(topic), handle);
        let latest =
            if self.process.config.kafka { self.process.now() + MOST_AHEAD } else { i64::MAX };
        let writer = self.writer()?;
        (0..chunk.len()).map(|index| record_at(chunk, index)).try_for_each(|(partition, record)| {
            let timestamp = record.timestamp.min(latest);
            writer.send(handle, partition, &log::Record { timestamp, ..record })
        })
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    /// Commits the output together with the saver's changes and the journal's next entry.
    pub fn commit(&mut self, saver: Option<&Saver>, entry: Option<&Entry>) -> Result<()> {
        let output = std::mem::take(&mut self.output);
        let mut result = match self.broken.take() {
            Some(error) => Err(error),
            None => self.end(saver, entry)?,
        };
        let mut attempts = 0;
        while let Err(error) = result {
            attempts += 1;
            let gives_up = match error.kind {
                ErrorKind::Abortable => entry.is_none() && attempts == MOST_ATTEMPTS,
                // Only the journal can tell whether such a commit has happened after all.
                ErrorKind::Unavailable | ErrorKind::Fatal | ErrorKind::Fenced => {
                    entry.is_none() || !self.process.config.kafka
                }
                _ => true,
            };
            if gives_up || self.process.is_stopping() {
                return Err(Failure(format!("cannot commit output: {error}")));
            }
            self.process.report(Report::Stalled(Some(format!("cannot commit output: {error}"))));
            std::thread::sleep(if error.kind == ErrorKind::Fenced {
                SUCCESSOR_PATIENCE
            } else {
                RETRY_PAUSE
            });
            result = match saver.zip(entry).filter(|_| error.kind != ErrorKind::Abortable) {
                None => self.writer().and_then(|writer| writer.abort()),
                Some((saver, entry)) => match self.reopen(saver, entry)? {
                    Ok(true) => break,
                    reopened => reopened.map(drop),
                },
            };
            if result.is_ok() {
                let sent = output.iter().try_for_each(|(topic, chunk)| self.send(topic, chunk));
                result = if sent.is_ok() { self.end(saver, entry)? } else { sent };
            }
        }
        if attempts > 0 {
            self.process.report(Report::Stalled(None));
        }
        self.last_entry = entry.cloned().or(self.last_entry.take());
        Ok(())
    }

    fn end(&mut self, saver: Option<&Saver>, entry: Option<&Entry>) -> Result<log::Result<()>> {
        let now = self.process.now();
        let Some(saver) = saver else {
            return Ok(self.writer.as_mut().map_or(Ok(()), |writer| writer.commit()));
        };
        let writer = match self.writer() {
            Ok(writer) => writer,
            Err(error) => return Ok(Err(error)),
        };
        let sent = saver.send(writer, entry.is_some(), now)?;
        let sent = sent.and_then(|()| {
            entry.map_or(Ok(()), |entry| saver.store.send_entry(entry, writer, now))
        });
        Ok(sent.and_then(|()| writer.commit()))
    }

    /// Gets a new writer, unless another engine has taken over. Tells whether `entry` is committed.
    fn reopen(&mut self, saver: &Saver, entry: &Entry) -> Result<log::Result<bool>> {
        self.writer = None;
        for has_fenced in [false, true] {
            if has_fenced && let Err(error) = self.writer() {
                return Ok(Err(error));
            }
            match saver.store.last_entry(has_fenced) {
                Ok(last) if last.as_ref() == Some(entry) && has_fenced => return Ok(Ok(true)),
                Ok(last) if last.as_ref() == Some(entry) || last == self.last_entry => {}
                Ok(_) => {
                    let id = &self.process.config.service_id;
                    return Err(Failure(format!(
                        "another engine with the service id '{id}' has taken over, and fenced this one"
                    )));
                }
                Err(Failure(message)) => {
                    return Ok(Err(log::Error { kind: ErrorKind::Unavailable, message }));
                }
            }
        }
        Ok(Ok(false))
    }
}
