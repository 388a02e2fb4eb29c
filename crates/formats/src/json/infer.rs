//! Columns from a sample of JSON records.

use freshet_data::{Field, Type};
use hashbrown::HashMap;

use super::Fault;
use super::cursor::{Cursor, Scratch};
use crate::infer::{iso_type, number_type, unique_names, widen};

/// What has been seen at one place in the records.
#[derive(Default)]
enum Seen {
    #[default]
    Nothing,
    Scalar(Type),
    Array(Box<Seen>),
    /// Each key with its rank of first appearance.
    Object(HashMap<String, (usize, Seen)>),
}

/// The fields of the objects in `sample`, which may be lines or an array, and may be cut short.
pub fn infer_fields(sample: &[u8], iso_times: bool) -> Vec<Field> {
    let mut scratch = Scratch::default();
    let mut cursor = Cursor::new(sample, &mut scratch);
    let mut seen = Seen::Nothing;
    // Only a line that is indented no further than the first record can start another.
    let mut indent = None;
    while cursor.at < sample.len() {
        while cursor.eat(b'[') || cursor.eat(b',') {}
        let start = cursor.at;
        let spaces = sample[..start].iter().rev().take_while(|byte| b" \t".contains(byte)).count();
        let is_record = cursor.peek() == b'{' && spaces <= *indent.get_or_insert(spaces) + 1;
        if is_record && cursor.skip().is_ok() {
            cursor.at = start;
            if seen.add(&mut cursor, iso_times).is_ok() {
                continue;
            }
        }
        cursor.at = memchr::memchr(b'\n', &sample[start..]).map_or(sample.len(), |at| start + at);
    }
    if let Type::Struct(fields) = seen.into_type() { fields } else { Vec::new() }
}

impl Seen {
    fn add(&mut self, cursor: &mut Cursor<'_>, iso_times: bool) -> Result<(), Fault> {
        match (&*self, cursor.peek()) {
            (Self::Nothing, b'[') => *self = Self::Array(Box::default()),
            (Self::Nothing, b'{') => *self = Self::Object(HashMap::new()),
            _ => {}
        }
        let ty = match (&mut *self, cursor.peek()) {
            (_, b'n') => return cursor.skip(),
            (Self::Array(item), b'[') => return cursor.each(b"[]", |at| item.add(at, iso_times)),
            (Self::Object(fields), b'{') => {
                return cursor.each(b"{}", |cursor| {
                    let (name, rank) = (cursor.string(|name, _| name.to_owned())?, fields.len());
                    cursor.expect(b':')?;
                    fields.entry(name).or_insert((rank, Self::Nothing)).1.add(cursor, iso_times)
                });
            }
            (_, b'"') => cursor.string(|text, _| iso_type(text).filter(|_| iso_times))?,
            (_, b't' | b'f') => cursor.skip().map(|()| Some(Type::Boolean))?,
            _ => number_type(cursor.raw()?),
        };
        let ty = ty.unwrap_or(Type::String);
        *self = Self::Scalar(match self {
            Self::Nothing => ty,
            Self::Scalar(earlier) => widen(earlier, ty),
            _ => Type::String,
        });
        Ok(())
    }

    fn into_type(self) -> Type {
        match self {
            Self::Scalar(ty) => ty,
            Self::Array(item) => Type::array(item.into_type()),
            Self::Object(fields) if !fields.is_empty() => {
                let mut fields: Vec<_> = fields.into_iter().collect();
                fields.sort_by_key(|(_, (rank, _))| *rank);
                let fields =
                    fields.into_iter().map(|(key, (_, seen))| Field::new(key, seen.into_type()));
                Type::Struct(unique_names(fields.collect(), str::to_uppercase))
            }
            _ => Type::String,
        }
    }
}
