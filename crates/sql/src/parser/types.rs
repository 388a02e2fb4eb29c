//! Types.

use freshet_data::Type;

use super::MAX_DIGITS;
use super::cursor::Parser;
use crate::ast::DataType;
use crate::{Code, Error, Result};

/// A phrase comes before any that it starts with.
const PLAIN: &[(&str, Type)] = &[
    ("BOOLEAN", Type::Boolean),
    ("BOOL", Type::Boolean),
    ("INT", Type::Int),
    ("INTEGER", Type::Int),
    ("SMALLINT", Type::Int),
    ("TINYINT", Type::Int),
    ("INT2", Type::Int),
    ("INT4", Type::Int),
    ("BIGINT", Type::BigInt),
    ("INT8", Type::BigInt),
    ("DOUBLE PRECISION", Type::Double),
    ("DOUBLE", Type::Double),
    ("REAL", Type::Double),
    ("FLOAT4", Type::Double),
    ("FLOAT8", Type::Double),
    ("STRING", Type::String),
    ("TEXT", Type::String),
    ("BYTES", Type::Bytes),
    ("BYTEA", Type::Bytes),
    ("DATE", Type::Date),
];

/// Types that may be followed by a length or precision, which changes nothing.
const SIZED: &[(&str, Type)] = &[
    ("VARCHAR ( STRING )", Type::String),
    ("VARCHAR", Type::String),
    ("CHARACTER VARYING", Type::String),
    ("CHARACTER", Type::String),
    ("CHAR", Type::String),
    ("VARBINARY", Type::Bytes),
    ("FLOAT", Type::Double),
    ("TIME", Type::Time),
    ("TIMESTAMP", Type::Timestamp),
    ("TIMESTAMPTZ", Type::Timestamp),
];

impl Parser<'_> {
    pub(super) fn data_type(&mut self) -> Result<DataType> {
        self.nested(1, |parser| {
            let mut ty = parser.element_type()?;
            while parser.eat("[ ]") || parser.eat("ARRAY") {
                parser.chain()?;
                ty = DataType::Array(Box::new(ty));
            }
            Ok(ty)
        })
    }

    fn element_type(&mut self) -> Result<DataType> {
        if self.begins("ARRAY <")? {
            let item = self.data_type()?;
            self.expect(">")?;
            Ok(DataType::Array(Box::new(item)))
        } else if self.begins("MAP <")? {
            let key = self.data_type()?;
            self.expect(",")?;
            let value = self.data_type()?;
            self.expect(">")?;
            Ok(DataType::Map(Box::new(key), Box::new(value)))
        } else if self.eat("STRUCT <>") {
            Ok(DataType::Struct(Vec::new()))
        } else if self.begins("STRUCT <")? {
            self.list_until(">", |parser| Ok((parser.name()?, parser.data_type()?)))
                .map(DataType::Struct)
        } else if let Some(ty) = self.scalar_type()? {
            Ok(DataType::Scalar(ty))
        } else if self.is_name(0) {
            self.name().map(DataType::Custom)
        } else {
            Err(self.expected("a type"))
        }
    }

    fn scalar_type(&mut self) -> Result<Option<Type>> {
        if self.eat("DECIMAL") || self.eat("NUMERIC") {
            return self.decimal().map(Some);
        }
        let Some(ty) = self.eat_one_of(SIZED) else { return Ok(self.eat_one_of(PLAIN)) };
        if self.eat("(") {
            self.count()?;
            self.expect(")")?;
        }
        if ty.is_temporal() && !self.eat("WITH TIME ZONE") {
            self.eat("WITHOUT TIME ZONE");
        }
        Ok(Some(ty))
    }

    fn decimal(&mut self) -> Result<Type> {
        let start = self.here();
        let Some(precision) = self.after("(", Self::count)? else { return Ok(Type::AnyDecimal) };
        let scale = self.after(",", Self::count)?.unwrap_or(0);
        self.expect(")")?;
        let message = match (u32::try_from(precision), u32::try_from(scale)) {
            (Ok(precision @ 1..=MAX_DIGITS), Ok(scale)) if scale <= precision => {
                return Ok(Type::Decimal { precision, scale });
            }
            (Ok(1..=MAX_DIGITS), _) => "a DECIMAL's scale cannot exceed its precision".to_owned(),
            _ => format!("a DECIMAL's precision must be from 1 to {MAX_DIGITS}"),
        };
        Err(Error::new(Code::InvalidValue, message).at(self.since(start)))
    }
}
