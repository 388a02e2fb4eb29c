//! What each process of a cluster holds, and reading from them all at one commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_dataflow::{Chunk, Fault, Read, View};

use super::Coordinator;
use crate::runtime::process::{Process, lock};
use crate::runtime::protocol::{Command, Report};
use crate::runtime::{Result, Share};

/// A table at one commit.
#[derive(Default)]
pub struct Gathered {
    /// This process's parts; `None` if the table is not kept yet.
    pub own: Option<Arc<[View]>>,
    /// What a read of the other processes' parts has given.
    pub rows: Vec<Chunk>,
    pub faults: Vec<Fault>,
}

impl Gathered {
    pub fn own(process: &Process, reads: &[&Read]) -> Vec<Self> {
        let views = lock(&process.views);
        let own =
            |read: &&Read| Self { own: views.get(&read.relation).cloned(), ..Self::default() };
        reads.iter().map(own).collect()
    }
}

impl Coordinator {
    /// Commands keep their order, so each process reads after the same [`Command::Show`].
    pub fn gather(&mut self, reads: Vec<Read>, now: i64) -> Result<Vec<Gathered>> {
        let mut tables = Gathered::own(&self.process, &Vec::from_iter(&reads));
        for report in self.ask(Command::Read { reads, now }, self.process.processes() - 1)? {
            let Report::Rows(results) = report else { continue };
            for (table, (rows, faults)) in tables.iter_mut().zip(results) {
                table.rows.push(rows);
                table.faults.extend(faults);
            }
        }
        Ok(tables)
    }

    /// One for each process.
    pub fn shares(&self) -> Vec<Share> {
        let workers = self.process.config.workers;
        let share = |index: usize| {
            let own = &self.loads[index * workers..][..workers];
            let (mut partitions, mut lag) = (BTreeMap::<_, BTreeSet<_>>::new(), 0);
            for cursor in self.cursors.values().filter(|cursor| cursor.is_active()) {
                let Some(topic) = cursor.relation.topic() else { continue };
                for (number, partition) in (0..).zip(&cursor.partitions) {
                    if self.process.reader_of(cursor.relation.id, number) / workers == index {
                        partitions.entry(topic.to_owned()).or_default().insert(number);
                        lag += partition.left();
                    }
                }
            }
            let state_bytes = own.iter().map(|load| load.state_bytes).sum();
            Share { partitions, lag, state_bytes, received: own[0].received }
        };
        (0..self.process.processes()).map(share).collect()
    }
}
