//! The parser's place among the tokens, its depth, and the errors that it can give there.

use super::lexer::Kind;
use super::tokens::{Token, tokenize};
use super::{MAX_DEPTH, StatementText, Variables};
use crate::ast::{Argument, Ident, Spanned};
use crate::error::FILE_IN_FROM;
use crate::{Code, Error, Result, Span, nearest};

/// Words that are names only between quotes. ksqlDB reserves all of them too. Every other keyword
/// is told from a name by its place or by the token after it.
const RESERVED: &[&str] = &[
    "ALL", "AND", "AS", "BETWEEN", "BY", "CASE", "CREATE", "DISTINCT", "ELSE", "END", "FALSE",
    "FROM", "GROUP", "HAVING", "IN", "IS", "JOIN", "LIKE", "NOT", "NULL", "ON", "OR", "SELECT",
    "TABLE", "THEN", "TRUE", "WHEN", "WHERE", "WITH",
];

pub(super) struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    at: usize,
    pub arguments: &'a [Argument],
    /// What was looked for at this token in vain: the candidates for a misspelling.
    tried: Vec<&'static str>,
    /// The depth of the node being parsed.
    depth: usize,
    /// The greatest depth reached within that node.
    deepest: usize,
}

impl<'a> Parser<'a> {
    pub fn new(statement: StatementText<'a>, variables: &Variables) -> Result<Self> {
        let tokens = tokenize(statement, variables)?;
        Ok(Self { tokens, at: 0, arguments: &[], tried: Vec::new(), depth: 0, deepest: 0 })
    }

    pub fn finish<T>(&self, parsed: T, what: &str) -> Result<T> {
        if self.peek(0).kind == Kind::End { Ok(parsed) } else { Err(self.expected(what)) }
    }

    pub fn peek(&self, ahead: usize) -> &Token<'a> {
        &self.tokens[(self.at + ahead).min(self.tokens.len() - 1)]
    }

    /// The argument of the next token, if that is a parameter that has one.
    pub fn supplied(&self) -> Option<&'a Argument> {
        let token = Some(self.peek(0)).filter(|token| token.kind == Kind::Parameter)?;
        self.arguments.get(token.text[1..].parse::<usize>().ok()?.checked_sub(1)?)
    }

    /// The span of the next token.
    pub fn here(&self) -> Span {
        self.peek(0).span
    }

    /// From `start` to the last token taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at.saturating_sub(1)].span)
    }

    pub fn advance(&mut self) -> &Token<'a> {
        let taken = self.at;
        self.at = (taken + 1).min(self.tokens.len() - 1);
        self.tried.clear();
        &self.tokens[taken]
    }

    /// Whether the next tokens are those of `phrase`: keywords and symbols with spaces between.
    pub fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, word)| self.peek(ahead).is(word))
    }

    /// Takes all of `phrase`, or nothing.
    pub fn eat(&mut self, phrase: &'static str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            for _ in phrase.split(' ') {
                self.advance();
            }
        } else {
            self.tried.push(phrase);
        }
        seen
    }

    pub fn expect(&mut self, phrase: &'static str) -> Result<()> {
        for word in phrase.split(' ') {
            if !self.eat(word) {
                return Err(self.expected(&shown(word)));
            }
        }
        Ok(())
    }

    /// Takes a phrase that its first word commits to.
    pub fn begins(&mut self, phrase: &'static str) -> Result<bool> {
        let (first, rest) = phrase.split_once(' ').expect("a phrase of several words");
        Ok(self.eat(first) && self.expect(rest).map(|()| true)?)
    }

    pub fn eat_one_of<T: Clone>(&mut self, choices: &[(&'static str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, value)| value.clone())
    }

    pub fn one_of<T: Clone>(&mut self, choices: &[(&'static str, T)]) -> Result<T> {
        self.eat_one_of(choices).ok_or_else(|| {
            let phrases: Vec<_> = choices.iter().map(|(phrase, _)| shown(phrase)).collect();
            let (last, others) = phrases.split_last().expect("several choices");
            self.expected(&format!("{} or {last}", others.join(", ")))
        })
    }

    /// Parses what follows `phrase`, if that comes next.
    pub fn after<T>(
        &mut self,
        phrase: &'static str,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(phrase).then(|| parse(self)).transpose()
    }

    pub fn spanned<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<Spanned<T>> {
        let start = self.here();
        Ok(Spanned { value: parse(self)?, span: self.since(start) })
    }

    /// One or more items with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return Ok(items);
            }
        }
    }

    /// Any number of items, then `closer`.
    pub fn list_until<T>(
        &mut self,
        closer: &'static str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.sees(closer) { Vec::new() } else { self.list(item)? };
        self.close_list(closer).map(|()| items)
    }

    /// One or more items in parentheses.
    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.close_list(")").map(|()| items)
    }

    pub fn close_list(&mut self, closer: &'static str) -> Result<()> {
        if self.eat(closer) {
            Ok(())
        } else {
            Err(self.expected(&format!("\",\" or \"{closer}\"")))
        }
    }

    pub fn is_name(&self, ahead: usize) -> bool {
        let token = self.peek(ahead);
        token.kind == Kind::QuotedName || token.kind == Kind::Word && !token.is_any(RESERVED)
    }

    pub fn name(&mut self) -> Result<Ident> {
        if self.is_name(0) { self.any_name() } else { Err(self.expected_name("a name")) }
    }

    /// A name where even a reserved word can be nothing else.
    pub fn any_name(&mut self) -> Result<Ident> {
        let token = self.peek(0);
        let name = match token.kind {
            Kind::Word => token.text.to_uppercase(),
            Kind::QuotedName if !token.text.is_empty() => token.text.to_string(),
            _ => return Err(self.expected("a name")),
        };
        let token = self.advance();
        Ok(Ident { name, quoted: token.kind == Kind::QuotedName, span: token.span })
    }

    /// Names in parentheses, if these come next.
    pub fn optional_names(&mut self) -> Result<Vec<Ident>> {
        if self.sees("(") { self.parenthesized(Self::name) } else { Ok(Vec::new()) }
    }

    /// Parses a node that is `levels` below the present one.
    pub fn nested<T>(
        &mut self,
        levels: usize,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.depth += levels;
        let outer = std::mem::replace(&mut self.deepest, self.depth);
        self.check_depth()?;
        let parsed = parse(self);
        self.depth -= levels;
        self.deepest = self.deepest.max(outer);
        parsed
    }

    /// Notes that all of the present node so far is about to become the child of a new one.
    pub fn chain(&mut self) -> Result<()> {
        self.deepest += 1;
        self.check_depth()
    }

    fn check_depth(&self) -> Result<()> {
        if self.deepest <= MAX_DEPTH {
            return Ok(());
        }
        let message =
            format!("the statement is nested or chained more than {MAX_DEPTH} levels deep");
        Err(Error::new(Code::LimitExceeded, message)
            .at(self.here())
            .hint("Move a part of it into a view of its own."))
    }

    pub fn expected(&self, what: &str) -> Error {
        let token = self.peek(0);
        let found = match token.kind {
            Kind::End => "the end of the text".to_owned(),
            // A string may be a secret.
            Kind::String => "a string".to_owned(),
            Kind::QuotedName => "a quoted name".to_owned(),
            _ => format!("\"{:.40}\"", token.text),
        };
        let error = syntax(format!("expected {what}, found {found}"), token.span);
        Error { hint: self.advice(), ..error }
    }

    /// As [`Self::expected`], where a name would have done.
    pub fn expected_name(&self, what: &str) -> Error {
        let (error, token) = (self.expected(what), self.peek(0));
        let after_comma = self.at > 0 && self.tokens[self.at - 1].is(",");
        if after_comma && token.is(")") {
            error.hint("Remove the comma before it.")
        } else if token.is_any(RESERVED) {
            let word = token.text.to_uppercase();
            error.hint(format!("{word} is a reserved word. To use it as a name, write `{word}`."))
        } else {
            error
        }
    }

    fn advice(&self) -> Option<String> {
        let token = self.peek(0);
        if token.is_any(&["‘", "’", "“", "”"]) {
            return Some("Use straight quotes: ' for a string, \" or ` for a name.".to_owned());
        }
        let follows = |text| self.at > 0 && self.tokens[self.at - 1].is(text);
        let other_dialects = [
            (token.is("=") && follows("="), "Equality is a single =."),
            (token.is("&"), "Conditions are joined with AND."),
            (token.is("#") || token.is("/"), "A comment starts with --."),
            (token.is("\\"), "SHOW STREAMS, SHOW TABLES and DESCRIBE name tell what there is."),
            (token.kind == Kind::String && (follows("FROM") || follows("JOIN")), FILE_IN_FROM),
            (
                token.is("WINDOW"),
                "WINDOW goes after FROM and its joins, and before WHERE and GROUP BY.",
            ),
            (
                self.tried.contains(&"KEY")
                    && token.is_any(&["NOT", "DEFAULT", "UNIQUE", "REFERENCES"]),
                "A column has no constraints or default; leave that out.",
            ),
            (token.kind == Kind::Number && follows("TOP"), "End the query with LIMIT instead."),
        ];
        if let Some((_, advice)) = other_dialects.into_iter().find(|(applies, _)| *applies) {
            return Some(advice.to_owned());
        }
        if self.tried.contains(&";") && token.is_any(&["CREATE", "SELECT", "INSERT", "DROP"]) {
            return Some("Is a semicolon missing before it?".to_owned());
        }
        // A misspelt keyword is often taken for an alias, so the fault shows one token later.
        let suspects = self.tokens[self.at.saturating_sub(1)..=self.at].iter().rev();
        suspects.filter(|token| token.kind == Kind::Word && !token.is_any(RESERVED)).find_map(
            |token| {
                let keywords = self.tried.iter().filter_map(|phrase| phrase.split(' ').next());
                let keywords = keywords.filter(|word| word.len() > 2 && token.text.len() > 2);
                let keyword =
                    nearest(&token.text, keywords).filter(|keyword| !token.is(keyword))?;
                Some(format!("Did you mean {keyword} instead of \"{}\"?", token.text))
            },
        )
    }
}

pub(super) fn syntax(message: impl Into<String>, span: Span) -> Error {
    Error::new(Code::Syntax, message).at(span)
}

fn shown(phrase: &str) -> String {
    if phrase.starts_with(char::is_alphabetic) {
        phrase.to_owned()
    } else {
        format!("\"{phrase}\"")
    }
}
