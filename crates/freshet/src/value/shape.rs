//! Finds a Rust type's SQL type from what its `Deserialize` asks for.
//!
//! Each probe walks one path into the type and stops at its end, so no value is ever made, and a
//! type that validates its input is no obstacle.

use std::cell::RefCell;

use freshet_data::{Field, Type};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::{Data, Error, Result};

const MAX_DEPTH: usize = 32;

#[derive(Clone, PartialEq)]
pub(crate) struct Shape {
    pub ty: Type,
    pub is_unit: bool,
    is_optional: bool,
}

impl Shape {
    pub const UNIT: Self = Self { ty: Type::Bytes, is_unit: true, is_optional: false };

    pub fn of<T: Data>() -> Result<Self> {
        Self::at::<T>(&[]).map_err(|why| {
            Error::new(format_args!("{} has no SQL type: {why}", std::any::type_name::<T>()))
        })
    }

    /// The fields, if every value is a struct.
    pub fn fields(&self) -> Option<&[Field]> {
        match &self.ty {
            Type::Struct(fields) if !self.is_optional => Some(fields),
            _ => None,
        }
    }

    /// A struct is not spread where one of `columns`, and no other, holds it whole.
    pub fn held_in(self, columns: &[Field]) -> Self {
        let is_whole = matches!(columns, [only] if super::is_like(&only.ty, &self.ty));
        Self { is_optional: self.is_optional || is_whole, ..self }
    }

    fn at<T: Data>(path: &[usize]) -> Result<Self> {
        if path.len() > MAX_DEPTH {
            return Err(Error::new("it contains itself"));
        }
        let (found, is_optional) = Probe::run::<T>(path, false);
        let inner = |index: usize| Ok(Self::at::<T>(&[path, &[index]].concat())?.ty);
        let ty = match found? {
            Found::Unit => return Ok(Self::UNIT),
            Found::Scalar(ty) => ty,
            Found::Array => Type::array(inner(0)?),
            Found::Map => Type::map(Type::String, inner(0)?),
            Found::Struct(names) => {
                let fields = (0..).zip(names).map(|(at, name)| Ok(Field::new(*name, inner(at)?)));
                let ty = Type::Struct(fields.collect::<Result<_>>()?);
                if has_alias::<T>(path, names) {
                    return Err(Error::new("one of its fields has an alias"));
                }
                ty
            }
        };
        Ok(Self { ty, is_unit: false, is_optional })
    }
}

/// Aliases are listed among a struct's names, so it then has no field with the last name's
/// number. A `Deserialize` that is written by hand may take no numbers at all.
fn has_alias<T: Data>(path: &[usize], names: Names) -> bool {
    names.len().checked_sub(1).is_some_and(|last| {
        let (found, _) = Probe::run::<T>(&[path, &[last]].concat(), true);
        found.is_err_and(|why| !why.to_string().starts_with("invalid type"))
    })
}

enum Found {
    Unit,
    Scalar(Type),
    Array,
    Map,
    Struct(&'static [&'static str]),
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [usize],
    /// The last field on the path is asked for by its number, and not by its name.
    ends_by_number: bool,
    /// What is at the end of the path, and whether it is optional.
    seen: &'a RefCell<(Option<Found>, bool)>,
}

impl Probe<'_> {
    fn run<T: Data>(path: &[usize], ends_by_number: bool) -> (Result<Found>, bool) {
        let seen = RefCell::new((None, false));
        let stopped = T::deserialize(Probe { path, ends_by_number, seen: &seen }).err();
        let (found, is_optional) = seen.into_inner();
        let why = || stopped.unwrap_or_else(|| Error::new("it reads nothing"));
        (found.ok_or_else(why), is_optional)
    }

    fn stop<T>(self, found: Found) -> Result<T> {
        self.seen.borrow_mut().0 = Some(found);
        Err(Error::new("found"))
    }

    fn step(self) -> Option<(usize, Self)> {
        let (index, path) = self.path.split_first()?;
        Some((*index, Self { path, ..self }))
    }
}

impl IntoDeserializer<'_, Error> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! scalars {
    ($($ty:ident: $($method:ident)*,)*) => {$($(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
            self.stop(Found::Scalar(Type::$ty))
        }
    )*)*};
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    scalars! {
        Boolean: deserialize_bool,
        Int: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_u8 deserialize_u16,
        BigInt: deserialize_i64 deserialize_u32 deserialize_u64,
        Double: deserialize_f32 deserialize_f64,
        String: deserialize_char deserialize_str deserialize_string,
        Bytes: deserialize_bytes deserialize_byte_buf,
    }

    forward_to_deserialize_any!(i128 u128 unit_struct tuple tuple_struct identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(Error::new("it holds a tuple, a 128-bit integer or a value of no fixed type"))
    }

    fn deserialize_unit<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        self.stop(Found::Unit)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.seen.borrow_mut().1 = self.path.is_empty();
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, _: V) -> Result<V::Value> {
        self.stop(Found::Scalar(Type::String))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Some((_, item)) = self.step() else { return self.stop(Found::Array) };
        visitor.visit_seq(SeqDeserializer::new([item].into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Some((_, value)) = self.step() else { return self.stop(Found::Map) };
        visitor.visit_map(MapDeserializer::new([("key", value)].into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let Some((index, field)) = self.step() else { return self.stop(Found::Struct(names)) };
        if self.ends_by_number && field.path.is_empty() {
            return visitor.visit_map(MapDeserializer::new([(index as u64, field)].into_iter()));
        }
        visitor.visit_map(MapDeserializer::new([(names[index], field)].into_iter()))
    }
}
