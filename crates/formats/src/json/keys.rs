//! Tells which field an object's next key names.
//!
//! A key is known by its *lead*: the bytes from the end of the previous value to the start of its
//! own, such as `,"price":`. Each key remembers the one that followed it last time, so in records
//! of a steady shape a key costs one comparison; in any other, a scan and a hash lookup.

use freshet_data::same_bytes;
use hashbrown::HashMap;

use super::Fault;
use super::cursor::{Cursor, MALFORMED};

/// When leads take more room than this, all are forgotten, so that endless new keys cost no memory.
const MAX_LEAD_BYTES: usize = 1 << 20;

/// The fields that a key names: the one spelled as it is, and the one that is its upper case.
#[derive(Clone, Copy, Default)]
pub struct Target {
    pub exact: Option<u32>,
    pub folded: Option<u32>,
}

#[derive(Default)]
struct Key {
    lead: Box<[u8]>,
    target: Target,
    follower: Option<u32>,
}

pub struct Keys {
    fields: HashMap<String, u32>,
    seen: Vec<bool>,
    /// Starts with a stand-in for the opening of the object.
    keys: Vec<Key>,
    by_lead: HashMap<Box<[u8]>, u32>,
    lead_bytes: usize,
}

impl Keys {
    /// What `previous` is before an object's first key.
    pub const OPENING: u32 = 0;

    pub fn new(names: impl Iterator<Item = String>) -> Self {
        let fields: Vec<_> = names.zip(0..).collect();
        Self {
            seen: vec![false; fields.len()],
            fields: fields.into_iter().collect(),
            keys: vec![Key::default()],
            by_lead: HashMap::new(),
            lead_bytes: 0,
        }
    }

    /// The fields that no key has named.
    pub fn unseen(&self) -> impl Iterator<Item = usize> {
        (0..self.seen.len()).filter(|&field| !self.seen[field])
    }

    /// Moves to the next value and updates `previous`, or passes the end of the object.
    #[inline(always)]
    pub fn next(
        &mut self,
        previous: &mut u32,
        cursor: &mut Cursor<'_>,
    ) -> Result<Option<Target>, Fault> {
        if let Some(follower) = self.keys[*previous as usize].follower {
            let key = &self.keys[follower as usize];
            if cursor.rest().get(..key.lead.len()).is_some_and(|next| same_bytes(next, &key.lead)) {
                cursor.at += key.lead.len();
                *previous = follower;
                return Ok(Some(key.target));
            }
        }
        if *previous != Self::OPENING && cursor.rest().first() == Some(&b'}') {
            cursor.at += 1;
            return Ok(None);
        }
        self.look_up(previous, cursor)
    }

    fn look_up(
        &mut self,
        previous: &mut u32,
        cursor: &mut Cursor<'_>,
    ) -> Result<Option<Target>, Fault> {
        let (start, first) = (cursor.at, *previous == Self::OPENING);
        if first {
            cursor.expect(b'{')?;
        }
        if cursor.eat(b'}') {
            return Ok(None);
        }
        if !(first || cursor.eat(b',')) || cursor.peek() != b'"' {
            return Err(MALFORMED.into());
        }
        let name = cursor.at;
        cursor.skip()?;
        cursor.expect(b':')?;
        cursor.peek();
        let lead = &cursor.bytes[start..cursor.at];
        let key = match self.by_lead.get(lead) {
            Some(&key) => key,
            None => {
                let value = std::mem::replace(&mut cursor.at, name);
                let target = cursor.string(|name, _| self.resolve(name)).unwrap_or_default();
                cursor.at = value;
                self.remember(lead, target)
            }
        };
        // `previous` may just have been forgotten, and its number given to the new key.
        if let Some(known) = self.keys.get_mut(*previous as usize) {
            known.follower = Some(key);
        }
        *previous = key;
        Ok(Some(self.keys[key as usize].target))
    }

    fn resolve(&mut self, name: &str) -> Target {
        let exact = self.fields.get(name).copied();
        let folded = self.fields.get(&name.to_uppercase()).copied().filter(|&at| Some(at) != exact);
        for field in exact.into_iter().chain(folded) {
            self.seen[field as usize] = true;
        }
        Target { exact, folded }
    }

    fn remember(&mut self, lead: &[u8], target: Target) -> u32 {
        if self.lead_bytes > MAX_LEAD_BYTES {
            self.keys = vec![Key::default()];
            self.by_lead.clear();
            self.lead_bytes = 0;
        }
        let key = self.keys.len() as u32;
        self.lead_bytes += lead.len() + size_of::<Key>();
        self.by_lead.insert(lead.into(), key);
        self.keys.push(Key { lead: lead.into(), target, follower: None });
        key
    }
}
