//! Expressions, by precedence climbing.
//!
//! The functions that recursion passes through are kept small, and leave each kind of node to a
//! function of its own, because an unoptimized frame holds the temporaries of every branch.

use freshet_data::Type;

use super::cursor::{Parser, syntax};
use super::lexer::Kind;
use crate::ast::{BinaryOp, DataType, Expr, ExprKind, Literal, UnaryOp};
use crate::{Result, Span};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Any,
    Or,
    And,
    Not,
    Is,
    Predicate,
    Concat,
    Sum,
    Product,
    Zone,
    Sign,
    Access,
}

const BINARY: &[(&str, (BinaryOp, Level))] = &[
    ("+", (BinaryOp::Add, Level::Sum)),
    ("-", (BinaryOp::Subtract, Level::Sum)),
    ("*", (BinaryOp::Multiply, Level::Product)),
    ("/", (BinaryOp::Divide, Level::Product)),
    ("%", (BinaryOp::Modulo, Level::Product)),
    ("||", (BinaryOp::Concat, Level::Concat)),
    ("=", (BinaryOp::Eq, Level::Predicate)),
    ("<>", (BinaryOp::NotEq, Level::Predicate)),
    ("!=", (BinaryOp::NotEq, Level::Predicate)),
    ("<", (BinaryOp::Lt, Level::Predicate)),
    ("<=", (BinaryOp::LtEq, Level::Predicate)),
    (">", (BinaryOp::Gt, Level::Predicate)),
    (">=", (BinaryOp::GtEq, Level::Predicate)),
];

const TYPED_LITERALS: &[(&str, Type)] =
    &[("DATE", Type::Date), ("TIME", Type::Time), ("TIMESTAMP", Type::Timestamp)];

/// Parses an operator and what follows it, given its left operand.
type Infix<'a> = fn(&mut Parser<'a>, Box<Expr>) -> Result<ExprKind>;

pub(super) type Prefix<'a> = fn(&mut Parser<'a>) -> Result<ExprKind>;

impl<'a> Parser<'a> {
    pub(super) fn expr(&mut self) -> Result<Expr> {
        self.above(Level::Any)
    }

    /// An expression with no predicate or logic outside parentheses.
    pub(super) fn value(&mut self) -> Result<Expr> {
        self.above(Level::Predicate)
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn above(&mut self, floor: Level) -> Result<Expr> {
        self.nested(1, |parser| {
            let start = parser.here();
            let kind = parser.prefix()?(parser)?;
            parser.operators(kind, start, floor)
        })
    }

    fn operand(&mut self, floor: Level) -> Result<Box<Expr>> {
        self.above(floor).map(Box::new)
    }

    fn operators(&mut self, kind: ExprKind, start: Span, floor: Level) -> Result<Expr> {
        let mut left = Expr { kind, span: self.since(start) };
        let mut previous = Level::Any;
        while let Some((level, parse)) = self.infix().filter(|(level, _)| *level > floor) {
            if level == Level::Predicate && previous == level {
                return Err(syntax("comparisons cannot be chained", self.here())
                    .hint("Join them with AND, or add parentheses."));
            }
            previous = level;
            self.chain()?;
            left = Expr { kind: parse(self, Box::new(left))?, span: self.since(start) };
        }
        Ok(left)
    }

    fn infix(&self) -> Option<(Level, Infix<'a>)> {
        let (token, next) = (self.peek(0), self.peek(1));
        if let Some((_, (_, level))) = BINARY.iter().find(|(symbol, _)| token.is(symbol)) {
            return Some((*level, Self::binary));
        }
        let is_alias = next.kind == Kind::End || next.is_any(&[",", ";", "FROM"]);
        Some(if token.is("OR") {
            (Level::Or, |parser, first| parser.operands(*first, "OR", Level::Or).map(ExprKind::Or))
        } else if token.is("AND") {
            (Level::And, |parser, first| {
                parser.operands(*first, "AND", Level::And).map(ExprKind::And)
            })
        } else if token.is("IS") {
            (Level::Is, Self::is_test)
        } else if token.is_any(&["NOT", "BETWEEN", "IN", "LIKE"]) || token.is("ILIKE") && !is_alias
        {
            (Level::Predicate, Self::predicate)
        } else if self.sees("AT TIME") {
            (Level::Zone, Self::at_time_zone)
        } else if token.is_any(&["[", "::"]) || token.is("->") && !next.is("*") {
            (Level::Access, Self::access)
        } else {
            return None;
        })
    }

    fn operands(&mut self, first: Expr, keyword: &'static str, level: Level) -> Result<Vec<Expr>> {
        let mut operands = vec![first];
        while self.eat(keyword) {
            operands.push(self.above(level)?);
        }
        Ok(operands)
    }

    fn binary(&mut self, left: Box<Expr>) -> Result<ExprKind> {
        let (op, level) = self.one_of(BINARY)?;
        if level == Level::Predicate
            && self.is_subquery(1)
            && let Some(all) = self.eat_one_of(&[("ALL", true), ("ANY", false), ("SOME", false)])
        {
            return Ok(ExprKind::Quantified { left, op, all, query: self.subquery()? });
        }
        // This is how Postgres's drivers pass a list.
        if op == BinaryOp::Eq && self.sees("ANY (") {
            let span = self.advance().span;
            return Ok(ExprKind::call("ARRAY_CONTAINS", span, vec![*self.operand(level)?, *left]));
        }
        Ok(ExprKind::Binary { op, left, right: self.operand(level)? })
    }

    fn is_test(&mut self, operand: Box<Expr>) -> Result<ExprKind> {
        self.expect("IS")?;
        let negated = self.eat("NOT");
        if self.eat("NULL") || self.eat("UNKNOWN") {
            Ok(ExprKind::IsNull { operand, negated })
        } else if let Some(value) = self.eat_one_of(&[("TRUE", true), ("FALSE", false)]) {
            Ok(ExprKind::IsBoolean { operand, value, negated })
        } else if self.begins("DISTINCT FROM")? {
            Ok(ExprKind::IsDistinctFrom { left: operand, right: self.operand(Level::Is)?, negated })
        } else {
            Err(self.expected("NULL, TRUE, FALSE or DISTINCT FROM"))
        }
    }

    fn predicate(&mut self, operand: Box<Expr>) -> Result<ExprKind> {
        let negated = self.eat("NOT");
        if self.eat("BETWEEN") {
            let low = self.operand(Level::Predicate)?;
            self.expect("AND")?;
            Ok(ExprKind::Between { operand, low, high: self.operand(Level::Predicate)?, negated })
        } else if self.eat("IN") {
            Ok(if self.is_subquery(0) {
                ExprKind::InSubquery { operand, query: self.subquery()?, negated }
            } else {
                ExprKind::InList { operand, list: self.parenthesized(Self::expr)?, negated }
            })
        } else if let Some(ignore_case) = self.eat_one_of(&[("LIKE", false), ("ILIKE", true)]) {
            let pattern = self.operand(Level::Predicate)?;
            Ok(ExprKind::Like { operand, pattern, escape: self.escape()?, ignore_case, negated })
        } else {
            Err(self.expected("BETWEEN, IN, LIKE or ILIKE"))
        }
    }

    fn escape(&mut self) -> Result<Option<char>> {
        if self.peek(1).kind != Kind::String || !self.eat("ESCAPE") {
            return Ok(None);
        }
        let escape = self.string()?;
        escape
            .value
            .parse()
            .map(Some)
            .map_err(|_| syntax("ESCAPE takes one character", escape.span))
    }

    fn at_time_zone(&mut self, operand: Box<Expr>) -> Result<ExprKind> {
        self.expect("AT TIME ZONE")?;
        Ok(ExprKind::AtTimeZone { operand, zone: self.operand(Level::Zone)? })
    }

    fn access(&mut self, base: Box<Expr>) -> Result<ExprKind> {
        if self.eat("->") {
            Ok(ExprKind::Field { base, field: self.any_name()? })
        } else if self.eat("::") {
            Ok(ExprKind::Cast { operand: base, ty: self.data_type()? })
        } else {
            self.expect("[")?;
            let index = self.operand(Level::Any)?;
            self.expect("]")?;
            Ok(ExprKind::Subscript { base, index })
        }
    }

    /// Chooses how to parse the start of an expression.
    fn prefix(&self) -> Result<Prefix<'a>> {
        let (token, next) = (self.peek(0), self.peek(1));
        // A cast binds more tightly than a sign, so `-1::STRING` has no negative literal.
        Ok(if self.sees_literal() && !(token.is("-") && self.peek(2).is("::")) {
            |parser| parser.literal().map(ExprKind::Literal)
        } else if token.kind == Kind::Parameter {
            Self::parameter
        } else if token.is_any(&["-", "+", "NOT"]) {
            Self::unary
        } else if self.is_subquery(0) {
            |parser| parser.subquery().map(ExprKind::Subquery)
        } else if token.is("(") {
            Self::row
        } else if token.is("CASE") {
            Self::case
        } else if !self.is_name(0) {
            return Err(self.expected_name("an expression"));
        } else if next.is("(") || self.sees("ARRAY [") {
            self.call_form()
        } else if token.is("INTERVAL") && matches!(next.kind, Kind::String | Kind::Number) {
            |parser| parser.interval().map(ExprKind::Interval)
        } else if next.kind == Kind::String && TYPED_LITERALS.iter().any(|(word, _)| token.is(word))
        {
            Self::typed_literal
        } else {
            Self::column
        })
    }

    fn parameter(&mut self) -> Result<ExprKind> {
        let argument = self.supplied().cloned().map(Box::new);
        let token = self.advance();
        match token.text[1..].parse() {
            Ok(number @ 1..) => Ok(ExprKind::Parameter(number, argument)),
            _ => Err(syntax(format!("parameters go from $1 to ${}", u16::MAX), token.span)),
        }
    }

    fn unary(&mut self) -> Result<ExprKind> {
        let (op, level) = self.one_of(&[
            ("-", (UnaryOp::Minus, Level::Sign)),
            ("+", (UnaryOp::Plus, Level::Sign)),
            ("NOT", (UnaryOp::Not, Level::Not)),
        ])?;
        Ok(ExprKind::Unary { op, operand: self.operand(level)? })
    }

    fn row(&mut self) -> Result<ExprKind> {
        let items = self.parenthesized(Self::expr)?;
        Ok(<[Expr; 1]>::try_from(items).map_or_else(ExprKind::Row, |[only]| only.kind))
    }

    fn case(&mut self) -> Result<ExprKind> {
        self.expect("CASE")?;
        let operand = if self.sees("WHEN") { None } else { Some(self.operand(Level::Any)?) };
        self.expect("WHEN")?;
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat("WHEN") {
            branches.push(self.pair("THEN")?);
        }
        let otherwise = self.after("ELSE", |parser| parser.operand(Level::Any))?;
        self.expect("END")?;
        Ok(ExprKind::Case { operand, branches, otherwise })
    }

    pub(super) fn pair(&mut self, separator: &'static str) -> Result<(Expr, Expr)> {
        let first = self.expr()?;
        self.expect(separator)?;
        Ok((first, self.expr()?))
    }

    fn typed_literal(&mut self) -> Result<ExprKind> {
        let ty = DataType::Scalar(self.one_of(TYPED_LITERALS)?);
        let text = self.string()?;
        let operand =
            Expr { kind: ExprKind::Literal(Literal::String(text.value)), span: text.span };
        Ok(ExprKind::Cast { operand: Box::new(operand), ty })
    }

    fn column(&mut self) -> Result<ExprKind> {
        let first = self.name()?;
        let Some(name) = self.after(".", Self::any_name)? else {
            return Ok(ExprKind::Column { qualifier: None, name: first });
        };
        if self.sees(".") {
            return Err(syntax("a column's name has at most two parts", self.here())
                .hint("To read a field of a struct, write column->field."));
        }
        Ok(ExprKind::Column { qualifier: Some(first), name })
    }
}
