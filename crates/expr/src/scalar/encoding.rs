//! Between text, bytes and numbers.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use freshet_data::Datum;

use super::arguments::Arguments;
use crate::function::Param::{BigInt, Bytes, Double, Int, String};
use crate::{Context, EvalError, Kind, Outcome, Overload};

functions! { Kind::Scalar, "Bytes and encodings";
    /// The bytes that text spells in an encoding: `'hex'`, `'utf8'`, `'ascii'` or `'base64'`.
    TO_BYTES: "LEN(TO_BYTES('c0ffee', 'hex'))" => "3" [
        Overload::eval(&[String, String], Bytes, |a, cx| {
            Encoding::named(a.text(1))?.decode(a.text(0), cx).map(Datum::Bytes)
        }),
    ]
    /// Spells bytes in one of the encodings of `TO_BYTES`. Hex is in upper case.
    FROM_BYTES: "FROM_BYTES(TO_BYTES('ok', 'utf8'), 'hex')" => "6F6B" [
        Overload::eval(&[Bytes, String], String, |a, cx| {
            Encoding::named(a.text(1))?.encode(a.raw(0), UPPER_HEX, cx)
        }),
    ]
    /// Converts text from one of the encodings of `TO_BYTES` to another. Hex may be written
    /// `0x1f` or `X'1f'`, and comes out in lower case.
    ENCODE: "ENCODE('ok', 'utf8', 'base64')" => "b2s=" [
        Overload::eval(&[String, String, String], String, transcode),
    ]
    /// The integer in exactly 4 bytes, `'BIG_ENDIAN'` (the default) or `'LITTLE_ENDIAN'`.
    INT_FROM_BYTES: "INT_FROM_BYTES(TO_BYTES('00000102', 'hex'))" => "258" [
        Overload::eval(&[Bytes], Int, int),
        Overload::eval(&[Bytes, String], Int, int),
    ]
    /// As `INT_FROM_BYTES`, for 8 bytes.
    BIGINT_FROM_BYTES: "BIGINT_FROM_BYTES(TO_BYTES('0000000100000000', 'hex'))" => "4294967296" [
        Overload::eval(&[Bytes], BigInt, bigint),
        Overload::eval(&[Bytes, String], BigInt, bigint),
    ]
    /// As `INT_FROM_BYTES`, for the 8 bytes of an IEEE 754 double.
    DOUBLE_FROM_BYTES: "DOUBLE_FROM_BYTES(TO_BYTES('3ff8000000000000', 'hex'))" => "1.5" [
        Overload::eval(&[Bytes], Double, double),
        Overload::eval(&[Bytes, String], Double, double),
    ]
    /// The MD5 digest of text, in lower-case hex.
    MD5: "MD5('abc')" => "900150983cd24fb0d6963f7d28e17f72" [
        Overload::eval(&[String], String, |a, cx| {
            Encoding::Hex.encode(&md5::compute(a.raw(0)).0, LOWER_HEX, cx)
        }),
    ]
    /// A random UUID, which a replayed row draws again, or the UUID that 16 bytes hold.
    UUID: "LEN(UUID())" => "36" [
        Overload::eval(&[], String, |_, cx| {
            let version_4 = cx.random() & !0xf000 | 0x4000;
            let variant_1 = cx.random() >> 2 | 1 << 63;
            uuid(u128::from(version_4) << 64 | u128::from(variant_1), cx)
        })
        .volatile(),
        Overload::eval(&[Bytes], String, |a, cx| {
            a.raw(0).try_into().map_or(Ok(Datum::Null), |bytes| uuid(u128::from_be_bytes(bytes), cx))
        }),
    ]
}

const LOWER_HEX: &[u8; 16] = b"0123456789abcdef";
const UPPER_HEX: &[u8; 16] = b"0123456789ABCDEF";

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Hex,
    Utf8,
    Ascii,
    Base64,
}

impl Encoding {
    fn named(name: &str) -> Result<Self, EvalError> {
        [("hex", Self::Hex), ("utf8", Self::Utf8), ("ascii", Self::Ascii), ("base64", Self::Base64)]
            .into_iter()
            .find_map(|(known, encoding)| known.eq_ignore_ascii_case(name).then_some(encoding))
            .ok_or_else(|| {
                format!("unknown encoding '{name}': use hex, utf8, ascii or base64").into()
            })
    }

    fn decode<'a>(self, text: &str, cx: &'a Context) -> Result<&'a [u8], EvalError> {
        cx.buffer(|out| {
            match self {
                Self::Utf8 => out.extend_from_slice(text.as_bytes()),
                Self::Ascii => {
                    out.extend(text.chars().map(|c| if c.is_ascii() { c as u8 } else { b'?' }))
                }
                Self::Hex => {
                    out.resize(text.len() / 2, 0);
                    hex::decode_to_slice(text, out)
                        .map_err(|cause| format!("invalid hex: {cause}"))?;
                }
                Self::Base64 => STANDARD_PAD_INDIFFERENT
                    .decode_vec(text, out)
                    .map_err(|cause| format!("invalid base64: {cause}"))?,
            }
            Ok(())
        })
    }

    fn encode<'a>(self, bytes: &[u8], digits: &[u8; 16], cx: &'a Context) -> Outcome<'a> {
        let ascii =
            |&byte: &u8| if byte.is_ascii() { byte.into() } else { char::REPLACEMENT_CHARACTER };
        let hex =
            |byte: &u8| [byte >> 4, byte & 15].map(|digit| char::from(digits[usize::from(digit)]));
        cx.text(|out| {
            match self {
                Self::Utf8 => out.push_str(&std::string::String::from_utf8_lossy(bytes)),
                Self::Ascii => out.extend(bytes.iter().map(ascii)),
                Self::Hex => out.extend(bytes.iter().flat_map(hex)),
                Self::Base64 => STANDARD.encode_string(bytes, out),
            }
            Ok(())
        })
    }
}

fn transcode<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let (from, to) = (Encoding::named(args.text(1))?, Encoding::named(args.text(2))?);
    if from == to {
        return Err(EvalError::new("ENCODE needs two different encodings"));
    }
    let mut text = args.text(0);
    if from == Encoding::Hex {
        text = match text.split_at_checked(2) {
            Some(("0x", odd)) if odd.len() % 2 == 1 => {
                bumpalo::format!(in cx.arena(), "0{}", odd).into_bump_str()
            }
            Some(("0x", digits)) => digits,
            Some(("X'" | "x'", quoted)) => quoted.strip_suffix('\'').unwrap_or(text),
            _ => text,
        };
    }
    to.encode(from.decode(text, cx)?, LOWER_HEX, cx)
}

fn big_endian<const N: usize>(args: &[Datum<'_>]) -> Result<[u8; N], EvalError> {
    let mut bytes: [u8; N] = (args.raw(0).try_into())
        .map_err(|_| format!("the number takes {N} bytes, not {}", args.raw(0).len()))?;
    match args.at(1).str() {
        Some(order) if order.eq_ignore_ascii_case("LITTLE_ENDIAN") => bytes.reverse(),
        Some(order) if !order.eq_ignore_ascii_case("BIG_ENDIAN") => {
            return Err(
                format!("unknown byte order '{order}': use BIG_ENDIAN or LITTLE_ENDIAN").into()
            );
        }
        _ => {}
    }
    Ok(bytes)
}

fn int<'a>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    Ok(Datum::Int(i32::from_be_bytes(big_endian(args)?).into()))
}

fn bigint<'a>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    Ok(Datum::Int(i64::from_be_bytes(big_endian(args)?)))
}

fn double<'a>(args: &[Datum<'a>], _: &'a Context) -> Outcome<'a> {
    Ok(Datum::Double(f64::from_be_bytes(big_endian(args)?)))
}

fn uuid(bits: u128, cx: &Context) -> Outcome<'_> {
    cx.text(|out| {
        write!(out, "{bits:032x}").map_err(EvalError::new)?;
        [20, 16, 12, 8].into_iter().for_each(|at| out.insert(at, '-'));
        Ok(())
    })
}
