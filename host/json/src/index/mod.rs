//! Finds paths in all the bodies of a batch, and scans each body once however often it is asked.
//!
//! - Its answers are those of the WIT's `json` interface, and equal what the Rust SDK's own scanner
//!   finds. What it remembers changes only how long they take.
//! - A body is scanned by the first call that covers it. Calls on other events may run meanwhile.
//! - Members are listed only as deep as some path has gone, so validating alone lists none.
//! - What it remembers of a body is at most twice its size plus 100 bytes, and at most 1 MiB.

mod document;
mod paths;
mod search;

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::utf8;
use document::Entry;
pub use paths::Paths;
use search::Search;

/// How deep objects and arrays may nest.
pub const MAX_DEPTH: usize = 512;
/// The most entries for which memory is kept from one batch to the next.
const SPARE_ENTRIES: usize = (2 << 20) / size_of::<Entry>();
/// How many bytes may be read before the caller is asked whether to go on.
const BYTES_PER_TURN: usize = 1 << 20;

/// Consecutive events of a batch. Each body runs from the end of the one before to its own.
#[derive(Clone, Copy)]
pub struct Bodies<'a> {
    /// The place in the batch of the first of them.
    pub first: usize,
    /// Less than 2 GiB.
    pub bytes: &'a [u8],
    pub ends: &'a [u32],
}

/// What is known of the bodies of one batch. Its owner says when those change.
#[derive(Default)]
pub struct Index(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// Per event, up to the last that has been asked about.
    documents: Vec<Document>,
    /// The entries that each call added. They never change, so they are read without the lock.
    tapes: Vec<Arc<Vec<Entry>>>,
    spare: Vec<Vec<Entry>>,
    /// The most names in a row with which a path has begun, in this batch or an earlier one.
    levels: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Document {
    Unscanned,
    NotJson,
    Scanned { tape: u32, root: u32 },
}

impl Index {
    /// For each body, the span of its document and then that of each path.
    ///
    /// `go_on` is called after about every MiB that is read, or else every pass over a larger body.
    /// Its error ends the work.
    pub fn select<E>(
        &self,
        bodies: Bodies<'_>,
        paths: &Paths,
        go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<Vec<u32>, E> {
        let events = bodies.first..bodies.first + bodies.ends.len();
        let mut known = self.0.lock();
        if known.documents.len() < events.end {
            known.documents.resize(events.end, Document::Unscanned);
        }
        known.levels = known.levels.max(paths.levels());
        let mut documents = known.documents[events.clone()].to_vec();
        let (tapes, levels) = (known.tapes.clone(), known.levels);
        let scans = documents.contains(&Document::Unscanned);
        let mut fresh = scans
            .then(|| known.spare.pop())
            .flatten()
            .unwrap_or_default();
        drop(known);

        // A document begins and ends with whole characters, so one check usually does for all.
        let all_utf8 = scans && utf8(bodies.bytes).is_some();
        let mut answer = vec![0; documents.len() * paths.numbers_per_event()];
        let rows = answer.chunks_exact_mut(paths.numbers_per_event());
        let (mut search, mut start) = (Search::new(paths, go_on), 0);
        for ((document, &end), row) in documents.iter_mut().zip(bodies.ends).zip(rows) {
            let body = &bodies.bytes[mem::replace(&mut start, end as usize)..end as usize];
            search.count(body.len())?;
            if *document == Document::Unscanned {
                let is_utf8 = all_utf8 || utf8(body).is_some();
                *document = if is_utf8 && document::scan(body, levels, &mut fresh) {
                    let (tape, root) = (tapes.len() as u32, fresh.len() as u32 - 1);
                    Document::Scanned { tape, root }
                } else {
                    Document::NotJson
                };
            }
            if let Document::Scanned { tape, root } = *document {
                let entries = tapes.get(tape as usize).map_or(&fresh, |tape| tape);
                search.run(body, &entries[..=root as usize], row.as_chunks_mut().0)?;
            }
        }

        if scans {
            let mut known = self.0.lock();
            // Other calls may have added their tapes meanwhile.
            let own = known.tapes.len() as u32;
            known.tapes.push(Arc::new(fresh));
            for (slot, mut document) in known.documents[events].iter_mut().zip(documents) {
                if let Document::Scanned { tape, .. } = &mut document
                    && *tape as usize == tapes.len()
                {
                    *tape = own;
                }
                *slot = document;
            }
        }
        Ok(answer)
    }

    /// Follows the events into a new batch. For each of its events, `sources` gives the one in the
    /// old batch whose body it has, unless its body is new. No [`select`](Self::select) may be running.
    pub fn follow(&self, sources: impl Iterator<Item = Option<usize>>) {
        let documents = &mut self.0.lock().documents;
        if !documents.is_empty() {
            let old = |source: Option<usize>| documents.get(source?).copied();
            *documents = Vec::from_iter(sources.map(|it| old(it).unwrap_or(Document::Unscanned)));
        }
    }

    /// Forgets every body. No [`select`](Self::select) may be running.
    pub fn clear(&self) {
        let known = &mut *self.0.lock();
        known.documents.clear();
        let tapes = known.tapes.drain(..).filter_map(Arc::into_inner);
        known.spare.extend(tapes);
        let mut room = SPARE_ENTRIES;
        known.spare.retain_mut(|tape| {
            tape.clear();
            let is_kept = (1..=room).contains(&tape.capacity());
            if is_kept {
                room -= tape.capacity();
            }
            is_kept
        });
    }
}
