//! Runs of a team: the agent loop, delegation and approvals.
//!
//! An [`Engine`] serves many runs. A run (`drive`) has inputs, each input a tree of tasks (`tree`),
//! and each task a frame (`frame`) from the moment it is sent. When the router gives a task a
//! replica (`dispatch`), a model (`llm`) or Rust code (`native`) does it, through the same gate
//! (`gate`) and the same edges (`edges`). All that happens goes through one `log`.

mod alerts;
mod allowance;
mod answer;
mod approval;
mod bank;
mod brief;
mod deadline;
mod dispatch;
mod drive;
mod edges;
mod ending;
mod engine;
mod estimate;
mod feed;
mod flow;
mod frame;
mod fuse;
mod gate;
mod guard;
mod halt;
mod held;
mod inbox;
mod input;
mod lane;
mod llm;
mod log;
mod native;
mod own_calls;
mod pacer;
mod past;
mod pause;
mod permission;
mod privilege;
mod quota;
mod recollect;
mod resume;
mod role;
mod run;
mod seat;
mod spread;
mod supervise;
mod toolcall;
mod trace;
mod traffic;
mod tree;
mod whole;
mod words;
mod worker;

pub use allowance::Allowance;
pub use approval::{Approver, Decision};
pub use engine::{Engine, Error, Setup};
pub use feed::{Feed, Line, Probe};
pub use input::Input;
pub use log::{Events, Results};
pub use native::{CallError, NativeAgent, Task};
pub use resume::Resume;
pub use run::{NewRun, Run};
pub use spread::{Commission, Commons, Order, Part, Placement, Pool, Revised};
pub use trace::{Observer, Traced, Tracer};
