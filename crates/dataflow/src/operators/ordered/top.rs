//! The first rows of each partition.
//!
//! Invariant: `winners` holds each partition's rows up to the last rank that is wanted, those that
//! an offset skips included. If ranks are needed, each entry follows its rank.
//! State: the winners and, if the input can retract one, every row.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use freshet_data::{Packer, Type, unpack};
use freshet_expr::{Comparison, Expr, Semantics};
use freshet_plan::{Ranking, Step, TopK};

use super::contenders::{Contenders, MOST_ROWS};
use super::{Layout, RouteEntries};
use crate::collection::{Collection, Index};
use crate::lower::Lowering;
use crate::operators::arrange::commit;
use crate::rows::{Chunk, Key, Packed, Rows, add_sorted, by_hash};
use crate::scan::Pick;
use crate::stage::{Epoch, Operator, Output};
use crate::trace::{Arrangement, Cursor, Snapshot, Sweeper};

struct Top {
    layout: Layout,
    ranking: Ranking,
    /// The last rank that wins.
    last: i64,
    keeps_ranks: bool,
    winners: Arrangement,
    all: Option<Arrangement>,
    sweeper: Sweeper,
    chunks: Vec<Chunk>,
}

impl Top {
    fn entry<'a>(&self, winner: &'a [u8]) -> &'a [u8] {
        let mut values = unpack(winner);
        if self.keeps_ranks {
            values.next();
        }
        values.rest()
    }

    /// Fills `winners` from a partition's entries, reading no more of them than it must.
    fn choose<'a>(&self, entries: impl Iterator<Item = (&'a [u8], i64)>, winners: &mut Packed) {
        winners.clear();
        let mut keep = |rank: i64, entry: &[u8], count: i64| {
            if self.keeps_ranks {
                Packer::key(winners.buffer()).int(rank);
            }
            winners.push_parts(0, &[], entry, count);
        };
        let (mut rows, mut rank, mut tie) = (0_i64, 0, None);
        for (entry, count) in entries.filter(|&(_, count)| count > 0) {
            if self.ranking == Ranking::RowNumber {
                let count = count.min(self.last - rows);
                let each = if self.keeps_ranks { 1 } else { count };
                for copies in repeat_n(each, (count / each) as usize) {
                    rows += copies;
                    keep(rows, entry, copies);
                }
                if rows == self.last {
                    return;
                }
                continue;
            }
            let sort_keys = self.layout.sort_keys(entry);
            if tie.replace(sort_keys) != Some(sort_keys) {
                rank = 1 + if self.ranking == Ranking::Rank { rows } else { rank };
            }
            if rank > self.last {
                return;
            }
            keep(rank, entry, count);
            rows = rows.saturating_add(count);
        }
    }

    /// Adds the changes to the winners of the partitions of some consolidated rows. The cursors
    /// read the state as it was before those.
    fn rank<'a>(
        &self,
        rows: &'a Packed,
        mut winners: Cursor<'a>,
        all: &mut Option<Cursor<'a>>,
        changes: &mut Packed,
    ) {
        let (mut old, mut new) = (Vec::new(), Packed::default());
        for group in rows.groups() {
            let Key { hash, bytes: key } = rows.get(group.start).into();
            old.clear();
            old.extend(winners.seek(hash, key));
            // The copies of a row may have a rank each.
            let copies =
                old.chunk_by(|a, b| self.keeps_ranks && self.entry(a.0) == self.entry(b.0));
            let entries = copies.map(|all| (self.entry(all[0].0), all.iter().map(|it| it.1).sum()));
            let changed = values(rows, group);
            match (all.as_mut(), old.last()) {
                // All rows before the last winner were winners. Starting there spares a walk over
                // those that have been retracted but are not merged away yet.
                (Some(all), Some(&(last, _))) => {
                    let last = self.entry(last);
                    let before = entries.take_while(|&(entry, _)| entry < last);
                    let entries = before.chain(all.seek(hash, key).from(last));
                    self.choose(add_sorted(entries, changed), &mut new);
                }
                _ => self.choose(add_sorted(entries, changed), &mut new),
            }
            let retracted = old.iter().map(|&(winner, count)| (winner, -count));
            for (winner, diff) in add_sorted(retracted, values(&new, 0..new.len())) {
                changes.push_parts(hash, key, winner, diff);
            }
        }
    }
}

fn values(rows: &Packed, range: Range<usize>) -> impl Iterator<Item = (&[u8], i64)> {
    range.map(|index| rows.get(index)).map(|row| (row.value(), row.diff))
}

impl Operator for Top {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.chunks.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        if self.chunks.is_empty() || self.last == 0 {
            return self.chunks.clear();
        }
        let parts = by_hash(std::mem::take(&mut self.chunks));
        let mut changes = Rows::with_room_for(&parts, 1);
        let mut arrived = Rows::with_room_for(&parts, self.all.is_some().into());
        self.all.iter().for_each(|all| self.sweeper.sweep(all));
        let (winners, all) =
            (self.winners.snapshot(), self.all.as_ref().map(Arrangement::snapshot));
        for part in parts.into_iter().map(Rows::consolidated) {
            let mut all = all.as_ref().map(Snapshot::cursor);
            self.rank(
                &part.packed,
                winners.cursor().expecting(&part.packed),
                &mut all,
                &mut changes.packed,
            );
            if let Some(all) = &all {
                self.sweeper.count(all);
                arrived.append(&part.packed, &part.stamps);
            }
        }
        if let Some(all) = &self.all {
            arrived.packed.shrink_to_fit();
            all.insert(epoch.number, Arc::new(arrived.packed));
        }
        commit(&self.winners, epoch, changes, out);
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn top_k(&mut self, top: &TopK) -> Collection<'s> {
        let Collection { edge, program, clock, .. } = self.lower(&top.input);
        let fields = &top.input.fields;
        let layout = Layout::new(fields.len(), &top.partition, &top.order);
        let [offset, last] = [top.offset, top.offset.saturating_add(top.limit)]
            .map(|rank| i64::try_from(rank).unwrap_or(i64::MAX));
        let (scan, only_winners) = (self.scan(program), top.keeps_only_winners());
        let entries = if only_winners && (1..MOST_ROWS as i64).contains(&last) {
            let contenders = Contenders::new(scan, &layout, top.ranking, last as usize);
            self.stage("Contenders", vec![edge], Box::new(contenders))
        } else {
            self.stage("Route", vec![edge], Box::new(RouteEntries::new(scan, &layout)))
        };

        let (key, keeps_ranks) = (top.partition.len(), top.shows_rank || offset > 0);
        let rank = keeps_ranks.then_some(Pick::Column(key));
        let mut program = layout.program(fields, keeps_ranks.into(), rank.into_iter().collect());
        if offset > 0 {
            let rank = Expr::column(fields.len(), Type::BigInt);
            let past =
                Expr::compare(Comparison::Gt, rank, Expr::bigint(offset), Semantics::default());
            program.extend(&[Step::Filter(past.expect("two integers compare"))]);
            program.pick((0..fields.len() + usize::from(top.shows_rank)).map(Pick::Column));
        }

        let winners = self.arrangement();
        let operator = Top {
            layout,
            ranking: top.ranking,
            last,
            keeps_ranks,
            winners: winners.clone(),
            all: (!only_winners).then(|| self.arrangement()),
            sweeper: Sweeper::default(),
            chunks: Vec::new(),
        };
        let edge = self.stage("TopK", vec![entries.routed()], Box::new(operator));
        let identity = match top.ranking {
            Ranking::RowNumber if last == 1 => Some(key),
            Ranking::RowNumber if keeps_ranks => Some(key + 1),
            _ => None,
        };
        let index = Index { arrangement: winners, key, identity, inlet: None };
        Collection { edge, program, clock, index: Some(index) }
    }
}
