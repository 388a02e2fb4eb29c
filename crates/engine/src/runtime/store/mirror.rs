//! The copy of the state files that outlives the machine, as parts named `FILE/PART`.
//!
//! Invariant: it has every file of the committed manifest. A topic changes within the commit's
//! transaction. A bucket gains parts before the transaction commits, and loses them after.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, OnceLock};

use freshet_connectors::log::{self, Record, Writer};

use super::bucket::{Bucket, CONNECTIONS};
use super::{Replica, Store, journal};
use crate::runtime::process::lock;
use crate::runtime::{Failure, Result};

pub const PART_BYTES: u64 = 512 << 10;

pub enum Mirror {
    Topic(String),
    Bucket(Box<Bucket>),
}

impl fmt::Display for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(topic) => write!(f, "the topic {topic}"),
            Self::Bucket(bucket) => f.write_str(&bucket.address),
        }
    }
}

/// Files, each with some of its parts.
pub type Parts = [(String, Range<u64>)];

fn each(parts: &Parts) -> impl Iterator<Item = (&str, u64)> + Send {
    parts.iter().flat_map(|(file, parts)| parts.clone().map(move |part| (file.as_str(), part)))
}

fn parse(name: &str) -> Option<(&str, u64)> {
    let (file, part) = name.split_once('/')?;
    Some((file, part.parse().ok()?))
}

/// The file and part that a record of the topic is about, if the store could have named them.
pub(super) fn part_of<'r>(record: &Record<'r>) -> Option<(&'r str, u64)> {
    let (file, part) = parse(str::from_utf8(record.key?).ok()?)?;
    let is_named = !file.is_empty() && file.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    (is_named && u32::try_from(part).is_ok()).then_some((file, part))
}

impl Store {
    pub(super) fn state_topic(&self) -> Option<&String> {
        if let Some(Mirror::Topic(topic)) = &self.mirror { Some(topic) } else { None }
    }

    pub(super) fn bucket(&self) -> Option<&Bucket> {
        if let Some(Mirror::Bucket(bucket)) = &self.mirror { Some(bucket) } else { None }
    }

    /// Before the transaction commits.
    pub fn upload(&self, parts: &Parts) -> Result<()> {
        self.each_object(parts, &|bucket, name, file, part| {
            bucket.put(name, &self.read_part(file, part)?)
        })
    }

    /// Within the transaction.
    pub fn send(
        &self,
        (new, obsolete): (&Parts, &Parts),
        writer: &mut dyn Writer,
        timestamp: i64,
    ) -> Result<log::Result<()>> {
        let Some(topic) = self.state_topic() else { return Ok(Ok(())) };
        let topic = match writer.topic(topic) {
            Ok(topic) => topic,
            Err(error) => return Ok(Err(error)),
        };
        let mut send = |file: &str, part: u64, value: Option<&[u8]>| {
            let key = format!("{file}/{part}");
            let record =
                Record { key: Some(key.as_bytes()), value, timestamp, ..Record::default() };
            writer.send(topic, 0, &record)
        };
        for (file, part) in each(new) {
            if let Err(error) = send(file, part, Some(&self.read_part(file, part)?)) {
                return Ok(Err(error));
            }
        }
        Ok(each(obsolete).try_for_each(|(file, part)| send(file, part, None)))
    }

    /// After the transaction has been committed.
    pub fn discard(&self, parts: &Parts) -> Result<()> {
        self.each_object(parts, &|bucket, name, _, _| bucket.delete(name))
    }

    /// What the bucket holds, which may include the parts of commits that did not happen.
    pub fn uploaded(&self) -> Result<Vec<(String, Range<u64>)>> {
        let Some(bucket) = self.bucket() else { return Ok(Vec::new()) };
        let names = bucket.list(self.folder()?)?;
        let parts = names.iter().filter_map(|name| parse(name));
        Ok(parts.map(|(file, part)| (file.into(), part..part.saturating_add(1))).collect())
    }

    /// Writes these files anew, from those of their parts that can be found.
    pub(super) fn fetch(&self, files: &Parts) -> Result<()> {
        files.iter().for_each(|(file, _)| drop(fs::remove_file(self.path(file))));
        let Some(topic) = self.state_topic() else {
            return self.each_object(files, &|bucket, name, file, part| {
                bucket.get(name)?.map_or(Ok(()), |bytes| self.write_part(file, part, &bytes))
            });
        };
        let wanted: HashSet<_> = each(files).collect();
        let offsets = self.log.offsets(topic).map_err(Failure::of)?[0];
        let mut written = Ok(());
        journal::read(&*self.log, topic, offsets.first..offsets.high, &mut |record| {
            let name = part_of(record);
            if let (Some((file, part)), Some(bytes), Ok(())) = (name, record.value, &written)
                && wanted.contains(&(file, part))
            {
                written = self.write_part(file, part, bytes);
            }
        })?;
        written
    }

    /// Named after the journal, so that services which share a prefix never touch each other's.
    fn folder(&self) -> Result<&str> {
        if let Some(folder) = self.folder.get() {
            return Ok(folder);
        }
        let topic = &self.journal_topic;
        let journal = self.log.describe(topic).map_err(Failure::of)?;
        let id = journal.ok_or_else(|| Failure(format!("the topic {topic} is gone")))?.id;
        Ok(self.folder.get_or_init(|| format!("{topic}-{id:032x}/")))
    }

    /// Acts on the bucket's object for each part, on several at once, until one fails.
    fn each_object(&self, parts: &Parts, act: &ObjectAction<'_>) -> Result<()> {
        let Some(bucket) = self.bucket() else { return Ok(()) };
        let (folder, left) = (self.folder()?, Mutex::new(each(parts)));
        let (next, failure) = (|| lock(&left).next(), OnceLock::new());
        std::thread::scope(|scope| {
            for _ in each(parts).take(CONNECTIONS) {
                scope.spawn(|| {
                    while let (None, Some((file, part))) = (failure.get(), next()) {
                        if let Err(error) =
                            act(bucket, &format!("{folder}{file}/{part}"), file, part)
                        {
                            failure.get_or_init(|| error);
                        }
                    }
                });
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn read_part(&self, file: &str, part: u64) -> Result<Vec<u8>> {
        let (path, start) = (self.path(file), part * PART_BYTES);
        let bytes = File::open(&path).and_then(|file| {
            let length = file.metadata()?.len().saturating_sub(start).min(PART_BYTES);
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, start).map(|()| bytes)
        });
        bytes.map_err(|error| Failure(format!("cannot read back {}: {error}", path.display())))
    }

    fn write_part(&self, file: &str, part: u64, bytes: &[u8]) -> Result<()> {
        Replica::write_part(&self.directory, (file, part), bytes)
            .map_err(|error| self.failure(error))
    }
}

/// Takes the object's name, and the file and part that it holds.
type ObjectAction<'a> = dyn Fn(&Bucket, &str, &str, u64) -> Result<()> + Sync + 'a;
