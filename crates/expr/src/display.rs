//! Expressions as SQL-like text, for plans and messages.

use std::fmt::{self, Display, Formatter};

use freshet_data::{Datum, Type};

use crate::check::UNITS;
use crate::eval::write_text;
use crate::{Arithmetic, Comparison, Conversion, Expr, Op};

/// Longer lists of arguments are cut short.
const MAX_LISTED: usize = 32;

impl Expr {
    /// Shows columns by these names, and those beyond them as `#index`.
    pub fn display<'a, S: AsRef<str>>(&'a self, names: &'a [S]) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            Printer { name: &|index| names.get(index).map(S::as_ref) }.expr(f, self)
        })
    }
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.display::<&str>(&[]).fmt(f)
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
        })
    }
}

impl Display for Arithmetic {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide | Self::DivideExactly => "/",
            Self::Remainder => "%",
        })
    }
}

#[derive(Clone, Copy)]
struct Printer<'a, 'n> {
    name: &'a dyn Fn(usize) -> Option<&'n str>,
}

impl Printer<'_, '_> {
    fn expr(self, f: &mut Formatter<'_>, expr: &Expr) -> fmt::Result {
        let args = &expr.args[..];
        let bare = |index: usize| fmt::from_fn(move |f| self.expr(f, &args[index]));
        let arg = |index: usize| fmt::from_fn(move |f| self.operand(f, &args[index]));
        let infix = |f: &mut Formatter<'_>, op: &dyn Display| {
            (1..args.len())
                .try_fold(write!(f, "{}", arg(0))?, |(), i| write!(f, " {op} {}", arg(i)))
        };
        let all = list(args.len(), |f, i| bare(i).fmt(f));
        match &expr.op {
            Op::Column(index) => match (self.name)(*index) {
                Some(name) => f.write_str(name),
                None => write!(f, "#{index}"),
            },
            Op::Literal(value) => literal(f, value.datum(), expr.ty()),
            Op::Unit(length) => {
                let unit = UNITS.iter().find(|unit| unit.1 == *length);
                write!(f, "{}S", unit.map_or("UNIT", |unit| unit.0))
            }
            Op::Variable(number) => write!(f, "x{number}"),
            Op::Lambda { first, types } => {
                let names = list(types.len(), |f, i| write!(f, "x{}", first + i));
                write!(f, "({names}) => {all}")
            }
            Op::Call { name, .. } => write!(f, "{name}({all})"),
            Op::Script(script) => write!(f, "{}({all})", script.name),
            Op::And => infix(f, &"AND"),
            Op::Or => infix(f, &"OR"),
            Op::Not => write!(f, "NOT {}", arg(0)),
            Op::IsNull => write!(f, "{} IS NULL", arg(0)),
            Op::IsTrue => write!(f, "{} IS TRUE", arg(0)),
            Op::Required => write!(f, "REQUIRED({all})"),
            Op::Try => write!(f, "TRY({all})"),
            Op::Coalesce => write!(f, "COALESCE({all})"),
            Op::Case | Op::CaseOf => {
                let (first, last) = (usize::from(expr.op == Op::CaseOf), args.len() - 1);
                f.write_str("CASE")?;
                (0..first).try_for_each(|i| write!(f, " {}", arg(i)))?;
                for i in (first..last).step_by(2) {
                    write!(f, " WHEN {} THEN {}", bare(i), bare(i + 1))?;
                }
                write!(f, " ELSE {} END", bare(last))
            }
            Op::Compare(comparison) => infix(f, comparison),
            Op::NotDistinct => infix(f, &"IS NOT DISTINCT FROM"),
            Op::Between => write!(f, "{} BETWEEN {} AND {}", arg(0), arg(1), arg(2)),
            Op::In => {
                write!(f, "{} IN ({})", arg(0), list(args.len() - 1, |f, i| bare(i + 1).fmt(f)))
            }
            Op::Arithmetic(op, _) => infix(f, op),
            Op::Negate(_) => write!(f, "-{}", arg(0)),
            Op::Concat => infix(f, &"||"),
            Op::Like { escape, .. } => {
                infix(f, &"LIKE")?;
                escape.iter().try_for_each(|escape| write!(f, " ESCAPE '{escape}'"))
            }
            Op::Cast(_) => write!(f, "CAST({all} AS {})", expr.ty()),
            Op::Array => write!(f, "ARRAY[{all}]"),
            Op::Map => {
                let entries = list(args.len() / 2, |f, i| {
                    write!(f, "{} := {}", bare(2 * i), bare(2 * i + 1))
                });
                write!(f, "MAP({entries})")
            }
            Op::Struct => {
                let fields =
                    list(args.len(), |f, i| write!(f, "{} := {}", field_name(expr, i), bare(i)));
                write!(f, "STRUCT({fields})")
            }
            Op::Item | Op::Lookup => write!(f, "{}[{}]", arg(0), bare(1)),
            Op::Field(index) => write!(f, "{}->{}", arg(0), field_name(&args[0], *index)),
        }
    }

    fn operand(self, f: &mut Formatter<'_>, expr: &Expr) -> fmt::Result {
        use Op::*;
        let shown = fmt::from_fn(|f| self.expr(f, expr));
        match expr.op {
            And
            | Or
            | Not
            | IsNull
            | IsTrue
            | Compare(_)
            | NotDistinct
            | Between
            | In
            | Arithmetic(..)
            | Negate(_)
            | Concat
            | Like { .. } => write!(f, "({shown})"),
            _ => shown.fmt(f),
        }
    }
}

fn list(count: usize, item: impl Fn(&mut Formatter<'_>, usize) -> fmt::Result) -> impl Display {
    fmt::from_fn(move |f| {
        for index in 0..count {
            f.write_str(if index == 0 { "" } else { ", " })?;
            if index == MAX_LISTED {
                return write!(f, "and {} more", count - index);
            }
            item(f, index)?;
        }
        Ok(())
    })
}

fn field_name(of: &Expr, index: usize) -> &str {
    if let Type::Struct(fields) = of.ty() { &fields[index].name } else { "?" }
}

fn literal(f: &mut Formatter<'_>, value: Datum<'_>, ty: &Type) -> fmt::Result {
    let mut text = String::new();
    write_text(&mut text, value, ty, Conversion::Checked);
    match value {
        Datum::Null | Datum::Bool(_) => f.write_str(&text.to_uppercase()),
        Datum::Str(_) => write!(f, "'{}'", text.replace('\'', "''")),
        _ if ty.is_temporal() || *ty == Type::Bytes => write!(f, "{ty} '{text}'"),
        _ => f.write_str(&text),
    }
}
