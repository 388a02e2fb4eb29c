//! Looking into JSON text without building a tree. A value is the slice of text that spells it.

use bumpalo::Bump;
use bumpalo::collections::{String as Text, Vec as Items};
use jiter::{Jiter, JiterError, Peek};

type Result<T> = std::result::Result<T, String>;

/// One well-formed value, with no space around it.
#[derive(Clone, Copy)]
pub struct Json<'a>(&'a str);

fn invalid(error: JiterError) -> String {
    format!("invalid JSON: {error}")
}

impl<'a> Json<'a> {
    /// The value that `text` starts with, or `None` if it is blank. As in Jackson, whatever
    /// follows the value is ignored.
    pub fn parse(text: &'a str) -> Result<Option<Self>> {
        if text.trim_ascii().is_empty() {
            return Ok(None);
        }
        let mut reader = Jiter::new(text.as_bytes());
        let kind = reader.peek().map_err(invalid)?;
        Self::take(text, &mut reader, kind).map(Some)
    }

    fn take(text: &'a str, reader: &mut Jiter<'_>, kind: Peek) -> Result<Self> {
        let start = reader.current_index();
        reader.known_skip(kind).map_err(invalid)?;
        Ok(Self(&text[start..reader.current_index()]))
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// An array's items, or `None` for any other value.
    pub fn items(self, arena: &'a Bump) -> Result<Option<Items<'a, Self>>> {
        if !self.0.starts_with('[') {
            return Ok(None);
        }
        let mut items = Items::new_in(arena);
        let mut reader = Jiter::new(self.0.as_bytes());
        let mut next = reader.next_array().map_err(invalid)?;
        while let Some(kind) = next {
            items.push(Self::take(self.0, &mut reader, kind)?);
            next = reader.array_step().map_err(invalid)?;
        }
        Ok(Some(items))
    }

    /// An object's members as written, repeats included, or `None` for any other value.
    pub fn members(self, arena: &'a Bump) -> Result<Option<Items<'a, (&'a str, Self)>>> {
        if !self.0.starts_with('{') {
            return Ok(None);
        }
        let mut members = Items::new_in(arena);
        let mut reader = Jiter::new(self.0.as_bytes());
        let mut next = reader.next_object().map_err(invalid)?;
        while let Some(key) = next {
            let key = &*arena.alloc_str(key);
            let kind = reader.peek().map_err(invalid)?;
            members.push((key, Self::take(self.0, &mut reader, kind)?));
            next = reader.next_key().map_err(invalid)?;
        }
        Ok(Some(members))
    }

    /// A member by name, or an item by its index from 0.
    pub fn child(self, step: &str, arena: &'a Bump) -> Result<Option<Self>> {
        if let Some(members) = self.members(arena)? {
            return Ok(members.iter().rfind(|member| member.0 == step).map(|member| member.1));
        }
        Ok(self.items(arena)?.and_then(|items| items.get(step.parse::<usize>().ok()?).copied()))
    }

    /// A string's contents, or `None` for any other value.
    pub fn string(self, arena: &'a Bump) -> Result<Option<&'a str>> {
        if !self.0.starts_with('"') {
            return Ok(None);
        }
        if !self.0.contains('\\') {
            return Ok(Some(&self.0[1..self.0.len() - 1]));
        }
        Ok(Some(arena.alloc_str(Jiter::new(self.0.as_bytes()).next_str().map_err(invalid)?)))
    }

    /// A string's contents, or any other value's compact text.
    pub fn unquoted(self, arena: &'a Bump) -> Result<&'a str> {
        Ok(self.string(arena)?.unwrap_or_else(|| self.compact(arena)))
    }

    /// The text with no space between its tokens.
    pub fn compact(self, arena: &'a Bump) -> &'a str {
        if !self.0.starts_with(['[', '{']) {
            return self.0;
        }
        let mut text = Text::with_capacity_in(self.0.len(), arena);
        let (mut quoted, mut escaped) = (false, false);
        for char in self.0.chars() {
            quoted ^= char == '"' && !escaped;
            escaped = char == '\\' && !escaped;
            if quoted || !char.is_ascii_whitespace() {
                text.push(char);
            }
        }
        text.into_bump_str()
    }
}

/// The steps of a path such as `$.a[0]["b c"]`.
pub fn path(text: &str) -> Result<Vec<String>> {
    let invalid = || format!("invalid JSON path '{text}': write it like $.a[0][\"b c\"]");
    let mut rest = text.strip_prefix('$').ok_or_else(invalid)?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let split = if let Some(name) = rest.strip_prefix('.') {
            Some(name.split_at(name.find(['.', '[']).unwrap_or(name.len())))
                .filter(|(name, _)| !name.is_empty() && !name.contains(['*', ' ']))
        } else if let Some(quoted) = rest.strip_prefix("[\"") {
            quoted.split_once("\"]")
        } else {
            let index = rest.strip_prefix('[').and_then(|index| index.split_once(']'));
            index.filter(|(index, _)| !index.is_empty() && !index.contains(['*', '\'', ':']))
        };
        let step;
        (step, rest) = split.ok_or_else(invalid)?;
        steps.push(step.into());
    }
    Ok(steps)
}
