//! Samples of live events. A tap holds a few events and is refilled only as it is read, so a slow
//! reader costs the flow nothing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use flumewasm_event::{Batch, Event};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const BUFFERED_EVENTS: usize = 16;

/// A sampled body is cut to this length.
pub const MAX_BODY_BYTES: usize = 64 << 10;

/// An event as commands print it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shown {
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Shown {
    pub fn of(event: Event<'_>, max_body_bytes: usize) -> Self {
        let body = &event.body()[..event.body().len().min(max_body_bytes)];
        Self {
            headers: event
                .headers()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            body: String::from_utf8_lossy(body).into_owned(),
        }
    }
}

pub(crate) struct Tap {
    /// How many interceptors its events have passed.
    after: usize,
    events: Mutex<VecDeque<Shown>>,
}

impl Tap {
    pub fn next(&self) -> Option<Shown> {
        self.events.lock().pop_front()
    }
}

/// The taps on one source. One ends when its reader drops it.
#[derive(Default)]
pub(crate) struct Taps(Mutex<Vec<Weak<Tap>>>);

impl Taps {
    pub fn open(&self, after: usize) -> Arc<Tap> {
        let tap = Arc::new(Tap {
            after,
            events: Mutex::default(),
        });
        self.0.lock().push(Arc::downgrade(&tap));
        tap
    }

    pub fn any(&self) -> bool {
        let mut taps = self.0.lock();
        taps.retain(|tap| tap.strong_count() > 0);
        !taps.is_empty()
    }

    pub fn offer(&self, after: usize, batch: &Batch) {
        for tap in self
            .0
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|tap| tap.after == after)
        {
            let mut events = tap.events.lock();
            let room = BUFFERED_EVENTS - events.len();
            events.extend(
                batch
                    .iter()
                    .take(room)
                    .map(|event| Shown::of(event, MAX_BODY_BYTES)),
            );
        }
    }
}
