//! The variables of `DEFINE`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::lexer::variable;
use crate::{Code, Error, Result};

/// A session's variables. Names ignore case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn define(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_uppercase(), value.into());
    }

    pub fn undefine(&mut self, name: &str) {
        self.0.remove(&name.to_uppercase());
    }

    /// Names and values, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Replaces each `${name}` in `text`, and takes the bytes that this adds from `room`.
    ///
    /// Between quotes, an unknown variable stays as it is and `$${name}` gives `${name}`.
    pub(super) fn replace<'a>(
        &self,
        text: Cow<'a, str>,
        quoted: bool,
        room: &mut usize,
    ) -> Result<Cow<'a, str>> {
        if !text.contains("${") {
            return Ok(text);
        }
        let mut replaced = String::new();
        let mut rest = &*text;
        while let Some(start) = rest.find("${") {
            let (before, reference) = rest.split_at(start);
            let escaped = before.strip_suffix('$');
            replaced.push_str(escaped.unwrap_or(before));
            let found = variable(reference).filter(|_| escaped.is_none());
            match found.map(|(name, after)| (name, self.0.get(&name.to_uppercase()), after)) {
                Some((_, Some(value), after)) => {
                    *room = room.checked_sub(value.len()).ok_or_else(super::tokens::too_long)?;
                    replaced.push_str(value);
                    rest = after;
                }
                Some((name, None, _)) if !quoted => {
                    let message = format!("variable \"{name}\" is not defined");
                    return Err(Error::new(Code::UndefinedObject, message)
                        .hint(format!("Define it first: DEFINE {name} = '…';"))
                        .did_you_mean(name, self.0.keys()));
                }
                _ => {
                    replaced.push_str("${");
                    rest = &reference[2..];
                }
            }
        }
        Ok(Cow::Owned(replaced + rest))
    }
}
