//! Serde types as SQL values. A struct's fields are packed in order, without their names.

mod read;
mod shape;
mod write;

use freshet_data::{Datum, Field, Packer, Type, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use shape::Shape;

use crate::{Error, Result};

/// A type that can be a key, a value or an aggregate's state. See [Types](crate#types).
pub trait Data: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Data for T {}

#[inline]
pub(crate) fn read<T: Data>(datum: Datum<'_>) -> Result<T> {
    T::deserialize(read::Reader(datum))
}

pub(crate) fn write(value: &impl Serialize, ty: &Type, out: &mut Packer<'_>) -> Result<()> {
    value.serialize(write::Writer { ty, out })
}

impl Shape {
    /// The values of the columns that hold `value`, which are its fields if it is `spread`.
    pub(crate) fn columns(&self, value: &impl Serialize, spread: bool) -> Result<Vec<Value>> {
        let mut written = Ok(());
        let whole = Value::build(|out| written = write(value, &self.ty, out));
        written?;
        Ok(match whole.datum() {
            Datum::List(fields) if spread => fields.iter().map(Value::from).collect(),
            _ => vec![whole],
        })
    }

    /// Reads a row, whose columns are a struct's fields by name, or else the one value.
    pub(crate) fn read_row<T: Data>(&self, columns: &[Field], row: &[Datum<'_>]) -> Result<T> {
        let places = self.places(columns)?;
        match (self.fields(), &places[..]) {
            (_, []) => read(Datum::Null),
            (None, &[only]) => read(row[only]),
            _ => read_fields(places.iter().map(|&place| row[place])),
        }
    }

    /// Which of `columns` holds each field, or the whole value.
    pub(crate) fn places(&self, columns: &[Field]) -> Result<Vec<usize>> {
        let place = |field: &Field| {
            let holds = |column: &Field| is_alike(column, field);
            let missing = || Error::new(format_args!("there is no column like {field}"));
            columns.iter().position(holds).ok_or_else(missing)
        };
        match (self.fields(), columns) {
            _ if self.is_unit => Ok(Vec::new()),
            (Some(fields), _) => fields.iter().map(place).collect(),
            (None, [only]) if is_like(&only.ty, &self.ty) => Ok(vec![0]),
            _ => Err(Error::new(format_args!("expected one column of type {}", self.ty))),
        }
    }
}

#[inline]
pub(crate) fn read_fields<'a, T: Data>(fields: impl Iterator<Item = Datum<'a>>) -> Result<T> {
    T::deserialize(read::Fields(fields))
}

fn is_alike(a: &Field, b: &Field) -> bool {
    a.name.eq_ignore_ascii_case(&b.name) && is_like(&a.ty, &b.ty)
}

/// Whether values of the two types are packed alike.
fn is_like(a: &Type, b: &Type) -> bool {
    let is_integer = |ty: &Type| matches!(ty, Type::Int | Type::BigInt) || ty.is_temporal();
    match (a, b) {
        (Type::Array(a), Type::Array(b)) | (Type::Map(_, a), Type::Map(_, b)) => is_like(a, b),
        (Type::Struct(a), Type::Struct(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(a, b))
        }
        _ => a == b || is_integer(a) && is_integer(b),
    }
}

/// The type as SQL would spell it without quotes.
pub(crate) fn upper_case(ty: &Type) -> Type {
    match ty {
        Type::Array(item) => Type::array(upper_case(item)),
        Type::Map(key, value) => Type::map(upper_case(key), upper_case(value)),
        Type::Struct(fields) => Type::Struct(
            fields.iter().map(|f| Field::new(f.name.to_uppercase(), upper_case(&f.ty))).collect(),
        ),
        other => other.clone(),
    }
}
