//! Parquet's mix of runs and bit packing, for levels and for the ids of a dictionary.

use flumewasm_columns::put_varint;

/// The most values that Java's writer packs behind one header.
const MAX_PACKED: usize = 63 * 8;

/// Appends `values`, each of which fits in `width` bits.
pub(crate) fn encode<T: Copy + Eq + Into<u32>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    // Values are packed in eights, so a run can begin only after a multiple of that.
    let (mut written, mut at): (usize, usize) = (0, 0);
    while let Some(&first) = values.get(at) {
        // One branch on all eight is easier to foresee than one on each.
        let is_run = |eight: &[T; 8]| eight.iter().fold(true, |all, &it| all & (it == first));
        let eights = values[at..].as_chunks().0.iter();
        let mut run: usize = 8 * eights.take_while(|eight| is_run(eight)).count();
        if run > 0 {
            run += (values[at + run..].iter())
                .take_while(|&&it| it == first)
                .count();
        }
        if run * width < 32 {
            at += 8;
            continue;
        }
        put_packed(&values[written..at], width, out);
        put_varint(out, (run as u64) << 1);
        out.extend_from_slice(&first.into().to_le_bytes()[..width.div_ceil(8)]);
        at += run;
        written = at;
    }
    put_packed(&values[written..], width, out);
}

fn put_packed<T: Copy + Into<u32>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    for values in values.chunks(MAX_PACKED) {
        let groups: usize = values.len().div_ceil(8);
        put_varint(out, (groups as u64) << 1 | 1);
        let end: usize = out.len() + groups * width;
        pack(values, width, out);
        out.resize(end, 0);
    }
}

/// Appends the bits of `values`, the lowest first, and fills up the last byte.
pub(crate) fn pack<T: Copy + Into<u32>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let (mut word, mut used): (u64, usize) = (0, 0);
    for &value in values {
        word |= u64::from(value.into()) << used;
        used += width;
        if used >= 32 {
            out.extend_from_slice(&(word as u32).to_le_bytes());
            (word, used) = (word >> 32, used - 32);
        }
    }
    out.extend_from_slice(&word.to_le_bytes()[..used.div_ceil(8)]);
}
