//! Building arrays, maps and structs, and reaching into them.

use std::collections::HashSet;

use freshet_data::{Field, Type};

use super::coerce::{common_type, unify_list};
use crate::{Expr, Op, Semantics, TypeError};

impl Expr {
    /// `ARRAY[items]`. If none has a type, its items' type is that of NULL.
    pub fn array(items: Vec<Expr>, semantics: Semantics) -> Result<Self, TypeError> {
        let (items, ty) = unify_list(items)?;
        Ok(Self::container(Op::Array, items, Type::array(ty), semantics))
    }

    /// `MAP(key := value, …)`.
    pub fn map(entries: Vec<(Expr, Expr)>, semantics: Semantics) -> Result<Self, TypeError> {
        let (keys, values) = entries.into_iter().unzip();
        let ((keys, key), (values, value)) = (unify_list(keys)?, unify_list(values)?);
        let parts = keys.into_iter().zip(values).flat_map(<[_; 2]>::from).collect();
        Ok(Self::container(Op::Map, parts, Type::map(key, value), semantics))
    }

    /// `STRUCT(name := value, …)`.
    pub fn structure(fields: Vec<(String, Expr)>, semantics: Semantics) -> Result<Self, TypeError> {
        let mut seen = HashSet::new();
        if let Some((name, _)) = fields.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(TypeError::new(format!("the struct has two fields named {name}")));
        }
        let (fields, values) = fields
            .into_iter()
            .map(|(name, value)| (Field::new(name, value.ty().clone()), value))
            .unzip();
        Ok(Self::container(Op::Struct, values, Type::Struct(fields), semantics))
    }

    /// `self[index]`, of an array or a map.
    pub fn subscript(self, index: Expr) -> Result<Self, TypeError> {
        let (op, key, ty) = match self.ty() {
            Type::Array(item) => (Op::Item, Type::BigInt, (**item).clone()),
            Type::Map(key, value) => (Op::Lookup, (**key).clone(), (**value).clone()),
            other => return Err(TypeError::new(format!("{other} is not an array or a map"))),
        };
        let fits = match common_type(&key, index.ty()) {
            Some(common) => common == key || (key == Type::Int && common == Type::BigInt),
            None => false,
        };
        if !fits {
            let (base, index) = (self.ty(), index.ty());
            return Err(TypeError::new(format!("{base} cannot be subscripted by {index}")));
        }
        // Integers of either width are stored alike.
        let index = match (&key, index.ty()) {
            (Type::Int | Type::BigInt, Type::Int | Type::BigInt) => index,
            _ => index.converted(&key)?,
        };
        Ok(Self::new(op, vec![self, index], ty))
    }

    /// `self->name`.
    pub fn field(self, name: &str) -> Result<Self, TypeError> {
        let Type::Struct(fields) = self.ty() else {
            return Err(TypeError::new(format!("{} is not a struct", self.ty())));
        };
        let Some(index) = fields.iter().position(|field| field.name == name) else {
            return Err(TypeError::new(format!("{} has no field {name}", self.ty()))
                .suggest(name, fields.iter().map(|field| field.name.as_str())));
        };
        let ty = fields[index].ty.clone();
        Ok(Self::new(Op::Field(index), vec![self], ty))
    }

    fn container(op: Op, parts: Vec<Expr>, ty: Type, semantics: Semantics) -> Self {
        Self::new(op, parts.into_iter().map(|part| part.contained(semantics)).collect(), ty)
    }
}
