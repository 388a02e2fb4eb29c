//! ksqlDB's functions on text and bytes. Positions in text are UTF-16 units, from 1.

use std::iter::{repeat_n, successors};

use freshet_data::Datum;

use super::arguments::{Arguments, count, joined, separated, text_of};
use super::java::utf16;
use crate::function::Param::{Bytes, Int, String};
use crate::{Context, Kind, Outcome, Overload};

functions! { Kind::Scalar, "Text";
    /// The length of text in UTF-16 units, or the number of bytes.
    LEN: "LEN('weir')" => "4" [
        Overload::eval(&[String], Int, |a, _| count(length(a[0]))),
        Overload::eval(&[Bytes], Int, |a, _| count(length(a[0]))),
    ]
    /// Converts text to lower case.
    LCASE | LOWER: "LCASE('Weir')" => "weir" [
        Overload::eval(&[String], String, |a, cx| {
            Ok(recase(a.text(0), cx, str::make_ascii_lowercase, str::to_lowercase))
        }),
    ]
    /// Converts text to upper case.
    UCASE | UPPER: "UCASE('weir')" => "WEIR" [
        Overload::eval(&[String], String, |a, cx| {
            Ok(recase(a.text(0), cx, str::make_ascii_uppercase, str::to_uppercase))
        }),
    ]
    /// Capitalizes each word and lowers its other letters. White space separates words.
    INITCAP: "INITCAP('the OLD mill')" => "The Old Mill" [
        Overload::eval(&[String], String, capitalize),
    ]
    /// Removes spaces and control characters from both ends.
    TRIM: "TRIM('  weir ')" => "weir" [
        Overload::eval(&[String], String, |a, _| {
            Ok(Datum::Str(a.text(0).trim_matches(|char| char <= ' ')))
        }),
    ]
    /// Joins its arguments, skipping NULLs.
    CONCAT: "CONCAT('mill', NULL, 'race')" => "millrace" [
        Overload::eval(&[String, String], String, |a, cx| {
            joined(cx, a.iter().filter_map(|part| part.str()))
        })
        .variadic()
        .takes_nulls(),
        Overload::eval(&[Bytes, Bytes], Bytes, |a, cx| {
            joined_bytes(cx, a.iter().filter_map(|part| part.bytes()))
        })
        .variadic()
        .takes_nulls(),
    ]
    /// Joins the other arguments with the first between them, skipping NULLs.
    CONCAT_WS: "CONCAT_WS('-', 'a', NULL, 'b')" => "a-b" [
        Overload::eval(&[String, String], String, concat_separated).variadic().takes_nulls(),
        Overload::eval(&[Bytes, Bytes], Bytes, concat_separated).variadic().takes_nulls(),
    ]
    /// The part from a position, to the end or of a length. A negative position counts from the
    /// end.
    SUBSTRING: "SUBSTRING('freshet', 2, 3)" => "res" [
        Overload::eval(&[String, Int], String, substring),
        Overload::eval(&[String, Int, Int], String, substring),
        Overload::eval(&[Bytes, Int], Bytes, substring),
        Overload::eval(&[Bytes, Int, Int], Bytes, substring),
    ]
    /// The position of a substring, or 0. Optionally takes the position to search from (backwards
    /// from the end, if negative) and which occurrence to find.
    INSTR: "INSTR('banana', 'an', 1, 2)" => "4" [
        Overload::eval(&[String, String], Int, |a, _| instr(a)).takes_nulls(),
        Overload::eval(&[String, String, Int], Int, |a, _| instr(a)).takes_nulls(),
        Overload::eval(&[String, String, Int, Int], Int, |a, _| instr(a)).takes_nulls(),
    ]
    /// Pads on the left to a length, or cuts to it. The result is at most 64 MiB.
    LPAD: "LPAD('7', 3, '0')" => "007" [
        Overload::eval(&[String, Int, String], String, pad::<true>),
        Overload::eval(&[Bytes, Int, Bytes], Bytes, pad::<true>),
    ]
    /// Pads on the right to a length, or cuts to it. The result is at most 64 MiB.
    RPAD: "RPAD('a', 4, 'xy')" => "axyx" [
        Overload::eval(&[String, Int, String], String, pad::<false>),
        Overload::eval(&[Bytes, Int, Bytes], Bytes, pad::<false>),
    ]
    /// Replaces every occurrence of the second argument with the third.
    REPLACE: "REPLACE('a.b.c', '.', '/')" => "a/b/c" [
        Overload::eval(&[String, String, String], String, |a, cx| {
            joined(cx, separated(a.text(0).split(a.text(1)), a.text(2)))
        }),
    ]
    /// The character with a code point, or the text that `\uXXXX` escapes spell. NULL if invalid.
    CHR: "CHR(75)" => "K" [
        Overload::eval(&[Int], String, |a, cx| {
            let char = u32::try_from(a.int(0)).ok().and_then(char::from_u32);
            char.map_or(Ok(Datum::Null), |char| text_of(cx, [char]))
        }),
        Overload::eval(&[String], String, unescape),
    ]
}

fn length(value: Datum<'_>) -> usize {
    value.str().map_or([value].raw(0).len(), utf16::length)
}

/// The part of text or bytes between two positions, counted from 0.
fn slice(value: Datum<'_>, start: usize, end: usize) -> Datum<'_> {
    match value {
        Datum::Str(text) => Datum::Str(&text[utf16::offset(text, start)..utf16::offset(text, end)]),
        _ => Datum::Bytes(&[value].raw(0)[start..end]),
    }
}

fn recase<'a>(
    text: &str,
    cx: &'a Context,
    ascii: fn(&mut str),
    unicode: fn(&str) -> std::string::String,
) -> Datum<'a> {
    if !text.is_ascii() {
        return cx.str(&unicode(text));
    }
    let copy = cx.arena().alloc_str(text);
    ascii(copy);
    Datum::Str(copy)
}

fn capitalize<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    cx.text(|out| {
        for word in args.text(0).split_inclusive(char::is_whitespace) {
            let mut chars = word.chars();
            out.extend(chars.next().into_iter().flat_map(char::to_uppercase));
            out.extend(chars.flat_map(char::to_lowercase));
        }
        Ok(())
    })
}

fn joined_bytes<'a>(cx: &'a Context, mut parts: impl Iterator<Item = &'a [u8]>) -> Outcome<'a> {
    let bytes = cx.buffer(|out| {
        parts.try_for_each(|part| {
            out.extend_from_slice(part);
            cx.check_size(out.len())
        })
    });
    bytes.map(Datum::Bytes)
}

/// Joins `parts`, which are text or bytes as `like` is.
fn joined_like<'a>(
    like: Datum<'a>,
    parts: impl Iterator<Item = Datum<'a>>,
    cx: &'a Context,
) -> Outcome<'a> {
    match like {
        Datum::Str(_) => joined(cx, parts.filter_map(Datum::str)),
        Datum::Bytes(_) => joined_bytes(cx, parts.filter_map(Datum::bytes)),
        _ => Ok(Datum::Null),
    }
}

fn concat_separated<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let parts = args[1..].iter().copied().filter(|part| !part.is_null());
    joined_like(args[0], separated(parts, args[0]), cx)
}

fn substring<'a>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    let (whole, position) = (length(args[0]) as i64, args.int(1));
    let start = if position < 0 { whole + position } else { position - 1 }.clamp(0, whole);
    let end = args.at(2).int().map_or(whole, |length| (start + length).clamp(start, whole));
    Ok(slice(args[0], start as usize, end as usize))
}

/// Occurrences may overlap.
fn instr<'a>(args: &[Datum<'a>]) -> Outcome<'a> {
    let (text, part) = (args.text(0), args.text(1));
    let [position, occurrence] = [2, 3].map(|index| args.at(index).int().unwrap_or(1));
    let (whole, distance) = (utf16::length(text), position.unsigned_abs() as usize);
    if args.iter().any(|arg| arg.is_null()) || occurrence < 1 || !(1..=whole).contains(&distance) {
        return count(0);
    }
    let skipped = occurrence as usize - 1;
    let found = if position > 0 {
        let find = |from: usize| Some(from + text.get(from..)?.find(part)?);
        let next = |&at: &usize| find(at + text[at..].chars().next()?.len_utf8());
        successors(find(utf16::offset(text, distance - 1)), next).nth(skipped)
    } else {
        let find = |to: usize| text[..to].rfind(part);
        let next = |&at: &usize| find(text[..at + part.len()].char_indices().next_back()?.0);
        successors(find(utf16::offset(text, whole + 1 - distance)), next).nth(skipped)
    };
    count(found.map_or(0, |at| utf16::length(&text[..at]) + 1))
}

fn pad<'a, const LEFT: bool>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let (value, padding, unit) = (args[0], args[2], length(args[2]));
    let (Ok(target), 1..) = (usize::try_from(args.int(1)), unit) else { return Ok(Datum::Null) };
    let Some(missing) = target.checked_sub(length(value)) else {
        return Ok(slice(value, 0, target));
    };
    cx.check_size(target)?;
    let fill = repeat_n(padding, missing / unit).chain([slice(padding, 0, missing % unit)]);
    match LEFT {
        true => joined_like(value, fill.chain([value]), cx),
        false => joined_like(value, [value].into_iter().chain(fill), cx),
    }
}

fn unescape<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let Some(escapes) = args.text(0).strip_prefix(r"\u") else { return Ok(Datum::Null) };
    let unit = |hex: &str| u16::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 4);
    let units = escapes.split(r"\u").map(unit);
    let chars = char::decode_utf16(units.clone().flatten());
    if units.clone().any(|unit| unit.is_none()) || chars.clone().any(|char| char.is_err()) {
        return Ok(Datum::Null);
    }
    text_of(cx, chars.flatten())
}
