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
        let seen = RefCell::new((None, false));
        let stopped = T::deserialize(Probe { path, seen: &seen }).err();
        let (found, is_optional) = seen.into_inner();
        let inner = |index: usize| Ok(Self::at::<T>(&[path, &[index]].concat())?.ty);
        let ty = match found {
            Some(Found::Unit) => return Ok(Self::UNIT),
            Some(Found::Scalar(ty)) => ty,
            Some(Found::Array) => Type::array(inner(0)?),
            Some(Found::Map) => Type::map(Type::String, inner(0)?),
            Some(Found::Struct(names)) => {
                let fields = (0..).zip(names).map(|(at, name)| Ok(Field::new(*name, inner(at)?)));
                Type::Struct(fields.collect::<Result<_>>()?)
            }
            None => return Err(stopped.unwrap_or_else(|| Error::new("it reads nothing"))),
        };
        Ok(Self { ty, is_unit: false, is_optional })
    }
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
    /// What is at the end of the path, and whether it is optional.
    seen: &'a RefCell<(Option<Found>, bool)>,
}

impl Probe<'_> {
    fn stop<T>(self, found: Found) -> Result<T> {
        self.seen.borrow_mut().0 = Some(found);
        Err(Error::new("found"))
    }

    fn step(self) -> Option<(u64, Self)> {
        let (index, path) = self.path.split_first()?;
        Some((*index as u64, Self { path, ..self }))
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
        Err(Error::new("it holds a tuple, a 128-bit integer, an alias or a value of no fixed type"))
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
        let Some(field) = self.step() else { return self.stop(Found::Struct(names)) };
        visitor.visit_map(MapDeserializer::new([field].into_iter()))
    }
}
