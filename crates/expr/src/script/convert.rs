//! Values on their way into a script and out of it. None is changed to make it fit.

use std::borrow::Cow;

use freshet_data::{Datum, Field, Packer, Type};
use rquickjs::{Array, Ctx, Exception, IntoJs, Object, Result, Value};

use crate::Context;

/// The greatest whole number that a JavaScript number tells from its neighbours.
const MAX_EXACT: u64 = (1 << 53) - 1;

/// A name that SQL has upper-cased is in lower case.
fn property(field: &Field) -> Cow<'_, str> {
    let name = &field.name;
    if name.chars().any(char::is_lowercase) { name.into() } else { name.to_lowercase().into() }
}

pub(super) fn to_script<'js>(ctx: &Ctx<'js>, datum: Datum<'_>, ty: &Type) -> Result<Value<'js>> {
    match (datum, ty) {
        (Datum::Bool(value), _) => value.into_js(ctx),
        (Datum::Int(value), _) if value.unsigned_abs() > MAX_EXACT => Err(
            Exception::throw_message(ctx, &format!("{value} is too large for a JavaScript number")),
        ),
        (Datum::Int(value), _) => Ok(Value::new_number(ctx.clone(), value as f64)),
        (Datum::Double(value), _) => Ok(Value::new_float(ctx.clone(), value)),
        (Datum::Str(text), _) => text.into_js(ctx),
        (Datum::List(items), Type::Array(ty)) => {
            let array = Array::new(ctx.clone())?;
            for (index, item) in items.iter().enumerate() {
                array.set(index, to_script(ctx, item, ty)?)?;
            }
            Ok(array.into_value())
        }
        (Datum::List(map), Type::Map(_, ty)) => {
            // With no prototype, a key such as `__proto__` is like any other.
            let object = Object::new_proto(ctx.clone(), None)?;
            for (key, value) in map.entries() {
                object.set(key.str().unwrap_or("null"), to_script(ctx, value, ty)?)?;
            }
            Ok(object.into_value())
        }
        (Datum::List(values), Type::Struct(fields)) => {
            let object = Object::new_proto(ctx.clone(), None)?;
            for (field, value) in fields.iter().zip(values.iter()) {
                object.set(&*property(field), to_script(ctx, value, &field.ty)?)?;
            }
            Ok(object.into_value())
        }
        _ => Ok(Value::new_null(ctx.clone())),
    }
}

pub(super) fn from_script(value: &Value<'_>, ty: &Type, out: &mut Packer<'_>) -> Result<()> {
    let fail = |message: &str| Err(Exception::throw_message(value.ctx(), message));
    if out.mark() > Context::MAX_VALUE_BYTES {
        return fail("the result is larger than 64 MiB");
    }
    let is_whole = |number: f64| match ty {
        Type::Int => f64::from(number as i32) == number,
        _ => number.fract() == 0.0 && number.abs() <= MAX_EXACT as f64,
    };
    match (ty, value.as_number(), value.as_object()) {
        _ if value.is_null() || value.is_undefined() => out.null(),
        (Type::Boolean, ..) if value.is_bool() => out.bool(value.get()?),
        (Type::String, ..) if value.is_string() => out.str(&value.get::<String>()?),
        (Type::Double, Some(number), _) => out.double(number),
        (Type::Int | Type::BigInt, Some(number), _) if is_whole(number) => out.int(number as i64),
        (Type::Array(ty), _, Some(array)) if value.is_array() => {
            let length: u32 = array.get("length")?;
            out.list(|out| (0..length).try_for_each(|at| from_script(&array.get(at)?, ty, out)))?;
        }
        (Type::Map(_, ty), _, Some(object)) if !value.is_array() => out.map(|out| {
            object.props::<String, Value<'_>>().try_for_each(|entry| {
                let (key, value) = entry?;
                out.str(&key);
                from_script(&value, ty, out)
            })
        })?,
        (Type::Struct(fields), _, Some(object)) if !value.is_array() => out.list(|out| {
            fields.iter().try_for_each(|f| from_script(&object.get(&*property(f))?, &f.ty, out))
        })?,
        (_, Some(number), _) => return fail(&format!("expected {ty}, found {number}")),
        _ => return fail(&format!("expected {ty}, found {}", value.type_name())),
    }
    Ok(())
}
