//! The `FROM` clause.

use super::cursor::{Parser, syntax};
use crate::Result;
use crate::ast::{
    Alias, Expr, Join, JoinConstraint, JoinKind, ProcessedTable, Spanned, TableRef, WindowFunction,
    WindowedTable, Within,
};

const JOIN_KINDS: &[(&str, JoinKind)] = &[
    ("INNER", JoinKind::Inner),
    ("LEFT", JoinKind::Left),
    ("RIGHT", JoinKind::Right),
    ("FULL", JoinKind::Full),
    ("CROSS", JoinKind::Cross),
];

impl Parser<'_> {
    pub(super) fn tables(&mut self) -> Result<TableRef> {
        self.nested(0, |parser| {
            let mut left = parser.joins()?;
            while parser.sees(",") {
                let kind = Spanned { value: JoinKind::Cross, span: parser.advance().span };
                parser.chain()?;
                let (right, constraint) = (parser.joins()?, JoinConstraint::None);
                left =
                    TableRef::Join(Box::new(Join { left, right, kind, within: None, constraint }));
            }
            Ok(left)
        })
    }

    fn joins(&mut self) -> Result<TableRef> {
        self.nested(1, |parser| {
            let mut table = parser.table()?;
            loop {
                let natural = parser.eat("NATURAL");
                let Some(kind) = parser.join_kind(natural)? else { return Ok(table) };
                parser.chain()?;
                table = parser.join(table, kind, natural)?;
            }
        })
    }

    fn join_kind(&mut self, required: bool) -> Result<Option<Spanned<JoinKind>>> {
        let start = self.here();
        let kind = self.eat_one_of(JOIN_KINDS);
        if matches!(kind, Some(JoinKind::Left | JoinKind::Right | JoinKind::Full)) {
            self.eat("OUTER");
        }
        if kind.is_some() || required {
            self.expect("JOIN")?;
        } else if !self.eat("JOIN") {
            return Ok(None);
        }
        Ok(Some(Spanned { value: kind.unwrap_or(JoinKind::Inner), span: self.since(start) }))
    }

    fn join(&mut self, left: TableRef, kind: Spanned<JoinKind>, natural: bool) -> Result<TableRef> {
        let right = self.nested(1, Self::table)?;
        let within = self.after("WITHIN", |parser| parser.spanned(Self::within))?;
        let constraint = match (natural, kind.value) {
            (true, JoinKind::Cross) => {
                return Err(syntax("a CROSS JOIN cannot be NATURAL", kind.span));
            }
            (true, _) => JoinConstraint::Natural,
            (_, JoinKind::Cross) => JoinConstraint::None,
            _ if self.one_of(&[("ON", true), ("USING", false)])? => {
                JoinConstraint::On(self.expr()?)
            }
            _ => JoinConstraint::Using(self.parenthesized(Self::name)?),
        };
        Ok(TableRef::Join(Box::new(Join { left, right, kind, within, constraint })))
    }

    fn within(&mut self) -> Result<Within> {
        let two_sided = self.eat("(");
        let before = self.duration()?;
        let mut after = before;
        if two_sided {
            self.expect(",")?;
            after = self.duration()?;
            self.expect(")")?;
        }
        let grace = self.begins("GRACE PERIOD")?.then(|| self.duration()).transpose()?;
        Ok(Within { before, after, grace })
    }

    fn table(&mut self) -> Result<TableRef> {
        let lateral = (self.peek(1).is_any(&["(", "TABLE"])
            || self.is_name(1) && self.peek(2).is("("))
            && self.eat("LATERAL");
        if self.is_subquery(0) {
            Ok(TableRef::Subquery { query: self.subquery()?, lateral, alias: self.alias()? })
        } else if self.eat("(") {
            let joins = self.nested(1, Self::joins)?;
            self.expect(")").map(|()| joins)
        } else if self.sees("TABLE (") || self.peek(1).is("(") {
            self.nested(2, Self::table_function)
        } else {
            self.named_table()
        }
    }

    fn named_table(&mut self) -> Result<TableRef> {
        let first = self.name()?;
        let (schema, name) = match self.after(".", Self::any_name)? {
            Some(name) => (Some(first), name),
            None => (None, first),
        };
        let mut as_of = self.as_of()?;
        let alias = self.alias()?;
        if as_of.is_none() {
            as_of = self.as_of()?;
        }
        Ok(TableRef::Named { schema, name, as_of, alias })
    }

    fn as_of(&mut self) -> Result<Option<Box<Expr>>> {
        self.after("FOR SYSTEM_TIME", |parser| {
            parser.expect("AS OF")?;
            parser.value().map(Box::new)
        })
    }

    fn alias(&mut self) -> Result<Option<Alias>> {
        let Some(name) = self.alias_name()? else { return Ok(None) };
        Ok(Some(Alias { name, columns: self.optional_names()? }))
    }

    fn table_function(&mut self) -> Result<TableRef> {
        let wrapped = self.eat("TABLE (");
        let close = |parser: &mut Self| if wrapped { parser.expect(")") } else { Ok(()) };
        if self.peek(0).is_any(&["TUMBLE", "HOP", "SESSION"]) {
            let mut table = self.windowed_table()?;
            close(self)?;
            table.alias = self.alias()?;
            return Ok(TableRef::Windowed(table));
        }
        if !wrapped && self.sees("PROCESS ( TABLE") {
            return self.processed_table();
        }
        let name = self.name()?;
        self.expect("(")?;
        let args = self.list_until(")", Self::expr)?;
        close(self)?;
        let ordinality = self.eat("WITH ORDINALITY");
        Ok(TableRef::Function { name, args, ordinality, alias: self.alias()? })
    }

    fn processed_table(&mut self) -> Result<TableRef> {
        self.expect("PROCESS ( TABLE")?;
        let input = self.table()?;
        self.expect("PARTITION BY")?;
        let key = self.name()?;
        self.expect(", STATE")?;
        let state = self.data_type()?;
        self.expect(",")?;
        let step = self.expr()?;
        self.expect(")")?;
        let alias = self.alias()?;
        Ok(TableRef::Processed(Box::new(ProcessedTable { input, key, state, step, alias })))
    }

    fn windowed_table(&mut self) -> Result<Box<WindowedTable>> {
        let name = self.name()?;
        self.expect("(")?;
        self.eat("TABLE");
        let input = self.table()?;
        let mut partition_by = Vec::new();
        if name.name == "SESSION" && self.begins("PARTITION BY")? {
            partition_by = self.optional_names()?;
            while partition_by.is_empty() || !self.sees(", DESCRIPTOR (") && self.eat(",") {
                partition_by.push(self.name()?);
            }
        }
        self.expect(", DESCRIPTOR (")?;
        let time = self.name()?;
        self.expect(") ,")?;
        let Spanned { value: lengths, span } =
            self.spanned(|parser| parser.list(Self::fixed_interval))?;
        let value = match (name.name.as_str(), &lengths[..]) {
            ("TUMBLE", &[size]) => WindowFunction::Tumble { size, offset: 0 },
            ("TUMBLE", &[size, offset]) => WindowFunction::Tumble { size, offset },
            ("HOP", &[advance, size]) => WindowFunction::Hop { advance, size, offset: 0 },
            ("HOP", &[advance, size, offset]) => WindowFunction::Hop { advance, size, offset },
            ("SESSION", &[gap]) => WindowFunction::Session { gap },
            _ => {
                return Err(syntax(format!("wrong number of intervals for {name}"), span).hint(
                    "TUMBLE takes a size and HOP a step and a size, each with an optional offset. \
                     SESSION takes a gap.",
                ));
            }
        };
        self.expect(")")?;
        let function = Spanned { value, span };
        Ok(Box::new(WindowedTable { input, partition_by, time, function, alias: None }))
    }
}
