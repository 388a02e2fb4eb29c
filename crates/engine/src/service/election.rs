//! Who leads, and who works.
//!
//! Each member decides from what it sees. Two that see differently may both lead for a moment,
//! which costs time but not correctness: the later one fences the earlier in Kafka.

use serde::{Deserialize, Serialize};

use super::Role;
use super::roster::Card;

/// One timely cluster.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Formation {
    pub id: u64,
    /// The members that work, the leader first.
    pub members: Vec<u64>,
}

/// A member's answer when it is asked how it is.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Presence {
    /// Its directory has caught up with the saved state.
    pub is_warm: bool,
    pub is_leaving: bool,
    pub leads: Option<Formation>,
}

/// A member that is listed, and not known to have ended.
#[derive(Clone)]
pub struct Seen {
    pub card: Card,
    /// `None` if it does not answer.
    pub presence: Option<Presence>,
}

impl Seen {
    pub fn formation(&self) -> Option<&Formation> {
        self.presence.as_ref()?.leads.as_ref()
    }

    fn is_ready(&self) -> bool {
        self.presence.as_ref().is_some_and(|presence| presence.is_warm && !presence.is_leaving)
    }

    /// Given that it does not work.
    pub fn idle_role(&self) -> Role {
        match &self.presence {
            None => Role::Unreachable,
            Some(Presence { is_leaving: true, .. }) => Role::Leaving,
            Some(Presence { is_warm: true, .. }) if self.card.is_standby => Role::Standby,
            Some(_) => Role::Joining,
        }
    }
}

/// The first that is ready, or else the first. One that is silent keeps its claim until Kafka
/// removes it, since it may be at work, unless this member `leads` and has not been fenced.
/// `members` are in order of rank.
pub fn leader(members: &[Seen], leads: bool) -> Option<&Seen> {
    let stays = |seen: &&Seen| seen.presence.as_ref().is_none_or(|presence| !presence.is_leaving);
    let ready = members.iter().find(|seen| seen.is_ready() || seen.presence.is_none() && !leads);
    ready.or_else(|| members.iter().find(stays))
}

/// Those that are to work: all that are ready, but standbys only to make up the `last` number.
/// One that is silent keeps its place if it is among those `working`.
pub fn workers(members: &[Seen], leader: u64, working: &[u64], last: usize) -> Vec<u64> {
    let is_able = |seen: &&Seen| {
        seen.is_ready() || seen.presence.is_none() && working.contains(&seen.card.id())
    };
    let mut chosen = vec![leader];
    for Seen { card, .. } in members.iter().filter(is_able).filter(|s| s.card.id() != leader) {
        if !card.is_standby || chosen.len() < last {
            chosen.push(card.id());
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for each member: warm, cold, leaving, silent (`?`) or a warm standby.
    fn members(letters: &str) -> Vec<Seen> {
        let member = |(letter, id)| {
            let mut card = Card { is_standby: letter == 's', ..Card::default() };
            card.identity.id = id;
            let (is_warm, is_leaving) = (letter != 'c', letter == 'l');
            let presence = (letter != '?').then_some(Presence { is_warm, is_leaving, leads: None });
            Seen { card, presence }
        };
        letters.chars().zip(0..).map(member).collect()
    }

    #[test]
    fn the_first_that_is_ready_leads() {
        for (letters, expected) in
            [("ww", 0), ("cw", 1), ("cc", 0), ("lw", 1), ("lc", 1), ("?w", 0), ("cs", 1)]
        {
            assert_eq!(leader(&members(letters), false).unwrap().card.id(), expected, "{letters}");
        }
        assert_eq!(leader(&members("?w"), true).unwrap().card.id(), 1);
    }

    #[test]
    fn standbys_only_fill_vacancies() {
        assert_eq!(workers(&members("wws"), 0, &[], 2), [0, 1]);
        assert_eq!(workers(&members("wss"), 0, &[], 2), [0, 1]);
        assert_eq!(workers(&members("wlcs"), 0, &[0, 1], 2), [0, 3]);
        assert_eq!(workers(&members("w?s"), 0, &[0, 1], 2), [0, 1]);
        assert_eq!(workers(&members("w?s"), 0, &[], 2), [0, 2]);
        assert_eq!(workers(&members("www"), 0, &[0], 1), [0, 1, 2]);
    }
}
