//! The `interceptor` world: batches to plain records, and its verdicts to packed ones.

use flumewasm_event::Columns;
use wasmtime::Result;
use wasmtime::component::{ComponentType, Lower};

pub use super::bindings::exports::flumewasm::plugin::events::Verdict;
use crate::verdicts::{Verdicts, code};

/// The WIT's `event`, borrowed from its batch.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Record<'a> {
    headers: &'a [(&'a str, &'a str)],
    body: &'a [u8],
}

/// Shows `events` to `call` as records, and packs what it answers.
pub fn through(
    events: &Columns,
    with_bodies: bool,
    call: impl FnOnce(&[Record<'_>]) -> Result<Vec<Verdict>>,
) -> Result<Verdicts> {
    let indexes = 0..events.body_ends.len();
    let headers: Vec<(&str, &str)> = indexes.clone().flat_map(|i| events.headers(i)).collect();
    let record = |index: usize| {
        let end = events.header_ends[index] as usize;
        Record {
            headers: &headers[end - events.headers(index).len()..end],
            body: if with_bodies { events.body(index) } else { &[] },
        }
    };
    let records: Vec<Record<'_>> = indexes.map(record).collect();

    let mut packed = Verdicts::default();
    for (index, verdict) in call(&records)?.iter().enumerate() {
        let own_headers = records.get(index).map_or(&[][..], |record| record.headers);
        let code = pack(verdict, own_headers, &mut packed);
        packed.codes.push(code);
    }
    Ok(packed)
}

fn pack(verdict: &Verdict, own_headers: &[(&str, &str)], packed: &mut Verdicts) -> u8 {
    match verdict {
        Verdict::Keep => code::KEEP,
        Verdict::Drop => code::DROP,
        Verdict::Reject(reason) => {
            packed.push_entry([], reason.as_bytes());
            code::REJECT
        }
        Verdict::Replace(events) => {
            packed.replace_counts.push(events.len() as u32);
            for event in events {
                packed.push_entry(borrowed(&event.headers), &event.body);
            }
            code::REPLACE
        }
        Verdict::Edit(changes) => {
            let mut removed: Vec<&str> = changes.remove_headers.iter().map(|n| &**n).collect();
            removed.sort_unstable();
            let (mut code, restated) = match removed.as_slice() {
                [] => (code::EDIT, &[][..]),
                _ => (code::EDIT | code::ALL_HEADERS, own_headers),
            };
            if changes.body.is_some() {
                code |= code::NEW_BODY;
            }
            let stays = |(name, _): &(&str, &str)| removed.binary_search(name).is_err();
            let kept = restated.iter().copied().filter(stays);
            let body = changes.body.as_deref().unwrap_or_default();
            packed.push_entry(kept.chain(borrowed(&changes.set_headers)), body);
            code
        }
    }
}

fn borrowed(headers: &[(String, String)]) -> impl Iterator<Item = (&str, &str)> {
    headers.iter().map(|(name, value)| (&**name, &**value))
}
