//! The payload of a frame: changes, and perhaps a batch.
//!
//! ```text
//! bodies | changes | the batch's other buffers (if any) | length of bodies: u32
//! ```
//!
//! Bodies come first so that the buffer they are read into becomes the batch's own.

use flumewasm_event::{Batch, Columns, Malformed, Parts};

use crate::change::Change;
use crate::wire::{Decoded, Wire, get, put};

/// Returns the payload in two pieces, the second of which is built in `scratch`.
pub(crate) fn encode<'a>(
    changes: &[Change],
    batch: Option<&'a Batch>,
    scratch: &'a mut Vec<u8>,
) -> [&'a [u8]; 2] {
    scratch.clear();
    (changes.len() as u32).put(scratch);
    Change::put_all(changes, scratch);
    u8::from(batch.is_some()).put(scratch);
    if let Some(parts) = batch.map(Batch::parts) {
        let c = &parts.columns;
        put!(scratch; parts.arrived_ms, c.body_ends, c.header_text, c.text_ends, c.header_ends);
        put!(scratch; parts.streams, parts.stream_ids, parts.offsets);
    }
    let bodies = batch.map_or(&[][..], |batch| &batch.columns().bodies);
    (bodies.len() as u32).put(scratch);
    [bodies, scratch]
}

/// Parts a payload into the length of its bodies and what follows them.
fn split(payload: &[u8]) -> Decoded<(usize, &[u8])> {
    let short = Malformed("the record is shorter than its bodies");
    let (front, length) = payload.split_last_chunk().ok_or(Malformed(short.0))?;
    let length = u32::from_le_bytes(*length) as usize;
    Ok((length, front.get(length..).ok_or(short)?))
}

/// The changes alone, which is all that recovery needs.
pub(crate) fn decode_changes(payload: &[u8]) -> Decoded<Vec<Change>> {
    get(&mut split(payload)?.1)
}

pub(crate) fn decode_batch(mut payload: Vec<u8>) -> Decoded<Option<Batch>> {
    let (bodies, mut rest) = split(&payload)?;
    let input = &mut rest;
    get::<Vec<Change>>(input)?;
    if u8::get(input)? == 0 {
        return Ok(None);
    }
    let mut parts = Parts {
        arrived_ms: get(input)?,
        columns: Columns {
            bodies: Vec::new(),
            body_ends: get(input)?,
            header_text: get(input)?,
            text_ends: get(input)?,
            header_ends: get(input)?,
        },
        streams: get(input)?,
        stream_ids: get(input)?,
        offsets: get(input)?,
    };
    payload.truncate(bodies);
    parts.columns.bodies = payload;
    Batch::from_parts(parts).map(Some)
}
