//! Java's regular expressions, translated for `fancy_regex`.
//!
//! Patterns without back-references or look-around run in linear time. The others backtrack, up
//! to a limit.

use std::ops::Range;

use fancy_regex::{Captures, RegexBuilder};

/// The most steps back that one search may take.
const BACKTRACK_LIMIT: usize = 1_000_000;

pub struct Regex(fancy_regex::Regex);

/// A piece of the text that replaces a match.
pub enum Piece {
    Text(char),
    Group(usize),
}

impl Regex {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let built = RegexBuilder::new(&translate(pattern)).backtrack_limit(BACKTRACK_LIMIT).build();
        built.map(Self).map_err(|cause| format!("invalid regular expression '{pattern}': {cause}"))
    }

    /// The number of groups, counting the whole match as group 0.
    pub fn groups(&self) -> usize {
        self.0.captures_len()
    }

    /// Each match in turn, as Java finds them: an empty match may follow another match at once.
    /// Finding `groups` is slower than finding the whole match alone.
    pub fn matches<'t>(
        &self,
        text: &'t str,
        groups: bool,
    ) -> impl Iterator<Item = Result<Match<'t>, String>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let found = self.find(text, next.take()?, groups).transpose()?;
            if let Ok(Match { range, .. }) = &found {
                next = match range.is_empty() {
                    true => text[range.end..].chars().next().map(|c| range.end + c.len_utf8()),
                    false => Some(range.end),
                };
            }
            Some(found.map_err(|cause| format!("the regular expression gave up: {cause}")))
        })
    }

    fn find<'t>(
        &self,
        text: &'t str,
        from: usize,
        groups: bool,
    ) -> fancy_regex::Result<Option<Match<'t>>> {
        if !groups {
            let found = self.0.find_from_pos(text, from)?;
            return Ok(found.map(|found| Match { text, range: found.range(), groups: None }));
        }
        let groups = self.0.captures_from_pos(text, from)?;
        let range = groups.as_ref().and_then(|groups| groups.get(0)).map(|whole| whole.range());
        Ok(range.map(|range| Match { text, range, groups }))
    }

    /// Reads a replacement, in which `$1` and `${name}` are groups and `\` quotes a character.
    pub fn replacement(&self, text: &str) -> impl Iterator<Item = Result<Piece, String>> {
        let mut chars = text.chars().peekable();
        std::iter::from_fn(move || {
            let piece = match chars.next()? {
                '\\' => chars.next().map(Piece::Text).ok_or(r"it ends with \"),
                '$' => self
                    .group(&mut chars)
                    .map(Piece::Group)
                    .ok_or(r"$ names no group; a dollar sign is \$"),
                char => Ok(Piece::Text(char)),
            };
            Some(piece.map_err(|cause| format!("invalid replacement '{text}': {cause}")))
        })
    }

    /// Takes a name in braces, or as many digits as still name a group.
    fn group(&self, chars: &mut std::iter::Peekable<std::str::Chars<'_>>) -> Option<usize> {
        if chars.next_if_eq(&'{').is_some() {
            let name: String = chars.take_while(|&char| char != '}').collect();
            return self.0.capture_names().position(|group| group == Some(&name));
        }
        let mut group = None;
        while let Some(digit) = chars.peek().and_then(|char| char.to_digit(10)) {
            let longer = group.unwrap_or(0) * 10 + digit as usize;
            if longer >= self.groups() {
                break;
            }
            group = Some(longer);
            chars.next();
        }
        group
    }
}

pub struct Match<'t> {
    text: &'t str,
    pub range: Range<usize>,
    groups: Option<Captures<'t, str>>,
}

impl<'t> Match<'t> {
    /// `None` if the group took no part in the match.
    pub fn group(&self, index: usize) -> Option<&'t str> {
        let range = match index {
            0 => self.range.clone(),
            _ => self.groups.as_ref()?.get(index)?.range(),
        };
        Some(&self.text[range])
    }
}

/// Rewrites what Java reads differently: its short classes are ASCII unless the pattern starts
/// with `(?U)`, `\Q…\E` quotes, and `\<` is a literal.
fn translate(pattern: &str) -> String {
    let unicode = pattern.starts_with("(?U)");
    let mut rest = if unicode { &pattern[4..] } else { pattern };
    let mut out = String::new();
    while let Some((plain, escaped)) = rest.split_once('\\') {
        out.push_str(plain);
        let Some(letter) = escaped.chars().next() else { return out + "\\" };
        rest = &escaped[letter.len_utf8()..];
        let mut class = match letter.to_ascii_lowercase() {
            'd' if !unicode => Some("0-9"),
            'w' if !unicode => Some("0-9A-Za-z_"),
            's' if !unicode => Some(r" \t-\r"),
            'h' => Some(r"\t\p{Zs}"),
            'v' => Some(r"\n-\r\x{85}\x{2028}\x{2029}"),
            _ => None,
        };
        if let ('p' | 'P', Some(braced)) = (letter, rest.strip_prefix('{'))
            && let Some((name, after)) = braced.split_once('}')
            && let Some(posix) = posix_class(name).filter(|_| !unicode)
        {
            (class, rest) = (Some(posix), after);
        }
        match (class, letter) {
            (Some(class), _) => {
                out.extend([if letter.is_ascii_uppercase() { "[^" } else { "[" }, class, "]"]);
            }
            (None, 'Q') => {
                let quoted;
                (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
                out.extend(quoted.chars().map(|char| literal(char.into())));
            }
            (None, '0') => {
                let octal = |byte: &u8| matches!(byte, b'0'..=b'7');
                let most = if rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                let digits;
                (digits, rest) = rest.split_at(rest.bytes().take(most).take_while(octal).count());
                out.push_str(&literal(u32::from_str_radix(digits, 8).unwrap_or(0)));
            }
            (None, _) if letter.is_ascii_alphanumeric() => out.extend(['\\', letter]),
            (None, _) => out.push_str(&literal(letter.into())),
        }
    }
    out + rest
}

fn literal(code: u32) -> String {
    format!(r"\x{{{code:x}}}")
}

fn posix_class(name: &str) -> Option<&'static str> {
    Some(match name {
        "Lower" => "a-z",
        "Upper" => "A-Z",
        "ASCII" => r"\x00-\x7f",
        "Alpha" => "A-Za-z",
        "Digit" => "0-9",
        "Alnum" => "0-9A-Za-z",
        "Punct" => r"!-/:-@\x5b-`{-\x7e",
        "Graph" => r"!-\x7e",
        "Print" => r" -\x7e",
        "Blank" => r" \t",
        "Cntrl" => r"\x00-\x1f\x7f",
        "XDigit" => "0-9A-Fa-f",
        "Space" => r" \t-\r",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all<'t>(pattern: &str, text: &'t str) -> Result<Vec<&'t str>, String> {
        let regex = Regex::new(pattern)?;
        regex.matches(text, false).map(|found| Ok(&text[found?.range])).collect()
    }

    #[test]
    fn patterns_mean_what_they_do_in_java() {
        for (pattern, text, found) in [
            (r"\w+", "naïve", &["na", "ve"][..]),
            (r"(?U)\w+", "naïve", &["naïve"]),
            (r"[\d\s]+", "a1 2٣", &["1 2"]),
            (r"[^\W_]+", "a_b", &["a", "b"]),
            (r"\Qa.b\E+\<\0101", "axb<A a.bb<A", &["a.bb<A"]),
            (r"\p{Punct}\P{Alpha}", "a,b;1", &[";1"]),
            (r"(?<=a)(b)\1(?!c)", "abbc abb", &["bb"]),
            ("a*", "baé", &["", "a", "", ""]),
        ] {
            assert_eq!(all(pattern, text).unwrap(), found, "{pattern}");
        }
    }

    #[test]
    fn runaway_backtracking_is_an_error() {
        let error = all(r"^(a|aa)+(?=b)\1", &"a".repeat(60)).unwrap_err();
        assert!(error.contains("gave up"), "{error}");
    }
}
