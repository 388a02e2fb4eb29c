//! From flags and properties files to an engine's configuration.

use std::path::Path;

use freshet_engine::{Config, Secret, Topics};
use freshet_sql::Settings;
use java_properties::PropertiesIter;

use crate::args::{EngineArgs, SettingArgs};
use crate::failure::{Exit, Failure, Result};
use crate::script::read_text;
use crate::terminal;

impl EngineArgs {
    pub fn config(self) -> Result<Config> {
        let (index, processes) = (self.index.unwrap_or(0), self.peers.len().max(1));
        if index >= processes {
            let last = processes - 1;
            return Err(Failure::usage(format_args!("with these --peers, --index is 0 to {last}")));
        }
        let default = Config::default();
        Ok(Config {
            workers: self.workers.unwrap_or(default.workers),
            peers: self.peers,
            index,
            peer_secret: self.peer_secret.as_deref().map(secret).transpose()?,
            topics: self.kafka.map_or(Topics::Embedded, Topics::Kafka),
            data_dir: self.data_dir,
            checkpoints: self.checkpoints,
            memory_limit: self.memory_limit.unwrap_or(default.memory_limit),
            service_id: self.service_id.unwrap_or(default.service_id),
            settings: self.settings.settings()?,
            ..default
        })
    }
}

impl SettingArgs {
    /// No message quotes a whole entry, whose value may be a secret.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        let mut set = |origin: &str, name: &str, value: &str| {
            settings.set(name.trim(), value.trim()).map_err(|error| Failure::Error {
                exit: Exit::Usage,
                report: terminal::error(&format!("{origin}: {error}"), None, error.hint.as_deref()),
            })
        };
        if let Some(path) = &self.config {
            for (name, value) in properties(path)? {
                set(&path.to_string_lossy(), &name, &value)?;
            }
        }
        for entry in &self.set {
            let unsplit = || Failure::usage("--set takes KEY=VALUE, and one has no equals sign");
            let (name, value) = entry.split_once('=').ok_or_else(unsplit)?;
            set("--set", name, value)?;
        }
        Ok(settings)
    }
}

fn secret(path: &Path) -> Result<Secret> {
    let secret = std::fs::read(path).map_err(|error| error.to_string());
    let secret = secret.and_then(|bytes| Secret::new(&bytes));
    secret.map_err(|why| Failure::usage(format_args!("{}: {why}", path.display())))
}

fn properties(path: &Path) -> Result<Vec<(String, String)>> {
    let (text, mut entries) = (read_text(path)?, Vec::new());
    PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|name, value| entries.push((name, value)))
        .map_err(|error| Failure::usage(format_args!("{}: {error}", path.display())))?;
    Ok(entries)
}
