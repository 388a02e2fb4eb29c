//! Expressions.

use freshet_data::{Type, Value};

use super::{DataType, Ident, OrderItem, Query};
use crate::Span;

/// An expression. Parentheses leave no node.
#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    /// `$1` is 1. Only a prepared statement gives it an argument.
    Parameter(u16, Option<Box<Argument>>),
    /// `name` or `qualifier.name`. Lambda variables and the bare units of `TIMESTAMPADD` and its
    /// kin are written alike, and so is `CURRENT_DATE`: see [`Expr::clock`].
    Column {
        qualifier: Option<Ident>,
        name: Ident,
    },
    /// `base->field`
    Field {
        base: Box<Expr>,
        field: Ident,
    },
    /// `base[index]`
    Subscript {
        base: Box<Expr>,
        index: Box<Expr>,
    },
    Unary {
        op: UnaryOp,
        operand: Box<Expr>,
    },
    Binary {
        op: BinaryOp,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// Two or more operands.
    And(Vec<Expr>),
    /// Two or more operands.
    Or(Vec<Expr>),
    IsNull {
        operand: Box<Expr>,
        negated: bool,
    },
    /// `IS [NOT] TRUE` or `IS [NOT] FALSE`
    IsBoolean {
        operand: Box<Expr>,
        value: bool,
        negated: bool,
    },
    IsDistinctFrom {
        left: Box<Expr>,
        right: Box<Expr>,
        negated: bool,
    },
    Between {
        operand: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        negated: bool,
    },
    Like {
        operand: Box<Expr>,
        pattern: Box<Expr>,
        escape: Option<char>,
        ignore_case: bool,
        negated: bool,
    },
    InList {
        operand: Box<Expr>,
        list: Vec<Expr>,
        negated: bool,
    },
    InSubquery {
        operand: Box<Expr>,
        query: Box<Query>,
        negated: bool,
    },
    /// `left op ALL (query)`, or else `ANY`. `op` is a comparison.
    Quantified {
        left: Box<Expr>,
        op: BinaryOp,
        all: bool,
        query: Box<Query>,
    },
    Exists(Box<Query>),
    Subquery(Box<Query>),
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    /// `CAST(operand AS ty)`, `operand::ty`, or a typed literal such as `DATE '2024-03-09'`.
    Cast {
        operand: Box<Expr>,
        ty: DataType,
    },
    AtTimeZone {
        operand: Box<Expr>,
        zone: Box<Expr>,
    },
    Interval(Interval),
    /// `EXTRACT(field FROM operand)`
    Extract {
        field: Ident,
        operand: Box<Expr>,
    },
    /// A call. The standard's special forms become plain ones:
    ///
    /// | Written | Call |
    /// |---|---|
    /// | `SUBSTRING(x FROM a FOR b)` | `SUBSTRING(x, a, b)` |
    /// | `POSITION(a IN x)` | `INSTR(x, a)` |
    /// | `TRIM(BOTH c FROM x)`, `LEADING`, `TRAILING` | `BTRIM(x, c)`, `LTRIM`, `RTRIM` |
    Call(Box<Call>),
    /// `x => body` or `(x, y) => body`; only ever an argument of a call.
    Lambda {
        parameters: Vec<Ident>,
        body: Box<Expr>,
    },
    Array(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    Struct(Vec<(Ident, Expr)>),
    /// `(a, b)`: two or more values.
    Row(Vec<Expr>),
}

/// A constant. A minus sign directly before a number is part of it.
/// What is known of a parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// [`Type::Null`] while it is to be inferred.
    pub ty: Type,
    /// `None` while the statement is being prepared.
    pub value: Option<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// An `INT` if it fits one, or else a `BIGINT`.
    Integer(i64),
    /// As written: an optional `-`, then digits with one point, which may be first or last.
    Decimal(String),
    /// A finite number that was written with an exponent.
    Double(f64),
    String(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Plus,
    Minus,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Concat,
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

/// `INTERVAL '3' DAY` or `INTERVAL '1 year 2 hours'`. Months are apart, as their length varies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i64,
    pub millis: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: Ident,
    pub args: Vec<Expr>,
    /// `COUNT(*)`, which has no `args`.
    pub star: bool,
    pub distinct: bool,
    /// `FILTER (WHERE …)`
    pub filter: Option<Expr>,
    pub over: Option<Over>,
}

/// The `OVER` clause of a window function.
#[derive(Clone, Debug, PartialEq)]
pub struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderItem>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Box<Expr>),
    CurrentRow,
    Following(Box<Expr>),
    UnboundedFollowing,
}

impl Call {
    pub fn new(name: Ident, args: Vec<Expr>) -> Self {
        Self { name, args, star: false, distinct: false, filter: None, over: None }
    }
}

impl ExprKind {
    /// A call that stands for another spelling, whose keyword is at `span`.
    pub fn call(function: &str, span: Span, args: Vec<Expr>) -> Self {
        let name = Ident { name: function.to_owned(), quoted: false, span };
        Self::Call(Box::new(Call::new(name, args)))
    }
}

impl Expr {
    /// What `CURRENT_TIMESTAMP` and its kin mean where no column has that name. ksqlDB does not
    /// reserve them, so only the binder can tell.
    pub fn clock(name: &Ident) -> Option<Self> {
        let ty = match name.name.as_str() {
            _ if name.quoted => return None,
            "CURRENT_TIMESTAMP" | "LOCALTIMESTAMP" => Type::Timestamp,
            "CURRENT_DATE" => Type::Date,
            "CURRENT_TIME" | "LOCALTIME" => Type::Time,
            _ => return None,
        };
        let span = name.span;
        let now = Self { kind: ExprKind::call("NOW", span, Vec::new()), span };
        Some(match ty {
            Type::Timestamp => now,
            _ => Self {
                kind: ExprKind::Cast { operand: Box::new(now), ty: DataType::Scalar(ty) },
                span,
            },
        })
    }

    pub fn has_subquery(&self) -> bool {
        use ExprKind as K;
        matches!(
            self.kind,
            K::InSubquery { .. } | K::Quantified { .. } | K::Exists(_) | K::Subquery(_)
        ) || self.children().into_iter().any(Self::has_subquery)
    }

    /// The expressions directly within this one, in the order written. Subqueries are not entered.
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind as K;
        match &self.kind {
            K::Literal(_)
            | K::Parameter(..)
            | K::Column { .. }
            | K::Interval(_)
            | K::Exists(_)
            | K::Subquery(_) => Vec::new(),
            K::Field { base: operand, .. }
            | K::Unary { operand, .. }
            | K::IsNull { operand, .. }
            | K::IsBoolean { operand, .. }
            | K::InSubquery { operand, .. }
            | K::Quantified { left: operand, .. }
            | K::Cast { operand, .. }
            | K::Extract { operand, .. }
            | K::Lambda { body: operand, .. } => vec![operand],
            K::Subscript { base: left, index: right }
            | K::Binary { left, right, .. }
            | K::IsDistinctFrom { left, right, .. }
            | K::Like { operand: left, pattern: right, .. }
            | K::AtTimeZone { operand: left, zone: right } => vec![left, right],
            K::Between { operand, low, high, .. } => vec![operand, low, high],
            K::And(items) | K::Or(items) | K::Array(items) | K::Row(items) => {
                items.iter().collect()
            }
            K::InList { operand, list, .. } => [&**operand].into_iter().chain(list).collect(),
            K::Case { operand, branches, otherwise } => {
                let branches = branches.iter().flat_map(|(when, then)| [when, then]);
                operand.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
            }
            K::Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
            K::Struct(fields) => fields.iter().map(|(_, value)| value).collect(),
            K::Call(call) => {
                let over = call.over.iter().flat_map(|over| {
                    over.partition_by.iter().chain(over.order_by.iter().map(|item| &item.expr))
                });
                call.args.iter().chain(&call.filter).chain(over).collect()
            }
        }
    }
}
