//! Values in Postgres's text format.

use std::io::Write;

use freshet_data::{Datum, Decimal, Field, List, Packer, Type, Value, text};
use freshet_formats::{Encoding, Format, JsonWriter, Spelling};

use super::fault::{Fault, Result, state};
use super::{dialect, types};

/// Writes the values of one column.
pub enum Writer {
    Plain(Type),
    Json(JsonWriter),
}

impl Writer {
    pub fn new(ty: &Type) -> Self {
        match types::oid(ty) {
            types::JSON => {
                Self::Json(JsonWriter::new(&dialect::shown_type(ty), Spelling::Readable))
            }
            _ => Self::Plain(ty.clone()),
        }
    }

    /// `datum` is not NULL.
    pub fn write(&self, datum: Datum<'_>, out: &mut Vec<u8>) {
        match self {
            Self::Plain(ty) => write(datum, ty, out),
            Self::Json(writer) => writer.write(datum, out),
        }
    }
}

fn write(datum: Datum<'_>, ty: &Type, out: &mut Vec<u8>) {
    match (datum, ty) {
        (Datum::Int(days), Type::Date) => out.extend(text::date(days).as_bytes()),
        (Datum::Int(millis), Type::Time) => out.extend(short(&text::time(millis)).as_bytes()),
        (Datum::Int(millis), Type::Timestamp) => {
            let written = text::timestamp(millis);
            out.extend(short(&written).bytes().map(|byte| if byte == b'T' { b' ' } else { byte }));
            out.extend(b"+00");
        }
        (Datum::Int(number), _) => out.extend(itoa::Buffer::new().format(number).as_bytes()),
        (Datum::Str(text) | Datum::Invalid(text), _) => out.extend(text.as_bytes()),
        (Datum::Bool(value), _) => out.push(if value { b't' } else { b'f' }),
        (Datum::Double(number), _) => write_double(number, out),
        (Datum::Decimal(number), _) => drop(write!(out, "{}", number.get())),
        (Datum::Bytes(bytes), _) => {
            const DIGITS: &[u8; 16] = b"0123456789abcdef";
            out.extend(b"\\x");
            out.extend(bytes.iter().flat_map(|b| [b >> 4, b & 15]).map(|d| DIGITS[usize::from(d)]));
        }
        (Datum::List(items), _) => write_array(items, types::item(ty).unwrap_or(ty), out),
        (Datum::Null, _) => out.extend(b"NULL"),
    }
}

/// A time without the zeros that end its fraction.
fn short(time: &str) -> &str {
    if time.contains('.') { time.trim_end_matches('0').trim_end_matches('.') } else { time }
}

fn write_double(number: f64, out: &mut Vec<u8>) {
    drop(match number.abs() {
        f64::INFINITY => write!(out, "{}Infinity", if number < 0.0 { "-" } else { "" }),
        0.0 | 1e-4..1e15 => write!(out, "{number}"),
        _ => write!(out, "{number:e}"),
    });
}

fn write_array(items: List<'_>, ty: &Type, out: &mut Vec<u8>) {
    out.push(b'{');
    for (index, item) in items.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        let start = out.len();
        write(item, ty, out);
        let written = &out[start..];
        let is_special = |byte: &u8| b"{},\"\\\x0b".contains(byte) || byte.is_ascii_whitespace();
        if written.is_empty()
            || written.iter().any(is_special)
            || written.eq_ignore_ascii_case(b"NULL") && !item.is_null()
        {
            escape(out, start, |byte| matches!(byte, b'"' | b'\\').then_some([b'\\', byte]));
            out.insert(start, b'"');
            out.push(b'"');
        }
    }
    out.push(b'}');
}

/// From `start` on, replaces each byte for which `escaped` has a pair.
pub fn escape(out: &mut Vec<u8>, start: usize, escaped: impl Fn(u8) -> Option<[u8; 2]>) {
    let end = out.len();
    if out[start..].iter().any(|&byte| escaped(byte).is_some()) {
        for at in start..end {
            match escaped(out[at]) {
                Some(pair) => out.extend(pair),
                None => out.push(out[at]),
            }
        }
        out.drain(start..end);
    }
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Fault::new(state::BAD_ENCODING, "the text is not UTF-8"))
}

/// Packs the value that `write` does, unless it fails.
pub fn value(write: impl FnOnce(&mut Packer<'_>) -> Result<()>) -> Result<Value> {
    let mut result = Ok(());
    let value = Value::build(|out| result = write(out));
    result.map(|()| value)
}

pub fn read(text: &str, ty: &Type, out: &mut Packer<'_>) -> Result<()> {
    const QUOTED_BYTES: usize = 100;
    let invalid = || {
        let start = &text[..text.floor_char_boundary(QUOTED_BYTES)];
        Fault::new(state::BAD_VALUE, format!("\"{start}\" is not a valid {ty}"))
    };
    match (ty, types::item(ty)) {
        (Type::Null | Type::String, _) => out.str(text),
        (Type::Bytes, _) => out.bytes(&bytea(text).ok_or_else(invalid)?),
        (_, Some(item)) if !text.trim_start().starts_with('[') => {
            let items = array_items(text).ok_or_else(invalid)?;
            out.list(|out| {
                items.iter().try_for_each(|text| match text {
                    Some(text) => read(text, item, out),
                    None => {
                        out.null();
                        Ok(())
                    }
                })
            })?;
        }
        _ if ty.is_nested() => out.push(json(text, ty).ok_or_else(invalid)?.datum()),
        _ if ty.is_decimal() => out.decimal(&decimal(text.trim(), ty).ok_or_else(invalid)?),
        _ => out.push(scalar(text.trim(), ty).ok_or_else(invalid)?),
    }
    Ok(())
}

fn scalar(text: &str, ty: &Type) -> Option<Datum<'static>> {
    let is_any = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    // JDBC follows dates and times with the client's offset from UTC.
    let before = |ends: &[char]| text.split(ends).next().unwrap_or_default();
    Some(match ty {
        Type::Boolean if is_any(["t", "true", "y", "yes", "on", "1"]) => Datum::Bool(true),
        Type::Boolean if is_any(["f", "false", "n", "no", "off", "0"]) => Datum::Bool(false),
        Type::Int => Datum::Int(text.parse::<i32>().ok()?.into()),
        Type::BigInt => Datum::Int(text.parse().ok()?),
        Type::Double => Datum::Double(text.parse().ok()?),
        Type::Date => Datum::Int(text::parse_date(before(&[' '])).ok()?),
        Type::Time => Datum::Int(text::parse_time(before(&['+', '-'])).ok()?),
        Type::Timestamp => Datum::Int(text::parse_timestamp(text).ok()?),
        _ => return None,
    })
}

/// Only a number that the type holds exactly.
fn decimal(text: &str, ty: &Type) -> Option<Decimal> {
    let number: Decimal = text.parse().ok()?;
    let Type::Decimal { precision, scale } = *ty else { return Some(number.normalized()) };
    Some(number.rounded(scale)).filter(|fitted| *fitted == number && fitted.digits() <= precision)
}

fn json(text: &str, ty: &Type) -> Option<Value> {
    // On its own, so that the text cannot close the object that it is put in.
    serde_json::from_str::<serde::de::IgnoredAny>(text).ok()?;
    let encoding = Encoding::value(Format::Json, vec![Field::new("V", ty.clone())]);
    let mut decoder = freshet_formats::decoder(&encoding, &[0], None).ok()?;
    let (record, mut decoded) = (format!("{{\"V\":{text}}}"), false);
    let value = Value::build(|out| decoded = decoder.decode(record.as_bytes(), out).is_ok());
    (decoded && !matches!(value.datum(), Datum::Invalid(_))).then_some(value)
}

/// `\x` and hexadecimal digits, or the bytes themselves with `\\` and octal escapes.
pub fn bytea(text: &str) -> Option<Vec<u8>> {
    let number =
        |digits: &[u8], radix| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    if let Some(digits) = text.strip_prefix("\\x") {
        let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return None };
        return pairs.iter().map(|pair| number(pair, 16)).collect();
    }
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    while let Some(&byte) = rest.split_off_first() {
        bytes.push(match (byte, rest.first()) {
            (b'\\', Some(b'\\')) => *rest.split_off_first()?,
            (b'\\', _) => number(rest.split_off(..3)?, 8)?,
            _ => byte,
        });
    }
    Some(bytes)
}

/// The items of an array of one dimension, such as `{a,"b c",NULL}`.
pub fn array_items(text: &str) -> Option<Vec<Option<String>>> {
    let inner = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let (mut chars, mut items) = (inner.chars().peekable(), Vec::new());
    while chars.peek().is_some() {
        while chars.next_if(|next| next.is_whitespace()).is_some() {}
        let (quoted, mut item) = (chars.next_if_eq(&'"').is_some(), String::new());
        while let Some(next) = chars.next_if(|&next| next != if quoted { '"' } else { ',' }) {
            match next {
                '\\' => item.push(chars.next()?),
                '{' | '}' | '"' if !quoted => return None,
                _ => item.push(next),
            }
        }
        if quoted {
            chars.next()?;
            while chars.next_if(|next| next.is_whitespace()).is_some() {}
        } else {
            item = Some(item.trim_end()).filter(|item| !item.is_empty())?.to_owned();
        }
        items.push((quoted || !item.eq_ignore_ascii_case("NULL")).then_some(item));
        if chars.next().is_some_and(|next| next != ',' || chars.peek().is_none()) {
            return None;
        }
    }
    Some(items)
}

/// Undoes the backslash escapes of `E'…'` strings and of `COPY`'s text format.
pub fn unescape(mut rest: &[u8], out: &mut Vec<u8>) {
    let number = |rest: &mut &[u8], radix: u32, most: usize| {
        let digits = rest.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        let (value, length) = digits.fold((0, 0), |(sum, n), digit| (sum * radix + digit, n + 1));
        *rest = &rest[length..];
        value as u8
    };
    while let Some(&byte) = rest.split_off_first() {
        out.push(match (byte, rest) {
            (b'\\', [b'0'..=b'7', ..]) => number(&mut rest, 8, 3),
            (b'\\', [b'x', digit, ..]) if digit.is_ascii_hexdigit() => {
                rest = &rest[1..];
                number(&mut rest, 16, 2)
            }
            (b'\\', [letter, after @ ..]) => {
                rest = after;
                let place = b"btnvfr".iter().position(|known| known == letter);
                place.map_or(*letter, |place| b'\x08' + place as u8)
            }
            _ => byte,
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_array_is_read_as_it_was_written(
            items in prop::collection::vec(prop::option::of(r#"NULL|[a{}",\\ \té]{0,4}"#), 0..5),
        ) {
            let datums = items.iter().map(|item| item.as_deref().map_or(Datum::Null, Datum::Str));
            let array = Value::build(|out| out.list(|out| out.extend(datums)));
            let mut written = Vec::new();
            write(array.datum(), &Type::array(Type::String), &mut written);
            prop_assert_eq!(array_items(utf8(&written).unwrap()), Some(items));
        }
    }

    #[test]
    fn malformed_arrays_are_refused() {
        for text in ["", "{a", "{a,}", "{,a}", "{{1},{2}}", r#"{"a}"#, r#"{"a"b}"#, r"{a\}"] {
            assert_eq!(array_items(text), None, "{text}");
        }
    }
}
