//! Writing delimited rows whose columns never shift.

use flumewasm_sdk::{Body, Refusal, Settings};

/// The `separator` setting.
pub struct Separator {
    bytes: Vec<u8>,
    /// Bytes that may begin something to replace: tab, line feed, carriage return, the separator.
    suspects: [bool; 256],
}

impl Separator {
    /// Flume trims a property's value, so a tab may also be written as the two characters `\t`.
    pub fn configure(settings: &Settings, default: &str) -> Result<Self, Refusal> {
        let text = settings.get("separator").unwrap_or(default);
        let bytes = text.replace("\\t", "\t").into_bytes();
        if bytes.iter().all(|&byte| byte == b' ') || text.contains(['\n', '\r']) {
            let problem = "must be more than spaces, and hold no line break; write \\t for a tab";
            return Err(Refusal::new("separator", problem));
        }
        let mut suspects = [false; 256];
        for byte in [b'\t', b'\n', b'\r', bytes[0]] {
            suspects[usize::from(byte)] = true;
        }
        Ok(Self { bytes, suspects })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Whether it is a control character, which compact JSON never holds.
    #[inline]
    pub fn is_control(&self) -> bool {
        matches!(self.bytes[..], [..0x20])
    }

    /// Writes a field, with a space for each tab, line break and separator in it.
    #[cfg_attr(target_family = "wasm", inline(never))]
    pub fn push_field(&self, row: &mut Body, field: &[u8]) {
        if self.is_clean(field) {
            row.push(field);
        } else {
            self.push_blanked(row, field);
        }
    }

    /// A quick test that passes most fields, eight bytes at a time.
    #[inline]
    fn is_clean(&self, field: &[u8]) -> bool {
        const EACH: u64 = u64::from_le_bytes([1; 8]);
        let Some(last) = field.last_chunk::<8>() else {
            return !field.iter().any(|&byte| self.suspects[usize::from(byte)]);
        };
        let below = |word: u64, limit: u64| word.wrapping_sub(EACH * limit) & !word & (EACH * 0x80);
        let first = EACH * u64::from(self.bytes[0]);
        let suspect = |word: &[u8; 8]| {
            let word = u64::from_le_bytes(*word);
            below(word, u64::from(b'\r') + 1) | below(word ^ first, 1) != 0
        };
        !suspect(last) && !field.as_chunks().0.iter().any(suspect)
    }

    fn push_blanked(&self, row: &mut Body, field: &[u8]) {
        let (mut written, mut at) = (0, 0);
        let suspect = |&byte: &u8| self.suspects[usize::from(byte)];
        while let Some(distance) = field[at..].iter().position(suspect) {
            at += distance;
            let length = match &field[at..] {
                rest if rest.starts_with(&self.bytes) => self.bytes.len(),
                [b'\r', b'\n', ..] => 2,
                [b'\t' | b'\n' | b'\r', ..] => 1,
                // The field's end and the separator after it would spell the separator early.
                rest if rest
                    .iter()
                    .chain(&self.bytes)
                    .zip(&self.bytes)
                    .all(|(a, b)| a == b) =>
                {
                    1
                }
                _ => 0,
            };
            if length > 0 {
                row.push(&field[written..at]).push(" ");
                written = at + length;
            }
            at += length.max(1);
        }
        row.push(&field[written..]);
    }
}
