//! Cutting and running epochs.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use freshet_dataflow::{Epoch, Standing};
use freshet_plan::{Node, Plan};

use super::Coordinator;
use super::commits::Uncommitted;
use super::cursor::Partition;
use crate::runtime::Result;
use crate::runtime::committer::{Part, Work};
use crate::runtime::process::lock;
use crate::runtime::protocol::{Command, Consumed, CursorId, CursorMark, CursorRead, Done, Report};
use crate::runtime::results::Client;

/// Bytes of input that an epoch may read. More make fewer changes to large state; fewer keep the
/// rows of one epoch in the cache.
pub const LEAST_BUDGET: usize = 8 << 20;
const MOST_BUDGET: usize = 128 << 20;
/// A topic's records are kept for the length of their epoch.
const MOST_TOPIC_BUDGET: usize = 16 << 20;
/// The output that an epoch aims to stay below.
const OUTPUT_TARGET: u64 = 24 << 20;
/// No epoch is cut while this much output is uncommitted: a slow sink slows its source.
const MOST_UNCOMMITTED: u64 = 48 << 20;
/// Once a dataflow holds this much on a worker, only the partitions that it waits for are read.
const MOST_HELD: usize = 16 << 20;
/// An epoch's input takes at most this fraction of the memory limit, and so does what a stage makes
/// of it.
const MEMORY_SHARE: usize = 16;
/// How many times its input a new query may turn out to make.
const UNKNOWN_GROWTH: usize = 64;
const SMALLEST_BUDGET: usize = 128 << 10;
/// Each epoch visits every dataflow, and its commit saves every definition. So unless someone
/// waits, statements that follow each other this closely share one, for at most [`LONGEST_BURST`].
const BURST_GAP: Duration = Duration::from_millis(50);
const LONGEST_BURST: Duration = Duration::from_secs(1);

/// What an epoch tells the dataflows of their inputs.
#[derive(Clone, Copy, PartialEq)]
pub enum Marks {
    Present,
    /// No more than the last epoch did.
    Last,
    /// Nothing, so that no row which is held back moves.
    Blank,
}

/// Partitions that must not run further ahead.
#[derive(Default)]
struct Restraints {
    /// Cursors that read only the partitions in `awaited`.
    cursors: BTreeSet<CursorId>,
    awaited: BTreeSet<(u32, u32)>,
    /// Cursors that read nothing.
    stopped: BTreeSet<CursorId>,
}

impl Coordinator {
    /// Runs an epoch if one is due. Tells how long to wait for an event before asking again.
    pub(super) fn advance(&mut self) -> Result<Option<Duration>> {
        if let Some((first, last)) = self.changed_at.filter(|_| self.waiters.is_empty()) {
            let end = (last + BURST_GAP).min(first + LONGEST_BURST);
            if let Some(left) = end.checked_duration_since(Instant::now()) {
                return Ok(Some(left));
            }
        }
        self.changed_at = None;
        let before = self.epoch;
        let reading = self.read()?;
        let committing = if self.epoch == before { self.commit_tail()? } else { None };
        let is_settled = !self.stirred && self.commits.uncommitted.is_empty();
        if is_settled && self.cursors.values().all(|cursor| cursor.is_caught_up()) {
            lock(&self.process.filling).clear();
        }
        Ok([reading, committing, self.keep_up()].into_iter().flatten().min())
    }

    fn read(&mut self) -> Result<Option<Duration>> {
        let reads = self.process.is_following() || self.waiters.iter().any(|waiter| waiter.reads());
        if self.commits.uncommitted_bytes() >= MOST_UNCOMMITTED
            || !reads && (self.waiters.is_empty() || self.own_output.is_empty())
        {
            return Ok(None);
        }
        let mut restraints = self.restraints();
        if !reads {
            restraints.stopped.extend(self.cursors.keys());
        }
        self.merge_cursors();
        let Some(stopped) = self.hand_over()? else { return Ok(None) };
        restraints.stopped.extend(stopped);

        let now = self.process.now();
        let timer = self.timer().filter(|_| reads);
        let backlog = self.cursors.iter().filter(|(id, cursor)| {
            let mut behind = (0..).zip(&cursor.partitions).filter(|&(index, partition)| {
                let limit = self.inserts.limit(cursor, index);
                !partition.is_caught_up() && limit.is_none_or(|limit| partition.next < limit)
            });
            cursor.is_active()
                && behind.any(|(index, _)| restraints.allows(**id, cursor.relation.id.0, index))
        });
        let backlog = backlog.count();
        if backlog == 0
            && !self.stirred
            && self.own_output.is_empty()
            && timer.is_none_or(|time| time > now)
        {
            let timer = timer.filter(|_| !self.process.config.stepped);
            return Ok(timer.map(|time| Duration::from_millis(time.abs_diff(now))));
        }
        self.stirred &= !restraints.stopped.is_empty() && !reads;
        let budget = self.budget.min(self.process.config.memory_limit / MEMORY_SHARE);
        let budget = budget.min(self.process.config.epoch_bytes.unwrap_or(usize::MAX));
        let reads = self.plan_reads(&restraints, budget.div_ceil(backlog.max(1)).max(1), now);
        self.run_epoch(reads, now, Marks::Present)?;
        Ok(Some(Duration::ZERO))
    }

    pub(super) fn timer(&self) -> Option<i64> {
        let cursors = self.cursors.values().filter_map(|cursor| cursor.timer(self.last_cut));
        cursors
            .chain(
                self.dataflows
                    .values()
                    .filter(|dataflow| !dataflow.recipe.paused)
                    .filter_map(|dataflow| dataflow.standing.timer),
            )
            .min()
    }

    fn restraints(&self) -> Restraints {
        let mut restraints = Restraints::default();
        for (&id, dataflow) in self.dataflows.iter().filter(|(_, dataflow)| !dataflow.recipe.paused)
        {
            for wait in dataflow.standing.waits.iter().filter(|wait| wait.bytes >= MOST_HELD) {
                let upstream = self.upstream(&[id], false).cursors;
                // Waiting for a cursor that stands still must not stop those that others share.
                let is_awaited = |id: &CursorId| self.cursors[id].relation.id.0 == wait.source;
                if upstream.iter().any(|id| is_awaited(id) && self.cursors[id].is_active()) {
                    restraints.cursors.extend(upstream);
                    restraints.awaited.insert((wait.source, wait.partition));
                }
            }
            if dataflow.client.as_ref().is_some_and(|client| client.backlog() >= Client::PATIENCE) {
                let own = self
                    .cursors
                    .iter()
                    .filter(|(_, cursor)| cursor.readers.keys().all(|inlet| inlet.0 == id));
                restraints.stopped.extend(own.map(|(&cursor, _)| cursor));
            }
        }
        restraints
    }

    fn plan_reads(&mut self, restraints: &Restraints, budget: usize, now: i64) -> Vec<CursorRead> {
        self.set_decoding();
        let (limits, waiting_leaders) = self.pace_cursors();
        let mut reads = Vec::new();
        for (&id, cursor) in &mut self.cursors {
            let owes = cursor.partitions.iter().any(Partition::owes);
            if !cursor.is_active()
                || waiting_leaders.contains(&id) && !owes
                || restraints.stopped.contains(&id)
            {
                continue;
            }
            let budget = match cursor.files {
                Some(_) => budget,
                None if self.process.config.stepped => 1,
                None => budget.min(MOST_TOPIC_BUDGET),
            };
            let source = cursor.relation.id.0;
            let may_read = |partition| owes || restraints.allows(id, source, partition);
            let partitions = 0..cursor.partitions.len() as u32;
            let fences: Vec<_> = partitions.map(|at| self.inserts.limit(cursor, at)).collect();
            let limits = limits.get(&id).map(Vec::as_slice);
            match cursor.shares(budget, limits, &fences, &may_read, now) {
                Ok(shares) => reads.extend(shares.map(|shares| CursorRead { cursor: id, shares })),
                Err(failure) => cursor.failure = Some(failure.0),
            }
        }
        // A leader that stood still may have been woken in vain.
        self.stirred |= !waiting_leaders.is_empty();
        reads
    }

    /// Runs an epoch that reads nothing and moves no clock, and ends a commit.
    pub(super) fn run_inert_epoch(&mut self, marks: Marks) -> Result<()> {
        self.run_epoch(Vec::new(), self.last_cut, marks)
    }

    fn run_epoch(&mut self, reads: Vec<CursorRead>, now: i64, told: Marks) -> Result<()> {
        self.align_indexes();
        self.epoch += 1;
        self.last_cut = now;
        self.progress.epochs += 1;
        let (epoch, workers) = (Epoch { number: self.epoch, now }, self.process.all_workers());
        let reports = self.ask(Command::Begin { epoch, reads: reads.clone() }, workers)?;
        let consumed = reports
            .iter()
            .flat_map(|report| if let Report::Read(all) = report { &all[..] } else { &[] });
        let mut by_cursor: HashMap<CursorId, Vec<&Consumed>> = HashMap::new();
        consumed.for_each(|consumed| by_cursor.entry(consumed.cursor).or_default().push(consumed));

        let bytes_before = self.progress.bytes_read;
        let mut highs = HashMap::new();
        for CursorRead { cursor: id, shares } in &reads {
            let cursor = self.cursors.get_mut(id).expect("no cursor closes during an epoch");
            highs.insert(*id, cursor.absorb(shares, &by_cursor[id], now));
            self.count_reading(*id, &by_cursor[id]);
        }
        let marks = self.cursors.iter_mut().map(|(&id, cursor)| CursorMark {
            cursor: id,
            mark: match told {
                Marks::Present => cursor.mark(now, self.input_has_ended),
                Marks::Last => cursor.mark,
                Marks::Blank => cursor.blank_mark(),
            },
            highs: highs.remove(&id).unwrap_or_default(),
        });
        let mut marks: Vec<_> = marks.collect();
        for CursorMark { cursor, mark, .. } in &mut marks {
            mark.watermark = mark.watermark.min(self.watermark_limit(*cursor).unwrap_or(i64::MAX));
        }
        if !self.waiters.is_empty() && self.cursors.values().all(|cursor| cursor.is_caught_up()) {
            self.commits.want(self.epoch);
        }
        let commits = told != Marks::Present || self.commits.wait() == Some(Duration::ZERO);
        let saved = (commits && self.process.store.is_some()).then(|| self.lasting());
        let saving = saved.as_ref().map(|saved| self.saving(saved)).transpose()?;
        if commits {
            self.begin_commit();
        }
        let reports = self.ask(
            Command::Close { marks, commit: commits.then(|| saved.unwrap_or_default()) },
            workers,
        )?;

        self.dataflows.values_mut().for_each(|dataflow| dataflow.begin_standing());
        let mut uncommitted =
            Uncommitted { epoch: epoch.number, at: now, bytes: 0, results: Vec::new() };
        let mut flaws = Vec::new();
        for report in reports {
            let Report::Done(done) = report else { continue };
            let Done { load, standings, faults, written, results } = *done;
            self.loads[load.worker] = load;
            for standing in standings {
                let Standing { id, .. } = standing;
                self.dataflows.entry(id).and_modify(|dataflow| dataflow.standing.add(standing));
            }
            for written in written {
                uncommitted.bytes += written.bytes;
                self.count_writing(&written);
            }
            flaws.extend(faults);
            uncommitted.results.extend(results);
        }
        self.log_flaws(flaws)?;
        if told == Marks::Present {
            self.adapt_budget(self.progress.bytes_read - bytes_before, uncommitted.bytes);
        }

        let output = std::mem::take(&mut self.own_output);
        uncommitted.bytes += output.iter().map(|(_, chunk)| chunk.size() as u64).sum::<u64>();
        self.commits.uncommitted.push_back(uncommitted);
        self.inserts.held.extend(output);
        let output = if commits { std::mem::take(&mut self.inserts.held) } else { Vec::new() };
        drop(
            self.process.committer.send(Work::Part(
                epoch.number,
                Part { commits, output, views: Vec::new(), saving },
            )),
        );
        Ok(())
    }

    /// An epoch reads about as much as the state holds, so that merging each epoch's changes into
    /// it costs a constant for each row. State that expires does not count: it would grow with the
    /// epochs, and they with it.
    fn adapt_budget(&mut self, read: u64, written: u64) {
        let lasting =
            self.dataflows.values().filter(|dataflow| !expires(&dataflow.recipe.spec.plan));
        let state: u64 = lasting.map(|dataflow| dataflow.standing.state_bytes).sum();
        let burst = self.dataflows.values().map(|dataflow| dataflow.standing.burst_bytes).sum();
        let keeping = |made: u64, target: u64| {
            read.saturating_mul(target)
                .checked_div(made)
                .unwrap_or(u64::MAX)
                .max(SMALLEST_BUDGET as u64)
        };
        let share = (self.process.config.memory_limit / MEMORY_SHARE) as u64;
        self.budget = (state.clamp(LEAST_BUDGET as u64, MOST_BUDGET as u64))
            .min(keeping(written, OUTPUT_TARGET))
            .min(keeping(burst, share))
            .min(4 * self.budget as u64) as usize;
    }

    /// Has epochs start small again, until it is known what a new query makes of its input.
    pub(super) fn lower_budget(&mut self) {
        let safe = self.process.config.memory_limit / MEMORY_SHARE / UNKNOWN_GROWTH;
        self.budget = self.budget.min(safe.max(SMALLEST_BUDGET));
    }
}

/// Whether a plan keeps rows by their time.
fn expires(plan: &Plan) -> bool {
    let mut found = false;
    plan.visit(&mut |plan| match &plan.node {
        Node::Aggregate(aggregate) => found |= aggregate.window.is_some(),
        node => found |= matches!(node, Node::StreamJoin(_)),
    });
    found
}

impl Restraints {
    fn allows(&self, cursor: CursorId, source: u32, partition: u32) -> bool {
        !self.stopped.contains(&cursor)
            && (!self.cursors.contains(&cursor) || self.awaited.contains(&(source, partition)))
    }
}
