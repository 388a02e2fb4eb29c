//! Postgres's habits of spelling, laid over Freshet's.
//!
//! Freshet folds an unquoted name to upper case, and Postgres to lower. So a name without lower-case
//! letters is shown in lower case, and one that comes back so between double quotes is folded again.

use std::borrow::Cow;
use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use freshet_data::{Field, Type};
use freshet_sql::{Catalog, Lexer, Span, TokenKind};

use super::text;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub span: Span,
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::QuotedName)
    }

    /// What Postgres would take it for: without its quotes, or else in lower case.
    pub fn value(&self) -> String {
        if !matches!(self.kind, TokenKind::String | TokenKind::QuotedName) {
            return self.text.to_lowercase();
        }
        if self.text.starts_with('$') {
            return self.text[2..self.text.len() - 2].to_owned();
        }
        let (prefix, quoted) = self.text.split_at(self.text.starts_with(['e', 'E']).into());
        let (quote, inner) = (&quoted[..1], &quoted[1..quoted.len() - 1]);
        let value = inner.replace(&quote.repeat(2), quote);
        if prefix.is_empty() {
            return value;
        }
        let mut bytes = Vec::new();
        text::unescape(value.as_bytes(), &mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// Freshet's tokens, but with `E'…'` as one string.
pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let mut tokens: Vec<Token> = Vec::new();
    for (kind, mut span) in Lexer::new(text) {
        let is_prefix = |last: &mut Token| {
            let is_quoted = kind == TokenKind::String && text[span.range()].starts_with('\'');
            is_quoted && last.is("e") && last.span.end == span.start
        };
        span = tokens.pop_if(is_prefix).map_or(span, |prefix| prefix.span.to(span));
        tokens.push(Token { kind, text: &text[span.range()], span });
    }
    tokens
}

pub fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &String::from_iter([quote; 2])))
}

/// A name as clients see it.
pub fn shown(name: &str) -> Cow<'_, str> {
    let lower = name.to_lowercase();
    if lower.to_uppercase() == name { lower.into() } else { name.into() }
}

pub fn shown_type(ty: &Type) -> Type {
    let field = |field: &Field| Field::new(shown(&field.name), shown_type(&field.ty));
    match ty {
        Type::Array(item) => Type::array(shown_type(item)),
        Type::Map(key, value) => Type::map(shown_type(key), shown_type(value)),
        Type::Struct(fields) => Type::Struct(fields.iter().map(field).collect()),
        _ => ty.clone(),
    }
}

/// A message, with what it has between double quotes shown as names are.
pub fn with_shown_names(message: &str) -> String {
    let part = |(index, part)| if index % 2 == 1 { shown(part) } else { part.into() };
    message.split('"').enumerate().map(part).collect::<Vec<_>>().join("\"")
}

/// The names that a statement gives its columns between double quotes, which are shown as written.
pub fn quoted_aliases(tokens: &[Token]) -> HashSet<String> {
    let aliases =
        tokens.windows(2).filter(|pair| pair[0].is("AS") && pair[1].text.starts_with('"'));
    aliases.map(|pair| pair[1].value()).collect()
}

/// The statement as Freshet spells it. Tokens keep their places wherever they can.
pub fn translate(text: &str, catalog: &Catalog) -> String {
    let tokens = tokens(text);
    let exact = exact_names(&tokens, catalog);
    let (mut out, mut copied) = (String::with_capacity(text.len()), 0);
    for (index, token) in tokens.iter().enumerate() {
        let (before, after) = (&tokens[..index], &tokens[index + 1..]);
        let (replacement, end) = match (token.kind, after) {
            _ if is_schema(before, token, after, catalog) => (String::new(), after[0].span.end),
            (TokenKind::QuotedName, _) if token.text.starts_with('"') => {
                let name = token.value();
                let folded = name.to_uppercase();
                if shown(&folded) != name || exact.contains(&*name) && !exact.contains(&*folded) {
                    continue;
                }
                (quoted(&folded, '"'), token.span.end)
            }
            (TokenKind::String, [cast, ty, ..]) if cast.is("::") && ty.is("bytea") => {
                let Some(bytes) = text::bytea(&token.value()) else { continue };
                (quoted(&BASE64.encode(bytes), '\''), token.span.end)
            }
            (TokenKind::String, _) if token.text.starts_with(['e', 'E']) => {
                (quoted(&token.value(), '\''), token.span.end)
            }
            _ => continue,
        };
        out.push_str(&text[copied..token.span.start]);
        out.push_str(&replacement);
        let room = text[token.span.start..end].chars().count();
        out.extend(std::iter::repeat_n(' ', room.saturating_sub(replacement.chars().count())));
        copied = end;
    }
    out + &text[copied..]
}

/// `public.` before a relation's name, unless it is itself a relation.
fn is_schema(before: &[Token], token: &Token, after: &[Token], catalog: &Catalog) -> bool {
    after.first().is_some_and(|next| next.is("."))
        && token.is_name()
        && token.value() == "public"
        && (catalog.find("PUBLIC").is_none()
            || before.last().is_some_and(|last| last.is_any(&["FROM", "JOIN", "INTO", "COPY"])))
}

/// The names of the relations that a statement may mention, and of their columns and fields.
fn exact_names<'c>(tokens: &[Token], catalog: &'c Catalog) -> HashSet<&'c str> {
    fn add<'c>(ty: &'c Type, names: &mut HashSet<&'c str>) {
        match ty {
            Type::Array(inner) | Type::Map(_, inner) => add(inner, names),
            Type::Struct(fields) => add_fields(fields, names),
            _ => {}
        }
    }
    fn add_fields<'c>(fields: &'c [Field], names: &mut HashSet<&'c str>) {
        for field in fields {
            names.insert(&field.name);
            add(&field.ty, names);
        }
    }
    let (mut names, mut seen) = (HashSet::new(), HashSet::new());
    if tokens.iter().any(|token| token.text.starts_with('"')) {
        let written = tokens.iter().filter(|token| token.is_name()).map(Token::value);
        let spellings = written.flat_map(|name| [name.to_uppercase(), name]);
        for entry in spellings.filter_map(|name| catalog.find(&name)) {
            if seen.insert(entry.relation.id) {
                names.insert(entry.relation.name.as_str());
                add_fields(&entry.relation.fields, &mut names);
            }
        }
    }
    names
}
