//! The ways in which rows are written to a response.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use freshet_data::{Datum, Field};
use freshet_formats::registry::{EmbeddedRegistry, Registry, register_sink};
use freshet_formats::{Encoder, Encoding, Format, JsonWriter, Spelling};
use serde_json::{Value, json};

use super::error::{NOT_ACCEPTABLE, SERVER};
use super::{ApiError, Result, entities};
use crate::{Results, Row};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// One array of `{"header": …}` and `{"row": …}`, with an element on each line.
    Wrapped,
    /// Likewise, with each row in Protobuf.
    Protobuf,
    /// The columns' names and types, then each row as an array, on lines of their own.
    Lines,
    /// The same values, in one array.
    Array,
    /// The fields, then `{"row": …}`, each a WebSocket message.
    Messages,
    /// `PRINT`'s lines, as they are.
    Text,
    /// `PRINT`'s lines, as JSON strings in WebSocket messages.
    Strings,
}

pub struct RowWriter {
    pub form: Form,
    columns: Vec<JsonWriter>,
    /// For each column, whether a deletion shows it. `None` if rows have no key, and it shows all.
    is_key: Option<Vec<bool>>,
    /// With ksqlDB's habits, the forms that cannot mark a deletion leave it out.
    like_ksqldb: bool,
    protobuf: Option<Box<dyn Encoder>>,
}

impl RowWriter {
    pub fn new(form: Form, results: &Results, like_ksqldb: bool) -> Self {
        let spelling = if like_ksqldb { Spelling::KsqlDb } else { Spelling::Readable };
        let fields = &results.fields;
        let marks = |key: &Vec<_>| (0..fields.len()).map(|column| key.contains(&column)).collect();
        Self {
            form,
            columns: fields.iter().map(|field| JsonWriter::new(&field.ty, spelling)).collect(),
            is_key: results.key.as_ref().map(marks),
            like_ksqldb,
            protobuf: None,
        }
    }

    /// What comes before the rows. An array's element is followed by its comma at once, so that a
    /// client that reads lines sees it; a pull query's last has none, so there the comma leads.
    pub fn header(&mut self, results: &Results) -> Result<String> {
        let Results { id, fields, key_marks, .. } = results;
        let texts = |text: fn(&Field) -> String| fields.iter().map(text).collect::<Vec<_>>();
        let plain = || {
            let (names, types) = (texts(|f| f.name.clone()), texts(|f| f.ty.to_string()));
            json!({"queryId": id, "columnNames": names, "columnTypes": types})
        };
        Ok(match self.form {
            Form::Wrapped | Form::Protobuf => {
                let column =
                    |(field, &is_key)| format!("{field}{}", if is_key { " KEY" } else { "" });
                let schema: Vec<_> = fields.iter().zip(key_marks).map(column).collect();
                let mut header = json!({"queryId": id, "schema": schema.join(", ")});
                if self.form == Form::Protobuf {
                    let (schema, encoder) = protobuf(fields)?;
                    (header["protoSchema"], self.protobuf) = (schema.into(), Some(encoder));
                }
                format!(
                    "[{}{}",
                    json!({"header": header}),
                    if results.is_push() { ",\n" } else { "" }
                )
            }
            Form::Lines => format!("{}\n", plain()),
            Form::Array => format!("[{}", plain()),
            Form::Messages => entities::fields(fields, &[]).to_string(),
            Form::Text | Form::Strings => String::new(),
        })
    }

    /// Appends a row, with whatever parts it from its neighbours.
    pub fn row(&mut self, row: Row<'_>, is_push: bool, out: &mut Vec<u8>) -> Result<()> {
        let is_bare = matches!(self.form, Form::Lines | Form::Array);
        if is_bare && row.deleted && self.like_ksqldb {
            return Ok(());
        }
        let (before, after) = self.separators(is_push);
        out.extend_from_slice(before.as_bytes());
        let is_key = self.is_key.as_ref().filter(|_| row.deleted);
        let shown = |(column, datum): (usize, _)| match is_key {
            Some(is_key) if !is_key[column] => Datum::Null,
            _ => datum,
        };
        let mut datums = row.datums().take(self.columns.len()).enumerate().map(shown);
        match self.form {
            Form::Text => {
                out.extend(datums.next().and_then(Datum::str).unwrap_or_default().bytes())
            }
            Form::Strings => datums.for_each(|line| self.columns[0].write(line, out)),
            // Without a key, only a mark can tell a deletion from a row.
            _ if is_bare && (!row.deleted || is_key.is_some()) => array(&self.columns, datums, out),
            _ => {
                if let Some(encoder) = &mut self.protobuf {
                    let mut message = Vec::new();
                    let encoded = encoder.encode(&datums.collect::<Vec<_>>(), &mut message);
                    encoded.map_err(|why| ApiError::new(SERVER, why.to_string()))?;
                    out.extend_from_slice(br#"{"row":{"protobufBytes":""#);
                    out.extend(BASE64.encode(message).bytes().chain([b'"']));
                } else {
                    out.extend_from_slice(br#"{"row":{"columns":"#);
                    array(&self.columns, datums, out);
                }
                out.extend_from_slice(if row.deleted { br#","tombstone":true}}"# } else { b"}}" });
            }
        }
        out.extend_from_slice(after.as_bytes());
        Ok(())
    }

    fn separators(&self, is_push: bool) -> (&'static str, &'static str) {
        match self.form {
            Form::Wrapped | Form::Protobuf if is_push => ("", ",\n"),
            Form::Wrapped | Form::Protobuf => (",\n", ""),
            Form::Lines | Form::Text => ("", "\n"),
            Form::Array => (",", ""),
            Form::Messages | Form::Strings => ("", ""),
        }
    }

    /// What ends the response.
    pub fn trailer(&self, results: &Results, end: &Result<()>) -> String {
        let is_wrapped = matches!(self.form, Form::Wrapped | Form::Protobuf);
        let last: Option<Value> = match end {
            Err(error) if is_wrapped => Some(json!({"errorMessage": error.body()})),
            Err(error) => Some(error.body()),
            Ok(()) if !is_wrapped => None,
            Ok(()) if results.reached_limit() && results.is_push() => {
                Some(json!({"finalMessage": "Limit Reached"}))
            }
            Ok(()) => results.is_push().then(|| json!({"finalMessage": "Query Completed"})),
        };
        let (before, _) = self.separators(results.is_push());
        let last = last.map(|last| format!("{before}{last}")).unwrap_or_default();
        match self.form {
            Form::Wrapped | Form::Protobuf | Form::Array => last + "]",
            _ if last.is_empty() => last,
            _ => last + "\n",
        }
    }
}

fn array<'d>(columns: &[JsonWriter], datums: impl Iterator<Item = Datum<'d>>, out: &mut Vec<u8>) {
    out.push(b'[');
    for (index, (writer, datum)) in columns.iter().zip(datums).enumerate() {
        if index > 0 {
            out.push(b',');
        }
        writer.write(datum, out);
    }
    out.push(b']');
}

/// The schema that a topic of these rows would register, and their encoder.
fn protobuf(fields: &[Field]) -> Result<(String, Box<dyn Encoder>)> {
    const SUBJECT: &str = "rows";
    let unfit = |why: &dyn ToString| ApiError::new(NOT_ACCEPTABLE, why.to_string());
    let (registry, encoding) =
        (EmbeddedRegistry::default(), Encoding::value(Format::ProtobufNoSr, fields.to_vec()));
    let registered =
        Encoding { format: Format::Protobuf, subject: Some(SUBJECT.into()), ..encoding.clone() };
    register_sink(&registered, &registry).map_err(|why| unfit(&why))?;
    let version = registry.version(SUBJECT, None).map_err(|why| unfit(&why))?;
    let encoder = freshet_formats::encoder(&encoding, None).map_err(|why| unfit(&why))?;
    Ok((version.map(|version| version.schema.text).unwrap_or_default(), encoder))
}
