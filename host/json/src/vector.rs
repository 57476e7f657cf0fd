//! Finds, many bytes at a time, those that end a run of plain text in a string.

/// How many bytes are looked at together. Most strings end within so many.
pub(crate) const WIDTH: usize = 32;

/// A bit for each quote, backslash and control character, the first byte's lowest.
#[inline(always)]
pub(crate) fn special_bytes(bytes: &[u8; WIDTH]) -> u32 {
    cfg_select! {
        target_arch = "x86_64" => by_vectors(bytes),
        _ => by_words(bytes),
    }
}

/// SSE2 needs no test of the processor, which would keep this from being inlined.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn by_vectors(bytes: &[u8; WIDTH]) -> u32 {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128,
        _mm_set1_epi8, _mm_xor_si128,
    };
    let marks = |half: &[u8; 16]| {
        #[expect(unsafe_code)]
        // SAFETY: every x86-64 processor has SSE2, and the load is of the 16 bytes of `half`.
        unsafe {
            let half = _mm_loadu_si128(half.as_ptr().cast());
            // With its second bit flipped, a quote is the byte just above the control characters.
            let flipped = _mm_xor_si128(half, _mm_set1_epi8(2));
            let low = _mm_cmpeq_epi8(_mm_min_epu8(flipped, _mm_set1_epi8(0x20)), flipped);
            let backslashes = _mm_cmpeq_epi8(half, _mm_set1_epi8(b'\\'.cast_signed()));
            _mm_movemask_epi8(_mm_or_si128(low, backslashes)).cast_unsigned()
        }
    };
    let halves: &[[u8; 16]] = bytes.as_chunks().0;
    marks(&halves[0]) | marks(&halves[1]) << 16
}

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn by_words(bytes: &[u8; WIDTH]) -> u32 {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    const HIGH_BITS: u64 = ONES * 0x80;
    // No sum carries into the next byte, since the high bits are taken out first.
    let below = |word: u64, limit: u64| !(((word & !HIGH_BITS) + ONES * (0x80 - limit)) | word);
    let words = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
    words.rfold(0, |later: u32, word| {
        let marks = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
        // The product gathers the eight high bits in the top byte.
        later << 8 | ((marks & HIGH_BITS).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_marked_rightly_in_every_place_on_every_processor() {
        let is_special = |byte: u8| u32::from(matches!(byte, b'"' | b'\\' | ..0x20));
        for others in [0, b' ', b'"', b'a', 0xff] {
            for (byte, at) in (0..=u8::MAX).flat_map(|it| (0..WIDTH).map(move |at| (it, at))) {
                let mut bytes = [others; WIDTH];
                bytes[at] = byte;
                let expected = (bytes.iter()).rfold(0, |later, &it| later << 1 | is_special(it));
                assert_eq!(
                    (special_bytes(&bytes), by_words(&bytes)),
                    (expected, expected)
                );
            }
        }
    }
}
