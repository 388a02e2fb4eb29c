//! Rows and errors, as the page reads them.

use freshet_data::{Datum, Field, Type};
use freshet_formats::{JsonWriter, Spelling};
use serde_json::{Value, json};

use crate::Error;

/// The first rows of a result. Each cell is null or a string, since JavaScript would round numbers.
pub struct Grid {
    columns: Value,
    writers: Vec<JsonWriter>,
    rows: Vec<u8>,
    cell: Vec<u8>,
    rows_left: usize,
    most_bytes: usize,
}

impl Grid {
    pub fn new(fields: &[Field], most_rows: usize, most_bytes: usize) -> Self {
        let writer = |field: &Field| JsonWriter::new(&field.ty, Spelling::Readable);
        Self {
            columns: fields.iter().map(column).collect(),
            writers: fields.iter().map(writer).collect(),
            rows: Vec::new(),
            cell: Vec::new(),
            rows_left: most_rows,
            most_bytes,
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows_left == 0 || self.rows.len() >= self.most_bytes
    }

    /// Does nothing once the grid is full.
    pub fn push<'d>(&mut self, row: impl Iterator<Item = Datum<'d>>) {
        if self.is_full() {
            return;
        }
        self.rows_left -= 1;
        self.rows.extend_from_slice(if self.rows.is_empty() { b"[" } else { b",[" });
        for (index, (writer, datum)) in self.writers.iter().zip(row).enumerate() {
            self.rows.extend((index > 0).then_some(b','));
            self.cell.clear();
            writer.write(datum, &mut self.cell);
            if self.cell.starts_with(b"\"") || self.cell == b"null" {
                self.rows.extend_from_slice(&self.cell);
            } else {
                let text = String::from_utf8_lossy(&self.cell);
                serde_json::to_writer(&mut self.rows, &text).expect("a Vec takes any write");
            }
        }
        self.rows.push(b']');
    }

    /// `total` counts all of the result's rows. It is `None` if there are more, but uncounted.
    pub fn finish(self, total: Option<u64>, fault: Option<&str>) -> String {
        let (columns, rows) = (self.columns, String::from_utf8_lossy(&self.rows));
        let (total, fault) = (json!(total), json!(fault));
        format!(r#"{{"columns":{columns},"rows":[{rows}],"total":{total},"fault":{fault}}}"#)
    }
}

pub fn column(field: &Field) -> Value {
    let is_bound = matches!(&*field.name, "WINDOWSTART" | "WINDOWEND" | "ROWTIME");
    let kind = match field.ty {
        Type::BigInt if is_bound => "millis",
        Type::Int | Type::BigInt | Type::Double | Type::Decimal { .. } | Type::AnyDecimal => {
            "number"
        }
        Type::Date | Type::Timestamp => "time",
        Type::String | Type::Bytes | Type::Time => "text",
        _ => "json",
    };
    json!({"name": field.name, "type": field.ty.to_string(), "kind": kind})
}

/// Its place in `script` is counted as JavaScript counts, in UTF-16 units.
pub fn failure(error: &Error, script: &str) -> Value {
    let (span, hint) = match error {
        Error::Engine(freshet_engine::Error::Refused(why)) => (why.span, why.hint.as_deref()),
        _ => (None, None),
    };
    let units = |bytes| Some(script.get(..bytes)?.encode_utf16().count());
    let place = span.and_then(|span| units(span.start).zip(units(span.end)));
    json!({"error": {"message": error.to_string(), "hint": hint, "place": place}})
}
