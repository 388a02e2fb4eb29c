//! The parts of URLs, and form encoding.

use freshet_data::Datum;
use percent_encoding::percent_decode_str;

use super::arguments::{Arguments, joined, separated, text_or_null};
use super::java::uri::{Uri, is_escape};
use crate::function::Param::{Int, String};
use crate::{Context, EvalError, Kind, Outcome, Overload};

functions! { Kind::Scalar, "URLs";
    /// A URL's scheme. For this and the other parts, one that is absent is NULL and a malformed
    /// URL is an error.
    URL_EXTRACT_PROTOCOL: "URL_EXTRACT_PROTOCOL('https://example.com/')" => "https" [
        Overload::eval(&[String], String, |a, _| Ok(text_or_null(uri(a)?.scheme))),
    ]
    /// A URL's host.
    URL_EXTRACT_HOST: "URL_EXTRACT_HOST('https://example.com:8443/')" => "example.com" [
        Overload::eval(&[String], String, |a, _| Ok(text_or_null(uri(a)?.host))),
    ]
    /// A URL's port, if it states one.
    URL_EXTRACT_PORT: "URL_EXTRACT_PORT('https://example.com:8443/')" => "8443" [
        Overload::eval(&[String], Int, |a, _| {
            Ok(uri(a)?.port.map_or(Datum::Null, |port| Datum::Int(port.into())))
        }),
    ]
    /// A URL's path, with its escapes decoded.
    URL_EXTRACT_PATH: "URL_EXTRACT_PATH('https://example.com/a%20b?c')" => "/a b" [
        Overload::eval(&[String], String, |a, cx| Ok(decoded(uri(a)?.path, cx))),
    ]
    /// A URL's query, with its escapes decoded.
    URL_EXTRACT_QUERY: "URL_EXTRACT_QUERY('https://example.com/?a=1&b=2')" => "a=1&b=2" [
        Overload::eval(&[String], String, |a, cx| Ok(decoded(uri(a)?.query, cx))),
    ]
    /// A URL's fragment, with its escapes decoded.
    URL_EXTRACT_FRAGMENT: "URL_EXTRACT_FRAGMENT('https://example.com/#top')" => "top" [
        Overload::eval(&[String], String, |a, cx| Ok(decoded(uri(a)?.fragment, cx))),
    ]
    /// The value of the first parameter of a name in a URL's decoded query.
    URL_EXTRACT_PARAMETER: "URL_EXTRACT_PARAMETER('https://example.com/?a=1&b=2', 'b')" => "2" [
        Overload::eval(&[String, String], String, parameter),
    ]
    /// Escapes text for a query, as an HTML form does.
    URL_ENCODE_PARAM: "URL_ENCODE_PARAM('a b&c')" => "a+b%26c" [
        Overload::eval(&[String], String, |a, cx| {
            joined(cx, form_urlencoded::byte_serialize(a.raw(0)))
        }),
    ]
    /// The reverse of `URL_ENCODE_PARAM`.
    URL_DECODE_PARAM: "URL_DECODE_PARAM('a+b%26c')" => "a b&c" [
        Overload::eval(&[String], String, decode_parameter),
    ]
}

/// The error leaves the URL out, as it may hold a password.
fn uri<'a>(args: &[Datum<'a>]) -> Result<Uri<'a>, EvalError> {
    Uri::parse(args.text(0)).map_err(|part| format!("invalid URL: its {part} is malformed").into())
}

fn decoded<'a>(part: Option<&'a str>, cx: &'a Context) -> Datum<'a> {
    match part {
        Some(part) if part.contains('%') => cx.str(&percent_decode_str(part).decode_utf8_lossy()),
        _ => text_or_null(part),
    }
}

fn parameter<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let Some(query) = decoded(uri(args)?.query, cx).str() else { return Ok(Datum::Null) };
    let mut pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    Ok(text_or_null(pairs.find(|pair| pair.0 == args.text(1)).map(|pair| pair.1)))
}

fn decode_parameter<'a>(args: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
    let text = args.text(0);
    if !text.match_indices('%').all(|(at, _)| is_escape(text, at)) {
        return Err(EvalError::new("invalid URL parameter: % needs two hex digits after it"));
    }
    Ok(decoded(joined(cx, separated(text.split('+'), " "))?.str(), cx))
}
