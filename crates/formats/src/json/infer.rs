//! Columns from a sample of JSON records.

use freshet_data::{Field, Type};
use hashbrown::HashMap;

use super::Fault;
use super::cursor::{Cursor, Scratch};
use crate::FormatError;
use crate::infer::{iso_type, number_type, unique_names, widen};

/// What has been seen at one place in the records.
#[derive(Default)]
enum Seen {
    #[default]
    Nothing,
    Scalar(Type),
    Array(Box<Seen>),
    Object {
        /// Each key with its rank of first appearance.
        fields: HashMap<String, (usize, Seen)>,
        /// The most keys that one object has had.
        widest: usize,
    },
}

/// Keys are data, and not names, if there are more than this, and no object has a tenth of them.
const MOST_SPARSE_KEYS: usize = 200;

/// The fields of the objects in `sample`, which may be lines or an array, and may be cut short.
pub fn infer_fields(sample: &[u8], iso_times: bool) -> Result<Vec<Field>, FormatError> {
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
    match seen.into_type() {
        Type::Struct(fields) => Ok(fields),
        Type::Map(..) => {
            Err(FormatError("its records share few keys, so list the columns that you need".into()))
        }
        _ => Ok(Vec::new()),
    }
}

impl Seen {
    fn add(&mut self, cursor: &mut Cursor<'_>, iso_times: bool) -> Result<(), Fault> {
        match (&*self, cursor.peek()) {
            (Self::Nothing, b'[') => *self = Self::Array(Box::default()),
            (Self::Nothing, b'{') => *self = Self::Object { fields: HashMap::new(), widest: 0 },
            _ => {}
        }
        let ty = match (&mut *self, cursor.peek()) {
            (_, b'n') => return cursor.skip(),
            (Self::Array(item), b'[') => return cursor.each(b"[]", |at| item.add(at, iso_times)),
            (Self::Object { fields, widest }, b'{') => {
                let mut width = 0;
                return cursor.each(b"{}", |cursor| {
                    width += 1;
                    *widest = width.max(*widest);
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
            Self::Object { fields, widest } if fields.len() > MOST_SPARSE_KEYS.max(10 * widest) => {
                let values = fields.into_values().map(|(_, seen)| seen);
                let types =
                    values.filter(|seen| !matches!(seen, Self::Nothing)).map(Self::into_type);
                let value = types.reduce(|all, ty| widen(&all, ty)).unwrap_or(Type::String);
                Type::Map(Box::new(Type::String), Box::new(value))
            }
            Self::Object { fields, .. } if !fields.is_empty() => {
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
