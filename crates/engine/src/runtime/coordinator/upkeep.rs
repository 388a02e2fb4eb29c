//! What an engine that follows its inputs does now and then. The log is asked on another thread.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Coordinator, Event};
use crate::runtime::Failure;

/// How often topics are asked whether they have gained partitions.
const INTERVAL: Duration = Duration::from_secs(10);
/// How often patterns are matched again, to find new files.
const FILES_INTERVAL: Duration = Duration::from_secs(1);
/// The log applies its retention on every so many rounds.
const RETENTION_ROUNDS: u64 = 6;

pub struct Upkeep {
    due: Instant,
    files_due: Instant,
    rounds: u64,
    thread: Option<JoinHandle<()>>,
}

impl Upkeep {
    pub fn new() -> Self {
        Self { due: Instant::now() + INTERVAL, files_due: Instant::now(), rounds: 0, thread: None }
    }
}

impl Coordinator {
    /// Tells how long it is until the next round.
    pub(super) fn keep_up(&mut self) -> Option<Duration> {
        let now = Instant::now();
        // Epochs tick while a growing file is read, so this needs no timer of its own.
        if now >= self.upkeep.files_due && self.process.is_following() {
            self.upkeep.files_due = now + FILES_INTERVAL;
            let cursors: Vec<_> = self.cursors.keys().copied().collect();
            cursors.into_iter().for_each(|id| self.add_new_files(id));
        }
        let upkeep = &mut self.upkeep;
        if now >= upkeep.due && self.process.is_following() {
            upkeep.due = now + INTERVAL;
            if upkeep.thread.as_ref().is_none_or(JoinHandle::is_finished) {
                self.start_upkeep();
            }
        }
        self.process.is_following().then(|| self.upkeep.due - now)
    }

    fn start_upkeep(&mut self) {
        self.upkeep.rounds += 1;
        let applies_retention = self.upkeep.rounds.is_multiple_of(RETENTION_ROUNDS);
        let topics = self.cursors.iter().filter_map(|(&id, cursor)| {
            Some((id, cursor.relation.topic()?.to_owned(), cursor.partitions.len()))
        });
        let (topics, process): (Vec<_>, _) = (topics.collect(), Arc::clone(&self.process));
        self.upkeep.thread = Some(std::thread::spawn(move || {
            for (id, topic, partitions) in topics {
                // A topic that cannot be asked now is asked again in the next round.
                if matches!(process.config.log.describe(&topic), Ok(Some(info)) if info.partitions as usize > partitions)
                {
                    process.tell_coordinator(Event::Call(Box::new(move |coordinator| {
                        drop(
                            coordinator
                                .cursors
                                .contains_key(&id)
                                .then(|| coordinator.refresh_ends(id)),
                        );
                    })));
                }
            }
            if applies_retention && let Err(error) = process.config.log.maintain(process.now()) {
                process.fail(Failure::of(error));
            }
        }));
    }
}
