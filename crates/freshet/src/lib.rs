#![doc = include_str!("../../../docs/library.md")]
#![deny(missing_docs)]

mod app;
mod call;
mod driver;
mod error;
pub mod functions;
mod grouped;
mod join;
mod process;
mod rows;
mod stream;
mod table;
mod topic;
mod topology;
mod trigger;
mod value;
mod view;
mod window;

pub use app::{App, Config};
pub use driver::TestDriver;
pub use error::{Error, Result};
pub use freshet_engine::Secret;
pub use grouped::Grouped;
pub use process::{Event, Keyed, Timer};
pub use stream::{JoinWindow, Stream};
pub use table::Table;
pub use topic::Topic;
pub use topology::Topology;
pub use trigger::{Every, Pane, Timing, Trigger};
pub use value::Data;
pub use view::{AsyncSubscription, Subscription, View};
pub use window::{Window, Windowed, Windows};
