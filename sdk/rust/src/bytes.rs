//! Copying and comparing short slices without a call.
//!
//! In WebAssembly a `memcpy` of unknown length leaves the guest for the runtime, which costs more
//! than copying a header does, and `memcmp` goes byte by byte.
//!
//! Wasmtime also keeps on the stack whatever is needed after a call, however rare that call is. So
//! a rare case is left whole to a function of its own, and the usual one calls nothing.

use std::mem::MaybeUninit;

/// The longest slice that [`copy_short`] takes.
pub(crate) const SHORT: usize = 64;

/// Copies the first and the last `N` bytes, which is all of them if there are at most `2 * N`.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [MaybeUninit<u8>], from: &[u8]) {
    let tail = from.len() - N;
    to[..N].write_copy_of_slice(&from[..N]);
    to[tail..][..N].write_copy_of_slice(&from[tail..][..N]);
}

/// Initialises the start of `to` with `from`, which has at most [`SHORT`] bytes.
#[inline(always)]
pub(crate) fn copy_short(to: &mut [MaybeUninit<u8>], from: &[u8]) {
    let length = from.len();
    let to = &mut to[..length];
    if length > 16 {
        assert!(length <= SHORT);
        if length > 32 {
            copy_ends::<32>(to, from);
        } else {
            copy_ends::<16>(to, from);
        }
    } else if length >= 8 {
        copy_ends::<8>(to, from);
    } else if length >= 4 {
        copy_ends::<4>(to, from);
    } else if length >= 2 {
        copy_ends::<2>(to, from);
    } else if length == 1 {
        to[0].write(from[0]);
    }
}

/// `buffer.extend_from_slice(bytes)`.
#[inline(always)]
pub(crate) fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    let (length, spare) = (buffer.len(), buffer.spare_capacity_mut());
    if bytes.len() > SHORT || spare.len() < SHORT {
        return append_long(buffer, bytes);
    }
    copy_short(spare, bytes);
    // SAFETY: that much of the spare capacity has just been initialised.
    unsafe { buffer.set_len(length + bytes.len()) }
}

#[inline(never)]
fn append_long(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.extend_from_slice(bytes);
}

/// Appends `items` if that needs no more memory, and says whether it has.
#[inline(always)]
pub(crate) fn try_extend<const N: usize>(buffer: &mut Vec<u32>, items: [u32; N]) -> bool {
    let length = buffer.len();
    let Some(spare) = buffer.spare_capacity_mut().first_chunk_mut() else {
        return false;
    };
    *spare = items.map(MaybeUninit::new);
    // SAFETY: that much of the spare capacity has just been initialised.
    unsafe { buffer.set_len(length + N) }
    true
}

#[inline(always)]
fn ends_equal<const N: usize>(a: &[u8], b: &[u8]) -> bool {
    a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
}

/// `a == b`.
#[inline(always)]
pub(crate) fn equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            2..4 => ends_equal::<2>(a, b),
            4..8 => ends_equal::<4>(a, b),
            8..=16 => ends_equal::<8>(a, b),
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_and_compared_whole() {
        for length in 0..70 {
            let bytes: Vec<u8> = (1..=length).collect();
            let mut buffer = Vec::with_capacity(100);
            buffer.push(0);
            append(&mut buffer, &bytes);
            assert_eq!(buffer[1..], bytes);
            assert!(equal(&buffer[1..], &bytes) && !equal(&buffer, &bytes));
            for changed in 0..bytes.len() {
                let mut other = bytes.clone();
                other[changed] = 0;
                assert!(!equal(&other, &bytes));
            }
        }
    }
}
