//! Rows that appear and expire by the clock.
//!
//! Each change of the input becomes one change when its row appears and the opposite one when it
//! expires, so a retraction cancels whatever its row still had coming.
//!
//! Invariant: the output has had exactly the changes that were due before the arrangement's floor.
//! State: the changes that are not due yet, each after its time, under a few hundred keys.

use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Datum, Packer, SHARDS, hash_key, shard_of, unpack};
use freshet_expr::Expr;
use freshet_plan::Plan;

use crate::collection::Collection;
use crate::lower::Lowering;
use crate::rows::{Chunk, Row, Rows, next_ints, packed_ints};
use crate::scan::{Program, Scan, Update};
use crate::stage::{Epoch, Operator, Output, Site};
use crate::trace::{Arrangement, Snapshot};

/// Sends each row's changes, with the times at which they are due, to the worker of its bucket.
struct Schedule {
    /// Gives the row, then the times from which it holds, then those until which it does.
    scan: Scan,
    width: usize,
    starts: usize,
    row: Vec<u8>,
    bucket: Vec<u8>,
    site: Rc<Site>,
}

impl Operator for Schedule {
    fn receive(&mut self, _input: usize, chunk: Chunk, out: &mut Output) {
        let now = self.site.epoch().now;
        self.scan.each(&chunk, |Update { row, diff, stamp, .. }| {
            let (row, bounds) = row.split_at(self.width);
            let (starts, ends) = bounds.split_at(self.starts);
            let from = starts.iter().try_fold(i64::MIN, |from, time| Some(from.max(time.int()?)));
            let until = ends.iter().try_fold(i64::MAX, |until, time| Some(until.min(time.int()?)));
            let Some((from, until)) =
                from.zip(until).filter(|&(from, until)| from.max(now) < until)
            else {
                return Ok(());
            };
            self.row.clear();
            Packer::row(&mut self.row).extend(row.iter().copied().chain([Datum::Int(stamp.time)]));
            let key = packed_ints(&mut self.bucket, [shard_of(hash_key(&self.row)) as i64]);
            let hash = hash_key(key);
            for (due, diff) in [(from, diff), (until, -diff)] {
                if due < i64::MAX {
                    let rows = &mut out.rows_by_hash(hash).packed;
                    rows.buffer().extend_from_slice(key);
                    Packer::key(rows.buffer()).int(due);
                    rows.buffer().extend_from_slice(&self.row);
                    rows.seal(hash, key.len(), diff);
                }
            }
            Ok(())
        });
    }
}

struct Release {
    pending: Arrangement,
    /// Nothing that is pending is due earlier.
    next_due: i64,
    chunks: Vec<Chunk>,
    site: Rc<Site>,
}

/// A change's time and row.
fn split(change: &[u8]) -> (i64, &[u8]) {
    let mut values = unpack(change);
    (next_ints::<1>(&mut values)[0], values.rest())
}

/// Visits the changes that are due, and tells when the next one is.
fn take_due(pending: &Snapshot, now: i64, mut take: impl FnMut(&[u8], i64)) -> i64 {
    let (mut cursor, mut key, mut next_due) = (pending.cursor(), Vec::new(), i64::MAX);
    for bucket in 0..SHARDS as i64 {
        let key = packed_ints(&mut key, [bucket]);
        for (change, diff) in cursor.seek(hash_key(key), key) {
            let (due, row) = split(change);
            if due > now {
                next_due = next_due.min(due);
                break;
            }
            take(row, diff);
        }
    }
    next_due
}

impl Operator for Release {
    fn receive(&mut self, _input: usize, chunk: Chunk, _out: &mut Output) {
        self.chunks.push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let pending = self.pending.snapshot();
        // A clock that is set back brings no row back.
        let now =
            pending.floor.as_ref().map_or(epoch.now, |floor| epoch.now.max(split(floor).0 - 1));
        let (mut ready, mut later) = (Rows::default(), Rows::default());
        let mut release = |row: &[u8], diff| {
            ready.packed.push(Row { hash: hash_key(row), bytes: row, key_len: 0, diff });
        };
        if self.next_due <= now {
            self.next_due = take_due(&pending, now, &mut release);
        }
        for chunk in self.chunks.drain(..) {
            for change in (0..chunk.len()).map(|index| chunk.get(index)) {
                let (due, row) = split(change.value());
                if due <= now {
                    release(row, change.diff);
                } else {
                    self.next_due = self.next_due.min(due);
                    later.packed.push(change);
                }
            }
        }
        self.pending.forget_before(epoch.number, now + 1);
        self.pending.insert(epoch.number, Arc::new(later.consolidated().packed));
        out.send(ready.consolidated().into());
        if self.next_due < i64::MAX {
            self.site.wake_at(self.next_due);
        }
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn during(&mut self, plan: &Plan, from: &[Expr], until: &[Expr]) -> Collection<'s> {
        let Collection { edge, mut program, clock, .. } = self.lower(plan);
        program.project([&plan.columns(), from, until].concat());
        let schedule = Schedule {
            scan: self.scan(program),
            width: plan.fields.len(),
            starts: from.len(),
            row: Vec::new(),
            bucket: Vec::new(),
            site: Rc::clone(&self.site),
        };
        let changes = self.stage("Schedule", vec![edge], Box::new(schedule)).routed();
        let release = Release {
            pending: self.arrangement(),
            next_due: i64::MIN,
            chunks: Vec::new(),
            site: Rc::clone(&self.site),
        };
        let edge = self.stage("Release", vec![changes], Box::new(release));
        Collection { edge, program: Program::new(&plan.fields, true), clock, index: None }
    }
}
