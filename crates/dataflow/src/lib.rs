//! Plans lowered to timely operators over differential's traces.
//!
//! Every collection is timestamped by an epoch, and one epoch is in the dataflow at a time. Each
//! worker keeps its queries in [`Dataflows`]; records come in through [`Inlet`]s and leave through
//! [`Sink`]s, and tables are read from [`View`]s.

mod collection;
mod dataflows;
mod fault;
mod leash;
mod lower;
mod meter;
mod operators;
mod rows;
mod scan;
mod stage;
mod state;
mod tap;
mod time;
mod trace;
mod view;

pub use dataflows::{DataflowId, Dataflows, Export, Inheritance, Layout, Setup, Spec, Standing};
pub use fault::{Cause, Fault};
pub use leash::{Leash, QueryLimits};
pub use meter::StageMetrics;
pub use operators::sink::{Change, Sink};
pub use rows::{Chunk, Rows, Stamp, map_file};
pub use stage::{Epoch, worker_of};
pub use state::{Blob, Loaded, Location, Piece, Saved};
pub use tap::{Inlet, Tap};
pub use time::{Mark, Wait};
pub use trace::limit_state_memory;
pub use view::{Read, Reading, View};

/// What a worker unwinds with when it cannot go on for a reason that is no bug.
pub struct Abandoned(pub String);

fn abandon(reason: String) -> ! {
    std::panic::resume_unwind(Box::new(Abandoned(reason)))
}
