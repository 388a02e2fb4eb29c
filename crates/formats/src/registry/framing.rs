//! The header before a payload: a zero byte, the schema's id and, for Protobuf, the path to a
//! message. What is compiled for a header is kept, so the registry is asked once.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_data::{Datum, Packer};

use super::layout::{self, Layout};
use super::wire::{self, Fault};
use super::{Registry, RegistryError, Schema};
use crate::protobuf::Choice;
use crate::{DecodeError, Decoder, EncodeError, Encoded, Encoder, Encoding, Format};

/// Junk that names ever new messages must not fill the memory.
const MAX_KEPT_READERS: usize = 1024;

pub struct Frame<'a> {
    pub id: u32,
    /// The indices of a Protobuf message, outermost first.
    pub path: Vec<usize>,
    pub payload: &'a [u8],
}

/// The schema's id and what follows it.
#[inline]
fn split_id(bytes: &[u8]) -> Result<(u32, &[u8]), Fault> {
    match bytes {
        [0, a @ ..0x80, b, c, d, rest @ ..] => Ok((u32::from_be_bytes([*a, *b, *c, *d]), rest)),
        _ => Err("the record does not start with a zero byte and a schema's id".into()),
    }
}

/// Where the schema's id ends in a record.
pub const ID_END: usize = 5;

/// The schema that a record names.
pub fn schema_of(record: &[u8], registry: &dyn Registry) -> Result<Schema, DecodeError> {
    let (id, _) = split_id(record).map_err(DecodeError::Malformed)?;
    let schema = registry.schema(id).map_err(unavailable)?;
    schema.ok_or_else(|| DecodeError::Malformed(layout::unknown_id(id)))
}

fn unavailable(error: RegistryError) -> DecodeError {
    DecodeError::Unavailable(error.to_string())
}

/// Passes each index of a message's path to `visit`, and gives the payload after it.
#[inline]
fn split_path(
    format: Format,
    mut rest: &[u8],
    mut visit: impl FnMut(usize),
) -> Result<&[u8], Fault> {
    if format == Format::Protobuf {
        let count = wire::signed(&mut rest)?;
        if !(0..=100).contains(&count) {
            return Err(format!("the path to a message cannot have {count} steps"));
        }
        for _ in 0..count {
            visit(wire::signed(&mut rest)? as usize);
        }
    }
    Ok(rest)
}

impl<'a> Frame<'a> {
    pub fn split(format: Format, bytes: &'a [u8]) -> Result<Self, Fault> {
        let (id, rest) = split_id(bytes)?;
        let mut path = Vec::new();
        let payload = split_path(format, rest, |index| path.push(index))?;
        Ok(Self { id, path, payload })
    }

    /// The layout that the payload was written in.
    pub fn layout(&self, format: Format, registry: &dyn Registry) -> Result<Layout, RegistryError> {
        let schema = layout::schema_by_id(self.id, registry)?;
        Layout::load(format, schema, Choice::Path(&self.path), registry)
    }
}

pub fn header(id: u32, layout: &Layout) -> Vec<u8> {
    let mut header = vec![0];
    header.extend(id.to_be_bytes());
    if let Layout::Protobuf(root) = layout {
        let path = if root.path == [0] { &[] } else { &root.path[..] };
        wire::put_signed(path.len() as i64, &mut header);
        path.iter().for_each(|&index| wire::put_signed(index as i64, &mut header));
    }
    header
}

/// A reader, or why no record with its header can be read.
type Compiled = Result<Box<dyn Decoder>, Fault>;

/// Reads each record with the schema that it was written with.
pub struct FramedDecoder {
    encoding: Encoding,
    wanted: Vec<usize>,
    registry: Arc<dyn Registry>,
    readers: Vec<(Box<[u8]>, Compiled)>,
    by_header: HashMap<Box<[u8]>, usize>,
    last: usize,
}

impl FramedDecoder {
    pub fn new(encoding: &Encoding, wanted: &[usize], registry: Arc<dyn Registry>) -> Self {
        Self {
            encoding: encoding.clone(),
            wanted: wanted.into(),
            registry,
            readers: Vec::new(),
            by_header: HashMap::new(),
            last: 0,
        }
    }

    /// An unknown id is not remembered, because it may be registered later.
    #[cold]
    fn compile(&mut self, header: &[u8]) -> Result<usize, DecodeError> {
        let format = self.encoding.format;
        let Frame { id, path, .. } =
            Frame::split(format, header).map_err(DecodeError::Malformed)?;
        let schema = schema_of(header, &*self.registry)?;
        let reader = match Layout::load(format, schema, Choice::Path(&path), &*self.registry) {
            Ok(layout) => layout.reader(&self.encoding, &self.wanted),
            Err(RegistryError::Refused(why)) => Err(why),
            Err(outage) => return Err(unavailable(outage)),
        };
        if self.readers.len() == MAX_KEPT_READERS {
            self.readers.clear();
            self.by_header.clear();
        }
        self.by_header.insert(header.into(), self.readers.len());
        self.readers.push((header.into(), reader.map_err(|why| format!("schema {id}: {why}"))));
        Ok(self.readers.len() - 1)
    }
}

impl Decoder for FramedDecoder {
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError> {
        let payload = split_id(bytes)
            .and_then(|(_, rest)| split_path(self.encoding.format, rest, drop))
            .map_err(DecodeError::Malformed)?;
        let header = &bytes[..bytes.len() - payload.len()];
        if self.readers.get(self.last).is_none_or(|(last, _)| **last != *header) {
            self.last = match self.by_header.get(header) {
                Some(&index) => index,
                None => self.compile(header)?,
            };
        }
        match &mut self.readers[self.last].1 {
            Ok(reader) => reader.decode(payload, out),
            Err(why) => Err(DecodeError::Malformed(why.clone())),
        }
    }
}

/// Writes with the stated schema, or with a generated one that it registers at the first row.
pub struct FramedEncoder {
    encoding: Encoding,
    registry: Arc<dyn Registry>,
    ready: Option<(Vec<u8>, Box<dyn Encoder>)>,
}

impl FramedEncoder {
    pub fn new(encoding: &Encoding, registry: Arc<dyn Registry>) -> Self {
        Self { encoding: encoding.clone(), registry, ready: None }
    }
}

impl Encoder for FramedEncoder {
    fn encode(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<Encoded, EncodeError> {
        if self.encoding.is_bare() && row[0].is_null() {
            return Ok(Encoded::Null);
        }
        let (header, writer) = match &mut self.ready {
            Some(ready) => ready,
            unready => {
                // Even a refusal is no fault of this row, which must wait until it is put right.
                let (id, layout) = layout::for_writing(&self.encoding, &*self.registry)
                    .map_err(|error| EncodeError::Unavailable(error.to_string()))?;
                unready.insert((header(id, &layout), layout.writer(self.encoding.is_bare())))
            }
        };
        out.extend_from_slice(header);
        writer.encode(row, out)
    }
}
