//! ORC's second encoding of integers: as repeats, as steps, or packed in the fewest bits.
//!
//! It writes no patched runs, so a rare large value widens the 512 around it.

use flumewasm_columns::{bit_width, put_varint};
use flumewasm_rows::Codec;

use crate::stream::{Encoder, Stream};

const LONGEST_RUN: usize = 512;

/// The widths in bits that the five bits of a header can name.
pub(crate) const WIDTHS: [usize; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];

const DIRECT: u8 = 1 << 6;
const DELTA: u8 = 3 << 6;

#[derive(Clone, Copy)]
pub(crate) enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    #[inline]
    fn code(self, value: i64) -> u64 {
        match self {
            Self::Signed => (value << 1 ^ value >> 63).cast_unsigned(),
            Self::Unsigned => value.cast_unsigned(),
        }
    }

    /// The bits that each of `values` takes if they are packed.
    fn width(self, values: &[i64]) -> usize {
        bit_width(values.iter().fold(0, |bits, &it| bits | self.code(it)))
    }
}

pub(crate) struct IntegerRuns {
    sign: Sign,
    pending: Vec<i64>,
    stream: Stream,
}

impl IntegerRuns {
    pub fn new(sign: Sign, codec: Codec) -> Self {
        Self {
            sign,
            pending: Vec::new(),
            stream: Stream::new(codec),
        }
    }

    #[inline]
    pub fn extend(&mut self, mut values: impl ExactSizeIterator<Item = i64>) {
        while values.len() > 0 {
            let room: usize = LONGEST_RUN - self.pending.len();
            self.pending.extend(values.by_ref().take(room));
            if self.pending.len() == LONGEST_RUN {
                self.emit();
            }
        }
    }

    fn emit(&mut self) {
        let (sign, values): (Sign, &[i64]) = (self.sign, &self.pending);
        let width: usize = sign.width(values);
        let mut out: Vec<u8> = Vec::with_capacity(values.len() * width.div_ceil(8));
        // A shorter repeat would save less than its header and that of the values after it take.
        let shortest: usize = 3.max(1 + 48 / width);
        let (mut written, mut at): (usize, usize) = (0, 0);
        while let Some(&[first, .., last]) = values.get(at..at + shortest) {
            let equal = || values[at..].iter().take_while(|&&it| it == first).count();
            let run: usize = if first == last { equal() } else { 1 };
            if run >= shortest {
                put_varied(sign, &values[written..at], &mut out);
                put_repeat(sign.code(first), run, &mut out);
                written = at + run;
            }
            // Among values that seldom repeat, a search at every one would cost more than it finds.
            at += if run >= shortest { run } else { shortest / 2 };
        }
        put_varied(sign, &values[written..], &mut out);
        self.stream.extend(&out);
        self.pending.clear();
    }
}

fn put_header(kind: u8, width_code: usize, count: usize, out: &mut Vec<u8>) {
    let [high, low] = (count as u16 - 1).to_be_bytes();
    out.extend([kind | (width_code as u8) << 1 | high, low]);
}

/// The code of the narrowest width that has `bits`.
fn width_code(bits: usize) -> usize {
    WIDTHS.partition_point(|&width| width < bits)
}

fn put_repeat(coded: u64, count: usize, out: &mut Vec<u8>) {
    if count <= 10 {
        let bytes: usize = bit_width(coded).div_ceil(8);
        out.push(((bytes - 1) << 3 | (count - 3)) as u8);
        out.extend_from_slice(&coded.to_be_bytes()[8 - bytes..]);
    } else {
        put_header(DELTA, 0, count, out);
        put_varint(out, coded);
        put_varint(out, 0);
    }
}

fn put_varied(sign: Sign, values: &[i64], out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    let direct: usize = width_code(sign.width(values));
    match step_width_code(values).filter(|&code| code == 0 || code < direct) {
        Some(code) => {
            put_header(DELTA, code, values.len(), out);
            put_varint(out, sign.code(values[0]));
            put_varint(out, Sign::Signed.code(values[1] - values[0]));
            if code > 0 {
                let steps = values[1..].windows(2).map(|it| it[1].abs_diff(it[0]));
                pack(steps, WIDTHS[code], out);
            }
        }
        None => {
            put_header(DIRECT, direct, values.len(), out);
            pack(values.iter().map(|&it| sign.code(it)), WIDTHS[direct], out);
        }
    }
}

/// The code of the width of the steps, if `values` never turn back from the way of their first step.
/// Zero says that all steps are the same.
fn step_width_code(values: &[i64]) -> Option<usize> {
    let [first, second, _, ..] = *values else {
        return None;
    };
    let first_step: i64 = second.checked_sub(first)?;
    let (mut bits, mut is_even): (u64, bool) = (0, true);
    for pair in values[1..].windows(2) {
        let step: i64 = pair[1].checked_sub(pair[0])?;
        if step != 0 && step.signum() != first_step.signum() {
            return None;
        }
        bits |= step.unsigned_abs();
        is_even &= step == first_step;
    }
    Some(if is_even {
        0
    } else {
        width_code(bit_width(bits)).max(1)
    })
}

/// Appends the bits of `values`, the highest first, and fills up the last byte.
fn pack(values: impl Iterator<Item = u64>, width: usize, out: &mut Vec<u8>) {
    if width > 32 {
        return values.for_each(|it| out.extend_from_slice(&it.to_be_bytes()[8 - width / 8..]));
    }
    let (mut word, mut used): (u64, usize) = (0, 0);
    for value in values {
        (word, used) = (word << width | value, used + width);
        if used >= 32 {
            used -= 32;
            out.extend_from_slice(&((word >> used) as u32).to_be_bytes());
        }
    }
    out.extend_from_slice(&((word << (32 - used)) as u32).to_be_bytes()[..used.div_ceil(8)]);
}

impl Encoder for IntegerRuns {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn memory(&self) -> usize {
        self.stream.memory() + self.pending.capacity() * size_of::<i64>()
    }

    fn flush(&mut self) -> &mut Stream {
        self.emit();
        self.pending = Vec::new();
        &mut self.stream
    }

    fn put_position(&mut self, position: &mut Vec<u64>) {
        self.flush().put_position(position);
        position.push(0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::reader::integers::v2;

    fn encode(sign: Sign, values: &[i64]) -> Vec<u8> {
        let (mut runs, mut out) = (IntegerRuns::new(sign, Codec::None), Vec::new());
        runs.extend(values.iter().copied());
        runs.finish().drain(&mut out).unwrap();
        out
    }

    #[test]
    fn the_examples_of_the_specification_come_out_the_same() {
        let encode = |values: &[i64]| hex::encode(encode(Sign::Unsigned, values));
        assert_eq!(encode(&[10_000; 5]), "0a2710");
        assert_eq!(
            encode(&[23713, 43806, 57005, 48879]),
            "5e035ca1ab1edeadbeef"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_mix_of_repeats_steps_and_noise_decodes_to_itself(
            pieces in prop::collection::vec(
                (
                    prop_oneof![any::<i64>(), Just(i64::MAX - 5), Just(i64::MIN + 5), -3..3i64],
                    prop_oneof![-130..130i64, Just(0), any::<i64>()],
                    prop_oneof![Just(1), 2..4i64, 1..i64::MAX],
                    prop_oneof![1..15i64, 505..520i64],
                ),
                0..6,
            )
        ) {
            let values: Vec<i64> = pieces
                .into_iter()
                .flat_map(|(first, step, jitter, length)| {
                    (0..length).map(move |index| {
                        let even = first.wrapping_add(step.wrapping_mul(index));
                        even.wrapping_add(index * index % jitter)
                    })
                })
                .collect();
            let (bytes, mut decoded) = (encode(Sign::Signed, &values), Vec::new());
            let mut rest = bytes.as_slice();
            while !rest.is_empty() {
                v2(&mut rest, &mut decoded).unwrap();
            }
            prop_assert_eq!(decoded, values);
        }
    }
}
