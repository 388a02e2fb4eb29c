//! Joining a stream to the versions of a table.
//!
//! Invariant: a row sees the table as it was at the row's time or, if the stream's watermark is
//! later, at that: older versions may be gone, and the result must not depend on whether they are.
//! State: each key's versions, from the last one that the watermark has passed.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use freshet_data::{Field, Position};
use freshet_plan::{JoinKind, Kind, Version};

use super::versions::Versions;
use super::{Condition, LEFT, RIGHT, keyed_row, nulls};
use crate::collection::Collection;
use crate::fault::Cause;
use crate::lower::Lowering;
use crate::rows::{Chunk, Packed, Rows, Stamp, by_key};
use crate::scan::Rejection;
use crate::stage::{Epoch, Operator, Output, Site};
use crate::time::{Clock, Gate, Mark, Timers, show_time};
use crate::trace::Arrangement;

struct LookupJoin {
    version: Version,
    /// The table comes as its records, each a whole version, and not as changes.
    table: Kind,
    /// What stands beside an unmatched row, in a left join.
    padding: Option<Vec<u8>>,
    condition: Condition,
    fields: Arc<[Field]>,
    gates: [Gate; 2],
    clocks: [Clock; 2],
    output: Rc<Cell<Mark>>,
    /// The table has been read to its end once.
    is_loaded: bool,
    versions: Arrangement,
    timers: Timers,
    site: Rc<Site>,
}

impl LookupJoin {
    /// The position before which the stream's rows need wait no longer.
    fn frontier(&mut self, [stream, table]: [Mark; 2]) -> Position {
        self.is_loaded |= table.unread == Position::MAX;
        match self.version {
            Version::Latest => stream.unread.min(table.unread),
            _ if !self.is_loaded => Position { high: i64::MIN, offset: 0, ..table.unread },
            Version::AsOfRowTime if !table.quiet => {
                table.unread.min(Position { high: table.watermark, ..Position::MIN })
            }
            _ => table.unread,
        }
    }

    fn add_versions(
        &self,
        rows: &Rows,
        indices: std::ops::Range<usize>,
        versions: &mut Versions<'_>,
    ) {
        let time = |index| {
            if self.version == Version::Latest {
                i64::MIN
            } else {
                rows.stamps.get(index).record_time()
            }
        };
        if self.table == Kind::Stream {
            for (index, record) in indices.map(|index| (index, rows.packed.get(index))) {
                versions.set(time(index), (record.diff > 0).then(|| record.value()));
            }
        } else if let Some(time) = indices.clone().map(time).max() {
            versions.apply(
                time,
                indices.map(|index| rows.packed.get(index)).map(|row| (row.value(), row.diff)),
            );
        }
    }

    fn look_up(
        &mut self,
        rows: &Rows,
        index: usize,
        versions: &Versions<'_>,
        announced: i64,
        out: &mut Output,
    ) {
        let (row, arrival, headers) =
            (rows.packed.get(index), rows.stamps.get(index), rows.stamps.headers(index));
        let watermark = announced.max(arrival.watermark);
        let mut version =
            versions.at(arrival.time.max(watermark)).filter(|_| self.condition.admits(row.key()));
        if let Some(later) = version
            .take_if(|version| self.version == Version::AsOfRowTime && version.time > arrival.time)
            && (later.had_forerunner || !versions.is_earliest(later))
        {
            let (time, watermark) = (show_time(arrival.time), show_time(watermark));
            let reason = format!(
                "the row's time is {time}, and the watermark {watermark} had passed the table's version for it"
            );
            return self.site.reject(
                Rejection(Cause::Late, reason),
                arrival,
                row.value(),
                &self.fields,
            );
        }
        let (mut stamp, mut matched): (Stamp, _) = (*arrival, false);
        stamp.position.sequence = stamp.position.sequence.saturating_mul(1 << 12);
        for found in version.iter().flat_map(|version| version.rows()) {
            if self.condition.holds([row.value(), found], Some(arrival)) {
                out.rows().push_joined([row.value(), found], 1, &stamp, headers);
                stamp.position.sequence = stamp.position.sequence.saturating_add(1);
                matched = true;
            }
        }
        if let Some(padding) = self.padding.as_ref().filter(|_| !matched) {
            out.rows().push_joined([row.value(), padding], 1, &stamp, headers);
        }
    }
}

impl Operator for LookupJoin {
    fn receive(&mut self, input: usize, chunk: Chunk, _out: &mut Output) {
        self.gates[input].push(chunk);
    }

    fn finish(&mut self, epoch: Epoch, out: &mut Output) {
        let marks @ [stream_mark, table_mark] = self.clocks.each_ref().map(Clock::mark);
        let frontier = self.frontier(marks);
        let in_turn = self.version == Version::Latest && self.table == Kind::Stream;
        let awaited = if frontier.source == 0 {
            table_mark.holder
        } else {
            (frontier.source, frontier.partition)
        };
        let stream =
            Rows::concat(self.gates[LEFT].release_awaiting(frontier, awaited)).sorted_by_position();
        let table = self.gates[RIGHT].release(if in_turn { frontier } else { Position::MAX });
        let table = Rows::concat(table).sorted_by_position();

        let announced = self.output.get().watermark;
        let mut mark = Mark { unread: stream_mark.unread.min(frontier), ..stream_mark };
        mark.quiet &= frontier == Position::MAX;
        mark.watermark = announced.max(mark.settled_watermark());
        self.output.set(mark);

        // A complete stream will ask for nothing more.
        let passed = if mark.watermark == i64::MAX { announced } else { mark.watermark };
        let (due, snapshot) = (self.timers.take_due(passed), self.versions.snapshot());
        let (mut cursor, mut versions, mut changes) =
            (snapshot.cursor().expecting(&stream.packed), Versions::default(), Packed::default());
        for (key, [rows, mut records, _]) in by_key([&stream.packed, &table.packed, &due]) {
            versions.load(cursor.seek(key.hash, key.bytes));
            for index in rows {
                let comes_first = |&record: &usize| {
                    !in_turn
                        || table.stamps.get(record).position < stream.stamps.get(index).position
                };
                let first =
                    records.start..records.start + records.clone().take_while(comes_first).count();
                records.start = first.end;
                self.add_versions(&table, first, &mut versions);
                self.look_up(&stream, index, &versions, announced, out);
            }
            self.add_versions(&table, records, &mut versions);
            versions.save(key, passed, &mut changes, &mut self.timers);
        }
        self.versions.insert(epoch.number, Arc::new(changes));
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn lookup_join(
        &mut self,
        node: &freshet_plan::LookupJoin,
        fields: &[Field],
    ) -> Collection<'s> {
        let join = &node.join;
        let inputs = [self.lower(&join.left), self.lower(&join.right)];
        let clocks = inputs.each_ref().map(|input| input.clock.clone());
        let route = |(side, input)| {
            self.route_stream(input, keyed_row(join, side), join.on.len(), side == RIGHT)
        };
        let edges = inputs.into_iter().enumerate().map(route).collect();
        let (clock, output) = self.site.clock();
        let operator = LookupJoin {
            version: node.version,
            table: join.right.kind(),
            padding: (join.kind == JoinKind::Left).then(|| nulls(join.right.fields.len())),
            condition: Condition::new(join, &self.site),
            fields: join.left.fields[..].into(),
            gates: [self.gate(), self.gate()],
            clocks,
            output,
            is_loaded: false,
            versions: self.arrangement(),
            timers: self.site.timers(),
            site: Rc::clone(&self.site),
        };
        self.plain(self.stage("LookupJoin", edges, Box::new(operator)), fields, clock)
    }
}
