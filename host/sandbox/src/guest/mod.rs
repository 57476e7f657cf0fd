//! Everything that touches Wasmtime.
//!
//! - Whatever a guest does, a call returns checked verdicts or a [`CallError`].
//! - An instance that has faulted is never called again.
//! - A guest reaches nothing but the WIT's imports, and a WASI that holds only its granted files.

mod bindings;
mod clock;
mod filesystem;
mod imports;
mod instance;
mod json;
mod log;
mod output;
mod records;
mod runtime;
mod step_context;
mod zone;

pub use bindings::Description;
pub use clock::thread_time;
pub use instance::{Allowance, CallError, Instance, StartError, summarize_failure};
pub use json::IndexedPart;
pub use log::one_line;
pub use runtime::{Code, Runtime};
pub use step_context::{Counts, StepContext};
