//! What the agent does for a plugin.
//!
//! A call into the agent costs as much as handling an event, so counters, the clock and random
//! bytes each cross the boundary about once per batch. Natively, stand-ins serve the tests.
//!
//! ```
//! use flumewasm_sdk::{Event, Verdict, host};
//!
//! fn intercept(event: Event) -> Verdict {
//!     if event.body().is_empty() {
//!         host::count("empty", 1);
//!         host::warn(format_args!("an empty event from {:?}", event.header("topic")));
//!     }
//!     Verdict::Keep
//! }
//! ```

use std::cell::{Cell, RefCell};
use std::fmt::Display;

use crate::Refusal;

#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod native;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use native::{self as agent, self as files, select_json};

#[cfg(target_arch = "wasm32")]
pub(crate) use crate::component::bindings::flumewasm::plugin::host as agent;
#[cfg(target_arch = "wasm32")]
use crate::component::bindings::flumewasm::runtime::files;
#[cfg(target_arch = "wasm32")]
pub(crate) use crate::component::bindings::flumewasm::runtime::json::select as select_json;

const RANDOM_POOL_BYTES: u32 = 4096;

thread_local! {
    static COUNTS: RefCell<Vec<(String, u64)>> = const { RefCell::new(Vec::new()) };
    static NOW: Cell<Option<i64>> = const { Cell::new(None) };
    static RANDOM: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Writes a line to the agent's log at the debug level. The agent limits the rate of all levels.
pub fn debug(message: impl Display) {
    agent::log(agent::Level::Debug, &message.to_string());
}

/// Writes a line to the agent's log at the info level.
pub fn info(message: impl Display) {
    agent::log(agent::Level::Info, &message.to_string());
}

/// Writes a warning to the agent's log.
pub fn warn(message: impl Display) {
    agent::log(agent::Level::Warn, &message.to_string());
}

/// Writes an error to the agent's log.
pub fn error(message: impl Display) {
    agent::log(agent::Level::Error, &message.to_string());
}

/// Adds to a counter that `plugin list` and the metrics show. A plugin has at most 64 counters,
/// with names of at most 64 bytes; others are ignored.
pub fn count(name: &str, amount: u64) {
    const LIMIT: usize = 64;
    COUNTS.with_borrow_mut(|counts| {
        if let Some((_, total)) = counts.iter_mut().find(|(own, _)| own == name) {
            *total = total.saturating_add(amount);
        } else if counts.len() < LIMIT && name.len() <= LIMIT {
            counts.push((name.to_owned(), amount));
        }
    });
}

/// Milliseconds since the Unix epoch, the same throughout a batch.
#[inline]
pub fn now() -> i64 {
    let now = NOW.get().unwrap_or_else(agent::now);
    NOW.set(Some(now));
    now
}

/// Random bytes; inside the agent they are cryptographically secure.
pub fn random<const N: usize>() -> [u8; N] {
    RANDOM.with_borrow_mut(|pool| {
        while pool.len() < N {
            pool.extend(agent::random(RANDOM_POOL_BYTES));
        }
        let rest = pool.len() - N;
        let bytes = pool[rest..].try_into().expect("N bytes remain");
        pool.truncate(rest);
        bytes
    })
}

/// The whole of a file that the operator has granted under `name`.
///
/// A changed file goes to a new instance. So read it in [`configure`](crate::Interceptor::configure)
/// and refuse a bad one there, which leaves the previous data in service.
pub fn file(name: &str) -> Result<Vec<u8>, Refusal> {
    files::read(name).map_err(Refusal)
}

/// The machine that the agent runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    /// Its host name.
    pub name: String,
    /// Its fully qualified name.
    pub canonical_name: String,
    /// Its IP address.
    pub address: String,
}

/// The agent's machine, as the agent resolved it once.
pub fn machine() -> Machine {
    let machine = agent::this_machine();
    Machine {
        name: machine.name,
        canonical_name: machine.canonical_name,
        address: machine.address,
    }
}

/// Hands the counts over and lets the clock move on.
pub(crate) fn end_call() {
    NOW.set(None);
    COUNTS.with_borrow_mut(|counts| {
        for (name, total) in counts.iter_mut().filter(|(_, total)| *total > 0) {
            agent::count(name, std::mem::take(total));
        }
    });
}
