//! Passing rows into a dataflow, from a source or from another dataflow, within the same epoch.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::scheduling::Activator;

use crate::lower::Lowering;
use crate::rows::Chunk;
use crate::stage::{Edge, Parcel};
use crate::state::{Blob, Piece};
use crate::time::{Clock, Mark};
use crate::trace::{Arrangement, Snapshot, sum};

/// One input of a dataflow on one worker. Whoever feeds it must close every epoch.
#[derive(Default)]
pub struct Inlet {
    queue: RefCell<Vec<Chunk>>,
    closed: Cell<Option<u64>>,
    mark: Cell<Mark>,
    activator: OnceCell<Activator>,
    /// Set if the rows are an arrangement's changes.
    table: Option<Arrangement>,
    lag: Rc<RefCell<Option<Lag>>>,
    /// A restored reader knows the rows that a shared index is rebuilt from in the first epoch.
    deaf: Cell<bool>,
    paused: Cell<bool>,
    /// The tap that feeds it.
    tap: RefCell<Weak<RefCell<Vec<Weak<Inlet>>>>>,
}

/// A reader that is new or paused has seen only some earlier contents of its table.
pub struct Lag {
    seen: Snapshot,
    /// The epoch in which the reader was given the difference.
    pub ended: Option<u64>,
    blobs: OnceCell<Vec<Arc<Blob>>>,
}

impl Lag {
    pub fn new(seen: Snapshot) -> Self {
        Self { seen, ended: None, blobs: OnceCell::new() }
    }

    pub fn save(&self) -> Vec<Piece<Arc<Blob>>> {
        self.blobs
            .get_or_init(|| vec![Blob::of(&self.seen.rows())])
            .iter()
            .cloned()
            .map(Piece::of)
            .collect()
    }
}

impl Inlet {
    pub(crate) fn new() -> Rc<Self> {
        Rc::default()
    }

    pub(crate) fn of_table(
        table: Arrangement,
        lag: Rc<RefCell<Option<Lag>>>,
        is_deaf: bool,
    ) -> Rc<Self> {
        Rc::new(Self { table: Some(table), lag, deaf: is_deaf.into(), ..Self::default() })
    }

    pub fn send(&self, chunk: Chunk) {
        if !self.deaf.get() && self.lag.borrow().as_ref().is_none_or(|lag| lag.ended.is_some()) {
            self.queue.borrow_mut().push(chunk);
            self.activate();
        }
    }

    pub fn close(&self, epoch: u64, mark: Mark) {
        if !self.paused.get() {
            self.mark.set(mark);
            self.catch_up(epoch);
        }
        self.deaf.set(false);
        self.closed.set(Some(epoch));
        self.activate();
    }

    pub fn mark(&self) -> Mark {
        self.mark.get()
    }

    fn catch_up(&self, epoch: u64) {
        let mut slot = self.lag.borrow_mut();
        let (Some(lag), Some(table)) = (slot.as_mut(), &self.table) else { return };
        if lag.ended.is_some() {
            *slot = None;
            return;
        }
        lag.ended = Some(epoch);
        let seen = lag.seen.batches.iter().map(|batch| Arc::new(batch.negated()));
        let Snapshot { batches, floor } = table.snapshot();
        let packed = sum(batches.into_iter().chain(seen), &floor);
        self.queue.borrow_mut().push(Chunk { packed, ..Chunk::default() });
    }

    /// Stops or resumes a table's changes, between two epochs.
    pub(crate) fn pause(&self, paused: bool) {
        let Some(table) = &self.table else { return };
        self.paused.set(paused);
        let mut lag = self.lag.borrow_mut();
        if paused && lag.as_ref().is_none_or(|lag| lag.ended.is_some()) {
            *lag = Some(Lag::new(table.snapshot()));
        }
    }

    /// The table as this reader knew it when the epoch began.
    pub(crate) fn before(&self, epoch: u64) -> Snapshot {
        match &*self.lag.borrow() {
            Some(lag) if lag.ended.is_none_or(|ended| ended == epoch) => lag.seen.clone(),
            _ => self.table.as_ref().map(|table| table.before(epoch)).unwrap_or_default(),
        }
    }

    fn activate(&self) {
        if let Some(activator) = self.activator.get() {
            activator.activate();
        }
    }
}

/// Feeds the same rows to any number of inlets. An inlet leaves when its dataflow is dropped.
#[derive(Clone, Default)]
pub struct Tap(Rc<RefCell<Vec<Weak<Inlet>>>>);

impl Tap {
    /// Takes the inlet over from the tap that has fed it so far.
    pub fn attach(&self, inlet: &Rc<Inlet>) {
        if let Some(earlier) = inlet.tap.replace(Rc::downgrade(&self.0)).upgrade() {
            earlier.borrow_mut().retain(|other| other.as_ptr() != Rc::as_ptr(inlet));
        }
        self.0.borrow_mut().push(Rc::downgrade(inlet));
    }

    /// Takes over all of another tap's inlets.
    pub(crate) fn succeed(&self, other: &Tap) {
        other.0.take().iter().filter_map(Weak::upgrade).for_each(|inlet| self.attach(&inlet));
    }

    pub fn has_readers(&self) -> bool {
        !self.0.borrow().is_empty()
    }

    pub fn send(&self, chunk: &Chunk) {
        if !chunk.is_empty() {
            self.each(|inlet| inlet.send(chunk.clone()));
        }
    }

    pub fn close(&self, epoch: u64, mark: Mark) {
        self.each(|inlet| inlet.close(epoch, mark));
    }

    fn each(&self, visit: impl Fn(&Inlet)) {
        self.0.borrow_mut().retain(|inlet| inlet.upgrade().inspect(|inlet| visit(inlet)).is_some());
    }
}

impl<'s> Lowering<'s, '_> {
    pub fn import(&mut self, inlet: Rc<Inlet>) -> (Edge<'s>, Clock) {
        let mut builder = OperatorBuilder::new("Import".into(), self.scope);
        inlet.activator.get_or_init(|| self.scope.activator_for(builder.operator_info().address));
        let (mut output, stream) = builder.new_output();
        let worker = self.scope.index();
        let (source, shown) = (Rc::clone(&inlet), Rc::clone(&inlet));
        builder.build(|mut capabilities| {
            let mut capability = capabilities.remove(0).delayed(&self.first_epoch);
            move |_| {
                let chunks = source.queue.take().into_iter().filter(|chunk| !chunk.is_empty());
                let mut parcels: Vec<_> = chunks.map(|chunk| Parcel { worker, chunk }).collect();
                output.activate().give(&capability, &mut parcels);
                if let Some(epoch) = source.closed.take() {
                    capability.downgrade(&(epoch + 1));
                }
            }
        });
        self.inlets.push(inlet);
        (Edge { stream, routed: false }, Clock::new(move || shown.mark()))
    }
}
