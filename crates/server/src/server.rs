//! What both protocols share.

use std::sync::Arc;

use freshet_engine::Engine;
use tokio_util::sync::CancellationToken;

use crate::results::{Feeds, PushQueries};
use crate::{Client, Config, Role};

pub struct Server {
    pub engine: Engine,
    pub config: Arc<Config>,
    /// Cancelled when the server begins to stop, or to hand its engine over.
    pub stopping: CancellationToken,
    /// Cancelling it stops the process.
    pub(crate) exit: CancellationToken,
    pub(crate) feeds: Feeds,
    pub(crate) push_queries: PushQueries,
}

impl Server {
    /// A new session for a user who has been authenticated.
    pub fn client(self: &Arc<Self>, role: Role) -> Client {
        Client::new(Arc::clone(self), role)
    }

    /// The role of a client that gives no credentials, if it may connect at all.
    pub fn anonymous_role(&self) -> Option<Role> {
        self.config.users.is_empty().then_some(Role::Admin)
    }
}
