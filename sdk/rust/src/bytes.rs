//! Copying and comparing short slices without a call.
//!
//! In WebAssembly a `memcpy` of unknown length leaves the guest for the runtime, which costs more
//! than copying a header does, and `memcmp` goes byte by byte.

use std::mem::MaybeUninit;

/// Copies the first and the last `N` bytes, which is all of them if there are at most `2 * N`.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [MaybeUninit<u8>], from: &[u8]) {
    let tail = from.len() - N;
    to[..N].write_copy_of_slice(&from[..N]);
    to[tail..][..N].write_copy_of_slice(&from[tail..][..N]);
}

/// `buffer.extend_from_slice(bytes)`.
#[inline(always)]
pub(crate) fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    let length = bytes.len();
    buffer.reserve(length);
    let spare = &mut buffer.spare_capacity_mut()[..length];
    if length > 16 {
        match length {
            ..=32 => copy_ends::<16>(spare, bytes),
            _ => _ = spare.write_copy_of_slice(bytes),
        }
    } else if length >= 8 {
        copy_ends::<8>(spare, bytes);
    } else if length >= 4 {
        copy_ends::<4>(spare, bytes);
    } else if length >= 2 {
        copy_ends::<2>(spare, bytes);
    } else if length == 1 {
        spare[0].write(bytes[0]);
    }
    // SAFETY: every branch above initialised the first `length` bytes of the spare capacity.
    unsafe { buffer.set_len(buffer.len() + length) }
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
            let mut buffer = vec![0];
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
