//! Tumbling, hopping and calendar windows.
//!
//! Each worker sums its rows by key and by the run of open windows that they count in. The key's
//! worker adds those slices to the windows or, under `EMIT FINAL`, keeps them in a
//! [`tree`](super::tree) until the windows close.
//!
//! State: the table of windows; under `EMIT FINAL` also the tree, with a timer for each node.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::unpack;
use freshet_plan::{Emit, Kind};

use super::grid::Grid;
use super::tree::{Forest, Node};
use super::{Schedule, check_time, late};
use crate::collection::Collection;
use crate::lower::Lowering;
use crate::operators::aggregate::partials::Partials;
use crate::operators::aggregate::tally::Tally;
use crate::operators::arrange::commit;
use crate::operators::upsert::replace;
use crate::rows::{Chunk, Key, Packed, Rows, by_key, next_ints, packed_ints};
use crate::scan::Scan;
use crate::stage::{Edge, Epoch, Operator, Output, Site};
use crate::time::{Clock, Mark, Timers, agree};
use crate::trace::{Arrangement, Cursor};

struct Slice {
    scan: Scan,
    grid: Grid,
    grace: i64,
    /// The watermark that has been announced, if rows can be late. A table's changes cannot: its
    /// watermark waits for the last of them.
    announced: Option<Clock>,
    partials: Partials,
}

impl Operator for Slice {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        let announced = self.announced.as_ref().map(|clock| clock.mark().watermark);
        self.scan.each(&chunk, |update| {
            let time = update.stamp.time;
            check_time(time)?;
            let [first, last] = self.grid.holding(time);
            let watermark =
                announced.map_or(i64::MIN, |announced| announced.max(update.stamp.watermark));
            let done = watermark.saturating_sub(self.grace);
            let open = if done > time { first.max(self.grid.first_after(done)) } else { first };
            if open <= last {
                self.partials.add(update, [open, last], out).0?;
            }
            if open > first { Err(late(time, watermark, open <= last)) } else { Ok(()) }
        });
    }

    fn finish(&mut self, _epoch: Epoch, out: &mut Output) {
        self.partials.send(out);
    }
}

struct Windows {
    grid: Grid,
    schedule: Schedule,
    clock: Clock,
    tally: Tally,
    results: Arrangement,
    /// Set under `EMIT FINAL`.
    pending: Option<Pending>,
    chunks: Vec<Chunk>,
    forest: Forest,
    value: Vec<u8>,
    site: Rc<Site>,
}

struct Pending {
    /// Each value is a node's level and index, then its saved tally.
    nodes: Arrangement,
    timers: Timers,
    /// The first window that has not been closed.
    first_open: i64,
    /// How many windows have rows and are open, unless that has changed since they were counted.
    open: Option<u64>,
}

/// Part of a node's tally: a slice, or what has been stored for it, with the whole stored value.
type Share<'a> = (Node, &'a [u8], Option<&'a [u8]>);

fn stored(value: &[u8]) -> Share<'_> {
    let mut datums = unpack(value);
    let [level, index] = next_ints(&mut datums);
    (Node { level, index }, datums.rest(), Some(value))
}

fn spread<'a>(slices: &'a Packed, rows: Range<usize>, shares: &mut Vec<Share<'a>>) {
    shares.clear();
    for row in rows {
        let mut datums = unpack(slices.get(row).value());
        let [first, last] = next_ints(&mut datums);
        shares.extend(Node::cover(first, last).map(|node| (node, datums.rest(), None)));
    }
}

impl Windows {
    fn update_results(&mut self, slices: &Rows) -> Rows {
        let snapshot = self.results.snapshot();
        let mut cursor = snapshot.cursor();
        let (mut changes, mut shares) = (Rows::default(), Vec::new());
        for (key, [rows]) in by_key([&slices.packed]) {
            let with_headers = rows.clone().filter(|&row| !slices.stamps.headers(row).is_empty());
            let cause = with_headers.max_by_key(|&row| slices.stamps.get(row).position);
            spread(&slices.packed, rows, &mut shares);
            shares.iter().for_each(|&(node, saved, _)| self.forest.add(node, saved));
            cursor.seek(key.hash, key.bytes);
            let before = changes.len();
            self.forest.sweep(i64::MIN..=i64::MAX, &mut self.tally, |window, added, tally| {
                let Range { start, end } = self.grid.bounds(window);
                let bounds = packed_ints(&mut self.value, [end, start]).len();
                let old = cursor.starting_with(&self.value);
                tally.reset(0);
                old.iter()
                    .map(|old| &old[bounds..])
                    .chain([added])
                    .for_each(|saved| tally.merge(0, saved));
                tally.save(0, &mut self.value);
                let new = (tally.rows(0) != 0).then_some(&self.value[..]);
                replace(&mut changes.packed, key.hash, key.bytes, old, new);
            });
            if let Some(row) = cause {
                let stamp = crate::rows::Stamp { changed_at: i64::MIN, ..*slices.stamps.get(row) };
                changes.stamp_last(changes.len() - before, &stamp, slices.stamps.headers(row));
            }
        }
        changes
    }

    fn close_windows(
        &mut self,
        pending: &mut Pending,
        slices: &Packed,
        epoch: Epoch,
        mark: &Mark,
    ) -> Rows {
        let first_open = self.schedule.first_open(&mut self.grid, mark.watermark);
        let closing = std::mem::replace(&mut pending.first_open, first_open)..first_open;
        let due = pending.timers.take_due(mark.watermark);
        let snapshot = pending.nodes.snapshot();
        let mut cursor = snapshot.cursor();
        let (mut results, mut changes, mut shares) =
            (Rows::default(), Packed::default(), Vec::new());
        for (key, [rows, timers]) in by_key([slices, &due]) {
            spread(slices, rows, &mut shares);
            if !timers.is_empty() {
                self.closing_nodes(key, &closing, &mut cursor, &mut shares);
            }
            shares.sort_by_key(|share| share.0);
            cursor.seek(key.hash, key.bytes);
            let mut goes_on = false;
            for shares in shares.chunk_by(|a, b| a.0 == b.0) {
                let node = shares[0].0;
                let label = packed_ints(&mut self.value, [node.level, node.index]).len();
                self.tally.reset(0);
                shares.iter().for_each(|share| self.tally.merge(0, share.1));
                let old = shares.iter().find_map(|share| share.2).or_else(|| {
                    cursor
                        .starting_with(&self.value)
                        .inspect(|old| self.tally.merge(0, &old[label..]))
                });
                self.tally.save(0, &mut self.value);
                let stays = node.last() >= first_open;
                replace(&mut changes, key.hash, key.bytes, old, stays.then_some(&self.value[..]));
                if node.first() < first_open {
                    self.forest.add(node, &self.value[label..]);
                    goes_on |= stays;
                } else if old.is_none() {
                    pending.timers.set(
                        self.schedule.close(self.grid.bounds(node.first()).end),
                        key,
                        [],
                    );
                }
            }
            if goes_on {
                pending.timers.set(self.schedule.close(self.grid.bounds(first_open).end), key, []);
            }
            self.forest.sweep(
                closing.start..=first_open.saturating_sub(1),
                &mut self.tally,
                |window, saved, _| {
                    if next_ints(&mut unpack(saved)) != [0] {
                        let Range { start, end } = self.grid.bounds(window);
                        packed_ints(&mut self.value, [end, start]);
                        self.value.extend_from_slice(saved);
                        results.packed.push_parts(key.hash, key.bytes, &self.value, 1);
                        results
                            .stamp(&self.schedule.fired(self.schedule.close(end), key, mark), &[]);
                    }
                },
            );
        }
        pending.open.take_if(|_| !changes.is_empty() || !results.is_empty());
        pending.nodes.insert(epoch.number, Arc::new(changes));
        results
    }

    fn closing_nodes<'a>(
        &mut self,
        key: Key<'_>,
        closing: &Range<i64>,
        cursor: &mut Cursor<'a>,
        shares: &mut Vec<Share<'a>>,
    ) {
        for level in 0..=self.grid.overlap().ilog2().into() {
            cursor
                .seek(key.hash, key.bytes)
                .from(packed_ints(&mut self.value, [level, closing.start >> level]));
            let nodes = cursor.by_ref().map(|(value, _)| stored(value));
            shares.extend(
                nodes.take_while(|(node, ..)| node.level == level && node.first() < closing.end),
            );
        }
    }
}

impl Pending {
    fn count_open(&self) -> u64 {
        let nodes = self.nodes.snapshot().rows();
        let windows = |rows: Range<usize>| {
            let mut nodes: Vec<_> = rows.map(|row| stored(nodes.get(row).value()).0).collect();
            nodes.sort_unstable_by_key(|node| node.first());
            let add = |(count, next): (i64, i64), node: &Node| {
                (
                    count + (node.last() + 1 - next.max(node.first())).max(0),
                    next.max(node.last() + 1),
                )
            };
            nodes.iter().fold((0, self.first_open), add).0 as u64
        };
        nodes.groups().map(windows).sum()
    }
}

impl Operator for Windows {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.chunks.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let mark = self.clock.mark();
        let slices = Rows::concat(std::mem::take(&mut self.chunks)).sorted();
        let changes = match self.pending.take() {
            None => self.update_results(&slices),
            Some(mut pending) => {
                let results = self.close_windows(&mut pending, &slices.packed, epoch, &mark);
                if mark.quiet {
                    pending.open = pending.open.or_else(|| Some(pending.count_open()));
                    self.site.leave_open(pending.open.unwrap_or(0));
                }
                self.pending = Some(pending);
                results
            }
        };
        self.schedule.forget(&self.results, epoch.number, &mark);
        commit(&self.results, epoch, changes, out);
    }
}

impl<'s> Lowering<'s, '_> {
    /// Gives the changes of `results`, and the agreed clock of the input.
    pub(super) fn slices(
        &mut self,
        mut input: Collection<'s>,
        parts: super::Parts<'_>,
        grid: Grid,
    ) -> (Edge<'s>, Clock) {
        let super::Parts { aggregate, projection, schedule, tallies: [partial, tally], results } =
            parts;
        input.program.project(projection);
        let (clock, announced) = self.site.clock();
        let slice = Slice {
            scan: self.scan(input.program),
            grid: grid.clone(),
            grace: schedule.grace,
            announced: (aggregate.input.kind() == Kind::Stream).then(|| clock.clone()),
            partials: Partials::new(aggregate.keys.len(), partial),
        };
        let slices = self.stage("Slice", vec![input.edge], Box::new(slice));
        let watermarks = agree(self, &[&slices], input.clock, announced);
        let pending = (aggregate.emit == Emit::Final).then(|| Pending {
            nodes: self.arrangement(),
            timers: self.site.timers(),
            first_open: schedule.first_open(&mut grid.clone(), clock.mark().watermark),
            open: None,
        });
        let windows = Windows {
            grid,
            schedule,
            clock: clock.clone(),
            tally,
            results,
            pending,
            chunks: Vec::new(),
            forest: Forest::default(),
            value: Vec::new(),
            site: Rc::clone(&self.site),
        };
        (self.stage("Windows", vec![slices.routed(), watermarks], Box::new(windows)), clock)
    }
}
