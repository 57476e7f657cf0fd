//! Numbers of few digits and no exponent, which most are, read eight digits at a time.

use crate::row::POWERS_OF_TEN;

/// Any so many digits fit in 64 bits.
const MAX_DIGITS: usize = 19;

/// Ten to the power of at most [`MAX_DIGITS`].
#[inline(always)]
fn power(exponent: usize) -> u64 {
    POWERS_OF_TEN[exponent] as u64
}

/// The number `digits` ÷ 10 to the power of `places`.
#[derive(Clone, Copy)]
pub(super) struct ShortNumber {
    is_negative: bool,
    digits: u64,
    places: usize,
}

impl ShortNumber {
    /// Reads one that is written as in JSON, and gives the place after it.
    #[inline(always)]
    pub fn read(text: &[u8], at: usize) -> Option<(Self, usize)> {
        let is_negative: bool = text.get(at) == Some(&b'-');
        let start: usize = at + usize::from(is_negative);
        let (mut digits, mut end) = append_digits(0, text, start);
        let (whole, mut places): (usize, usize) = (end - start, 0);
        if whole == 0 || (whole > 1) & (text[start] == b'0') {
            return None;
        }
        if text.get(end) == Some(&b'.') {
            let fraction: usize = end + 1;
            (digits, end) = append_digits(digits, text, fraction);
            places = end - fraction;
            if places == 0 {
                return None;
            }
        }
        let number = Self {
            is_negative,
            digits,
            places,
        };
        let has_exponent: bool = matches!(text.get(end), Some(b'e' | b'E'));
        (whole + places <= MAX_DIGITS && !has_exponent).then_some((number, end))
    }

    /// Reads one that is all of `text`.
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        let (number, end) = Self::read(text.as_bytes(), 0)?;
        (end == text.len()).then_some(number)
    }

    /// The number, if it is written with no fraction.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        let size: i64 = self.digits.try_into().ok().filter(|_| self.places == 0)?;
        Some(if self.is_negative { -size } else { size })
    }

    /// The nearest double, if it is the quotient of two that are exact.
    #[inline]
    pub fn double(self) -> Option<f64> {
        let size: f64 = self.digits.cast_signed() as f64 / power(self.places) as f64;
        let is_exact: bool = self.digits <= 1 << f64::MANTISSA_DIGITS;
        is_exact.then_some(if self.is_negative { -size } else { size })
    }

    /// The number × 10 to the power of `scale`, if it is written with no more places than that.
    #[inline]
    pub fn scaled(self, scale: u8) -> Option<i128> {
        let zeros: Option<usize> = usize::from(scale).checked_sub(self.places);
        let factor: u64 = power(zeros.filter(|&it| it <= MAX_DIGITS)?);
        let size: i128 = i128::from(self.digits) * i128::from(factor);
        Some(if self.is_negative { -size } else { size })
    }
}

/// Appends the digits at `at` to `number`, which may wrap, and gives the place after them.
#[inline(always)]
fn append_digits(mut number: u64, text: &[u8], mut at: usize) -> (u64, usize) {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(&word) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let values: u64 = u64::from_le_bytes(word) ^ (ONES * u64::from(b'0'));
        // Only a byte above nine reaches its high bit, and it carries only into later ones.
        let others: u64 = (values.wrapping_add(ONES * 0x76) | values) & (ONES * 0x80);
        let count: u32 = others.trailing_zeros() / 8;
        let mut sum: u64 = values.unbounded_shl(64 - 8 * count);
        sum = (sum.wrapping_mul(10) + (sum >> 8)) & 0x00ff_00ff_00ff_00ff;
        sum = (sum.wrapping_mul(100) + (sum >> 16)) & 0x0000_ffff_0000_ffff;
        sum = (sum.wrapping_mul(10_000) + (sum >> 32)) & 0xffff_ffff;
        number = (number.wrapping_mul(power(count as usize))).wrapping_add(sum);
        at += count as usize;
        if count < 8 {
            return (number, at);
        }
    }
    while let Some(digit @ b'0'..=b'9') = text.get(at) {
        number = number.wrapping_mul(10).wrapping_add((digit - b'0').into());
        at += 1;
    }
    (number, at)
}

#[cfg(test)]
mod tests {
    use flumewasm_json::scan;

    use super::*;

    #[test]
    fn it_ends_where_the_scanner_does_and_is_the_number_that_rust_reads() {
        let (mut random, mut doubles) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..40_000 {
            let mut text: Vec<u8> = (0..random.usize(1..24))
                .map(|_| random.u8(48..58))
                .collect();
            for _ in 0..random.usize(..3) {
                let piece: u8 = *random.choice(b"--..0e/:, \xff\xba").unwrap();
                let at: usize = if piece == b'-' {
                    0
                } else {
                    random.usize(..text.len())
                };
                text[at] = piece;
            }
            let Some((number, end)) = ShortNumber::read(&text, 0) else {
                continue;
            };
            assert_eq!(scan::number(&text, 0), Some(end));
            let text: &str = str::from_utf8(&text[..end]).unwrap();
            assert_eq!(number.integer(), text.parse().ok(), "{text}");
            let digits: Option<i128> = text.replace('.', "").parse().ok();
            assert_eq!(number.scaled(number.places as u8), digits, "{text}");
            if let Some(double) = number.double() {
                assert_eq!(double.to_bits(), text.parse::<f64>().unwrap().to_bits());
                doubles += 1;
            }
        }
        assert!(doubles > 10_000, "{doubles}");
    }
}
