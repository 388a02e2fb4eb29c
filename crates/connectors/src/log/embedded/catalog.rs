//! What the log holds: the result of applying the manifest's changes in order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::log::{Error, Result, TopicInfo};

#[derive(Default)]
pub struct Catalog {
    pub topics: BTreeMap<String, Topic>,
}

pub struct Topic {
    pub definition: Definition,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Definition {
    pub id: u128,
    pub partitions: u32,
    pub replicas: u32,
    pub compact: bool,
    pub retention_ms: Option<i64>,
}

#[derive(Clone, Default)]
pub struct Partition {
    pub first: u64,
    /// In order, covering every offset from `first` to the end.
    pub segments: Vec<Segment>,
    pub horizon: Option<Horizon>,
}

/// The committed part of a file, which holds what is left of the offsets `base..end`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Segment {
    pub file: u64,
    pub bytes: u64,
    pub base: u64,
    pub end: u64,
    pub max_timestamp: i64,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Commits may append to it, while it is the last.
    Open,
    /// Set apart for compaction.
    Closed,
    Compacted,
}

/// Every tombstone below `offset` has been readable since `time`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Horizon {
    pub offset: u64,
    pub time: i64,
}

/// A change to a topic, or to one of its partitions.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Create(Definition),
    Delete,
    /// Adds a segment in place of those that begin within its offsets.
    Put(u32, Segment),
    /// Moves the first offset up to a segment's boundary.
    Purge(u32, u64),
    Horizon(u32, Horizon),
}

impl Definition {
    pub fn info(&self) -> TopicInfo {
        TopicInfo { partitions: self.partitions, replicas: self.replicas, id: self.id }
    }
}

impl Partition {
    pub fn end(&self) -> u64 {
        self.segments.last().map_or(self.first, |segment| segment.end)
    }

    /// The first segment that reaches beyond `offset`.
    pub fn segment_at(&self, offset: u64) -> Option<Segment> {
        self.segments.get(self.segments.partition_point(|segment| segment.end <= offset)).copied()
    }

    fn count_before(&self, offset: u64) -> usize {
        self.segments.partition_point(|segment| segment.base < offset)
    }
}

impl Catalog {
    pub fn topic(&self, name: &str) -> Result<&Topic> {
        self.topics.get(name).ok_or_else(|| Error::unknown_topic(name))
    }

    /// A partition that the topic with this id had, unless that topic has been deleted.
    pub fn partition(&self, name: &str, id: u128, index: u32) -> Option<&Partition> {
        let topic = self.topics.get(name).filter(|topic| topic.definition.id == id)?;
        topic.partitions.get(index as usize)
    }

    /// Applies a change and gives the files it leaves unused, or `None` if its target is missing.
    pub fn apply(&mut self, name: &str, change: Change) -> Option<Vec<u64>> {
        let mut unused = Vec::new();
        match change {
            Change::Create(definition) => {
                let partitions = vec![Partition::default(); definition.partitions as usize];
                self.topics.insert(name.to_owned(), Topic { definition, partitions });
            }
            Change::Delete => unused.extend(self.topics.remove(name)?.files()),
            Change::Put(index, new) => {
                let partition = self.partition_mut(name, index)?;
                let covered = partition.count_before(new.base)..partition.count_before(new.end);
                let replaced = partition.segments.splice(covered, [new]).map(|old| old.file);
                unused.extend(replaced.filter(|&file| file != new.file));
            }
            Change::Purge(index, first) => {
                let partition = self.partition_mut(name, index)?;
                let count = partition.count_before(first);
                unused.extend(partition.segments.drain(..count).map(|old| old.file));
                partition.first = first;
            }
            Change::Horizon(index, horizon) => {
                self.partition_mut(name, index)?.horizon = Some(horizon);
            }
        }
        Some(unused)
    }

    /// The changes that build this catalog from nothing.
    pub fn snapshot(&self) -> Vec<(&str, Change)> {
        let mut changes = Vec::new();
        for (name, topic) in &self.topics {
            let mut add = |change| changes.push((name.as_str(), change));
            add(Change::Create(topic.definition));
            for (index, partition) in (0..).zip(&topic.partitions) {
                if partition.first > 0 {
                    add(Change::Purge(index, partition.first));
                }
                if let Some(horizon) = partition.horizon {
                    add(Change::Horizon(index, horizon));
                }
                partition.segments.iter().for_each(|&segment| add(Change::Put(index, segment)));
            }
        }
        changes
    }

    fn partition_mut(&mut self, name: &str, index: u32) -> Option<&mut Partition> {
        self.topics.get_mut(name)?.partitions.get_mut(index as usize)
    }
}

impl Topic {
    pub fn files(&self) -> impl Iterator<Item = u64> {
        self.partitions.iter().flat_map(|partition| &partition.segments).map(|s| s.file)
    }
}
