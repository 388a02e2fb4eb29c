//! Custom types, and written types resolved against them.

use std::collections::{BTreeMap, HashSet};

use freshet_data::{Field, Type};

use super::Catalog;
use crate::ast::{DataType, Ident};
use crate::{Code, Error, Result};

/// Custom types that each mention the last one twice would otherwise grow without bound.
const MAX_PARTS: usize = 100_000;
const MAX_DEPTH: usize = 100;

const BUILT_IN: &[&str] = &[
    "BOOLEAN",
    "INT",
    "INTEGER",
    "BIGINT",
    "DOUBLE",
    "DECIMAL",
    "STRING",
    "VARCHAR",
    "BYTES",
    "DATE",
    "TIME",
    "TIMESTAMP",
];

impl Catalog {
    pub fn types(&self) -> &BTreeMap<String, Type> {
        &self.types
    }

    pub fn custom_type(&self, name: &Ident) -> Result<&Type> {
        self.types.get(&name.name.to_uppercase()).ok_or_else(|| {
            let known = BUILT_IN.iter().copied().chain(self.types.keys().map(String::as_str));
            Error::new(Code::UndefinedObject, format!("there is no type \"{name}\""))
                .at(name.span)
                .hint(format!("The simple types are {}.", BUILT_IN.join(", ")))
                .did_you_mean(&name.name, known)
        })
    }

    /// The type that `written` stands for, with custom types replaced by their definitions.
    pub fn resolve_type(&self, written: &DataType) -> Result<Type> {
        self.resolve_at(written, 0, &mut 0)
    }

    fn resolve_at(&self, written: &DataType, depth: usize, parts: &mut usize) -> Result<Type> {
        let mut inner = |written| self.resolve_at(written, depth + 1, parts);
        Ok(match written {
            DataType::Scalar(ty) => ty.clone(),
            DataType::Array(item) => Type::array(inner(item)?),
            DataType::Map(key, value) => Type::map(inner(key)?, inner(value)?),
            DataType::Struct(members) => {
                let mut names = HashSet::new();
                let mut fields = Vec::with_capacity(members.len());
                for (name, ty) in members {
                    if !names.insert(&name.name) {
                        let message = format!("the struct has two fields named \"{name}\"");
                        return Err(Error::new(Code::DuplicateColumn, message).at(name.span));
                    }
                    fields.push(Field::new(&name.name, inner(ty)?));
                }
                Type::Struct(fields)
            }
            DataType::Custom(name) => {
                let ty = self.custom_type(name)?;
                if depth + measure(ty, parts) > MAX_DEPTH || *parts > MAX_PARTS {
                    let message = format!(
                        "with \"{name}\" spelled out, the type has more than {MAX_PARTS} parts \
                         or {MAX_DEPTH} levels"
                    );
                    return Err(Error::new(Code::LimitExceeded, message).at(name.span));
                }
                ty.clone()
            }
        })
    }
}

/// Adds the number of a type's parts to `parts`, and gives its depth.
fn measure(ty: &Type, parts: &mut usize) -> usize {
    *parts += 1;
    1 + match ty {
        Type::Array(item) => measure(item, parts),
        Type::Map(key, value) => measure(key, parts).max(measure(value, parts)),
        Type::Struct(fields) => fields.iter().map(|f| measure(&f.ty, parts)).max().unwrap_or(0),
        _ => 0,
    }
}
