//! Stopping a recursion that does not end.

use std::cell::Cell;
use std::rc::Rc;

use freshet_plan::Recursive;

use super::rounds::Time;
use crate::stage::Site;

/// Rows that grow in each round, as paths do, pass this long before they pass any count.
const MOST_BYTES: u64 = 1 << 30;
/// About what a row costs in a trace, besides its bytes.
const ROW_OVERHEAD: u64 = 64;

/// What one worker's rounds may still make in the present epoch.
pub struct Limits {
    name: String,
    max_rounds: u64,
    max_rows: u64,
    /// The epoch, and the rows and bytes made in it.
    spent: Cell<(u64, u64, u64)>,
    passed: Cell<bool>,
    site: Rc<Site>,
}

impl Limits {
    pub fn new(recursive: &Recursive, site: &Rc<Site>) -> Self {
        Self {
            name: recursive.name.clone(),
            max_rounds: recursive.max_rounds,
            max_rows: recursive.max_rows,
            spent: Cell::default(),
            passed: Cell::new(false),
            site: Rc::clone(site),
        }
    }

    /// Once they are, they stay so.
    pub fn are_passed(&self) -> bool {
        self.passed.get() || self.site.is_cancelled(1)
    }

    /// Whether a round may give this row.
    pub fn admit_in_round(&self, row: &[u8], time: &Time, diff: i64) -> bool {
        if time.inner > self.max_rounds {
            self.fail(format_args!("has not ended after {} rounds", self.max_rounds));
        }
        self.admit(row, diff.unsigned_abs())
    }

    /// Whether these copies of a row may be made.
    pub fn admit(&self, row: &[u8], copies: u64) -> bool {
        let (epoch, spent) = (self.site.epoch().number, self.spent.get());
        let (_, rows, bytes) = if spent.0 == epoch { spent } else { (epoch, 0, 0) };
        let (rows, bytes) = (rows.saturating_add(copies), bytes + row.len() as u64);
        self.spent.set((epoch, rows, bytes));
        self.site.hold(rows.saturating_mul(ROW_OVERHEAD).saturating_add(bytes));
        if rows > self.max_rows {
            self.fail(format_args!("has made more than {} rows", self.max_rows));
        } else if bytes > MOST_BYTES {
            self.fail(format_args!("has made more than {} GiB of rows", MOST_BYTES >> 30));
        }
        !self.are_passed()
    }

    #[cold]
    fn fail(&self, excess: std::fmt::Arguments<'_>) {
        if !self.passed.replace(true) {
            self.site.fail(format!(
                "the recursive query {} {excess}; if its data has a cycle, use UNION and not \
                 UNION ALL, or bound its depth in WHERE",
                self.name
            ));
        }
    }
}
