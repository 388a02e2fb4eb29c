//! Postgres's own settings, as far as clients set or read them.

use std::collections::BTreeMap;
use std::time::Duration;

use pgwire::messages::startup::ParameterStatus;

use super::fault::{Fault, Result, state, terminable};
use super::wire::Wire;

/// The release of Postgres whose catalog and protocol clients should expect.
pub const VERSION: &str = concat!("14.0 (Freshet ", env!("CARGO_PKG_VERSION"), ")");

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// It takes any value.
    Free,
    /// It keeps its value, as results are right under any other that a client may ask for.
    Kept,
    /// It keeps its value, and can only be set to one of these spellings of it.
    OneOf(&'static [&'static str]),
}

struct Known {
    name: &'static str,
    default: &'static str,
    rule: Rule,
    /// Clients are told its value without asking.
    reported: bool,
}

const fn known(name: &'static str, default: &'static str, rule: Rule, reported: bool) -> Known {
    Known { name, default, rule, reported }
}

const FIXED: Rule = Rule::OneOf(&[]);
const KNOWN: &[Known] = &[
    known("application_name", "", Rule::Free, true),
    known("bytea_output", "hex", Rule::OneOf(&["hex"]), false),
    known("client_encoding", "UTF8", Rule::OneOf(&["utf8", "utf-8", "unicode", "sql_ascii"]), true),
    known("client_min_messages", "notice", Rule::Free, false),
    known("database", "freshet", FIXED, false),
    known("DateStyle", "ISO, MDY", Rule::Kept, true),
    known("default_transaction_isolation", "read committed", Rule::Kept, false),
    known("default_transaction_read_only", "off", Rule::Free, true),
    known("extra_float_digits", "1", Rule::Free, false),
    known("idle_in_transaction_session_timeout", "0", Rule::Kept, false),
    known("integer_datetimes", "on", FIXED, true),
    known("IntervalStyle", "postgres", Rule::Free, true),
    known("lock_timeout", "0", Rule::Free, false),
    known("max_identifier_length", "255", FIXED, false),
    known("max_index_keys", "32", FIXED, false),
    known("search_path", "\"$user\", public", Rule::Kept, false),
    known("server_encoding", "UTF8", FIXED, true),
    known("server_version", VERSION, FIXED, true),
    known("server_version_num", "140000", FIXED, false),
    known("session_authorization", "", FIXED, true),
    known("standard_conforming_strings", "on", Rule::OneOf(&["on", "true"]), true),
    known("statement_timeout", "0", Rule::Free, false),
    known("TimeZone", "UTC", Rule::Kept, true),
    known("transaction_isolation", "read committed", Rule::Kept, false),
];

pub struct Settings {
    /// One for each of [`KNOWN`].
    values: Vec<String>,
    initial: Vec<String>,
    timeout: Option<Duration>,
    unreported: bool,
}

fn index(name: &str) -> Option<usize> {
    KNOWN.iter().position(|known| known.name.eq_ignore_ascii_case(name))
}

pub fn is_known(name: &str) -> bool {
    index(name).is_some()
}

impl Settings {
    /// Those of a start-up message that Freshet does not know are ignored.
    pub fn at_startup(user: &str, given: &BTreeMap<String, String>) -> Result<Self> {
        let value = |known: &Known| match (known.name, given.get(known.name)) {
            ("session_authorization", _) => terminable(user),
            ("database", Some(database)) => terminable(database),
            _ => known.default.to_owned(),
        };
        let values = KNOWN.iter().map(value).collect();
        let mut settings = Self { values, initial: Vec::new(), timeout: None, unreported: true };
        let options = given.get("options").into_iter().flat_map(|text| text.split_whitespace());
        let options = options.filter_map(|option| {
            option.trim_start_matches("--").trim_start_matches("-c").split_once('=')
        });
        for (name, value) in given.iter().map(|(name, value)| (&**name, &**value)).chain(options) {
            if index(name).is_some_and(|index| KNOWN[index].rule != FIXED) {
                settings.set(name, Some(value))?;
            }
        }
        settings.initial = settings.values.clone();
        Ok(settings)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &str)> {
        KNOWN.iter().zip(&self.values).map(|(known, value)| (known.name, value.as_str()))
    }

    pub fn get(&self, name: &str) -> &str {
        index(name).map_or("", |index| &self.values[index])
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// With no value, goes back to the one that the connection began with.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let unknown = || Fault::new(state::UNDEFINED_OBJECT, format!("no setting is \"{name}\""));
        let index = index(name).ok_or_else(unknown)?;
        let Known { name, rule, .. } = KNOWN[index];
        let value = match (value, rule) {
            (None, _) => self.initial[index].clone(),
            (Some(value), Rule::Free) => terminable(value),
            (Some(value), Rule::OneOf(allowed))
                if !allowed.contains(&value.to_lowercase().trim_matches('\'')) =>
            {
                let message = format!("{name} can only be {}", self.values[index]);
                return Err(Fault::new(state::BAD_SETTING, message));
            }
            (Some(_), _) => return Ok(()),
        };
        if name == "statement_timeout" {
            self.timeout = Some(duration(&value)?).filter(|timeout| !timeout.is_zero());
        }
        self.values[index] = value;
        self.unreported |= KNOWN[index].reported;
        Ok(())
    }

    pub fn reset(&mut self) -> Result<()> {
        KNOWN.iter().try_for_each(|known| self.set(known.name, None))
    }

    /// Tells the client of any changes.
    pub fn report(&mut self, wire: &mut Wire) {
        if std::mem::take(&mut self.unreported) {
            for (known, value) in KNOWN.iter().zip(&self.values).filter(|(k, _)| k.reported) {
                wire.send(&ParameterStatus::new(known.name.into(), value.clone()));
            }
        }
    }
}

fn duration(text: &str) -> Result<Duration> {
    const UNITS: [(&str, f64); 6] =
        [("", 1e-3), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0), ("d", 86_400.0)];
    let read = |(unit, seconds): (&str, f64)| {
        let amount: f64 = text.strip_suffix(unit)?.trim().parse().ok()?;
        Duration::try_from_secs_f64(amount * seconds).ok()
    };
    UNITS.into_iter().find_map(read).ok_or_else(|| {
        Fault::new(state::BAD_SETTING, format!("\"{text}\" is not a duration such as 500ms or 5s"))
    })
}
