//! Building strings.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_data::{Datum, Type, text};

use super::{Node, code, nodes};
use crate::{Conversion, Expr};

pub(super) fn concat(args: &[Expr], ty: &Type) -> Node {
    let is_text = *ty == Type::String;
    code(nodes(args), move |args, env| {
        let parts = env.cx.arena().alloc_slice_try_fill_with(args.len(), |i| args[i].eval(env))?;
        if parts.iter().any(|part| part.is_null()) {
            return Ok(Datum::Null);
        }
        if is_text {
            return env.cx.text(|out| {
                out.extend(parts.iter().filter_map(|part| part.str()));
                Ok(())
            });
        }
        let joined = env.cx.buffer(|out| {
            out.extend(parts.iter().filter_map(|part| part.bytes()).flatten());
            Ok(())
        });
        joined.map(Datum::Bytes)
    })
}

/// Appends the text that a cast to `STRING` gives, with NULL as `null` and bytes in base64.
pub fn write_text(out: &mut String, value: Datum<'_>, ty: &Type, conversion: Conversion) {
    let write = |out: &mut String, value, ty| write_text(out, value, ty, conversion);
    match (value, ty) {
        (Datum::Null, _) => out.push_str("null"),
        (Datum::Bool(value), _) => out.push_str(if value { "true" } else { "false" }),
        (Datum::Int(days), Type::Date) => out.push_str(&text::date(days)),
        (Datum::Int(millis), Type::Time) if conversion == Conversion::Java => {
            let seconds = text::time(millis - millis % 1000);
            out.push_str(seconds.strip_suffix(":00").unwrap_or(&seconds));
        }
        (Datum::Int(millis), Type::Time) => out.push_str(&text::time(millis)),
        (Datum::Int(millis), Type::Timestamp) => out.push_str(&text::timestamp(millis)),
        (Datum::Int(value), _) => out.push_str(itoa::Buffer::new().format(value)),
        (Datum::Double(value), _) => out.push_str(&text::double(value)),
        (Datum::Decimal(value), _) => write!(out, "{}", value.get()).expect("a string has room"),
        (Datum::Str(text) | Datum::Invalid(text), _) => out.push_str(text),
        (Datum::Bytes(bytes), _) => STANDARD.encode_string(bytes, out),
        (Datum::List(items), Type::Array(ty)) => {
            enclose(out, ["[", ", ", "]"], items.iter(), |out, item| write(out, item, ty));
        }
        (Datum::List(entries), Type::Map(key_type, value_type)) => {
            enclose(out, ["{", ", ", "}"], entries.entries(), |out, (key, value)| {
                write(out, key, key_type);
                out.push('=');
                write(out, value, value_type);
            });
        }
        (Datum::List(values), Type::Struct(fields)) => {
            let present = values.iter().zip(fields).filter(|(value, _)| !value.is_null());
            enclose(out, ["Struct{", ",", "}"], present, |out, (value, field)| {
                out.extend([&field.name, "="]);
                write(out, value, &field.ty);
            });
        }
        (Datum::List(_), _) => unreachable!("a value of {ty} is not a list"),
    }
}

fn enclose<T>(
    out: &mut String,
    [open, separator, close]: [&str; 3],
    items: impl Iterator<Item = T>,
    write: impl Fn(&mut String, T),
) {
    out.push_str(open);
    for (index, item) in items.enumerate() {
        out.push_str(if index == 0 { "" } else { separator });
        write(out, item);
    }
    out.push_str(close);
}
