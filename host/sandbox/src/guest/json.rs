//! The WIT's `json` interface.
//!
//! - It reads the host's copy of the bodies. So no guest can change what a later one is told.
//! - It runs on the guest's thread, whose processor time is the plugin's, and it keeps the deadline.

use std::sync::Arc;

use flumewasm_event::Columns;
use flumewasm_json::index::{Bodies, Index, Paths};
use wasmtime::Result;

use super::bindings::flumewasm::runtime::json;
use super::imports::{Exceeded, HostState};

// A store's state cannot borrow, so the events of the running call are lent through the thread.
scoped_tls::scoped_thread_local!(static EVENTS: Columns);

/// Where the events of a call are in an index. The default is an index of their own.
#[derive(Default)]
pub struct IndexedPart {
    pub index: Arc<Index>,
    pub first: usize,
}

/// Lets the guest that `call` runs ask about `events`.
pub fn lend<T>(events: &Columns, call: impl FnOnce() -> T) -> T {
    EVENTS.set(events, call)
}

impl json::Host for HostState {
    fn select(&mut self, paths: Vec<String>) -> Result<Result<Vec<u32>, String>> {
        match Paths::new(&paths) {
            Ok(paths) if EVENTS.is_set() => EVENTS.with(|it| self.find(&paths, it)).map(Ok),
            checked => Ok(checked.map(|_| Vec::new())),
        }
    }
}

impl HostState {
    fn find(&mut self, paths: &Paths, events: &Columns) -> Result<Vec<u32>> {
        let numbers = events.body_ends.len() * paths.numbers_per_event();
        let limit = self.step_context.limits().memory;
        if (numbers * size_of::<u32>()) as u64 > limit.0 {
            return Err(Exceeded::Memory(limit).into());
        }
        let Some(IndexedPart { index, first }) = &self.indexed else {
            return Ok(vec![0; numbers]);
        };
        let bodies = Bodies {
            first: *first,
            bytes: &events.bodies,
            ends: &events.body_ends,
        };
        Arc::clone(index).select(bodies, paths, || self.tick().map(drop))
    }
}
