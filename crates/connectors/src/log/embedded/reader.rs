//! Reading an embedded topic, straight from its files.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::segment::Scanner;
use super::store::Store;
use crate::log::{Error, Limit, Progress, Reader, Record, Result, Waker};

pub struct EmbeddedReader {
    store: Arc<Store>,
    topic: String,
    id: u128,
    cursors: BTreeMap<u32, Cursor>,
    _waker: Arc<Waker>,
}

struct Cursor {
    next: u64,
    scanner: Option<Scanner>,
}

impl EmbeddedReader {
    pub fn new(
        store: Arc<Store>,
        topic: &str,
        starts: &[(u32, u64)],
        waker: Waker,
    ) -> Result<Self> {
        let info = store.catalog().topic(topic)?.definition.info();
        info.check_starts(topic, starts)?;
        let cursors =
            starts.iter().map(|&(index, next)| (index, Cursor { next, scanner: None })).collect();
        let _waker = store.watch(topic, waker);
        Ok(Self { store, topic: topic.to_owned(), id: info.id, cursors, _waker })
    }
}

impl Reader for EmbeddedReader {
    fn read(
        &mut self,
        index: u32,
        limit: Limit,
        visit: &mut dyn FnMut(&Record),
    ) -> Result<Progress> {
        let Self { store, topic, id, cursors, .. } = self;
        let Cursor { next, scanner } =
            cursors.get_mut(&index).ok_or_else(|| Error::not_assigned(topic, index))?;
        let stop = limit.end.unwrap_or(u64::MAX);
        let mut budget = limit.max_bytes;
        loop {
            if let Some(scanner) = scanner {
                let _ = scanner.scan(|record| {
                    if record.offset < *next {
                        return ControlFlow::Continue(());
                    }
                    if record.offset >= stop || budget == 0 {
                        *next = record.offset.min(stop).max(*next);
                        return ControlFlow::Break(());
                    }
                    visit(record);
                    *next = record.offset + 1;
                    budget = budget.saturating_sub(record.size());
                    ControlFlow::Continue(())
                })?;
            }

            let catalog = store.catalog();
            let partition =
                catalog.partition(topic, *id, index).ok_or_else(|| Error::deleted(topic))?;
            let end = partition.end();
            if !(partition.first..=end).contains(next) {
                return Err(Error::out_of_range(topic, index, *next));
            }
            let wants_more = budget > 0 && *next < stop;
            let Some(segment) = partition.segment_at(*next).filter(|_| wants_more) else {
                return Ok(Progress {
                    next: *next,
                    end,
                    caught_up: *next == end,
                    has_append_times: false,
                });
            };
            scanner.take_if(|scanner| scanner.file != segment.file);
            let scanner = scanner.get_or_insert_with(|| Scanner::new(store, segment.file));
            // Opened while the catalog still names it, so maintenance cannot have removed it.
            let file = scanner.open()?;
            drop(catalog);
            if !scanner.refill(&file, &segment)? {
                *next = segment.end.min(stop);
            }
        }
    }
}
