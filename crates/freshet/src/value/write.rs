//! From a Rust value to a packed one.
//!
//! Invariant: what is packed has the declared type, which the engine takes on trust.

use std::fmt::Display;
use std::mem::discriminant;

use freshet_data::{Datum, Field, OpenList, Packer, Type};
use serde::ser::{self, Impossible, Serialize, Serializer};

use crate::{Error, Result};

pub(super) struct Writer<'a, 'p> {
    pub ty: &'a Type,
    pub out: &'a mut Packer<'p>,
}

#[cold]
fn unfit<T>(what: impl Display, ty: &Type) -> Result<T> {
    Err(Error::new(format_args!("{what} cannot be written as {ty}")))
}

impl<'a, 'p> Writer<'a, 'p> {
    #[inline(always)]
    fn put(self, ty: &Type, datum: Datum<'_>) -> Result<()> {
        if discriminant(self.ty) != discriminant(ty) {
            return unfit(ty, self.ty);
        }
        self.out.push(datum);
        Ok(())
    }

    #[inline]
    fn open(self) -> Items<'a, 'p> {
        let fields = if let Type::Struct(fields) = self.ty { &fields[..] } else { &[] };
        Items { ty: self.ty, fields, open: self.out.open_list(), out: self.out }
    }
}

macro_rules! scalars {
    ($($method:ident($rust:ty) $ty:ident $datum:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $rust) -> Result<()> {
            self.put(&Type::$ty, Datum::$datum(value.into()))
        }
    )*};
}

type Never = Impossible<(), Error>;

impl<'a, 'p> Serializer for Writer<'a, 'p> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Items<'a, 'p>;
    type SerializeMap = Items<'a, 'p>;
    type SerializeStruct = Items<'a, 'p>;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    scalars! {
        serialize_bool(bool) Boolean Bool,
        serialize_i8(i8) Int Int,
        serialize_i16(i16) Int Int,
        serialize_i32(i32) Int Int,
        serialize_u8(u8) Int Int,
        serialize_u16(u16) Int Int,
        serialize_i64(i64) BigInt Int,
        serialize_u32(u32) BigInt Int,
        serialize_f32(f32) Double Double,
        serialize_f64(f64) Double Double,
        serialize_str(&str) String Str,
        serialize_bytes(&[u8]) Bytes Bytes,
    }

    fn serialize_u64(self, value: u64) -> Result<()> {
        self.serialize_i64(i64::try_from(value).or_else(|_| unfit(value, &Type::BigInt))?)
    }

    fn serialize_char(self, value: char) -> Result<()> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_none(self) -> Result<()> {
        self.out.null();
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<()> {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, name: &str) -> Result<()> {
        unfit(name, self.ty)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<()> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: &T,
    ) -> Result<()> {
        unfit(variant, self.ty)
    }

    fn serialize_tuple(self, _: usize) -> Result<Never> {
        unfit("a tuple", self.ty)
    }

    fn serialize_tuple_struct(self, name: &str, _: usize) -> Result<Never> {
        unfit(name, self.ty)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Never> {
        unfit(variant, self.ty)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Never> {
        unfit(variant, self.ty)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a, 'p>> {
        if let Type::Array(_) = self.ty { Ok(self.open()) } else { unfit("a sequence", self.ty) }
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Items<'a, 'p>> {
        if let Type::Map(..) = self.ty { Ok(self.open()) } else { unfit("a map", self.ty) }
    }

    #[inline]
    fn serialize_struct(self, name: &str, _: usize) -> Result<Items<'a, 'p>> {
        if let Type::Struct(_) = self.ty { Ok(self.open()) } else { unfit(name, self.ty) }
    }
}

pub(super) struct Items<'a, 'p> {
    ty: &'a Type,
    /// Those of a struct that are still to come.
    fields: &'a [Field],
    open: OpenList,
    out: &'a mut Packer<'p>,
}

impl Items<'_, '_> {
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let (Type::Array(ty) | Type::Map(_, ty)) = self.ty else {
            return unfit("an item", self.ty);
        };
        value.serialize(Writer { ty, out: self.out })
    }

    /// A struct's remaining fields are NULL.
    #[inline]
    fn close(self) -> Result<()> {
        self.fields.iter().for_each(|_| self.out.null());
        self.out.close_list(self.open);
        Ok(())
    }
}

impl ser::SerializeSeq for Items<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.item(value)
    }

    fn end(self) -> Result<()> {
        self.close()
    }
}

impl ser::SerializeMap for Items<'_, '_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        key.serialize(Writer { ty: &Type::String, out: self.out })
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.item(value)
    }

    fn end(self) -> Result<()> {
        self.out.close_map(self.open);
        Ok(())
    }
}

impl ser::SerializeStruct for Items<'_, '_> {
    type Ok = ();
    type Error = Error;

    /// Fields that were skipped on the way to this one are NULL.
    #[inline]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        while let Some(field) = self.fields.split_off_first() {
            if field.name == name {
                return value.serialize(Writer { ty: &field.ty, out: self.out });
            }
            self.out.null();
        }
        unfit(format_args!("the field {name}"), self.ty)
    }

    fn end(self) -> Result<()> {
        self.close()
    }
}
