//! Function calls, and the constructors and standard forms that look like them.

use super::cursor::Parser;
use super::expr::Prefix;
use crate::ast::{Call, Expr, ExprKind, Frame, FrameBound, FrameUnit, Over};
use crate::{Result, Span};

const TRIM_SIDES: &[(&str, &str)] =
    &[("BOTH", "BTRIM"), ("LEADING", "LTRIM"), ("TRAILING", "RTRIM")];

impl<'a> Parser<'a> {
    /// Chooses how to parse a name that an opening bracket follows.
    pub(super) fn call_form(&self) -> Prefix<'a> {
        let forms: [(&str, Prefix<'a>); 9] = [
            ("ARRAY [", Self::array),
            ("MAP", Self::map),
            ("STRUCT", Self::structure),
            ("CAST", Self::cast),
            ("EXISTS", Self::exists),
            ("EXTRACT", Self::extract),
            ("POSITION", Self::position),
            ("SUBSTRING", Self::substring),
            ("TRIM", Self::trim),
        ];
        forms.iter().find(|(start, _)| self.sees(start)).map_or(Self::call, |(_, parse)| *parse)
    }

    fn array(&mut self) -> Result<ExprKind> {
        self.expect("ARRAY [")?;
        self.list_until("]", Self::expr).map(ExprKind::Array)
    }

    fn map(&mut self) -> Result<ExprKind> {
        self.expect("MAP (")?;
        self.list_until(")", |parser| parser.pair(":=")).map(ExprKind::Map)
    }

    fn structure(&mut self) -> Result<ExprKind> {
        self.expect("STRUCT (")?;
        let fields = self.list_until(")", |parser| {
            let name = parser.name()?;
            parser.expect(":=")?;
            Ok((name, parser.expr()?))
        });
        fields.map(ExprKind::Struct)
    }

    fn cast(&mut self) -> Result<ExprKind> {
        self.expect("CAST (")?;
        let operand = Box::new(self.expr()?);
        self.expect("AS")?;
        let ty = self.data_type()?;
        self.expect(")")?;
        Ok(ExprKind::Cast { operand, ty })
    }

    fn exists(&mut self) -> Result<ExprKind> {
        self.expect("EXISTS")?;
        self.subquery().map(ExprKind::Exists)
    }

    fn extract(&mut self) -> Result<ExprKind> {
        self.expect("EXTRACT (")?;
        let field = self.name()?;
        self.expect("FROM")?;
        let operand = Box::new(self.expr()?);
        self.expect(")")?;
        Ok(ExprKind::Extract { field, operand })
    }

    fn position(&mut self) -> Result<ExprKind> {
        let span = self.here();
        self.expect("POSITION (")?;
        let needle = self.value()?;
        self.expect("IN")?;
        let args = vec![self.expr()?, needle];
        self.close_form("INSTR", span, args)
    }

    fn substring(&mut self) -> Result<ExprKind> {
        let span = self.here();
        self.expect("SUBSTRING (")?;
        let mut args = self.list(Self::expr)?;
        if args.len() == 1 && self.eat("FROM") {
            args.push(self.expr()?);
            args.extend(self.after("FOR", Self::expr)?);
        }
        self.close_form("SUBSTRING", span, args)
    }

    fn trim(&mut self) -> Result<ExprKind> {
        let span = self.here();
        self.expect("TRIM (")?;
        // In `TRIM(leading)` the word is a column.
        let is_column = self.peek(1).is_any(&[")", ",", "->", "[", "||", "+", ".", "::"]);
        let side = if is_column { None } else { self.eat_one_of(TRIM_SIDES) };
        let mut args = if self.sees("FROM") { Vec::new() } else { self.list(Self::expr)? };
        if args.len() <= 1 && self.eat("FROM") {
            args.insert(0, self.expr()?);
        }
        let plain = if args.len() == 1 { "TRIM" } else { "BTRIM" };
        self.close_form(side.unwrap_or(plain), span, args)
    }

    fn close_form(&mut self, function: &str, span: Span, args: Vec<Expr>) -> Result<ExprKind> {
        self.expect(")")?;
        Ok(ExprKind::call(function, span, args))
    }

    fn call(&mut self) -> Result<ExprKind> {
        let mut call = Box::new(Call::new(self.name()?, Vec::new()));
        self.expect("(")?;
        call.star = self.eat("* )");
        if !call.star {
            call.distinct = self.eat_one_of(&[("DISTINCT", true), ("ALL", false)]) == Some(true);
            call.args = self.list_until(")", Self::argument)?;
        }
        self.nested(1, |parser| parser.call_clauses(&mut call))?;
        Ok(ExprKind::Call(call))
    }

    fn call_clauses(&mut self, call: &mut Call) -> Result<()> {
        if self.eat("FILTER (") {
            self.expect("WHERE")?;
            call.filter = Some(self.expr()?);
            self.expect(")")?;
        }
        call.over = self.after("OVER (", Self::over)?;
        Ok(())
    }

    fn argument(&mut self) -> Result<Expr> {
        if self.peek(self.peek(0).extent + 1).is("=>") {
            self.nested(1, Self::lambda)
        } else {
            self.expr()
        }
    }

    fn lambda(&mut self) -> Result<Expr> {
        let start = self.here();
        let parameters =
            if self.sees("(") { self.parenthesized(Self::name)? } else { vec![self.name()?] };
        self.expect("=>")?;
        let body = Box::new(self.expr()?);
        Ok(Expr { kind: ExprKind::Lambda { parameters, body }, span: self.since(start) })
    }

    fn over(&mut self) -> Result<Over> {
        let partition_by = self.after("PARTITION BY", |parser| parser.list(Self::expr))?;
        let order_by = self.order_by()?;
        let unit = self.eat_one_of(&[("ROWS", FrameUnit::Rows), ("RANGE", FrameUnit::Range)]);
        let frame = unit.map(|unit| self.frame(unit)).transpose()?;
        self.expect(")")?;
        Ok(Over { partition_by: partition_by.unwrap_or_default(), order_by, frame })
    }

    fn frame(&mut self, unit: FrameUnit) -> Result<Frame> {
        let between = self.eat("BETWEEN");
        let start = self.frame_bound()?;
        if !between {
            return Ok(Frame { unit, start, end: FrameBound::CurrentRow });
        }
        self.expect("AND")?;
        Ok(Frame { unit, start, end: self.frame_bound()? })
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        if self.begins("CURRENT ROW")? {
            return Ok(FrameBound::CurrentRow);
        }
        let distance = if self.eat("UNBOUNDED") { None } else { Some(Box::new(self.value()?)) };
        Ok(if self.one_of(&[("PRECEDING", true), ("FOLLOWING", false)])? {
            distance.map_or(FrameBound::UnboundedPreceding, FrameBound::Preceding)
        } else {
            distance.map_or(FrameBound::UnboundedFollowing, FrameBound::Following)
        })
    }
}
