//! `WHERE` and `HAVING`.

use freshet_expr::{Comparison, Expr, Op};
use freshet_plan::{Node, Step};

use super::expr::{Deferred, ExprBinder, FIRST_DEFERRED};
use super::over::ROW_NUMBER;
use super::rows::Rows;
use super::time_bounds::{reads_clock, validity};
use super::{Binder, Located, Purpose, Target, invalid};
use crate::{Result, Span, ast};

#[derive(Clone, Copy)]
pub(super) struct Clause {
    pub name: &'static str,
    pub span: Span,
    pub feeds: Feeds,
}

/// What reads a filter's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Feeds {
    Result,
    Groups,
    Windows,
}

impl Binder<'_> {
    pub(super) fn written_filter(
        &self,
        rows: &mut Rows,
        written: &ast::Expr,
        name: &'static str,
        feeds: Feeds,
    ) -> Result<()> {
        let mut binder = ExprBinder::new(self, &rows.scope, name);
        binder.place.subqueries = true;
        let (condition, mut deferred) = (binder.bind(written)?, binder.deferred);
        self.filter(rows, condition, &mut deferred, Clause { name, span: written.span, feeds })
    }

    pub(super) fn filter(
        &self,
        rows: &mut Rows,
        condition: Expr,
        deferred: &mut [Deferred],
        Clause { name, span, feeds }: Clause,
    ) -> Result<()> {
        let predicate = condition.folded().predicate(name, self.semantics).at(span)?;
        let mut plain = if predicate.op == Op::And { predicate.args } else { vec![predicate] };
        let waits =
            |expr: &mut Expr| expr.contains(&|part| part.as_column() >= Some(FIRST_DEFERRED));
        let later: Vec<_> = plain.extract_if(.., waits).collect();
        let expires = self.rows_expire(rows, feeds);
        let (mut from, mut until) = (Vec::new(), Vec::new());
        let mut timed = |conjuncts: &mut Vec<Expr>| {
            conjuncts.retain(|conjunct| {
                let found =
                    (expires && reads_clock(conjunct)).then(|| validity(conjunct)).flatten();
                let Some((starts, ends)) = found else { return true };
                from.extend(starts);
                until.extend(ends);
                false
            });
            if self.purpose == Purpose::Persistent(Target::View)
                && expires
                && conjuncts.iter().any(reads_clock)
            {
                return Err(invalid("a view cannot tell when this condition on the clock changes", span)
                    .hint("Compare a time with NOW(), plus or minus an INTERVAL, and join such conditions with AND."));
            }
            Ok(())
        };

        timed(&mut plain)?;
        self.bound_join(&mut rows.plan, &plain, span)?;
        forget_row_number(rows, &plain);
        self.apply(rows, plain, span)?;
        for mut conjunct in later {
            if !self.filter_by_match(rows, deferred, &conjunct)? {
                self.run_subqueries(rows, deferred, &mut conjunct)?;
                let mut conjuncts = vec![conjunct];
                timed(&mut conjuncts)?;
                self.apply(rows, conjuncts, span)?;
            }
        }
        if !(from.is_empty() && until.is_empty()) {
            rows.wrap(|input| Node::During { input, from, until });
        }
        Ok(())
    }

    fn apply(&self, rows: &mut Rows, conjuncts: Vec<Expr>, span: Span) -> Result<()> {
        let mut predicate = Expr::all(conjuncts);
        self.pin(rows, [&mut predicate], span)?;
        rows.then(Step::Filter(predicate));
        Ok(())
    }

    /// Whether a condition on the clock is kept true, and not just tested as each row arrives.
    fn rows_expire(&self, rows: &Rows, feeds: Feeds) -> bool {
        match self.purpose {
            _ if feeds == Feeds::Windows => false,
            Purpose::Pull | Purpose::Persistent(Target::Stream) => false,
            Purpose::Persistent(Target::View) => true,
            _ => !self.ksqldb() && (rows.is_table() || feeds == Feeds::Groups),
        }
    }
}

/// Where only the first row of each partition is kept, the partition alone is the key.
fn forget_row_number(rows: &mut Rows, conjuncts: &[Expr]) {
    let Some(key) = &mut rows.key else { return };
    let is_first = |number: &Expr| {
        conjuncts.iter().any(|conjunct| {
            matches!(conjunct.op, Op::Compare(Comparison::Eq | Comparison::LtEq))
                && conjunct.args == [number.clone(), Expr::bigint(1)]
        })
    };
    key.parts.retain(|part| part.name.as_deref() != Some(ROW_NUMBER) || !is_first(&part.value));
}
