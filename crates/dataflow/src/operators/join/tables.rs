//! Relational joins of every kind.
//!
//! Invariant: the output's changes are the difference between the join after the epoch and before
//! it, so no row appears that neither holds.
//! State: none of its own; it reads both inputs' arrangements, which may be shared.

use std::ops::Range;

use freshet_data::Field;
use freshet_plan::JoinKind;

use super::side::{Member, Need, Side};
use super::{Condition, LEFT, RIGHT, key, nulls};
use crate::collection::{Collection, Index};
use crate::lower::Lowering;
use crate::rows::{Chunk, Stamp, by_key};
use crate::stage::{Epoch, Operator, Output};
use crate::time::Clock;
use crate::trace::Cursor;

struct Join {
    kind: JoinKind,
    condition: Condition,
    indexes: [Index; 2],
    changes: [Chunk; 2],
    sides: [Side; 2],
    /// What stands in for each side's columns beside an unmatched row.
    padding: [Vec<u8>; 2],
    /// For each member, whether it has a match before the epoch and after it.
    matched: [Vec<[bool; 2]>; 2],
}

/// A change of one of the inputs: its side and index.
type Cause = (usize, usize);

impl Join {
    fn keeps_pairs(&self) -> bool {
        !matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }

    /// Whether a row of this side gives a result by itself, depending on whether it has a match.
    fn stands_alone(&self, side: usize) -> bool {
        match side {
            LEFT => self.kind.keeps_unmatched_left() || self.kind == JoinKind::Semi,
            _ => self.kind.keeps_unmatched_right(),
        }
    }

    fn load(&mut self, key: (u32, &[u8]), old: &mut [Cursor<'_>; 2], changed: &[Range<usize>; 2]) {
        let by_existence = self.condition.is_trivial();
        for side in [RIGHT, LEFT] {
            let other = 1 - side;
            let other_matters = match (self.keeps_pairs() || !by_existence, side) {
                (true, _) => !changed[other].is_empty(),
                (false, LEFT) => matches!(self.sides[RIGHT].existence(), [was, is] if was != is),
                (false, _) => false,
            };
            let need = match (other_matters, self.stands_alone(other)) {
                (true, _) => Need::All,
                (false, true) if by_existence => Need::Existence,
                (false, true) => Need::All,
                (false, false) => Need::Changes,
            };
            self.sides[side].load(
                key,
                need,
                &mut old[side],
                &self.changes[side],
                changed[side].clone(),
            );
        }
    }

    fn join_key(
        &mut self,
        key: (u32, &[u8]),
        old: &mut [Cursor<'_>; 2],
        changed: &[Range<usize>; 2],
        out: &mut Output,
    ) {
        let admitted = self.condition.admits(key.1);
        if admitted {
            self.load(key, old, changed);
        } else {
            for side in [LEFT, RIGHT] {
                let (changes, changed) = (&self.changes[side], changed[side].clone());
                self.sides[side].load(key, Need::Changes, &mut old[side], changes, changed);
            }
        }
        for side in [LEFT, RIGHT] {
            if self.stands_alone(side) {
                let by_existence = admitted && self.condition.is_trivial();
                let matched =
                    if by_existence { self.sides[1 - side].existence() } else { [false; 2] };
                self.matched[side].clear();
                self.matched[side].resize(self.sides[side].members.len(), matched);
            }
        }
        if admitted && (self.keeps_pairs() || !self.condition.is_trivial()) {
            self.pairs(out);
        }
        for side in [LEFT, RIGHT] {
            if self.stands_alone(side) {
                let other = 1 - side;
                let latest = changed[other].clone().map(|index| (other, index));
                let latest = latest.max_by_key(|&cause| self.changed_at(cause));
                self.singles(side, latest, out);
            }
        }
    }

    fn pairs(&mut self, out: &mut Output) {
        let tracked =
            [LEFT, RIGHT].map(|side| self.stands_alone(side) && !self.condition.is_trivial());
        let [left, right] = &self.sides;
        let mut visit = |condition: &mut Condition,
                         matched: &mut [Vec<[bool; 2]>; 2],
                         l: usize,
                         r: usize| {
            let members = [&left.members[l], &right.members[r]];
            let diff = (members[0].after.saturating_mul(members[1].after))
                .saturating_sub(members[0].before.saturating_mul(members[1].before));
            let rows = [left.row(members[0]), right.row(members[1])];
            let causes =
                [LEFT, RIGHT].into_iter().filter_map(|side| Some((side, members[side].change?)));
            let cause =
                causes.max_by_key(|&(side, index)| self.changes[side].stamps.get(index).changed_at);
            let stamp = cause
                .filter(|_| diff > 0)
                .map(|(side, index)| self.changes[side].stamps.get(index));
            if !condition.holds(rows, stamp) {
                return;
            }
            for (side, member) in [(LEFT, l), (RIGHT, r)] {
                if tracked[side] {
                    let Member { before, after, .. } = members[1 - side];
                    matched[side][member][0] |= *before > 0;
                    matched[side][member][1] |= *after > 0;
                }
            }
            if diff != 0 && !matches!(self.kind, JoinKind::Semi | JoinKind::Anti) {
                emit(out, rows, members[0].time.max(members[1].time), diff, &self.changes, cause);
            }
        };
        // Two unchanged rows matter only to whether one of them has a match.
        let all = tracked.contains(&true);
        for (l, member) in left.members.iter().enumerate() {
            if (all || member.change.is_some())
                && !self.condition.site.is_cancelled(right.members.len())
            {
                (0..right.members.len())
                    .for_each(|r| visit(&mut self.condition, &mut self.matched, l, r));
            }
        }
        for (r, _) in right.members.iter().enumerate().filter(|(_, m)| !all && m.change.is_some()) {
            if self.condition.site.is_cancelled(left.members.len()) {
                return;
            }
            for (l, _) in left.members.iter().enumerate().filter(|(_, m)| m.change.is_none()) {
                visit(&mut self.condition, &mut self.matched, l, r);
            }
        }
    }

    /// Emits the results that one side's rows give by themselves.
    fn singles(&self, side: usize, other_cause: Option<Cause>, out: &mut Output) {
        let shown = |matched: bool| i64::from(matched == (self.kind == JoinKind::Semi));
        for (member, &[was, is]) in self.sides[side].members.iter().zip(&self.matched[side]) {
            let diff = member.after * shown(is) - member.before * shown(was);
            if diff != 0 {
                let mut rows = [&self.padding[LEFT][..], &self.padding[RIGHT]];
                rows[side] = self.sides[side].row(member);
                let causes = member.change.map(|index| (side, index)).into_iter();
                let causes = causes.chain(other_cause.filter(|_| was != is));
                let cause = causes.max_by_key(|&cause| self.changed_at(cause));
                emit(out, rows, member.time, diff, &self.changes, cause);
            }
        }
    }

    fn changed_at(&self, (side, index): Cause) -> i64 {
        self.changes[side].stamps.get(index).changed_at
    }
}

#[inline]
fn emit(
    out: &mut Output,
    parts: [&[u8]; 2],
    time: i64,
    diff: i64,
    changes: &[Chunk; 2],
    cause: Option<Cause>,
) {
    let (stamp, headers) = cause.map_or((&Stamp::NONE, &[][..]), |(side, index)| {
        (changes[side].stamps.get(index), changes[side].stamps.headers(index))
    });
    out.rows().push_joined(parts, diff, &Stamp { time, ..*stamp }, headers);
}

impl Operator for Join {
    fn receive(&mut self, input: usize, chunk: Chunk, _out: &mut Output) {
        self.sides[input].prepare(&chunk);
        self.changes[input] = chunk;
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        if self.changes.iter().all(|changes| changes.is_empty()) {
            return;
        }
        let snapshots = self.indexes.each_ref().map(|index| index.before(epoch.number));
        let changes = self.changes.clone();
        let mut old =
            [LEFT, RIGHT].map(|side| snapshots[side].cursor().expecting(&changes[1 - side]));
        for (key, changed) in by_key([&changes[LEFT], &changes[RIGHT]]) {
            self.join_key((key.hash, key.bytes), &mut old, &changed, out);
        }
        self.changes = Default::default();
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn join(&mut self, join: &freshet_plan::Join, fields: &[Field]) -> Collection<'s> {
        let inputs = [(&join.left, LEFT), (&join.right, RIGHT)]
            .map(|(plan, side)| self.arranged_by(plan, &key(join, side)));
        let left_width = join.left.fields.len();
        let operator = Join {
            kind: join.kind,
            condition: Condition::new(join, &self.site),
            indexes: inputs
                .each_ref()
                .map(|input| input.index.clone().expect("it was just arranged")),
            changes: Default::default(),
            sides: inputs.each_ref().map(|input| Side::new(self.scan(input.program.clone()))),
            padding: [left_width, fields.len() - left_width].map(nulls),
            matched: Default::default(),
        };
        let clock = Clock::all(inputs.iter().map(|input| input.clock.clone()));
        let edges = inputs.into_iter().map(|input| input.edge).collect();
        self.plain(self.stage("Join", edges, Box::new(operator)), fields, clock)
    }
}
