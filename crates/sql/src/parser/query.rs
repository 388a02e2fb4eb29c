//! Queries: `WITH`, set operations, `SELECT` and the clauses after it.

use super::MAX_DEPTH;
use super::cursor::{Parser, syntax};
use super::lexer::Kind;
use crate::Result;
use crate::ast::{
    Alias, CommonTable, Expr, ExprKind, Ident, OrderItem, Query, QueryBody, Select, SelectItem,
    SetOp, Spanned, With,
};

/// The levels of depth that a query takes, as it costs every pass more stack than an operator.
const QUERY_LEVELS: usize = 4;

/// Operators by how tightly they bind, loosest first.
const SET_OPS: [&[(&str, SetOp)]; 2] =
    [&[("UNION", SetOp::Union), ("EXCEPT", SetOp::Except)], &[("INTERSECT", SetOp::Intersect)]];

impl Parser<'_> {
    pub(super) fn sees_query(&self) -> bool {
        self.peek(0).is_any(&["SELECT", "WITH", "VALUES", "("])
    }

    /// Whether the token so far `ahead` is a parenthesis that holds a query, rather than an
    /// expression or a join that merely starts with one.
    pub(super) fn is_subquery(&self, ahead: usize) -> bool {
        const AFTER: &[&str] = &[")", "UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT", "OFFSET"];
        for open in (ahead..ahead + MAX_DEPTH).take_while(|open| self.peek(*open).is("(")) {
            let first = self.peek(open + 1);
            if !first.is("(") {
                return first.is_any(&["SELECT", "WITH"])
                    || first.is("VALUES") && self.peek(open + 2).is("(");
            }
            if !self.peek(open + 2 + first.extent).is_any(AFTER) {
                break;
            }
        }
        false
    }

    pub(super) fn subquery(&mut self) -> Result<Box<Query>> {
        self.expect("(")?;
        let query = self.query()?;
        self.expect(")")?;
        Ok(query)
    }

    pub(super) fn query(&mut self) -> Result<Box<Query>> {
        self.nested(QUERY_LEVELS, |parser| {
            let span = parser.here();
            let with = parser.after("WITH", Self::with)?;
            let body = parser.set_operations(0)?;
            let order_by = parser.order_by()?;
            let mut query = Box::new(Query {
                with,
                body,
                order_by,
                emit: None,
                limit: None,
                offset: None,
                span,
            });
            parser.last_clauses(&mut query)?;
            query.span = parser.since(span);
            Ok(query)
        })
    }

    fn with(&mut self) -> Result<With> {
        let recursive = self.is_name(1) && self.eat("RECURSIVE");
        let tables = self.list(|parser| {
            parser.chain()?;
            let alias = Alias { name: parser.name()?, columns: parser.optional_names()? };
            parser.expect("AS")?;
            Ok(CommonTable { alias, query: *parser.subquery()? })
        })?;
        Ok(With { recursive, tables })
    }

    fn set_operations(&mut self, level: usize) -> Result<QueryBody> {
        let Some(ops) = SET_OPS.get(level) else { return self.query_term() };
        self.nested(0, |parser| {
            let mut body = parser.set_operations(level + 1)?;
            loop {
                let span = parser.here();
                let Some(value) = parser.eat_one_of(ops) else { return Ok(body) };
                let all = parser.eat_one_of(&[("ALL", true), ("DISTINCT", false)]) == Some(true);
                parser.chain()?;
                let right = Box::new(parser.nested(1, |parser| parser.set_operations(level + 1))?);
                let op = Spanned { value, span };
                body = QueryBody::SetOperation { op, all, left: Box::new(body), right };
            }
        })
    }

    fn query_term(&mut self) -> Result<QueryBody> {
        if self.eat("SELECT") {
            self.select().map(QueryBody::Select)
        } else if self.eat("VALUES") {
            self.rows().map(QueryBody::Values)
        } else if self.sees("(") {
            self.subquery().map(QueryBody::Nested)
        } else {
            Err(self.expected("SELECT"))
        }
    }

    /// The rows after `VALUES`.
    pub(super) fn rows(&mut self) -> Result<Vec<Spanned<Vec<Expr>>>> {
        self.list(|parser| {
            parser.spanned(|parser| {
                parser.expect("(")?;
                parser.list_until(")", Self::expr)
            })
        })
    }

    fn select(&mut self) -> Result<Box<Select>> {
        let distinct = self.eat_one_of(&[("DISTINCT", true), ("ALL", false)]) == Some(true);
        let items = self.list(Self::select_item)?;
        let from = self.after("FROM", Self::tables)?;
        let window = self.after("WINDOW", |parser| parser.spanned(Self::window))?;
        let filter = self.after("WHERE", Self::expr)?;
        let group_by = self.keys("GROUP BY", Self::expr)?;
        let partition_by = self.keys("PARTITION BY", Self::value)?;
        let having = self.after("HAVING", Self::expr)?;
        Ok(Box::new(Select {
            distinct,
            items,
            from,
            window,
            filter,
            group_by,
            partition_by,
            having,
        }))
    }

    fn select_item(&mut self) -> Result<SelectItem> {
        let start = self.here();
        if self.sees("FROM") && self.is_name(1) {
            return Err(self
                .expected("an expression")
                .hint("Add one, or remove a comma before FROM."));
        }
        let qualified = self.peek(1).is(".") && self.peek(2).is("*");
        if qualified || self.sees("*") {
            let value = qualified.then(|| self.name()).transpose()?;
            self.expect(if qualified { ". *" } else { "*" })?;
            return Ok(SelectItem::Wildcard(Spanned { value, span: self.since(start) }));
        }
        let expr = self.expr()?;
        if self.eat("-> *") {
            return Ok(SelectItem::StructWildcard(expr));
        }
        Ok(SelectItem::Expr { expr, alias: self.alias_name()? })
    }

    /// `AS name`, or a name that does not start the next clause.
    pub(super) fn alias_name(&mut self) -> Result<Option<Ident>> {
        let is_alias = self.eat("AS") || self.is_name(0) && !self.sees_clause();
        is_alias.then(|| self.name()).transpose()
    }

    /// Whether an unreserved word starts a clause here.
    fn sees_clause(&self) -> bool {
        let (word, next) = (self.peek(0), self.peek(1));
        if word.kind != Kind::Word || next.is_any(&[",", "FROM"]) {
            return false;
        }
        match word.text.to_ascii_uppercase().as_str() {
            "EMIT" | "LIMIT" | "WINDOW" | "WITHIN" => true,
            "INNER" | "LEFT" | "RIGHT" | "FULL" | "OUTER" => true,
            "ORDER" | "PARTITION" => next.is("BY"),
            "CROSS" => next.is("JOIN"),
            "NATURAL" => next.is_any(&["JOIN", "INNER", "LEFT", "RIGHT", "FULL"]),
            "USING" => next.is("("),
            "FOR" => next.is("SYSTEM_TIME"),
            "FETCH" => next.is_any(&["FIRST", "NEXT"]),
            "OFFSET" => next.kind == Kind::Number,
            "UNION" | "INTERSECT" | "EXCEPT" => {
                next.is_any(&["SELECT", "VALUES", "ALL", "DISTINCT", "("])
            }
            _ => false,
        }
    }

    /// A list of keys, which may be in parentheses as a whole.
    fn keys(
        &mut self,
        clause: &'static str,
        key: fn(&mut Self) -> Result<Expr>,
    ) -> Result<Vec<Expr>> {
        if !self.begins(clause)? {
            return Ok(Vec::new());
        }
        let mut keys = self.list(key)?;
        if let [Expr { kind: ExprKind::Row(inner), .. }] = &mut keys[..] {
            keys = std::mem::take(inner);
        }
        match keys.iter().find(|key| matches!(key.kind, ExprKind::Row(_))) {
            Some(row) => Err(syntax(format!("{clause} takes one flat list"), row.span)
                .hint("Remove these parentheses.")),
            None => Ok(keys),
        }
    }

    pub(super) fn order_by(&mut self) -> Result<Vec<OrderItem>> {
        if !self.begins("ORDER BY")? {
            return Ok(Vec::new());
        }
        self.list(|parser| {
            let expr = parser.expr()?;
            let descending = parser.eat_one_of(&[("DESC", true), ("ASC", false)]) == Some(true);
            let nulls_first = parser
                .after("NULLS", |parser| parser.one_of(&[("FIRST", true), ("LAST", false)]))?;
            Ok(OrderItem { expr, descending, nulls_first })
        })
    }

    /// `EMIT`, `LIMIT` and `OFFSET`, in any order.
    fn last_clauses(&mut self, query: &mut Query) -> Result<()> {
        loop {
            let start = self.here();
            if query.emit.is_none() && self.eat("EMIT") {
                query.emit = Some(Spanned { value: self.emit()?, span: self.since(start) });
            } else if query.limit.is_none() && self.eat("LIMIT") {
                query.limit = (!self.eat("ALL")).then(|| self.spanned(Self::count)).transpose()?;
            } else if query.limit.is_none() && self.eat("FETCH") {
                self.one_of(&[("FIRST", ()), ("NEXT", ())])?;
                let counted = matches!(self.peek(0).kind, Kind::Number | Kind::Parameter);
                let value = if counted { self.count()? } else { 1 };
                self.one_of(&[("ROWS ONLY", ()), ("ROW ONLY", ())])?;
                query.limit = Some(Spanned { value, span: self.since(start) });
            } else if query.offset.is_none() && self.eat("OFFSET") {
                query.offset = Some(self.spanned(Self::count)?);
                self.eat_one_of(&[("ROWS", ()), ("ROW", ())]);
            } else {
                return Ok(());
            }
        }
    }
}
