//! Finding the end of a run of plain string bytes, sixteen at a time.
//!
//! Each `specials` sets bit `i` if byte `i` is a quote, a backslash or a control character.

#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[inline(always)]
fn specials(block: &[u8; 16]) -> u32 {
    use std::arch::wasm32::*;
    // SAFETY: the block is 16 readable bytes, and this load needs no alignment.
    let block = unsafe { v128_load(block.as_ptr().cast()) };
    // This maps the quote and the control characters to the lowest signed values, since x86
    // compares those in one instruction.
    let flipped = v128_xor(block, u8x16_splat(0x82));
    let quote_or_control = i8x16_lt(flipped, i8x16_splat(i8::MIN + 0x21));
    let backslash = u8x16_eq(block, u8x16_splat(b'\\'));
    u8x16_bitmask(v128_or(quote_or_control, backslash)).into()
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn specials(block: &[u8; 16]) -> u32 {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 has SSE2; the block is 16 readable bytes and needs no alignment.
    unsafe {
        let block = _mm_loadu_si128(block.as_ptr().cast());
        let flipped = _mm_xor_si128(block, _mm_set1_epi8(0x82_u8 as i8));
        let quote_or_control = _mm_cmplt_epi8(flipped, _mm_set1_epi8(i8::MIN + 0x21));
        let backslash = _mm_cmpeq_epi8(block, _mm_set1_epi8(b'\\' as i8));
        _mm_movemask_epi8(_mm_or_si128(quote_or_control, backslash)) as u32
    }
}

#[cfg(not(any(target_arch = "x86_64", target_feature = "simd128")))]
use scalar_specials as specials;

#[inline(always)]
fn scalar_specials(bytes: &[u8]) -> u32 {
    let special = |byte: u8| u32::from(matches!(byte, b'"' | b'\\' | ..0x20));
    let bytes = bytes.iter();
    bytes.rfold(0, |mask, &byte| mask << 1 | special(byte))
}

/// Where the next quote, backslash or control character is from `at` on, or else the length.
///
/// Most strings end within one block. A loop here would cost the caller its registers.
#[inline(always)]
pub(super) fn next_special(bytes: &[u8], at: usize) -> usize {
    match bytes[at..].first_chunk::<16>().map(specials) {
        Some(mask @ 1..) => at + mask.trailing_zeros() as usize,
        _ => next_special_afar(bytes, at),
    }
}

#[inline(never)]
fn next_special_afar(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes[at..].first_chunk::<16>() {
        let mask = specials(block);
        if mask != 0 {
            return at + mask.trailing_zeros() as usize;
        }
        at += 16;
    }
    let left = bytes.len() - at;
    let mask = match bytes.last_chunk::<16>() {
        Some(block) => specials(block) >> (16 - left),
        None => scalar_specials(&bytes[at..]),
    };
    at + (mask | 1 << left).trailing_zeros() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vector_and_scalar_masks_agree_on_every_byte_in_every_lane() {
        for byte in 0..=255 {
            for lane in 0..16 {
                let mut block = [b'a'; 16];
                block[lane] = byte;
                assert_eq!(specials(&block), scalar_specials(&block), "{byte} {lane}");
            }
        }
    }
}
