//! `JSON`: one object for each record, or one bare value.

mod cursor;
mod event;
mod infer;
mod keys;
mod object;
mod plain;
mod read;
mod write;

use freshet_data::{Datum, Field, Packer, Type};
use jiter::{JiterErrorType, JsonErrorType};

use self::cursor::Cursor;
pub use self::event::Event;
pub use self::infer::infer_fields;
use self::object::ObjectReader;
use self::read::Reader;
pub use self::write::{JsonWriter, Spelling};
use crate::scalar::Rules;
use crate::{DecodeError, Decoder, EncodeError, Encoded, Encoder, Encoding};

/// Why reading stopped. A record that is not JSON at all is explained by [`explain`] instead.
type Fault = Box<str>;

pub struct JsonDecoder {
    root: Root,
    wanted: Vec<usize>,
    scratch: cursor::Scratch,
}

enum Root {
    Record(ObjectReader),
    /// The one column, if it is wanted.
    Bare(Option<(Field, Reader)>),
}

impl JsonDecoder {
    pub fn new(encoding: &Encoding, wanted: &[usize], rules: Rules) -> Self {
        let mut fields = wanted.iter().map(|&index| &encoding.fields[index]);
        let root = if encoding.is_bare() {
            Root::Bare(fields.next().map(|field| (field.clone(), Reader::new(&field.ty, rules))))
        } else {
            Root::Record(ObjectReader::columns(fields, rules))
        };
        Self { root, wanted: wanted.to_vec(), scratch: cursor::Scratch::default() }
    }
}

impl Decoder for JsonDecoder {
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError> {
        let cursor = &mut Cursor::new(bytes, &mut self.scratch);
        let read = match &mut self.root {
            Root::Record(object) => object.read(cursor, out),
            Root::Bare(Some((field, reader))) => reader.read_column(field, cursor, out),
            Root::Bare(None) => cursor.skip(),
        };
        read.and_then(|()| cursor.finish()).map_err(|fault| explain(bytes, &fault))
    }

    fn unseen(&self) -> Vec<usize> {
        let Root::Record(object) = &self.root else { return Vec::new() };
        object.unseen().map(|slot| self.wanted[slot]).collect()
    }
}

#[cold]
fn explain(bytes: &[u8], fault: &str) -> DecodeError {
    let mut jiter = jiter::Jiter::new(bytes).with_allow_inf_nan();
    DecodeError::Malformed(match jiter.next_skip().and_then(|()| jiter.finish()) {
        Ok(()) => format!("the record is JSON, but {fault}"),
        Err(_) if bytes.first() == Some(&0) => "not JSON: it starts with a zero byte, as AVRO, \
                                                 PROTOBUF and JSON_SR records do"
            .into(),
        Err(_) if bytes.starts_with(b"{\0") => {
            "not JSON in UTF-8; if it comes from a UTF-16 file, state the file's ENCODING".into()
        }
        Err(error)
            if error.error_type
                == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) =>
        {
            "the record is nested more than 200 levels deep".into()
        }
        Err(error) => format!("not JSON: {} at byte {}", error.error_type, error.index),
    })
}

/// Reads a nested value that a CSV cell holds as JSON.
pub struct CellDecoder(JsonDecoder);

impl CellDecoder {
    pub fn new(field: &Field) -> Self {
        let encoding = Encoding::key(crate::Format::Json, vec![field.clone()]);
        Self(JsonDecoder::new(&encoding, &[0], Rules::of(&encoding)))
    }

    pub fn read(&mut self, cell: &str, out: &mut Packer<'_>) -> Result<(), crate::scalar::Why> {
        let mark = out.mark();
        self.0.decode(cell.as_bytes(), out).map_err(|_| {
            out.rewind(mark);
            "it is not JSON"
        })
    }
}

pub struct JsonEncoder {
    writer: JsonWriter,
    bare: bool,
}

impl JsonEncoder {
    pub fn new(encoding: &Encoding, spelling: Spelling) -> Self {
        let bare = encoding.is_bare();
        let fields = &encoding.fields;
        let ty = if bare { fields[0].ty.clone() } else { Type::Struct(fields.clone()) };
        Self { writer: JsonWriter::new(&ty, spelling), bare }
    }
}

impl Encoder for JsonEncoder {
    fn encode(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<Encoded, EncodeError> {
        match row {
            [Datum::Null] if self.bare => return Ok(Encoded::Null),
            [value] if self.bare => self.writer.write(*value, out),
            _ => self.writer.write_row(row.iter().copied(), out),
        }
        Ok(Encoded::Written)
    }
}
