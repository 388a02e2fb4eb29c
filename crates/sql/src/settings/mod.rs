//! The values of settings, as `SET` and the command line leave them.

mod declared;

use std::collections::BTreeMap;
use std::fmt;

use freshet_plan::Start;

pub use declared::{Accepts, Scope, Setting};
use declared::{PASSED_ON, ignored_names};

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
    /// `None` for a name that is accepted without effect.
    pub declaration: Option<&'static Setting>,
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

    /// Takes back the value that `base` has for the name, or else its default.
    pub fn unset(&mut self, name: &str, base: &Settings) -> Result<(), Error> {
        let (name, _) = resolve(name)?;
        match base.values.get(&name) {
            Some(value) => self.values.insert(name, value.clone()),
            None => self.values.remove(&name),
        };
        Ok(())
    }

    /// The declaration behind a name; `None` if the name is accepted without effect.
    pub fn declaration(name: &str) -> Result<Option<&'static Setting>, Error> {
        Ok(resolve(name)?.1)
    }

    pub fn text(&self, setting: &Setting) -> Option<&str> {
        self.values.get(setting.name).map(String::as_str).or(setting.default)
    }

    pub fn flag(&self, setting: &Setting) -> Option<bool> {
        self.text(setting)?.parse().ok()
    }

    pub fn count(&self, setting: &Setting) -> Option<u64> {
        self.text(setting)?.parse().ok()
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
                let set = self.values.get(name).map(String::as_str);
                let value = set.or(declaration.and_then(|setting| setting.default));
                ShownSetting {
                    name: name.to_owned(),
                    value: value.map(|value| shown_value(name, value).to_owned()),
                    is_default: set.is_none(),
                    declaration,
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
    if declaration.is_some() || ignored_names().any(covers) {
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

fn shown_value<'a>(name: &str, value: &'a str) -> &'a str {
    const SECRET_WORDS: &[&str] = &["password", "secret", "token", "user.info", "jaas", "ssl.key"];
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
        settings.unset("auto.offset.reset", &Settings::default()).unwrap();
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
