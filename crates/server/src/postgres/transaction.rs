//! Transactions, which gather inserts so that they are written together or not at all.
//!
//! Any other statement writes the gathered rows first, so that it sees them. From then on they
//! cannot be taken back, and neither can a change to the catalog.

use freshet_engine::Writes;
use freshet_sql::ast::Statement;
use pgwire::messages::response::TransactionStatus;

use super::connection::Connection;
use super::fault::{Fault, Result, state};
use crate::Role;

pub struct Transaction {
    pub status: TransactionStatus,
    pub writes: Writes,
    /// Overrides the session's default.
    pub read_only: Option<bool>,
    /// Something has taken effect for good.
    pub is_irrevocable: bool,
}

impl Default for Transaction {
    fn default() -> Self {
        let (status, writes) = (TransactionStatus::Idle, Writes::default());
        Self { status, writes, read_only: None, is_irrevocable: false }
    }
}

impl Transaction {
    pub fn check_usable(&self) -> Result<()> {
        if self.status != TransactionStatus::Error {
            return Ok(());
        }
        let message = "the transaction has failed, and takes no statements until ROLLBACK";
        Err(Fault::new(state::FAILED_TRANSACTION, message))
    }

    pub fn fail(&mut self) {
        self.writes = Writes::default();
        if self.status != TransactionStatus::Idle {
            self.status = TransactionStatus::Error;
        }
    }
}

impl Connection<'_> {
    /// Refuses what the user, or this transaction, may not do.
    pub fn authorize(&self, statement: &Statement) -> Result<()> {
        self.client.authorize(statement)?;
        let default =
            || matches!(self.settings.get("default_transaction_read_only"), "on" | "true");
        if self.transaction.read_only.unwrap_or_else(default)
            && self.client.server.client(Role::ReadOnly).authorize(statement).is_err()
        {
            return Err(Fault::new(state::READ_ONLY_TRANSACTION, "the transaction is read-only"));
        }
        Ok(())
    }

    pub fn write_gathered_rows(&mut self) -> Result<()> {
        if !self.transaction.writes.is_empty() {
            self.transaction.is_irrevocable = true;
            self.client.session.write(std::mem::take(&mut self.transaction.writes))?;
        }
        Ok(())
    }

    /// Gives the command's tag.
    pub fn commit(&mut self) -> Result<&'static str> {
        if self.transaction.status == TransactionStatus::Error {
            return Ok(self.roll_back());
        }
        let written = self.write_gathered_rows();
        self.end_transaction();
        written.map(|()| "COMMIT")
    }

    pub fn roll_back(&mut self) -> &'static str {
        if self.transaction.is_irrevocable {
            let hint = "Only inserts that no other kind of statement has followed are rolled back.";
            let warning = Fault::new(state::WARNING, "some changes have taken effect, and stay");
            self.wire.send(&warning.hint(hint).notice());
        }
        self.end_transaction();
        "ROLLBACK"
    }

    fn end_transaction(&mut self) {
        self.transaction = Transaction::default();
        self.portals.retain(|_, portal| portal.is_held);
    }
}
