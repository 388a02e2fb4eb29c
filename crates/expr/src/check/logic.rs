//! Logic, choice, and what becomes of NULLs and failures.

use freshet_data::Type;

use crate::{Expr, Op, Semantics, TypeError};

impl Expr {
    pub fn and(operands: Vec<Expr>, semantics: Semantics) -> Result<Self, TypeError> {
        Self::checked_junction(Op::And, "AND", operands, semantics)
    }

    pub fn or(operands: Vec<Expr>, semantics: Semantics) -> Result<Self, TypeError> {
        Self::checked_junction(Op::Or, "OR", operands, semantics)
    }

    /// The three-valued AND of predicates that are known to be boolean. TRUE if there are none.
    pub fn all(predicates: Vec<Expr>) -> Self {
        Self::junction(Op::And, predicates)
    }

    pub fn not(self, semantics: Semantics) -> Result<Self, TypeError> {
        Ok(self.condition("NOT")?.required(semantics).test(Op::Not))
    }

    pub fn is_null(self) -> Self {
        self.test(Op::IsNull)
    }

    pub fn is_not_null(self) -> Self {
        self.is_null().test(Op::Not)
    }

    /// `self IS TRUE`.
    pub fn is_true(self) -> Result<Self, TypeError> {
        Ok(self.condition("IS TRUE")?.test(Op::IsTrue))
    }

    /// `CASE [operand] WHEN … THEN … [ELSE otherwise] END`.
    pub fn case(
        operand: Option<Expr>,
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Expr>,
        semantics: Semantics,
    ) -> Result<Self, TypeError> {
        let (tests, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        results.push(otherwise.unwrap_or(Self::null(Type::Null)));
        let results = Self::unify(results)?;
        let ty = results[0].ty().clone();
        let (op, mut args, tests) = match operand {
            Some(operand) => {
                let mut values = Self::unify([operand].into_iter().chain(tests).collect())?;
                let tests = values.split_off(1);
                (Op::CaseOf, values, tests)
            }
            None => {
                let check = |test: Expr| Ok(test.condition("WHEN")?.required(semantics));
                (
                    Op::Case,
                    Vec::new(),
                    tests.into_iter().map(check).collect::<Result<_, TypeError>>()?,
                )
            }
        };
        let mut tests = tests.into_iter();
        args.extend(
            results.into_iter().flat_map(|result| tests.next().into_iter().chain([result])),
        );
        Ok(Self::new(op, args, ty))
    }

    /// The first of `values` that is not NULL.
    pub fn coalesce(values: Vec<Expr>) -> Result<Self, TypeError> {
        let values = Self::unify(values)?;
        let ty = values.first().map_or(Type::Null, |value| value.ty().clone());
        Ok(Self::new(Op::Coalesce, values, ty))
    }

    /// NULL, with a note in the context, where this expression fails.
    pub fn or_null(self) -> Self {
        if self.can_fail() { self.wrapped(Op::Try) } else { self }
    }

    /// Finishes a `SELECT` item, a `PARTITION BY` key or a table function. Under ksqlDB's rules a
    /// failure makes it NULL, and otherwise it sets the row aside.
    pub fn contained(self, semantics: Semantics) -> Self {
        match semantics {
            Semantics::Standard => self,
            Semantics::Ksqldb => self.or_null(),
        }
    }

    /// Finishes the predicate of a `clause` such as `WHERE`, which keeps the rows where it is TRUE.
    pub fn predicate(self, clause: &str, semantics: Semantics) -> Result<Self, TypeError> {
        let conjuncts = self.condition(clause)?.conjuncts();
        if semantics == Semantics::Standard || !conjuncts.iter().any(Self::can_fail) {
            return Ok(Self::all(conjuncts));
        }
        // Each is contained alone, so that an optimizer can still part them, and the first that is
        // not TRUE guards the rest.
        Ok(Self::all(conjuncts.into_iter().map(|part| part.or_null().test(Op::IsTrue)).collect()))
    }

    /// Under ksqlDB's rules, fails where this operand is NULL.
    pub(super) fn required(self, semantics: Semantics) -> Self {
        if semantics == Semantics::Standard || self.is_never_null() {
            return self;
        }
        self.wrapped(Op::Required)
    }

    fn is_never_null(&self) -> bool {
        match self.op {
            Op::IsNull | Op::IsTrue | Op::NotDistinct | Op::Required => true,
            Op::And | Op::Or | Op::Not | Op::Arithmetic(..) | Op::Negate(_) | Op::Like { .. } => {
                self.args.iter().all(Self::is_never_null)
            }
            _ => self.constant().is_some_and(|value| !value.is_null()),
        }
    }

    fn checked_junction(
        op: Op,
        name: &str,
        operands: Vec<Expr>,
        semantics: Semantics,
    ) -> Result<Self, TypeError> {
        let check = |operand: Expr| Ok(operand.condition(name)?.required(semantics));
        Ok(Self::junction(op, operands.into_iter().map(check).collect::<Result<_, TypeError>>()?))
    }

    pub(crate) fn junction(op: Op, operands: Vec<Expr>) -> Self {
        let mut args = Vec::new();
        for operand in operands {
            if operand.op == op { args.extend(operand.args) } else { args.push(operand) }
        }
        match args.len() {
            0 => Self::boolean(op == Op::And),
            1 => args.remove(0),
            _ => Self::new(op, args, Type::Boolean),
        }
    }

    fn condition(self, place: &str) -> Result<Self, TypeError> {
        match self.ty() {
            Type::Boolean | Type::Null => self.converted(&Type::Boolean),
            other => Err(TypeError::new(format!("{place} needs a BOOLEAN, not {other}"))),
        }
    }

    pub(super) fn test(self, op: Op) -> Self {
        Self::new(op, vec![self], Type::Boolean)
    }

    pub(super) fn wrapped(self, op: Op) -> Self {
        let ty = self.ty().clone();
        Self::new(op, vec![self], ty)
    }
}
