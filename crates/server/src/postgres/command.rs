//! The statements that only Postgres has.

use freshet_sql::ast::Ident;
use freshet_sql::{Span, TokenKind};

use super::copy::Options;
use super::dialect::Token;
use super::fault::{Fault, Result, state};
use super::settings;

pub enum Command {
    Begin {
        read_only: Option<bool>,
    },
    Commit,
    Rollback,
    /// With no value, `RESET`.
    Set {
        name: String,
        value: Option<String>,
    },
    ResetAll,
    /// `SET TRANSACTION`.
    SetMode {
        read_only: Option<bool>,
    },
    /// With no name, all settings.
    Show(Option<String>),
    DiscardAll,
    Deallocate(Option<String>),
    Close(Option<String>),
    Declare {
        name: String,
        hold: bool,
        query: Span,
    },
    Fetch {
        name: String,
        count: u64,
    },
    CopyIn {
        target: Ident,
        columns: Vec<Ident>,
        options: Options,
    },
    CopyOut {
        query: String,
        options: Options,
    },
    /// It undoes what never happens here, as `UNLISTEN` does.
    Nothing(&'static str),
}

/// `None` if the statement is Freshet's to parse. `tokens` are those of `text`, less a semicolon.
pub fn parse(text: &str, tokens: &[Token]) -> Result<Option<Command>> {
    let mut parser = Parser { text, rest: tokens };
    let command = parser.command()?;
    if command.is_some() && !parser.rest.is_empty() {
        return Err(parser.expected("the end of the statement"));
    }
    Ok(command)
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a [Token<'a>],
}

impl<'a> Parser<'a> {
    fn command(&mut self) -> Result<Option<Command>> {
        let Some(first) = self.rest.split_off_first() else { return Ok(None) };
        Ok(Some(match first.text.to_ascii_uppercase().as_str() {
            "BEGIN" | "START" => Command::Begin { read_only: self.modes() },
            "COMMIT" | "END" => self.ending(Command::Commit)?,
            "ROLLBACK" | "ABORT" => self.ending(Command::Rollback)?,
            "SAVEPOINT" | "RELEASE" => return Err(Fault::unsupported("a savepoint")),
            "SET" if self.rest.first().is_some_and(Token::is_name) => self.set()?,
            "RESET" if self.eat("ALL") => Command::ResetAll,
            "RESET" => Command::Set { name: self.setting()?, value: None },
            "SHOW" if self.rest.len() == 1 && self.eat("ALL") => Command::Show(None),
            "SHOW" => match self.setting().ok().filter(|name| settings::is_known(name)) {
                Some(name) => Command::Show(Some(name)),
                None => return Ok(None),
            },
            "DISCARD" if self.eat("ALL") => Command::DiscardAll,
            "DISCARD" => self.name().map(|_| Command::Nothing("DISCARD"))?,
            "UNLISTEN" => self.take("a channel").map(|_| Command::Nothing("UNLISTEN"))?,
            "DEALLOCATE" => {
                self.eat("PREPARE");
                Command::Deallocate(self.name_or_all()?)
            }
            "CLOSE" => Command::Close(self.name_or_all()?),
            "DECLARE" => self.declare()?,
            "FETCH" => self.fetch()?,
            "COPY" => self.copy()?,
            _ => return Ok(None),
        }))
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let mut rest = self.rest;
        let found =
            phrase.split(' ').all(|word| rest.split_off_first().is_some_and(|t| t.is(word)));
        if found {
            self.rest = rest;
        }
        found
    }

    fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(phrase)) }
    }

    fn expected(&self, what: &str) -> Fault {
        let position = Some(self.rest.first().map_or(self.text.len(), |next| next.span.start));
        Fault { position, ..Fault::new(state::SYNTAX, format!("expected {what}")) }
    }

    fn take(&mut self, what: &str) -> Result<&'a Token<'a>> {
        self.rest.split_off_first().ok_or_else(|| self.expected(what))
    }

    fn name(&mut self) -> Result<&'a Token<'a>> {
        match self.rest.first() {
            Some(next) if next.is_name() => self.take("a name"),
            _ => Err(self.expected("a name")),
        }
    }

    fn name_or_all(&mut self) -> Result<Option<String>> {
        Ok(if self.eat("ALL") { None } else { Some(self.name()?.value()) })
    }

    fn ident(&mut self) -> Result<Ident> {
        let token = self.name()?;
        let quoted = token.kind == TokenKind::QuotedName;
        let name = if quoted { token.value() } else { token.text.to_uppercase() };
        Ok(Ident { name, quoted, span: token.span })
    }

    /// Whether the transaction is to be read-only. Every statement reads committed rows, whatever
    /// level of isolation is asked for.
    fn modes(&mut self) -> Option<bool> {
        const IGNORED: &str = "TRANSACTION,WORK,ISOLATION LEVEL,READ COMMITTED,READ UNCOMMITTED,\
                               REPEATABLE READ,SERIALIZABLE,NOT DEFERRABLE,DEFERRABLE";
        let mut read_only = None;
        loop {
            if self.eat("READ ONLY") {
                read_only = Some(true);
            } else if self.eat("READ WRITE") {
                read_only = Some(false);
            } else if !IGNORED.split(',').chain([","]).any(|phrase| self.eat(phrase)) {
                return read_only;
            }
        }
    }

    fn ending(&mut self, command: Command) -> Result<Command> {
        self.eat_any(&["TRANSACTION", "WORK"]);
        if self.eat("TO") { Err(Fault::unsupported("a savepoint")) } else { Ok(command) }
    }

    fn setting(&mut self) -> Result<String> {
        if self.eat("TIME ZONE") {
            return Ok("TimeZone".into());
        } else if self.eat("TRANSACTION ISOLATION LEVEL") {
            return Ok("transaction_isolation".into());
        } else if self.eat("NAMES") {
            return Ok("client_encoding".into());
        }
        let mut name = self.name()?.value().to_lowercase();
        while self.eat(".") {
            name.push('.');
            name.push_str(&self.name()?.value());
        }
        Ok(name)
    }

    fn set(&mut self) -> Result<Command> {
        if self.eat("SESSION CHARACTERISTICS AS TRANSACTION") {
            let Some(read_only) = self.modes() else { return Ok(Command::Nothing("SET")) };
            let value = Some(if read_only { "on" } else { "off" }.into());
            return Ok(Command::Set { name: "default_transaction_read_only".into(), value });
        }
        self.eat_any(&["SESSION", "LOCAL"]);
        if self.eat("TRANSACTION") {
            return Ok(Command::SetMode { read_only: self.modes() });
        }
        let name = self.setting()?;
        self.eat_any(&["TO", "="]);
        if self.eat("DEFAULT") {
            return Ok(Command::Set { name, value: None });
        }
        let first = self.take("a value")?;
        let parts = std::iter::once(first).chain(std::mem::take(&mut self.rest));
        Ok(Command::Set { name, value: Some(parts.map(Token::value).collect()) })
    }

    fn declare(&mut self) -> Result<Command> {
        let name = self.name()?.value();
        while self.eat_any(&["NO SCROLL", "INSENSITIVE", "ASENSITIVE"]) {}
        self.expect("CURSOR")?;
        let hold = self.eat("WITH HOLD");
        self.eat("WITHOUT HOLD");
        self.expect("FOR")?;
        let start = self.take("a query")?.span.start;
        self.rest = &[];
        Ok(Command::Declare { name, hold, query: Span::new(start, self.text.len()) })
    }

    fn fetch(&mut self) -> Result<Command> {
        self.eat_any(&["FORWARD", "NEXT"]);
        let count = match self.rest.first().and_then(|next| next.text.parse().ok()) {
            Some(count) => self.take("a count").map(|_| count)?,
            None if self.eat("ALL") => u64::MAX,
            None => 1,
        };
        self.eat_any(&["FROM", "IN"]);
        match self.rest.len() {
            ..=1 => Ok(Command::Fetch { name: self.name()?.value(), count }),
            _ => Err(Fault::unsupported("fetching in any direction but forward")),
        }
    }

    fn copy(&mut self) -> Result<Command> {
        if self.eat("(") {
            let ends = |pair: &[Token]| pair[0].is(")") && pair[1].is("TO");
            let length = self.rest.windows(2).rposition(ends).filter(|length| *length > 0);
            let (query, rest) = self.rest.split_at(length.ok_or_else(|| self.expected("a query"))?);
            let query = self.text[query[0].span.start..rest[0].span.start].to_owned();
            self.rest = &rest[1..];
            return self.copy_out(query);
        }
        let (target, mut columns) = (self.ident()?, Vec::new());
        if self.eat("(") {
            while columns.is_empty() || self.eat(",") {
                columns.push(self.ident()?);
            }
            self.expect(")")?;
        }
        if self.eat("FROM") {
            self.stream("STDIN")?;
            return Ok(Command::CopyIn { target, columns, options: self.options()? });
        }
        let written = |ident: &Ident| &self.text[ident.span.range()];
        let list = columns.iter().map(written).collect::<Vec<_>>().join(", ");
        let list = if list.is_empty() { "*" } else { &list };
        self.copy_out(format!("SELECT {list} FROM {}", written(&target)))
    }

    fn copy_out(&mut self, query: String) -> Result<Command> {
        self.expect("TO")?;
        self.stream("STDOUT")?;
        Ok(Command::CopyOut { query, options: self.options()? })
    }

    fn stream(&mut self, name: &str) -> Result<()> {
        let hint = "COPY does not reach the server's files. In psql, use \\copy.";
        self.expect(name).map_err(|fault| fault.hint(hint))
    }

    /// In parentheses, or in the older form without them.
    fn options(&mut self) -> Result<Options> {
        self.eat("WITH");
        let (listed, mut given) = (self.eat("("), Vec::new());
        while !(self.rest.is_empty() || listed && self.eat(")")) {
            let name = self.name()?.value();
            self.eat("AS");
            let has_value = |next: &&Token| match listed {
                true => !next.is_any(&[",", ")"]),
                false => next.kind == TokenKind::String,
            };
            let value = self.rest.first().filter(has_value).map(Token::value);
            self.rest = &self.rest[value.iter().len()..];
            given.push((name, value));
            self.eat(",");
        }
        Options::new(&given)
    }
}
