//! From a datum to a Rust value.

use freshet_data::Datum;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor};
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

/// Methods that are small enough to be inlined, since they test for one kind of datum.
macro_rules! expecting {
    ($($datum:ident $visit:ident: $($method:ident)*,)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match self.0 {
                Datum::$datum(value) => visitor.$visit(value),
                _ => self.deserialize_any(visitor),
            }
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = Error;

    forward_to_deserialize_any! {
        i128 u128 char bytes byte_buf seq unit unit_struct tuple tuple_struct identifier ignored_any
    }

    expecting! {
        Bool visit_bool: deserialize_bool,
        Int visit_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64,
        Double visit_f64: deserialize_f32 deserialize_f64,
        Str visit_borrowed_str: deserialize_str deserialize_string,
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

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let Datum::List(fields) = self.0 else { return self.deserialize_any(visitor) };
        Fields(fields.iter()).deserialize_struct(name, names, visitor)
    }
}

/// A struct, from the values of its fields.
pub(super) struct Fields<I>(pub I);

/// A NULL field counts as missing, so it takes its default or is named in the error.
struct Entries<'a, I> {
    names: std::slice::Iter<'static, &'static str>,
    values: I,
    /// That of the last key.
    value: Datum<'a>,
}

impl<'de, I: Iterator<Item = Datum<'de>>> MapAccess<'de> for Entries<'de, I> {
    type Error = Error;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        while let Some((name, value)) = self.names.next().zip(self.values.next()) {
            if !value.is_null() {
                self.value = value;
                return seed.deserialize(name.into_deserializer()).map(Some);
            }
        }
        Ok(None)
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(Reader(self.value))
    }
}

impl<'de, I: Iterator<Item = Datum<'de>>> Deserializer<'de> for Fields<I> {
    type Error = Error;

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf seq
        unit unit_struct tuple tuple_struct identifier ignored_any map enum
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        Err(Error::new("only a struct can be read from several columns"))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_map(Entries { names: names.iter(), values: self.0, value: Datum::Null })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }
}
