//! The registry that serves the embedded log: in memory, and saved whole after each change.
//!
//! Invariant: an id is handed out only once it is on disk, and never stands for another schema.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::{Registry, RegistryError, Schema, Version};

const FILE_NAME: &str = "schemas.json";
const FILE_VERSION: u32 = 1;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Contents {
    schemas: BTreeMap<u32, Schema>,
    /// The ids of each subject's versions, oldest first.
    subjects: BTreeMap<String, Vec<u32>>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    contents: T,
}

/// The default is empty and lives in memory only. It checks no compatibility between versions.
#[derive(Default)]
pub struct EmbeddedRegistry {
    contents: Mutex<Contents>,
    directory: Option<PathBuf>,
}

impl EmbeddedRegistry {
    /// Opens or starts the registry that is kept in `directory`, which one process uses at a time.
    pub fn open(directory: &Path) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        let path = directory.join(FILE_NAME);
        let contents = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Contents::default()),
            bytes => bytes.and_then(|bytes| parse(&bytes)),
        }
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
        Ok(Self { contents: Mutex::new(contents), directory: Some(directory.into()) })
    }

    /// Registers a schema under the given id or, with `None`, the lowest that is free.
    pub fn register_as(
        &self,
        subject: &str,
        schema: &Schema,
        id: Option<u32>,
    ) -> Result<u32, RegistryError> {
        self.change(|contents| {
            let known = || contents.schemas.iter().find(|known| known.1 == schema).map(|k| *k.0);
            let free = || (1..).find(|id| !contents.schemas.contains_key(id));
            let id = id.or_else(known).or_else(free).expect("ids outnumber schemas");
            if contents.schemas.entry(id).or_insert_with(|| schema.clone()) != schema {
                return Err(RegistryError::Refused(format!("another schema has the id {id}")));
            }
            let versions = contents.subjects.entry(subject.into()).or_default();
            if !versions.contains(&id) {
                versions.push(id);
            }
            Ok(id)
        })
    }

    /// Registers a test's import, and gives its version. Its id is counted down from the highest,
    /// so that the topics' own schemas keep theirs.
    pub(super) fn register_import(
        &self,
        name: &str,
        schema: &Schema,
    ) -> Result<u32, RegistryError> {
        let id = {
            let schemas = &self.lock().schemas;
            let fits = |id: &u32| schemas.get(id).is_none_or(|known| known == schema);
            (1..=i32::MAX as u32).rev().find(fits)
        };
        let id = self.register_as(name, schema, id)?;
        Ok(self.lock().subjects[name].iter().take_while(|own| **own != id).count() as u32 + 1)
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<R>(
        &self,
        edit: impl FnOnce(&mut Contents) -> Result<R, RegistryError>,
    ) -> Result<R, RegistryError> {
        let mut contents = self.lock();
        let mut edited = contents.clone();
        let result = edit(&mut edited)?;
        if let Some(directory) = self.directory.as_ref().filter(|_| edited != *contents) {
            save(directory, &edited).map_err(|error| {
                let path = directory.join(FILE_NAME);
                RegistryError::Unavailable(format!("cannot write {}: {error}", path.display()))
            })?;
        }
        *contents = edited;
        Ok(result)
    }
}

fn parse(bytes: &[u8]) -> io::Result<Contents> {
    let stored: Stored<serde_json::Value> = serde_json::from_slice(bytes)?;
    if stored.version != FILE_VERSION {
        let found = stored.version;
        return Err(io::Error::other(format!(
            "the file has version {found}, and this Freshet reads version {FILE_VERSION}"
        )));
    }
    Ok(serde_json::from_value(stored.contents)?)
}

fn save(directory: &Path, contents: &Contents) -> io::Result<()> {
    let path = directory.join(FILE_NAME);
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&serde_json::to_vec_pretty(&Stored { version: FILE_VERSION, contents })?)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    File::open(directory)?.sync_all()
}

impl Registry for EmbeddedRegistry {
    fn schema(&self, id: u32) -> Result<Option<Schema>, RegistryError> {
        Ok(self.lock().schemas.get(&id).cloned())
    }

    fn version(
        &self,
        subject: &str,
        version: Option<u32>,
    ) -> Result<Option<Version>, RegistryError> {
        let contents = self.lock();
        Ok(contents.subjects.get(subject).and_then(|ids| {
            let version = version.unwrap_or(ids.len() as u32);
            let id = *ids.get(version.checked_sub(1)? as usize)?;
            Some(Version { id, version, schema: contents.schemas.get(&id)?.clone() })
        }))
    }

    fn register(&self, subject: &str, schema: &Schema) -> Result<u32, RegistryError> {
        self.register_as(subject, schema, None)
    }

    fn delete_subject(&self, subject: &str) -> Result<(), RegistryError> {
        self.change(|contents| {
            contents.subjects.remove(subject);
            Ok(())
        })
    }
}
