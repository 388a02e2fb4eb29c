//! The processes of a cluster, as `SHOW CLUSTER` lists them.

use std::fmt;

use super::Term;
use super::roster::Card;
use crate::Config;
use crate::runtime::{Share, lock};

#[derive(Clone, Debug)]
pub struct Member {
    /// Where its peers reach it, if it can have any.
    pub address: Option<String>,
    /// That host, with the port that its clients use.
    pub http: Option<String>,
    pub role: Role,
    pub share: Share,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    Worker,
    Standby,
    /// It is still copying the state, or has no place yet.
    Joining,
    Leaving,
    Unreachable,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Member {
    pub(super) fn idle(card: &Card, role: Role) -> Self {
        let host = card.address.rsplit_once(':').map(|(host, _)| host);
        let http = host.zip(card.client_port).map(|(host, port)| format!("{host}:{port}"));
        Self { address: Some(card.address.clone()), http, role, share: Share::default() }
    }

    pub(crate) fn all(config: &Config, term: Option<&Term>, shares: Vec<Share>) -> Vec<Self> {
        let working = shares.into_iter().enumerate().map(|(index, share)| {
            let role = if index == 0 { Role::Leader } else { Role::Worker };
            match term {
                Some(term) => Self { share, ..Self::idle(&term.cards[index], role) },
                None => Self { address: config.peers.get(index).cloned(), http: None, role, share },
            }
        });
        working.chain(term.into_iter().flat_map(|term| lock(&term.idle).clone())).collect()
    }

    /// As in `orders: 0, 2; users: 1`.
    pub fn partitions(&self) -> String {
        let topics = self.share.partitions.iter().map(|(topic, partitions)| {
            format!("{topic}: {}", Vec::from_iter(partitions.iter().map(u32::to_string)).join(", "))
        });
        Vec::from_iter(topics).join("; ")
    }
}
