//! The parts of a URI, by the rules of `java.net.URI` (RFC 2396). Nothing is normalized.

use std::net::{Ipv4Addr, Ipv6Addr};

/// Each part is as written, with its escapes.
#[derive(Debug, Default, PartialEq)]
pub struct Uri<'a> {
    pub scheme: Option<&'a str>,
    pub host: Option<&'a str>,
    pub port: Option<i32>,
    pub path: Option<&'a str>,
    pub query: Option<&'a str>,
    pub fragment: Option<&'a str>,
}

/// The punctuation that each part may hold, besides the marks that all may.
const ANY: &str = ";/?:@&=+$,[]";
const PATH: &str = ";/:@&=+$,";
const REGISTRY: &str = ";:@&=+$,";
const USER: &str = ";:&=+$,";

impl<'a> Uri<'a> {
    /// The error names the part that is malformed.
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        let mut uri = Self::default();
        let (mut rest, fragment) = split(text, '#');
        uri.fragment = fragment.map(|part| checked(part, ANY, "fragment")).transpose()?;
        if let (scheme, Some(specific)) = split(rest, ':')
            && !scheme.contains(['/', '?'])
        {
            let legal = |char: char| char.is_ascii_alphanumeric() || "+-.".contains(char);
            if !scheme.starts_with(|char: char| char.is_ascii_alphabetic())
                || !scheme.chars().all(legal)
                || specific.is_empty()
            {
                return Err("scheme");
            }
            uri.scheme = Some(scheme);
            if !specific.starts_with('/') {
                return checked(specific, ANY, "part after the scheme").map(|_| uri);
            }
            rest = specific;
        }
        let (mut path, query) = split(rest, '?');
        uri.query = query.map(|part| checked(part, ANY, "query")).transpose()?;
        if let Some(located) = path.strip_prefix("//") {
            if located.is_empty() && query.is_none() && fragment.is_none() {
                return Err("host");
            }
            let authority;
            (authority, path) = located.split_at(located.find('/').unwrap_or(located.len()));
            match server(authority) {
                Some((host, port)) => (uri.host, uri.port) = (Some(host), port),
                // Such as `my_host`: legal, but not a host.
                None => _ = checked(authority, REGISTRY, "host")?,
            }
        }
        uri.path = Some(checked(path, PATH, "path")?);
        Ok(uri)
    }
}

fn split(text: &str, at: char) -> (&str, Option<&str>) {
    text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Whether the `%` at a byte offset has two hex digits after it.
pub fn is_escape(text: &str, at: usize) -> bool {
    text.as_bytes().get(at + 1..at + 3).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
}

fn checked<'a>(part: &'a str, legal: &str, name: &'static str) -> Result<&'a str, &'static str> {
    let valid = part.char_indices().all(|(at, char)| match char {
        'a'..='z' | 'A'..='Z' | '0'..='9' => true,
        '_' | '-' | '!' | '.' | '~' | '\'' | '(' | ')' | '*' => true,
        '%' => is_escape(part, at),
        '\u{80}'.. => !char.is_control() && !char.is_whitespace(),
        _ => legal.contains(char),
    });
    if valid { Ok(part) } else { Err(name) }
}

/// Reads `[user@]host[:port]`.
fn server(authority: &str) -> Option<(&str, Option<i32>)> {
    let (user, address) = authority.split_once('@').unwrap_or(("", authority));
    checked(user, USER, "user").ok()?;
    let (host, port) = match address.strip_prefix('[') {
        Some(bracketed) => {
            let (inside, _) = bracketed.split_once(']')?;
            split(inside, '%').0.parse::<Ipv6Addr>().ok()?;
            address.split_at(inside.len() + 2)
        }
        None => Some(address.split_at(address.find(':').unwrap_or(address.len())))
            .filter(|(host, _)| is_host_name(host) || host.parse::<Ipv4Addr>().is_ok())?,
    };
    if matches!(port, "" | ":") {
        return Some((host, None));
    }
    let digits = port.strip_prefix(':').filter(|port| port.bytes().all(|b| b.is_ascii_digit()))?;
    Some((host, Some(digits.parse().ok()?)))
}

fn is_host_name(host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-').len() == label.len()
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let starts_with_letter = |label: &str| label.starts_with(|c: char| c.is_ascii_alphabetic());
    host.split('.').all(is_label)
        && host.rsplit_once('.').is_none_or(|(_, top)| starts_with_letter(top))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_ports_and_paths() {
        for (text, host, port, path) in [
            (
                "https://me:pw@Example.com:8443/a/../b?q#f",
                Some("Example.com"),
                Some(8443),
                Some("/a/../b"),
            ),
            ("http://[::1]:80", Some("[::1]"), Some(80), Some("")),
            ("http://10.1.2.3:/é", Some("10.1.2.3"), None, Some("/é")),
            ("http://my_host:80/", None, None, Some("/")),
            ("file:///tmp", None, None, Some("/tmp")),
            ("example.com/a:b", None, None, Some("example.com/a:b")),
            ("mailto:me@example.com?subject=x", None, None, None),
        ] {
            let uri = Uri::parse(text).unwrap();
            assert_eq!((uri.host, uri.port, uri.path), (host, port, path), "{text}");
        }
    }

    #[test]
    fn malformed_parts_are_named() {
        for (text, part) in [
            ("http://", "host"),
            ("http://a b/", "host"),
            ("://a", "scheme"),
            ("http://a/%zz", "path"),
            ("http://a/?q={}", "query"),
            ("http://a/#b#c", "fragment"),
        ] {
            assert_eq!(Uri::parse(text), Err(part));
        }
    }
}
