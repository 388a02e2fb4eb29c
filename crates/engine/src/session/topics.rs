//! Creates, checks and deletes the topics and schemas that statements name.

use std::time::Duration;

use freshet_connectors::log::{Cleanup, ErrorKind, TopicInfo, TopicSpec};
use freshet_formats::registry::{self, RegistryError};
use freshet_sql::{Code, Retain, TopicRequest};

use crate::{Engine, Error, Result, Topics};

/// Sees to it that the topic exists as it is asked for, with its schemas in the registry.
pub(super) fn provide(engine: &Engine, request: &TopicRequest) -> Result<()> {
    let existing = engine.log().describe(&request.name)?;
    match existing {
        Some(info) => check(engine, request, info)?,
        None if request.is_sink || request.options.partitions.is_some() => {}
        None if matches!(engine.config().topics, Topics::Kafka(_)) => {
            let hint = "Check KAFKA_TOPIC, or add PARTITIONS=… to create it.";
            let error = no_such_topic(engine, &request.name, hint)?;
            return Err(error.at(request.span).into());
        }
        None => {}
    }
    register(engine, request)?;
    if existing.is_none() {
        create(engine, request)?;
    }
    Ok(())
}

pub(super) fn no_such_topic(engine: &Engine, name: &str, hint: &str) -> Result<freshet_sql::Error> {
    let error =
        freshet_sql::Error::new(Code::UndefinedObject, format!("there is no topic '{name}'"));
    Ok(match freshet_sql::nearest(name, engine.log().list()?) {
        Some(nearest) => error.hint(format!("Did you mean '{nearest}'? {hint}")),
        None => error.hint(hint),
    })
}

fn check(engine: &Engine, request: &TopicRequest, info: TopicInfo) -> Result<()> {
    let partitions = ("PARTITIONS", request.options.partitions, info.partitions);
    let replicas = ("REPLICAS", request.options.replicas, info.replicas);
    let binding: &[_] = match engine.config().topics {
        Topics::Kafka(_) => &[partitions, replicas],
        Topics::Embedded => &[partitions],
        Topics::Given(_) => &[],
    };
    for &(property, wanted, found) in binding {
        if let Some(wanted) = wanted.filter(|wanted| *wanted != found) {
            let topic = &request.name;
            let message =
                format!("the topic '{topic}' exists with {property}={found}, not {wanted}");
            let hint = format!("Leave out {property} to use it as it is.");
            return Err(refusal(request, message).hint(hint).into());
        }
    }
    Ok(())
}

fn register(engine: &Engine, request: &TopicRequest) -> Result<()> {
    let Some(registry) = engine.registry() else { return Ok(()) };
    let register =
        if request.is_sink { registry::register_sink } else { registry::register_source };
    request.schemas.iter().try_for_each(|encoding| match register(encoding, &**registry) {
        Err(RegistryError::Refused(why)) => Err(refusal(request, why).into()),
        other => other.map_err(Error::from),
    })
}

fn create(engine: &Engine, request: &TopicRequest) -> Result<()> {
    let (log, options) = (engine.log(), request.options);
    let like = request.like.as_deref().map(|topic| log.describe(topic)).transpose()?.flatten();
    let spec = TopicSpec {
        partitions: options.partitions.or(like.map(|info| info.partitions)),
        replicas: options.replicas.or(like.map(|info| info.replicas)),
        cleanup: match request.retain {
            Retain::Recent => Cleanup::Delete,
            Retain::LatestOfKey => Cleanup::Compact,
            Retain::RecentLatestOfKey => Cleanup::CompactAndDelete,
        },
        retention: options
            .retention
            .map(|millis| u64::try_from(millis).map_or(Duration::MAX, Duration::from_millis)),
    };
    match log.create(&request.name, &spec) {
        Ok(_) => Ok(()),
        // Someone else was quicker.
        Err(error) if error.kind == ErrorKind::TopicExists => Ok(()),
        Err(error) if error.kind == ErrorKind::Invalid => {
            Err(refusal(request, error.message).into())
        }
        Err(error) => Err(error.into()),
    }
}

fn refusal(request: &TopicRequest, message: String) -> freshet_sql::Error {
    freshet_sql::Error::new(Code::InvalidProperty, message).at(request.span)
}

pub(super) fn delete(engine: &Engine, topic: &str, subjects: &[String]) -> Result<()> {
    // In a script, rows that were inserted may still be on their way to the topic.
    engine.runtime().commit()?;
    match engine.log().delete(topic) {
        Err(error) if error.kind != ErrorKind::UnknownTopic => return Err(error.into()),
        _ => {}
    }
    if let Some(registry) = engine.registry() {
        subjects.iter().try_for_each(|subject| registry.delete_subject(subject))?;
    }
    Ok(())
}
