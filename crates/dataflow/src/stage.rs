//! The one timely operator that all of Freshet's operators run in.
//!
//! It hands over chunks as they come, and ends the epoch once the frontiers of all inputs have
//! passed it. Operators are boxed, so timely's generics are instantiated once.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use freshet_data::{Field, SHARDS, shard_of};
use serde::{Deserialize, Serialize};
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;

use crate::fault::Fault;
use crate::leash::Tether;
use crate::lower::Lowering;
use crate::meter::Meters;
use crate::rows::{Chunk, Rows, Stamp};
use crate::scan::Rejection;
use crate::state::{State, States};
use crate::time::Wait;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u64,
    /// The epoch's one reading of the clock.
    pub now: i64,
}

/// The worker that keeps the keys with this hash. Each has a run of neighbouring shards.
#[inline]
pub fn worker_of(hash: u32, workers: usize) -> usize {
    shard_of(hash) * workers / SHARDS
}

/// What one dataflow's operators on one worker share with the engine.
#[derive(Default)]
pub struct Site {
    pub(crate) epoch: Rc<Cell<Epoch>>,
    /// For `RANDOM` and `UUID`, which must differ from one scan to the next.
    pub(crate) seed: Cell<u64>,
    /// Its sink writes nothing yet.
    pub(crate) is_shadow: Cell<bool>,
    pub(crate) states: RefCell<States>,
    pub(crate) faults: RefCell<Vec<Fault>>,
    pub(crate) waits: RefCell<Vec<Wait>>,
    pub(crate) timer: Cell<Option<i64>>,
    pub(crate) open_windows: Cell<u64>,
    /// The most bytes that one stage has sent at once in this epoch.
    pub(crate) burst_bytes: Cell<u64>,
    pub(crate) meters: Meters,
    pub(crate) failure: RefCell<Option<String>>,
    /// Set for a client's query.
    pub(crate) tether: OnceCell<Tether>,
}

impl Site {
    pub fn epoch(&self) -> Epoch {
        self.epoch.get()
    }

    pub fn next_seed(&self) -> u64 {
        self.seed.replace(self.seed.get().wrapping_add(1))
    }

    pub fn set_aside(&self, fault: Fault) {
        self.faults.borrow_mut().push(fault);
    }

    /// Sets aside a packed row that an operator has not taken.
    pub fn reject(
        &self,
        Rejection(cause, reason): Rejection,
        stamp: &Stamp,
        row: &[u8],
        fields: &Arc<[Field]>,
    ) {
        self.set_aside(Fault {
            cause,
            reason,
            position: stamp.position,
            row: row.into(),
            fields: Arc::clone(fields),
        });
    }

    /// Reports that the query's result can no longer be kept up to date. The first reason stands.
    pub fn fail(&self, reason: String) {
        self.failure.borrow_mut().get_or_insert(reason);
    }

    /// Whether the query has been ended. A loop that can outgrow its input must ask, and tell how
    /// many steps it is about to take.
    #[inline]
    pub fn is_cancelled(&self, steps: usize) -> bool {
        self.tether.get().is_some_and(|tether| tether.is_pulled(self.epoch().number, steps))
    }

    /// Ends a client's query if it may not hold so many bytes.
    pub fn hold(&self, bytes: u64) {
        if let Some(tether) = self.tether.get() {
            tether.hold(bytes);
        }
    }

    pub fn state_bytes(&self) -> u64 {
        self.states.borrow().taken.iter().map(State::size).sum()
    }

    /// Reports rows that are held at the end of this epoch.
    pub fn wait(&self, wait: Wait) {
        self.waits.borrow_mut().push(wait);
    }

    /// Asks for an epoch once the clock reads `time`. Each epoch must ask anew.
    pub fn wake_at(&self, time: i64) {
        self.timer.set(Some(self.timer.get().map_or(time, |earlier| earlier.min(time))));
    }

    /// Reports windows whose results are still to come at the end of this epoch.
    pub fn leave_open(&self, windows: u64) {
        self.open_windows.set(self.open_windows.get() + windows);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    /// Counts on a routed edge only.
    pub worker: usize,
    pub chunk: Chunk,
}

#[derive(Clone)]
pub struct Edge<'s> {
    pub stream: Stream<'s, u64, Vec<Parcel>>,
    /// Each chunk goes to the worker that it names. Otherwise it stays where it is.
    pub routed: bool,
}

impl Edge<'_> {
    pub fn routed(self) -> Self {
        Self { routed: true, ..self }
    }
}

pub trait Operator {
    /// Takes some of the present epoch's rows from the input at this index.
    fn receive(&mut self, input: usize, chunk: Chunk, out: &mut Output);

    /// Ends an epoch, whether or not it brought rows.
    fn finish(&mut self, _epoch: Epoch, _out: &mut Output) {}
}

/// Gathers an operator's rows into chunks. What is unsent goes out at the end of the epoch.
pub struct Output {
    parcels: Vec<Parcel>,
    open: Vec<Rows>,
    worker: usize,
    /// The size of the full chunks among `parcels`.
    bytes: u64,
    site: Rc<Site>,
}

impl Output {
    /// The rows to add one row to, on an edge that is not routed.
    #[inline]
    pub fn rows(&mut self) -> &mut Rows {
        self.rows_for(self.worker)
    }

    /// The rows to add one row with this hash to, on a routed edge.
    #[inline]
    pub fn rows_by_hash(&mut self, hash: u32) -> &mut Rows {
        self.rows_for(worker_of(hash, self.open.len()))
    }

    #[inline]
    pub fn rows_for(&mut self, worker: usize) -> &mut Rows {
        if self.open[worker].is_full() {
            self.seal(worker);
        }
        &mut self.open[worker]
    }

    fn seal(&mut self, worker: usize) {
        let chunk: Chunk = self.open[worker].take().into();
        self.bytes += chunk.size() as u64;
        self.site.hold(self.bytes);
        if !self.site.is_cancelled(chunk.len()) {
            self.parcels.push(Parcel { worker, chunk });
        }
    }

    /// Sends a whole chunk, on an edge that is not routed.
    pub fn send(&mut self, chunk: Chunk) {
        if !chunk.is_empty() {
            self.parcels.push(Parcel { worker: self.worker, chunk });
        }
    }

    pub fn flush(&mut self) {
        for (worker, rows) in self.open.iter_mut().enumerate() {
            if !rows.is_empty() {
                self.parcels.push(Parcel { worker, chunk: std::mem::take(rows).into() });
            }
        }
    }
}

type Drain = Box<dyn FnMut(&mut dyn FnMut(&mut Vec<Parcel>))>;

impl<'s> Lowering<'s, '_> {
    pub fn stage(
        &self,
        name: &str,
        inputs: Vec<Edge<'s>>,
        mut operator: Box<dyn Operator>,
    ) -> Edge<'s> {
        let mut builder = OperatorBuilder::new(name.into(), self.scope);
        let connect = |edge: Edge<'s>| -> Drain {
            if edge.routed {
                let pact = Exchange::new(|parcel: &Parcel| parcel.worker as u64);
                let mut input = builder.new_input(edge.stream, pact);
                Box::new(move |take| input.for_each(|_, parcels| take(parcels)))
            } else {
                let mut input = builder.new_input(edge.stream, Pipeline);
                Box::new(move |take| input.for_each(|_, parcels| take(parcels)))
            }
        };
        let mut inputs: Vec<Drain> = inputs.into_iter().map(connect).collect();
        let (mut output, stream) = builder.new_output();
        let open = (0..self.scope.peers()).map(|_| Rows::default()).collect();
        let (site, worker) = (Rc::clone(&self.site), self.scope.index());
        let mut out =
            Output { parcels: Vec::new(), open, worker, bytes: 0, site: Rc::clone(&site) };
        let meter = site.meters.add(name, site.states.borrow().taken.len());
        builder.build(|mut capabilities| {
            let mut capability = capabilities.remove(0).delayed(&self.first_epoch);
            let mut arrived = Vec::new();
            move |frontiers| {
                for (index, drain) in inputs.iter_mut().enumerate() {
                    drain(&mut |parcels| {
                        arrived.extend(parcels.drain(..).map(|p| (index, p.chunk)))
                    });
                }
                // A quicker worker's rows may come before this one has been told of their epoch.
                let epoch = site.epoch();
                if epoch.number != *capability.time() {
                    return;
                }
                let (mut meter, start) = (meter.borrow_mut(), Instant::now());
                for (index, chunk) in arrived.drain(..) {
                    meter.rows_in += chunk.len() as u64;
                    if !site.is_cancelled(chunk.len()) {
                        operator.receive(index, chunk, &mut out);
                    }
                }
                let ends = frontiers.iter().all(|frontier| !frontier.less_equal(&epoch.number));
                if ends && !site.is_cancelled(1) {
                    operator.finish(epoch, &mut out);
                    out.flush();
                    site.tether.get().inspect(|tether| tether.hold(site.state_bytes()));
                }
                if site.is_cancelled(0) {
                    out.parcels.clear();
                }
                site.burst_bytes.set(site.burst_bytes.get().max(std::mem::take(&mut out.bytes)));
                meter.rows_out += out.parcels.iter().map(|p| p.chunk.len() as u64).sum::<u64>();
                meter.busy += start.elapsed();
                output.activate().give(&capability, &mut std::mem::take(&mut out.parcels));
                if ends {
                    capability.downgrade(&(epoch.number + 1));
                }
            }
        });
        Edge { stream, routed: false }
    }
}
