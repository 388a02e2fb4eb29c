//! Tells statements apart, and parses those that define no object.

use super::cursor::Parser;
use super::lexer::Kind;
use crate::Result;
use crate::ast::{Assertion, Listing, QueryAction, RelationKind, Spanned, Statement};

const LISTINGS: &[(&str, Listing)] = &[
    ("STREAMS", Listing::Streams),
    ("TABLES", Listing::Tables),
    ("VIEWS", Listing::Views),
    ("MATERIALIZED VIEWS", Listing::Views),
    ("INDEXES", Listing::Indexes),
    ("QUERIES", Listing::Queries),
    ("TOPICS", Listing::Topics { all: false }),
    ("ALL TOPICS", Listing::Topics { all: true }),
    ("PROPERTIES", Listing::Properties),
    ("FUNCTIONS", Listing::Functions),
    ("TYPES", Listing::Types),
    ("DASHBOARDS", Listing::Dashboards),
    ("VARIABLES", Listing::Variables),
    ("WATERMARKS", Listing::Watermarks),
    ("CLUSTER", Listing::Cluster),
];

/// Parses what follows a statement's first word.
type Rest<'a> = fn(&mut Parser<'a>) -> Result<Statement>;

impl<'a> Parser<'a> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        if self.sees_query() {
            return self.query().map(Statement::Query);
        }
        let statements: [(&str, Rest<'a>); 21] = [
            ("CREATE", Self::create),
            ("ALTER", Self::alter),
            ("DROP", Self::drop_object),
            ("INSERT", Self::insert),
            ("UPDATE", Self::update),
            ("DELETE", Self::delete),
            ("SHOW", Self::show),
            ("LIST", Self::show),
            ("DESCRIBE", Self::describe),
            ("DESC", Self::describe),
            ("EXPLAIN", Self::explain),
            ("PRINT", Self::print),
            ("ASSERT", Self::assert),
            ("TERMINATE", |parser| parser.control(QueryAction::Terminate)),
            ("PAUSE", |parser| parser.control(QueryAction::Pause)),
            ("RESUME", |parser| parser.control(QueryAction::Resume)),
            ("SET", |parser| parser.setting().map(|(name, value)| Statement::Set { name, value })),
            ("UNSET", |parser| Ok(Statement::Unset { name: parser.string()? })),
            ("DEFINE", Self::define),
            ("UNDEFINE", |parser| Ok(Statement::Undefine { name: parser.any_name()? })),
            ("RUN SCRIPT", |parser| Ok(Statement::RunScript { path: parser.string()? })),
        ];
        match self.eat_one_of(&statements) {
            Some(rest) => rest(self),
            None => Err(self.expected("a statement").did_you_mean(&self.peek(0).text, ["SELECT"])),
        }
    }

    /// Skips the rest of a statement about connectors, all of which are refused alike.
    pub(super) fn connector(&mut self) -> Statement {
        while self.peek(0).kind != Kind::End && !self.sees(";") {
            self.advance();
        }
        Statement::Connector
    }

    fn insert(&mut self) -> Result<Statement> {
        self.expect("INTO")?;
        let target = self.name()?;
        let columns = if self.is_subquery(0) || self.eat("( )") {
            Vec::new()
        } else {
            self.optional_names()?
        };
        if self.eat("VALUES") {
            return Ok(Statement::InsertValues { target, columns, rows: self.rows()? });
        }
        let properties = if self.sees("WITH (") { self.properties()? } else { Vec::new() };
        Ok(Statement::InsertSelect { target, columns, properties, query: self.query()? })
    }

    fn update(&mut self) -> Result<Statement> {
        let target = self.name()?;
        self.expect("SET")?;
        let assignments = self.list(|parser| {
            let column = parser.name()?;
            parser.expect("=")?;
            Ok((column, parser.expr()?))
        })?;
        Ok(Statement::Update { target, assignments, filter: self.after("WHERE", Self::expr)? })
    }

    fn delete(&mut self) -> Result<Statement> {
        self.expect("FROM")?;
        Ok(Statement::Delete { target: self.name()?, filter: self.after("WHERE", Self::expr)? })
    }

    fn show(&mut self) -> Result<Statement> {
        let connectors =
            ["CONNECTORS", "SOURCE CONNECTORS", "SINK CONNECTORS", "CONNECTOR PLUGINS"];
        if connectors.into_iter().any(|phrase| self.eat(phrase)) {
            return Ok(Statement::Connector);
        }
        Ok(Statement::Show { what: self.one_of(LISTINGS)?, extended: self.eat("EXTENDED") })
    }

    fn describe(&mut self) -> Result<Statement> {
        // With no name after it, each of these keywords is a name itself.
        let named = self.is_name(1) && !self.peek(1).is("EXTENDED");
        if named && self.eat("CONNECTOR") {
            return Ok(self.connector());
        }
        if named && self.eat("FUNCTION") {
            return self.name().map(Statement::DescribeFunction);
        }
        let extended = named && self.eat("EXTENDED");
        let kind = self.eat_one_of(&[
            ("STREAMS", RelationKind::Stream),
            ("TABLES", RelationKind::Table),
            ("VIEWS", RelationKind::View),
        ]);
        Ok(match kind {
            Some(kind) => {
                Statement::DescribeAll { kind, extended: extended || self.eat("EXTENDED") }
            }
            None => Statement::Describe {
                name: self.name()?,
                extended: extended || self.eat("EXTENDED"),
            },
        })
    }

    fn explain(&mut self) -> Result<Statement> {
        let is_last = |parser: &Self| parser.peek(1).kind == Kind::End || parser.peek(1).is(";");
        let analyze = !is_last(self) && self.eat("ANALYZE");
        if self.is_name(0) && is_last(self) {
            return Ok(Statement::ExplainNamed { analyze, name: self.name()? });
        }
        if self.sees("EXPLAIN") {
            return Err(self.expected("a statement to explain"));
        }
        Ok(Statement::Explain { analyze, statement: Box::new(self.statement()?) })
    }

    fn print(&mut self) -> Result<Statement> {
        let topic = self.topic()?;
        let from_beginning = self.begins("FROM BEGINNING")?;
        let sampled = self.eat("INTERVAL") || self.eat("SAMPLE");
        let interval = sampled.then(|| self.count()).transpose()?;
        Ok(Statement::Print {
            topic,
            from_beginning,
            interval,
            limit: self.after("LIMIT", Self::count)?,
        })
    }

    /// The name of a topic or subject, which keeps its case with or without quotes.
    fn topic(&mut self) -> Result<Spanned<String>> {
        if self.is_name(0) { Ok(self.text()) } else { self.string() }
    }

    fn assert(&mut self) -> Result<Statement> {
        let exists = !self.begins("NOT EXISTS")?;
        let target = if self.one_of(&[("TOPIC", true), ("SCHEMA", false)])? {
            Assertion::Topic { name: self.topic()?, properties: self.properties()? }
        } else {
            let subject = self.after("SUBJECT", Self::topic)?.map(|subject| subject.value);
            let id = self.after("ID", Self::count)?;
            if subject.is_none() && id.is_none() {
                return Err(self.expected("SUBJECT or ID"));
            }
            Assertion::Schema { subject, id }
        };
        Ok(Statement::Assert { target, exists, timeout: self.after("TIMEOUT", Self::duration)? })
    }

    fn control(&mut self, action: QueryAction) -> Result<Statement> {
        let query = (!self.eat("ALL")).then(|| self.name()).transpose()?;
        Ok(Statement::Control { action, query })
    }

    /// `'name' = 'value'`
    pub(super) fn setting(&mut self) -> Result<(Spanned<String>, Spanned<String>)> {
        let name = self.string()?;
        self.expect("=")?;
        Ok((name, self.string()?))
    }

    fn define(&mut self) -> Result<Statement> {
        let name = self.any_name()?;
        self.expect("=")?;
        Ok(Statement::Define { name, value: self.string()?.value })
    }
}
