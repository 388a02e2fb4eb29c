//! The push queries that are running, so that they can be counted, listed and closed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::{Client, Error, Server, lock};

#[derive(Default)]
pub(crate) struct PushQueries(Mutex<BTreeMap<String, PushQuery>>);

struct PushQuery {
    statement: String,
    user: Option<String>,
    close: CancellationToken,
}

/// A place on the list, until it is dropped.
pub(super) struct Listed {
    server: Arc<Server>,
    id: String,
}

impl PushQueries {
    pub fn count(&self) -> usize {
        lock(&self.0).len()
    }

    /// Each one's id and statement.
    pub fn list(&self) -> Vec<(String, String)> {
        lock(&self.0).iter().map(|(id, query)| (id.clone(), query.statement.clone())).collect()
    }
}

impl Client {
    pub(super) fn list_push_query(
        &self,
        id: &str,
        statement: &str,
        close: &CancellationToken,
    ) -> Result<Listed, Error> {
        let mut queries = lock(&self.server.push_queries.0);
        let most = self.server.config.limits.push_queries;
        if queries.len() >= most {
            return Err(Error::TooManyPushQueries(most));
        }
        let (statement, user, close) = (statement.to_owned(), self.user.clone(), close.clone());
        queries.insert(id.to_owned(), PushQuery { statement, user, close });
        Ok(Listed { server: Arc::clone(&self.server), id: id.to_owned() })
    }

    /// Ends a push query, and tells its id if there is one. Only an admin may end another user's.
    pub fn close_push_query(&self, id: &str) -> Result<Option<String>, Error> {
        let mut queries = lock(&self.server.push_queries.0);
        // SQL changes the case of an id that is not quoted.
        let found = queries.iter().find(|(own, _)| own.eq_ignore_ascii_case(id));
        let Some((id, query)) = found else { return Ok(None) };
        if self.user.is_none() || query.user != self.user {
            self.require_admin()?;
        }
        query.close.cancel();
        let id = id.clone();
        queries.remove(&id);
        Ok(Some(id))
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&self.server.push_queries.0).remove(&self.id);
    }
}
