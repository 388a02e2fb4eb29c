//! `ASSERT`, which waits for a topic or a schema to exist, or not to.

use std::time::{Duration, Instant};

use freshet_plan::Millis;
use freshet_sql::ast::Assertion;
use freshet_sql::{Code, Setting, asserted_topic};

use super::Session;
use super::report::Report;
use crate::{Error, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);

impl Session {
    pub(super) fn assert(
        &self,
        target: &Assertion,
        exists: bool,
        timeout: Option<Millis>,
    ) -> Result<Report> {
        let timeout =
            timeout.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.unsigned_abs()));
        let start = Instant::now();
        while let Some(problem) = self.objection(target, exists)? {
            let Some(left) = timeout.checked_sub(start.elapsed()) else {
                return Err(Error::Assertion(problem));
            };
            std::thread::sleep(left.min(PAUSE));
        }
        Ok(match target {
            Assertion::Topic { name, .. } => {
                Report::TopicAsserted { topic: name.value.clone(), exists }
            }
            Assertion::Schema { subject, id } => {
                Report::SchemaAsserted { subject: subject.clone(), id: *id, exists }
            }
        })
    }

    /// Why the assertion does not hold now.
    fn objection(&self, target: &Assertion, exists: bool) -> Result<Option<String>> {
        let (what, found) = match target {
            Assertion::Topic { name, properties } => {
                let (name, wanted) = (&name.value, asserted_topic(properties)?);
                let info = self.engine.log().describe(name)?;
                if let Some(info) = info.filter(|_| exists)
                    && (wanted.partitions.is_some_and(|count| count != info.partitions)
                        || wanted.replicas.is_some_and(|count| count != info.replicas))
                {
                    let (partitions, replicas) = (info.partitions, info.replicas);
                    let shape = format!("PARTITIONS={partitions} and REPLICAS={replicas}");
                    return Ok(Some(format!("the topic '{name}' has {shape}")));
                }
                (format!("the topic '{name}'"), info.is_some())
            }
            Assertion::Schema { subject, id } => {
                let under = subject.as_ref().map(|subject| format!(" under '{subject}'"));
                let with = id.map(|id| format!(" with id {id}"));
                let what =
                    format!("a schema{}{}", with.unwrap_or_default(), under.unwrap_or_default());
                (what, self.has_schema(subject.as_deref(), *id)?)
            }
        };
        let state = if found { "exists" } else { "does not exist" };
        Ok((found != exists).then(|| format!("{what} {state}")))
    }

    fn has_schema(&self, subject: Option<&str>, id: Option<u64>) -> Result<bool> {
        let registry = self.engine.registry().ok_or_else(|| {
            freshet_sql::Error::new(Code::InvalidStatement, "there is no Schema Registry")
                .hint(format!("Give its address with --set {}=URL.", Setting::REGISTRY_URL.name))
        })?;
        let Ok(id) = id.map(u32::try_from).transpose() else { return Ok(false) };
        let Some(subject) = subject else {
            return Ok(id.map(|id| registry.schema(id)).transpose()?.flatten().is_some());
        };
        let Some(latest) = registry.version(subject, None)? else { return Ok(false) };
        let Some(id) = id else { return Ok(true) };
        for version in (1..=latest.version).rev() {
            if registry.version(subject, Some(version))?.is_some_and(|found| found.id == id) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
