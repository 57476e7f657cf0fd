//! Lines such as `{page=home, date=2024年01月03日 10时15分42秒}`: a Java map, printed.

/// How the clickstream's `date` is written.
pub const DATE_FORMAT: &str = "yyyy年MM月dd日 HH时mm分ss秒";

/// What follows the first whole word `date=`, in any letter case, up to a `,` or `}`.
#[inline]
pub fn date(line: &[u8]) -> Option<&[u8]> {
    let is_date = |&equals: &usize| match line[..equals].split_last_chunk::<4>() {
        Some((before, &word)) => {
            u32::from_le_bytes(word) | 0x2020_2020 == u32::from_le_bytes(*b"date")
                && !matches!(before.last(), Some(&b) if b.is_ascii_alphanumeric() || b == b'_')
        }
        None => false,
    };
    let value = &line[memchr::memchr_iter(b'=', line).find(is_date)? + 1..];
    Some(&value[..memchr::memchr2(b',', b'}', value).unwrap_or(value.len())])
}

/// Shows `visit` each key and value, trimmed, or gives `None` if the line has another form.
///
/// Java quotes nothing, so a comma ends a value only where `key=` follows it.
// Inlined in WebAssembly, its loops would have their values on the stack.
#[cfg_attr(target_family = "wasm", inline(never))]
pub fn pairs<'a>(line: &'a [u8], mut visit: impl FnMut(&'a [u8], &'a [u8])) -> Option<()> {
    let inside = crate::trimmed(line).strip_prefix(b"{")?;
    let (mut key, mut rest) = split_key(inside.strip_suffix(b"}")?)?;
    let mut searched = 0;
    while let Some(distance) = memchr::memchr(b',', &rest[searched..]) {
        let comma = searched + distance;
        searched = comma + 1;
        if let Some(next) = split_key(&rest[searched..]) {
            visit(key, rest[..comma].trim_ascii());
            ((key, rest), searched) = (next, 0);
        }
    }
    visit(key, rest.trim_ascii());
    Some(())
}

/// The key that `text` begins with, and what follows its `=`.
#[inline]
fn split_key(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.trim_ascii_start();
    let length = text.iter().position(|&byte| !is_in_key(byte))?;
    let (key, rest) = text.split_at(length);
    let value = rest.trim_ascii_start().strip_prefix(b"=")?;
    (length > 0).then_some((key, value))
}

/// Whether a key may hold this byte.
#[inline]
pub fn is_in_key(byte: u8) -> bool {
    const IN_KEY: [bool; 256] = {
        let (mut table, mut index) = ([true; 256], 0);
        while index < 128 {
            let byte = index as u8;
            table[index] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.' | b'@');
            index += 1;
        }
        table
    };
    IN_KEY[usize::from(byte)]
}
