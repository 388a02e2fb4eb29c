//! Query plans and the relations they read and write, as plain data.
//!
//! The planner records every decision here, the choice of semantics included. The dataflow and the
//! engine only obey.

mod build;
mod explain;
mod functions;
mod local;
mod node;
mod ordered;
mod query;
mod relation;
mod window;

pub use local::{LocalId, Recursive};
pub use node::{
    Aggregate, Column, Join, JoinKind, Kind, LookupJoin, Node, Plan, Process, Step, StreamJoin,
    Unmatched, Version,
};
pub use ordered::{FirstBy, Frame, FrameUnit, Over, OverCall, Ranking, TopK};
pub use query::{Query, QueryId, Select, SortKey, Start};
pub use relation::{
    Envelope, EventTime, Location, Relation, RelationId, Role, Storage, Timing, WindowedKey, Writer,
};
pub use window::{Cadence, CalendarUnit, CustomWindows, Emit, PaneMode, Window, WindowShape};

/// A length of time, in milliseconds.
pub type Millis = i64;
