//! `UPDATE` and `DELETE`.

use freshet_data::Value;
use freshet_sql::ast::{Expr, Ident};

use super::{Done, Outcome, Session};
use crate::Result;

impl Session {
    /// Deletes the matching rows if there are no assignments.
    pub(super) fn modify(
        &self,
        target: &Ident,
        assignments: &[(Ident, Expr)],
        filter: Option<&Expr>,
    ) -> Result<Outcome> {
        let runtime = self.engine.runtime();

        let count = {
            // No other statement writes between the read and the writes.
            let _unchanging = self.engine.changer();
            let planned =
                self.plan("", |planner| Ok(planner.modify(target, assignments, filter)?))?;
            runtime.catch_up(&planned.rows.plan)?;
            let (mut found, mut rows) = (runtime.select(&planned.rows)?, Vec::new());
            while let Some(batch) = found.next_batch()? {
                rows.extend(batch.iter().map(|row| row.datums().map(Value::from).collect()));
            }
            let count = rows.len();
            runtime.modify(planned.relation, rows, assignments.is_empty())?;
            count
        };
        if self.engine.is_following() {
            runtime.commit_and_apply()?;
        }
        let verb = if assignments.is_empty() { "Deleted" } else { "Updated" };
        let message = format!("{verb} {count} row{}", if count == 1 { "" } else { "s" });
        Ok(Outcome::Done(Done { message, query: None, changed: count > 0 }))
    }
}
