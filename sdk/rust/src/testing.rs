//! Running a plugin natively, through the same buffers as in the agent.
//!
//! ```
//! use flumewasm_sdk::testing::{Harness, Outcome, OwnedEvent};
//! use flumewasm_sdk::{Event, Verdict};
//!
//! fn intercept(mut event: Event) -> Verdict {
//!     event.set_body(event.text().to_uppercase());
//!     Verdict::Keep
//! }
//! flumewasm_sdk::export!(fn intercept);
//!
//! let mut plugin = Harness::<Plugin>::new(&[]).unwrap();
//! let outcome = plugin.run(&[("topic", "t")], "hello");
//! assert_eq!(outcome, Outcome::Passed(vec![OwnedEvent::new(&[("topic", "t")], "HELLO")]));
//! ```

use std::collections::BTreeMap;
use std::fmt;

use crate::host::native::{COUNTERS, FILES, SELECT_JSON, SelectJson};
use crate::packed::{Batch, Runner, Verdicts, code};
use crate::{Interceptor, Refusal, Settings};

/// An event that owns its headers and body.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OwnedEvent {
    /// Values by name.
    pub headers: BTreeMap<String, String>,
    /// Any bytes.
    pub body: Vec<u8>,
}

impl OwnedEvent {
    /// An event with these headers and this body.
    pub fn new(headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Self {
        Self {
            headers: headers.iter().map(owned).collect(),
            body: body.as_ref().to_vec(),
        }
    }

    fn from_entry(entries: &Batch, index: usize) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = entries.headers(index);
        Self {
            headers: headers.map(|(n, v)| (text(n), text(v))).collect(),
            body: entries.body(index).to_vec(),
        }
    }
}

impl fmt::Debug for OwnedEvent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = self.body.escape_ascii();
        write!(formatter, "{:?} \"{body}\"", self.headers)
    }
}

/// What became of one event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// These events go on: it, with its edits, and any that it emitted.
    Passed(Vec<OwnedEvent>),
    /// It was dropped.
    Dropped,
    /// It was rejected, for this reason.
    Rejected(String),
}

/// Events in the form that a plugin receives.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Packed(Batch);

impl Packed {
    /// Packs events into one batch.
    pub fn new(events: &[OwnedEvent]) -> Self {
        let mut batch = Batch::default();
        for event in events {
            let headers = event.headers.iter();
            let headers = headers.map(|(name, value)| (name.as_bytes(), value.as_bytes()));
            batch.push(headers, &event.body);
        }
        Self(batch)
    }

    /// All the bodies, and where each ends.
    pub fn bodies(&self) -> (&[u8], &[u32]) {
        (&self.0.bodies, &self.0.body_ends)
    }
}

/// A configured plugin.
pub struct Harness<P>(Runner<P>);

impl<P: Interceptor> Harness<P> {
    /// Configures the plugin. As in a TOML file, a setting that it does not declare is refused.
    pub fn new(settings: &[(&str, &str)]) -> Result<Self, Refusal> {
        for (name, _) in settings {
            let declares = |(declared, _): &(&str, &str)| match declared.strip_suffix('*') {
                Some(prefix) => name.starts_with(prefix),
                None => name == declared,
            };
            if !P::SETTINGS.iter().any(declares) {
                return Err(Refusal::new(name, "is not among the plugin's SETTINGS"));
            }
        }
        let sorted: BTreeMap<String, String> = settings.iter().map(owned).collect();
        Runner::new(&Settings::new(sorted.into_iter().collect())).map(Self)
    }

    /// Offers one event.
    pub fn run(&mut self, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Outcome {
        self.run_batch(&[OwnedEvent::new(headers, body)]).remove(0)
    }

    /// Offers a batch, and returns one outcome per event.
    pub fn run_batch(&mut self, events: &[OwnedEvent]) -> Vec<Outcome> {
        let verdicts = self.run_packed(&Packed::new(events));
        let entries = &verdicts.entries;
        let mut entries = (0..entries.len()).map(|index| OwnedEvent::from_entry(entries, index));
        let mut entry = || entries.next().expect("a code has its entries");
        let mut counts = verdicts.replace_counts.iter();
        let outcome = |(event, &verdict): (&OwnedEvent, &u8)| match verdict {
            code::KEEP => Outcome::Passed(vec![event.clone()]),
            code::DROP => Outcome::Dropped,
            code::REJECT => Outcome::Rejected(String::from_utf8_lossy(&entry().body).into_owned()),
            code::REPLACE => {
                let count = *counts.next().expect("a replace has its count");
                Outcome::Passed((0..count).map(|_| entry()).collect())
            }
            edit => {
                let (mut event, entry) = (event.clone(), entry());
                if edit & code::ALL_HEADERS != 0 {
                    event.headers.clear();
                }
                event.headers.extend(entry.headers);
                if edit & code::NEW_BODY != 0 {
                    event.body = entry.body;
                }
                Outcome::Passed(vec![event])
            }
        };
        events.iter().zip(&verdicts.codes).map(outcome).collect()
    }

    /// Does only the work that the plugin does inside the agent, for the project's benchmark.
    #[doc(hidden)]
    pub fn run_packed(&mut self, events: &Packed) -> Verdicts {
        self.0.intercept(&events.0)
    }

    /// The same, with the agent's JSON scanner.
    ///
    /// # Safety
    /// `select` must answer for these `events` as the WIT's `json.select` does.
    #[doc(hidden)]
    pub unsafe fn run_packed_with(&mut self, events: &Packed, select: SelectJson) -> Verdicts {
        struct Withdraw;
        impl Drop for Withdraw {
            fn drop(&mut self) {
                SELECT_JSON.set(None);
            }
        }
        SELECT_JSON.set(Some(select));
        let _withdraw = Withdraw;
        self.run_packed(events)
    }
}

/// What plugins on this thread have added to a counter, in batches that have ended.
pub fn counter(name: &str) -> u64 {
    COUNTERS.with_borrow(|counters| counters.get(name).copied().unwrap_or(0))
}

/// Lets plugins on this thread read `contents` as the [file](crate::host::file) `name`.
///
/// ```
/// use flumewasm_sdk::{host, testing};
///
/// assert!(host::file("cities").is_err());
/// testing::grant("cities", "id,name\n");
/// assert_eq!(host::file("cities").unwrap(), b"id,name\n");
/// ```
pub fn grant(name: &str, contents: impl Into<Vec<u8>>) {
    FILES.with_borrow_mut(|files| files.insert(name.to_owned(), contents.into()));
}

fn owned(&(name, value): &(&str, &str)) -> (String, String) {
    (name.to_owned(), value.to_owned())
}
