//! The values of settings, as `SET` and the command line leave them.

mod declared;

use std::collections::BTreeMap;
use std::fmt;

use freshet_expr::Semantics;
use freshet_plan::Start;

pub use declared::{Accepts, Scope, Setting};
use declared::{PASSED_ON, ignored_names, is_for_kafka};

use crate::{Code, Error};

const HIDDEN: &str = "[hidden]";

/// Every value in here has been checked against its declaration.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Settings {
    values: BTreeMap<String, String>,
}

/// A line of `SHOW PROPERTIES`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownSetting {
    pub name: String,
    /// Never a secret.
    pub value: Option<String>,
    pub is_default: bool,
    pub scope: Scope,
    pub doc: &'static str,
}

impl Settings {
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let (name, declaration) = resolve(name)?;
        let value = match declaration {
            Some(setting) => setting.check(value)?,
            None => value.to_owned(),
        };
        self.values.insert(name, value);
        Ok(())
    }

    pub fn unset(&mut self, name: &str) -> Result<(), Error> {
        self.values.remove(&resolve(name)?.0);
        Ok(())
    }

    /// These settings, with `overrides` in place of those that it has a value for.
    pub fn with(&self, overrides: &Self) -> Self {
        let values = self.values.iter().chain(&overrides.values);
        Self { values: values.map(|(name, value)| (name.clone(), value.clone())).collect() }
    }

    /// Refuses to change how an engine that started with these settings reaches other services.
    pub fn check_changeable(&self, name: &str, value: &str) -> Result<(), Error> {
        let (name, declaration) = resolve(name)?;
        let fixed =
            is_for_kafka(&name) || declaration.is_some_and(|s| s.scope == Scope::Connection);
        if fixed && self.values.get(&name).is_none_or(|present| present != value) {
            let message = format!("'{name}' cannot change once the engine has started");
            return Err(Error::new(Code::InvalidProperty, message)
                .hint("Give it with --set or in the file that --config names."));
        }
        Ok(())
    }

    /// The settings that go to Kafka's client.
    pub fn kafka_client(&self) -> Vec<(String, String)> {
        let timeout = Setting::TRANSACTION_TIMEOUT.name;
        let timeout = self.named(timeout).map(|ms| (format!("producer.{timeout}"), ms.to_owned()));
        let security = self.values.clone().into_iter().filter(|(name, _)| is_for_kafka(name));
        security.chain(timeout).collect()
    }

    /// The value that was set under a name, which has none of ksqlDB's optional prefixes.
    pub fn named(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn text(&self, setting: &Setting) -> Option<&str> {
        self.named(setting.name).or(setting.default)
    }

    pub fn flag(&self, setting: &Setting) -> Option<bool> {
        self.text(setting)?.parse().ok()
    }

    pub fn count(&self, setting: &Setting) -> Option<u64> {
        self.text(setting)?.parse().ok()
    }

    pub fn semantics(&self) -> Semantics {
        if self.ksqldb_semantics() { Semantics::Ksqldb } else { Semantics::Standard }
    }

    /// Whether queries keep ksqlDB's habits.
    pub fn ksqldb_semantics(&self) -> bool {
        self.text(&Setting::SEMANTICS) == Some("ksqldb")
    }

    /// Where a new query begins to read streams.
    pub fn start(&self) -> Start {
        match self.text(&Setting::OFFSET_RESET) {
            Some("latest") => Start::Latest,
            _ => Start::Earliest,
        }
    }

    /// All declared settings, then the others that have been set.
    pub fn shown(&self) -> Vec<ShownSetting> {
        let declared = Setting::ALL.iter().map(|setting| (setting.name, Some(setting)));
        let others = self.values.keys().map(|name| (name.as_str(), None));
        let others = others.filter(|(name, _)| Setting::ALL.iter().all(|s| s.name != *name));
        declared
            .chain(others)
            .map(|(name, declaration)| {
                let set = self.named(name);
                let value = set.or(declaration.and_then(|setting| setting.default));
                let (scope, doc) = match declaration {
                    Some(setting) => (setting.scope, setting.doc),
                    None if is_for_kafka(name) => (Scope::Connection, "Goes to Kafka's client."),
                    None => (Scope::Statement, "Has no effect."),
                };
                ShownSetting {
                    name: name.to_owned(),
                    value: value.map(|value| shown_value(name, value).to_owned()),
                    is_default: set.is_none(),
                    scope,
                    doc,
                }
            })
            .collect()
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.values.iter().map(|(name, value)| (name, shown_value(name, value)));
        f.debug_map().entries(entries).finish()
    }
}

impl Setting {
    /// The value in its usual spelling.
    fn check(&self, value: &str) -> Result<String, Error> {
        let word = value.trim();
        let one_of = |words: &[&str]| {
            let found = words.iter().find(|known| known.eq_ignore_ascii_case(word));
            found.map(|known| (*known).to_owned()).ok_or(format!("one of {}", words.join(", ")))
        };
        let checked = match self.accepts {
            Accepts::Text => Ok(value.to_owned()),
            Accepts::Boolean => one_of(&["true", "false"]),
            Accepts::OneOf(words) => one_of(words),
            Accepts::Count => match word.parse::<u64>() {
                Ok(count) => Ok(count.to_string()),
                Err(_) => Err("a whole number, 0 or more".to_owned()),
            },
        };
        checked.map_err(|wanted| {
            let message = format!("'{value}' is not a value of the setting '{}'", self.name);
            Error::new(Code::InvalidProperty, message).hint(format!("Use {wanted}."))
        })
    }
}

/// A name without the prefixes that ksqlDB allows, and its declaration if it has an effect.
fn resolve(given: &str) -> Result<(String, Option<&'static Setting>), Error> {
    let lower = given.trim().to_ascii_lowercase();
    let name =
        PASSED_ON.iter().fold(&*lower, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
    let declaration = Setting::ALL.iter().find(|setting| setting.name == name);
    let covers = |known: &str| known == name || known.ends_with('.') && name.starts_with(known);
    if declaration.is_some() || is_for_kafka(name) || ignored_names().any(covers) {
        return Ok((name.to_owned(), declaration));
    }
    let known = Setting::ALL.iter().map(|setting| setting.name).chain(ignored_names());
    let error = Error::new(Code::InvalidProperty, format!("there is no setting '{given}'"));
    Err(match name {
        "bootstrap.servers" => error.hint("Give Kafka's address with --kafka."),
        "ksql.service.id" => error.hint("Give the service id with --service-id."),
        _ => error.hint("SHOW PROPERTIES lists the settings.").did_you_mean(name, known),
    })
}

/// The value of a setting or a variable, unless it may be a secret.
pub fn shown_value<'a>(name: &str, value: &'a str) -> &'a str {
    const SECRET_WORDS: &[&str] =
        &["password", "secret", "token", "user.info", "jaas", "ssl.key", "oauth"];
    let name = name.to_ascii_lowercase();
    let address_with_credentials = value.contains("://") && value.contains('@');
    let secret = address_with_credentials || SECRET_WORDS.iter().any(|word| name.contains(word));
    if secret { HIDDEN } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_valid_values() {
        for setting in Setting::ALL {
            if let Some(default) = setting.default {
                assert_eq!(setting.check(default).unwrap(), default, "{}", setting.name);
            }
        }
    }

    #[test]
    fn a_prefixed_name_is_the_same_setting() {
        let mut settings = Settings::default();
        settings.set("ksql.streams.consumer.auto.offset.reset", "LATEST").unwrap();
        assert_eq!(settings.start(), Start::Latest);
        settings.unset("auto.offset.reset").unwrap();
        assert_eq!(settings.start(), Start::Earliest);
    }

    #[test]
    fn tuning_is_accepted_and_mistakes_are_not() {
        let mut settings = Settings::default();
        settings.set("ksql.streams.cache.max.bytes.buffering", "0").unwrap();
        settings.set("ksql.query.pull.table.scan.enabled", "true").unwrap();
        assert!(settings.set("freshet.semantics", "flink").is_err());
        let error = settings.set("freshet.semantic", "ksqldb").unwrap_err();
        assert!(error.hint.unwrap().contains("freshet.semantics"));
    }

    #[test]
    fn secrets_are_not_shown() {
        let mut settings = Settings::default();
        settings.set(Setting::REGISTRY_USER_INFO.name, "me:hunter2").unwrap();
        settings.set(Setting::REGISTRY_URL.name, "https://me:hunter2@registry.test").unwrap();
        settings.set("ksql.connect.basic.auth.password", "hunter2").unwrap();
        assert!(!format!("{settings:?} {:?}", settings.shown()).contains("hunter2"));
    }
}
