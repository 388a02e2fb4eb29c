//! Plans lowered to timely operators over differential's traces.
//!
//! Every collection is timestamped by an epoch, and one epoch is in the dataflow at a time. Each
//! worker keeps its queries in [`Dataflows`]; records come in through [`Inlet`]s and leave through
//! [`Sink`]s, and tables are read from [`View`]s.

mod collection;
mod dataflows;
mod fault;
mod lower;
mod meter;
mod operators;
mod rows;
mod scan;
mod stage;
mod tap;
mod time;
mod trace;
mod view;

pub use dataflows::{DataflowId, Dataflows, Export, Spec, Standing};
pub use fault::{Cause, Fault};
pub use meter::StageMetrics;
pub use operators::sink::{Change, Sink};
pub use rows::{Chunk, Rows, Stamp};
pub use stage::{Epoch, worker_of};
pub use tap::{Inlet, Tap};
pub use time::{Mark, Wait};
pub use view::{Read, View};
