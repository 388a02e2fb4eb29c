//! A client for the REST API of Confluent's Schema Registry.
//!
//! Only the registry's own error codes count as "there is no such thing": anything else that a
//! read meets, a proxy's 404 included, is an outage. No message holds a credential.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request};

use super::connection::{Connection, Endpoint};
use super::{Registry, RegistryError, Schema, Version};

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const NO_SUBJECT: u64 = 40401;
const NO_VERSION: u64 = 40402;
const NO_SCHEMA: u64 = 40403;
const SUBJECT_ALREADY_DELETED: u64 = 40404;

pub struct HttpRegistry {
    connection: Connection,
    /// The index of the endpoint that answered last.
    preferred: AtomicUsize,
    /// An id stands for one schema for good. Subjects change, and are not cached.
    schemas: Mutex<HashMap<u32, Schema>>,
}

impl HttpRegistry {
    /// Gives `None` if `ksql.schema.registry.url` is not set. `setting` looks up a setting by its
    /// full name. Nothing is sent until the registry is first used.
    pub fn from_settings(
        setting: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, RegistryError> {
        let connection = Connection::from_settings(setting).map_err(RegistryError::Refused)?;
        Ok(connection.map(|connection| Self {
            connection,
            preferred: AtomicUsize::new(0),
            schemas: Mutex::default(),
        }))
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<u32, Schema>> {
        self.schemas.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tries each endpoint once. The error codes in `absent` give `None`.
    fn call<T: DeserializeOwned>(
        &self,
        (method, path, body): (Method, &str, &str),
        absent: &[u64],
    ) -> Result<Option<T>, RegistryError> {
        let endpoints = &self.connection.endpoints;
        let first = self.preferred.load(Ordering::Relaxed);
        let mut outages = Vec::new();
        for index in (first..endpoints.len()).chain(0..first) {
            let endpoint = &endpoints[index];
            let reply = self.send(endpoint, &method, path, body);
            let reply = reply.map_err(|error| RegistryError::Unavailable(error.to_string()));
            match reply.and_then(|(status, body)| interpret(&method, status, &body, absent)) {
                Err(RegistryError::Unavailable(why)) => {
                    outages.push(format!("{method} {}{path}: {why}", endpoint.url));
                }
                answer => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return answer;
                }
            }
        }
        Err(RegistryError::Unavailable(outages.join("; ")))
    }

    fn send(
        &self,
        endpoint: &Endpoint,
        method: &Method,
        path: &str,
        body: &str,
    ) -> Result<(u16, Vec<u8>), ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", endpoint.url));
        request = request.header("Accept", CONTENT_TYPE);
        for (name, value) in &endpoint.headers {
            request = request.header(*name, value);
        }
        let agent = &self.connection.agent;
        let mut reply = match body {
            "" => agent.run(request.body(())?),
            _ => agent.run(request.header("Content-Type", CONTENT_TYPE).body(body)?),
        }?;
        Ok((reply.status().as_u16(), reply.body_mut().read_to_vec()?))
    }
}

fn interpret<T: DeserializeOwned>(
    method: &Method,
    status: u16,
    body: &[u8],
    absent: &[u64],
) -> Result<Option<T>, RegistryError> {
    if status == 200 {
        let strange = |_| RegistryError::Unavailable("the reply is not a schema registry's".into());
        return serde_json::from_slice(body).map(Some).map_err(strange);
    }
    let error: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = error["message"].as_str().unwrap_or_default();
    match status {
        404 if error["error_code"].as_u64().is_some_and(|code| absent.contains(&code)) => Ok(None),
        409 | 422 if method != Method::GET => {
            Err(RegistryError::Refused(format!("the schema registry refused: {message:.2000}")))
        }
        // What the server says of credentials may quote them.
        401 | 403 => Err(RegistryError::Unavailable(format!(
            "status {status}. Check the credentials in the 'ksql.schema.registry.' settings"
        ))),
        _ => Err(RegistryError::Unavailable(format!("status {status} {message:.200}"))),
    }
}

fn subject_path(subject: &str) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    format!("/subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

impl Registry for HttpRegistry {
    fn schema(&self, id: u32) -> Result<Option<Schema>, RegistryError> {
        if let Some(schema) = self.cache().get(&id) {
            return Ok(Some(schema.clone()));
        }
        let path = format!("/schemas/ids/{id}");
        let schema: Option<Schema> = self.call((Method::GET, &path, ""), &[NO_SCHEMA])?;
        self.cache().extend(schema.clone().map(|schema| (id, schema)));
        Ok(schema)
    }

    fn version(
        &self,
        subject: &str,
        version: Option<u32>,
    ) -> Result<Option<Version>, RegistryError> {
        #[derive(Deserialize)]
        struct Reply {
            id: u32,
            version: u32,
            #[serde(flatten)]
            schema: Schema,
        }
        // Old records may use a schema whose import has since been deleted softly.
        let which = version.map_or("latest".into(), |number| format!("{number}?deleted=true"));
        let path = format!("{}/versions/{which}", subject_path(subject));
        let reply = self.call((Method::GET, &path, ""), &[NO_SUBJECT, NO_VERSION])?;
        Ok(reply.map(|Reply { id, version, schema }| Version { id, version, schema }))
    }

    fn register(&self, subject: &str, schema: &Schema) -> Result<u32, RegistryError> {
        #[derive(Deserialize)]
        struct Reply {
            id: u32,
        }
        let body = serde_json::to_string(schema).expect("a schema is plain data");
        let path = format!("{}/versions", subject_path(subject));
        match self.call::<Reply>((Method::POST, &path, &body), &[]) {
            Ok(reply) => Ok(reply.expect("no error code means absence here").id),
            Err(RegistryError::Refused(why)) => Err(RegistryError::Refused(format!(
                "cannot register a schema for subject '{subject}': {why}"
            ))),
            Err(outage) => Err(outage),
        }
    }

    fn delete_subject(&self, subject: &str) -> Result<(), RegistryError> {
        let request = (Method::DELETE, &*subject_path(subject), "");
        self.call::<Value>(request, &[NO_SUBJECT, SUBJECT_ALREADY_DELETED]).map(drop)
    }
}
