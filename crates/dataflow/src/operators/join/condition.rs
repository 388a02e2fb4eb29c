//! What a match needs besides equal keys.

use std::rc::Rc;

use freshet_data::unpack;
use freshet_plan::{Join, Step};

use crate::rows::Stamp;
use crate::scan::{Program, Scan};
use crate::stage::Site;

pub struct Condition {
    filter: Option<Scan>,
    nulls_match: bool,
    pub site: Rc<Site>,
}

impl Condition {
    pub fn new(join: &Join, site: &Rc<Site>) -> Self {
        let filter = join.condition.clone().map(|condition| {
            let mut program =
                Program::new(&[&join.left.fields[..], &join.right.fields].concat(), false);
            program.extend(&[Step::Filter(condition)]);
            Scan::new(program, site)
        });
        Self { filter, nulls_match: join.nulls_match, site: Rc::clone(site) }
    }

    pub fn is_trivial(&self) -> bool {
        self.filter.is_none()
    }

    /// Whether rows with this packed key can match at all.
    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        self.nulls_match || !unpack(key).any(|datum| datum.is_null())
    }

    /// Tests a left and a right packed row. A failure is no match, and is reported under `cause`.
    #[inline]
    pub fn holds(&mut self, rows: [&[u8]; 2], cause: Option<&Stamp>) -> bool {
        let Some(filter) = &mut self.filter else { return true };
        filter.packed(rows, 1, cause.unwrap_or(&Stamp::NONE), &[], cause.is_some(), |_| Ok(()))
    }
}
