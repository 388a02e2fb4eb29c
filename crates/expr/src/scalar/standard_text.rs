//! The text functions of other SQL dialects. As in PostgreSQL, positions are characters, from 1.

use freshet_data::Datum;

use super::arguments::{Arguments, count, joined, text_of};
use crate::function::Param::{BigInt, Boolean, Bytes, Int, String};
use crate::{Context, EvalError, Kind, Outcome, Overload};

functions! { Kind::Scalar, "Text";
    /// The number of characters, or of bytes.
    LENGTH | CHAR_LENGTH | CHARACTER_LENGTH: "LENGTH('naïve')" => "5" [
        Overload::eval(&[String], Int, |a, _| count(a.text(0).chars().count())),
        Overload::eval(&[Bytes], Int, |a, _| count(a.raw(0).len())),
    ]
    /// The characters from a position, to the end or of a length. Positions before 1 are empty.
    SUBSTR: "SUBSTR('freshet', 2, 3)" => "res" [
        Overload::eval(&[String, BigInt], String, substr),
        Overload::eval(&[String, BigInt, BigInt], String, substr),
    ]
    /// The position of the first occurrence of the second argument in the first, or 0.
    STRPOS: "STRPOS('freshet', 'she')" => "4" [
        Overload::eval(&[String, String], Int, |a, _| {
            count(a.text(0).find(a.text(1)).map_or(0, |at| a.text(0)[..at].chars().count() + 1))
        }),
    ]
    /// The first n characters or, if n is negative, all but the last -n.
    LEFT: "LEFT('freshet', 5)" => "fresh" [
        Overload::eval(&[String, BigInt], String, |a, _| {
            Ok(Datum::Str(&a.text(0)[..boundary(a.text(0), a.int(1), a.int(1) < 0)]))
        }),
    ]
    /// The last n characters or, if n is negative, all but the first -n.
    RIGHT: "RIGHT('freshet', 2)" => "et" [
        Overload::eval(&[String, BigInt], String, |a, _| {
            Ok(Datum::Str(&a.text(0)[boundary(a.text(0), a.int(1), a.int(1) >= 0)..]))
        }),
    ]
    /// Removes spaces, or any of the given characters, from the start.
    LTRIM: "LTRIM('007', '0')" => "7" [
        Overload::eval(&[String], String, trim::<true, false>),
        Overload::eval(&[String, String], String, trim::<true, false>),
    ]
    /// Removes spaces, or any of the given characters, from the end.
    RTRIM: "RTRIM('1.500', '0')" => "1.5" [
        Overload::eval(&[String], String, trim::<false, true>),
        Overload::eval(&[String, String], String, trim::<false, true>),
    ]
    /// Removes spaces, or any of the given characters, from both ends.
    BTRIM: "BTRIM('<a>', '<>')" => "a" [
        Overload::eval(&[String], String, trim::<true, true>),
        Overload::eval(&[String, String], String, trim::<true, true>),
    ]
    /// The text a number of times over. The result is at most 64 MiB.
    REPEAT: "REPEAT('ab', 3)" => "ababab" [
        Overload::eval(&[String, BigInt], String, |a, cx| {
            let times = if a.text(0).is_empty() { 0 } else { a.int(1).max(0) as usize };
            cx.check_size(times.saturating_mul(a.text(0).len()))?;
            joined(cx, std::iter::repeat_n(a.text(0), times))
        }),
    ]
    /// The characters in reverse order.
    REVERSE: "REVERSE('flow')" => "wolf" [
        Overload::eval(&[String], String, |a, cx| text_of(cx, a.text(0).chars().rev())),
    ]
    /// Whether the first argument starts with the second.
    STARTS_WITH: "STARTS_WITH('freshet', 'fresh')" => "true" [
        Overload::eval(&[String, String], Boolean, |a, _| {
            Ok(Datum::Bool(a.text(0).starts_with(a.text(1))))
        }),
    ]
    /// Splits at a delimiter and gives the nth piece, counted from the end if n is negative, or
    /// empty text if there is none.
    SPLIT_PART: "SPLIT_PART('a/b/c', '/', 2)" => "b" [
        Overload::eval(&[String, String, BigInt], String, split_part),
    ]
}

/// The byte offset that is `chars` characters, whatever its sign, from one end of `text`.
fn boundary(text: &str, chars: i64, from_end: bool) -> usize {
    let chars = chars.unsigned_abs() as usize;
    let mut boundaries = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    match from_end {
        true => boundaries.nth_back(chars).unwrap_or(0),
        false => boundaries.nth(chars).unwrap_or(text.len()),
    }
}

fn substr<'a>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    let (text, start) = (args.text(0), args.int(1).saturating_sub(1));
    let end = match args.at(2).int() {
        Some(..0) => return Err(EvalError::new("a substring's length cannot be negative")),
        Some(length) => boundary(text, start.saturating_add(length).max(0), false),
        None => text.len(),
    };
    Ok(Datum::Str(&text[boundary(text, start.max(0), false)..end]))
}

fn trim<'a, const START: bool, const END: bool>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    let unwanted = |char: char| args.at(1).str().unwrap_or(" ").contains(char);
    let text = if START { args.text(0).trim_start_matches(unwanted) } else { args.text(0) };
    Ok(Datum::Str(if END { text.trim_end_matches(unwanted) } else { text }))
}

fn split_part<'a>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    let (text, delimiter) = (args.text(0), args.text(1));
    let Some(skipped) = (args.int(2).unsigned_abs() as usize).checked_sub(1) else {
        return Err(EvalError::new("pieces are numbered from 1"));
    };
    let piece = match args.int(2) {
        _ if delimiter.is_empty() => (skipped == 0).then_some(text),
        ..0 => text.rsplit(delimiter).nth(skipped),
        _ => text.split(delimiter).nth(skipped),
    };
    Ok(Datum::Str(piece.unwrap_or("")))
}
