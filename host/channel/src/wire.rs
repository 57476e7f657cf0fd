//! The log's primitive values. Numbers are little-endian; a list, text or byte string is led by
//! its length as a `u32`; an option is led by one byte, 0 or 1.

use std::collections::BTreeMap;

use flumewasm_event::{EventSet, Malformed, Position};

pub(crate) type Decoded<T> = Result<T, Malformed>;

/// A value with a stored form.
pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);

    fn get(input: &mut &[u8]) -> Decoded<Self>;

    fn put_all(items: &[Self], out: &mut Vec<u8>) {
        items.iter().for_each(|item| item.put(out));
    }

    /// Grows with what it decodes, so that a false count cannot claim memory.
    fn get_all(count: usize, input: &mut &[u8]) -> Decoded<Vec<Self>> {
        (0..count).map(|_| Self::get(input)).collect()
    }
}

pub(crate) fn get<T: Wire>(input: &mut &[u8]) -> Decoded<T> {
    T::get(input)
}

/// Writes each of the values in turn.
macro_rules! put {
    ($out:expr; $($value:expr),+ $(,)?) => {{ $($value.put($out);)+ }};
}
pub(crate) use put;

const ENDS_EARLY: Malformed = Malformed("the record ends early");

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Wire for $number {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn get(input: &mut &[u8]) -> Decoded<Self> {
                let (bytes, rest) = input.split_first_chunk().ok_or(ENDS_EARLY)?;
                *input = rest;
                Ok(Self::from_le_bytes(*bytes))
            }

            fn put_all(items: &[Self], out: &mut Vec<u8>) {
                out.extend(items.iter().flat_map(|item| item.to_le_bytes()));
            }

            fn get_all(count: usize, input: &mut &[u8]) -> Decoded<Vec<Self>> {
                let length = count.saturating_mul(size_of::<Self>());
                let (items, _) = input.split_off(..length).ok_or(ENDS_EARLY)?.as_chunks();
                Ok(items.iter().map(|bytes| Self::from_le_bytes(*bytes)).collect())
            }
        }
    )+};
}
numbers!(u8, u32, u64, i64);

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        T::put_all(self, out);
    }

    fn get(input: &mut &[u8]) -> Decoded<Self> {
        T::get_all(u32::get(input)? as usize, input)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        out.extend_from_slice(self.as_bytes());
    }

    fn get(input: &mut &[u8]) -> Decoded<Self> {
        Self::from_utf8(get(input)?).map_err(|_| Malformed("text is not UTF-8"))
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        u8::from(self.is_some()).put(out);
        T::put_all(self.as_slice(), out);
    }

    fn get(input: &mut &[u8]) -> Decoded<Self> {
        match u8::get(input)? {
            0 => Ok(None),
            1 => get(input).map(Some),
            _ => Err(Malformed("an option is neither absent nor present")),
        }
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out; self.0, self.1);
    }

    fn get(input: &mut &[u8]) -> Decoded<Self> {
        Ok((get(input)?, get(input)?))
    }
}

/// A list of pairs.
impl<V: Wire> Wire for BTreeMap<String, V> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u32).put(out);
        for (key, value) in self {
            put!(out; key, value);
        }
    }

    fn get(input: &mut &[u8]) -> Decoded<Self> {
        get::<Vec<(String, V)>>(input).map(Self::from_iter)
    }
}

impl Wire for Position {
    fn put(&self, out: &mut Vec<u8>) {
        put!(out; self.offset, self.identity);
    }

    fn get(input: &mut &[u8]) -> Decoded<Self> {
        Ok(Self {
            offset: get(input)?,
            identity: get(input)?,
        })
    }
}

/// A byte string in the portable format for 64-bit Roaring bitmaps.
impl Wire for EventSet {
    fn put(&self, out: &mut Vec<u8>) {
        let length = self.serialized_size();
        (length as u32).put(out);
        out.reserve(length);
        self.serialize_into(out)
            .expect("writing to memory cannot fail");
    }

    fn get(input: &mut &[u8]) -> Decoded<Self> {
        let bytes: Vec<u8> = get(input)?;
        Self::deserialize_from(bytes.as_slice())
            .map_err(|_| Malformed("a set of numbers is invalid"))
    }
}
