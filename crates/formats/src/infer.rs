//! The columns of a file that was declared without any.

use freshet_data::{Decimal, Field, Type};
use hashbrown::HashMap;

use crate::layout::without_mark;
use crate::scalar::parse_iso;
use crate::{Encoding, Format, FormatError, csv, json};

/// Infers columns from `head`, the start of a file. The encoding's own fields are ignored.
pub fn infer_file_columns(encoding: &Encoding, head: &[u8]) -> Result<Vec<Field>, FormatError> {
    let sample = without_mark(head);
    let fields = match encoding.format {
        Format::Json => json::infer_fields(sample, encoding.iso_times)?,
        Format::Csv => csv::infer_fields(encoding, sample)?,
        other => return Err(FormatError(format!("a {other} file does not name its columns"))),
    };
    if fields.is_empty() {
        let format = encoding.format;
        return Err(FormatError(format!(
            "no {format} record was found to take the columns from; check VALUE_FORMAT, or list them"
        )));
    }
    Ok(fields)
}

/// The type of a plainly written number. Fractions are exact, so that money adds up.
pub fn number_type(text: &str) -> Option<Type> {
    if text.parse::<i64>().is_ok() {
        Some(Type::BigInt)
    } else if !text.contains(['e', 'E']) && text.parse::<Decimal>().is_ok() {
        Some(Type::AnyDecimal)
    } else {
        text.parse::<f64>().is_ok().then_some(Type::Double)
    }
}

/// The type of a whole ISO 8601 date, with or without a time.
pub fn iso_type(text: &str) -> Option<Type> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] = text.as_bytes() else { return None };
    let ty = if time.is_empty() { Type::Date } else { Type::Timestamp };
    parse_iso(text, &ty).is_ok().then_some(ty)
}

/// The narrowest type that reads values of both.
pub fn widen(a: &Type, b: Type) -> Type {
    match (a, &b) {
        _ if *a == b => b,
        (Type::Null, _) => b,
        (Type::Double, other) | (other, Type::Double) if other.is_numeric() => Type::Double,
        _ if a.is_numeric() && b.is_numeric() => Type::AnyDecimal,
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
        _ => Type::String,
    }
}

/// Gives each field its SQL name, except where two would then share one.
pub fn unique_names(mut fields: Vec<Field>, sql_name: fn(&str) -> String) -> Vec<Field> {
    let mut uses = HashMap::<_, usize>::new();
    for field in &fields {
        *uses.entry(sql_name(&field.name)).or_default() += 1;
    }
    for field in &mut fields {
        let name = sql_name(&field.name);
        if uses[&name] == 1 && !name.is_empty() {
            field.name = name;
        }
    }
    fields
}
