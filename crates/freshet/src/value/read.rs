//! From a datum to a Rust value.

use freshet_data::Datum;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::{Error, Result};

pub(super) struct Reader<'a>(pub Datum<'a>);

impl<'de> IntoDeserializer<'de, Error> for Reader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = Error;

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf seq
        unit unit_struct tuple tuple_struct identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Datum::Null => visitor
                .visit_unit()
                .map_err(|_: Error| Error::new("found NULL, which only an Option can hold")),
            Datum::Bool(value) => visitor.visit_bool(value),
            Datum::Int(value) => visitor.visit_i64(value),
            Datum::Double(value) => visitor.visit_f64(value),
            Datum::Decimal(value) => visitor.visit_string(value.get().to_string()),
            Datum::Str(text) => visitor.visit_borrowed_str(text),
            Datum::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Datum::List(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Self))),
            Datum::Invalid(why) => Err(Error::new(why)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value> {
        let Datum::Str(variant) = self.0 else { return self.deserialize_any(visitor) };
        visitor.visit_enum(variant.into_deserializer())
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Datum::List(map) = self.0 else { return self.deserialize_any(visitor) };
        visitor.visit_map(MapDeserializer::new(map.entries().map(|(k, v)| (Self(k), Self(v)))))
    }

    /// A NULL field counts as missing, so it takes its default or is named in the error.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let Datum::List(fields) = self.0 else { return self.deserialize_any(visitor) };
        let present =
            (0_u64..).zip(fields.iter().map(Self)).filter(|(_, field)| !field.0.is_null());
        visitor.visit_map(MapDeserializer::new(present))
    }
}
