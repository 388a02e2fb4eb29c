//! A session, kept to what its user may do.

use std::sync::Arc;
use std::time::Duration;

use freshet_engine::{FileAccess, Outcome, Session};
use freshet_sql::StatementText;
use freshet_sql::ast::Statement;

use crate::{Role, Server};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] freshet_engine::Error),
    #[error("a read-only user cannot change anything")]
    ReadOnly,
    #[error("there are {0} push queries already, which is the limit (--max-push-queries)")]
    TooManyPushQueries(usize),
    #[error("the query went past its time limit of {0:?} (--query-timeout)")]
    TimedOut(Duration),
    #[error("the query was ended because its client did not keep up with the rows")]
    Slow,
    #[error("the server is stopping")]
    Stopping,
}

/// Its methods block, so they belong on a thread that may.
pub struct Client {
    pub server: Arc<Server>,
    /// For settings, variables and parsing. Statements go through [`execute`](Self::execute).
    pub session: Session,
    /// `None` on a server that has no users.
    pub user: Option<String>,
    role: Role,
}

impl Client {
    pub(crate) fn new(server: Arc<Server>, role: Role) -> Self {
        let mut session = server.engine.session();
        let files = server.config.files.clone();
        session.confine(files.map_or(FileAccess::Nowhere, FileAccess::Within));
        Self { session, server, user: None, role }
    }

    pub fn execute(
        &mut self,
        statement: &Statement,
        text: StatementText,
    ) -> Result<Outcome, Error> {
        self.authorize(statement)?;
        Ok(self.session.execute_parsed(statement, text)?)
    }

    pub fn authorize(&self, statement: &Statement) -> Result<(), Error> {
        if only_reads(statement) { Ok(()) } else { self.require_admin() }
    }

    pub fn require_admin(&self) -> Result<(), Error> {
        if self.role == Role::Admin { Ok(()) } else { Err(Error::ReadOnly) }
    }
}

/// A statement that is not listed here is for admins.
fn only_reads(statement: &Statement) -> bool {
    use Statement::*;
    match statement {
        Explain { analyze: true, statement } => only_reads(statement),
        Query(_) | Print { .. } | Show { .. } | Assert { .. } => true,
        Describe { .. } | DescribeAll { .. } | DescribeFunction(_) => true,
        Explain { .. } | ExplainNamed { .. } => true,
        Set { .. } | Unset { .. } | Define { .. } | Undefine { .. } => true,
        _ => false,
    }
}
