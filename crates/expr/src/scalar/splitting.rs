//! Splitting text and bytes at a delimiter.

use freshet_data::Datum;

use super::arguments::{Arguments, array};
use crate::function::Param::{Array, Bytes, Map, String};
use crate::{Context, Kind, Outcome, Overload};

functions! { Kind::Scalar, "Text";
    /// The pieces between delimiters, empty ones included. An empty delimiter splits everywhere.
    SPLIT: "SPLIT('a,b,c', ',')" => "[a, b, c]" [
        Overload::eval(&[String, String], Array(&String), split_text),
        Overload::eval(&[Bytes, Bytes], Array(&Bytes), split_bytes),
    ]
    /// Splits into entries at the first delimiter, and each into a key and a value at the second.
    /// An entry with no value is dropped, and of equal keys the last wins.
    SPLIT_TO_MAP: "SPLIT_TO_MAP('a=1;b=2', ';', '=')" => "{a=1, b=2}" [
        Overload::eval(&[String, String, String], Map(&String, &String), split_to_map),
    ]
}

fn split_text<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    match (args.text(0), args.text(1)) {
        ("", _) => array(cx, [args[0]]),
        (text, "") => array(cx, text.split_inclusive(|_| true).map(Datum::Str)),
        (text, delimiter) => array(cx, text.split(delimiter).map(Datum::Str)),
    }
}

fn split_bytes<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let (bytes, delimiter) = (args.raw(0), args.raw(1));
    if delimiter.is_empty() && !bytes.is_empty() {
        return array(cx, bytes.chunks(1).map(Datum::Bytes));
    }
    let mut start = 0;
    let ends = memchr::memmem::find_iter(bytes, delimiter).filter(|_| !bytes.is_empty());
    let piece =
        |end| Datum::Bytes(&bytes[std::mem::replace(&mut start, end + delimiter.len())..end]);
    array(cx, ends.chain([bytes.len()]).map(piece))
}

fn split_to_map<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let (between, within) = (args.text(1), args.text(2));
    if between.is_empty() || within.is_empty() || between == within {
        return Ok(Datum::Null);
    }
    cx.map(|out| {
        for mut parts in args.text(0).split(between).map(|entry| entry.split(within)) {
            if let (Some(key), Some(value)) = (parts.next(), parts.next()) {
                out.extend([key, value].map(Datum::Str));
            }
        }
        Ok(())
    })
}
