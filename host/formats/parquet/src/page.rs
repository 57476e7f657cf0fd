//! The plain values of one column that wait to become a page.

use flumewasm_columns::put_prefixed;
use flumewasm_rows::Value;
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;

/// Where in its row a value lies. Types nest too little for a level to pass a byte.
#[derive(Clone, Copy, Default)]
pub(crate) struct Levels {
    pub definition: u8,
    pub repetition: u8,
    /// How many arrays and maps lie around it.
    pub lists: u8,
}

/// The values of a column that is not nested, and their levels.
pub(crate) struct PlainPage {
    physical: Physical,
    /// The bytes of each value, unless they have their lengths before them.
    pub width: Option<usize>,
    max_definition: u8,
    is_repeated: bool,
    /// It lacks the last `defined` until [`settle`](Self::settle), since most columns are never NULL.
    pub definitions: Vec<u8>,
    defined: usize,
    /// Empty outside arrays and maps.
    pub repetitions: Vec<u8>,
    /// The values that are not NULL, as Parquet's plain encoding has them but a byte per boolean,
    /// and seconds and nanoseconds for an `INT96`.
    pub values: Vec<u8>,
}

impl PlainPage {
    pub fn new(column: &ColumnDescriptor) -> Self {
        Self {
            physical: column.physical_type(),
            width: match column.physical_type() {
                Physical::BOOLEAN => Some(1),
                Physical::INT32 | Physical::FLOAT => Some(4),
                Physical::INT64 | Physical::DOUBLE => Some(8),
                Physical::INT96 => Some(12),
                Physical::FIXED_LEN_BYTE_ARRAY => Some(column.type_length() as usize),
                Physical::BYTE_ARRAY => None,
            },
            max_definition: column.max_def_level() as u8,
            is_repeated: column.max_rep_level() > 0,
            definitions: Vec::new(),
            defined: 0,
            repetitions: Vec::new(),
            values: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>, at: Levels) {
        if self.is_repeated {
            self.repetitions.push(at.repetition);
        }
        let out: &mut Vec<u8> = &mut self.values;
        match value {
            Value::Null | Value::Nested(_) => {
                self.settle();
                return self.definitions.push(at.definition);
            }
            Value::String(text) | Value::Varchar(text) => put_prefixed(out, text.as_bytes()),
            Value::Binary(bytes) if self.width.is_none() => put_prefixed(out, bytes),
            Value::Binary(bytes) => out.extend_from_slice(bytes),
            Value::Uuid(bytes) => out.extend_from_slice(&bytes),
            Value::Boolean(truth) => out.push(truth.into()),
            Value::TinyInt(number) => out.extend_from_slice(&i32::from(number).to_le_bytes()),
            Value::SmallInt(number) => out.extend_from_slice(&i32::from(number).to_le_bytes()),
            Value::Int(number) | Value::Date(number) => {
                out.extend_from_slice(&number.to_le_bytes())
            }
            Value::BigInt(number) | Value::Time(number) => {
                out.extend_from_slice(&number.to_le_bytes());
            }
            Value::Float(number) => out.extend_from_slice(&number.to_le_bytes()),
            Value::Double(number) => out.extend_from_slice(&number.to_le_bytes()),
            Value::Decimal(number) => {
                let width: usize = self.width.unwrap_or(16);
                if self.physical == Physical::FIXED_LEN_BYTE_ARRAY {
                    out.extend_from_slice(&number.unscaled.to_be_bytes()[16 - width..]);
                } else {
                    out.extend_from_slice(&number.unscaled.to_le_bytes()[..width]);
                }
            }
            Value::Timestamp(time) | Value::Instant(time) => {
                if self.physical == Physical::INT96 {
                    out.extend_from_slice(&time.seconds.to_le_bytes());
                    out.extend_from_slice(&time.nanos.to_le_bytes());
                } else {
                    out.extend_from_slice(&time.micros().to_le_bytes());
                }
            }
        }
        self.defined += 1;
    }

    /// Brings `definitions` up to date.
    #[inline]
    pub fn settle(&mut self) {
        if self.defined > 0 {
            let length: usize = self.definitions.len() + std::mem::take(&mut self.defined);
            self.definitions.resize(length, self.max_definition);
        }
    }

    /// Takes the values, and leaves room for about as many.
    pub fn take(&mut self) -> Self {
        let take = |buffer: &mut Vec<u8>| {
            let room = Vec::with_capacity(buffer.len() + buffer.len() / 16);
            std::mem::replace(buffer, room)
        };
        Self {
            definitions: take(&mut self.definitions),
            repetitions: take(&mut self.repetitions),
            values: take(&mut self.values),
            defined: std::mem::take(&mut self.defined),
            ..*self
        }
    }

    /// Takes the values, and leaves no memory in use.
    pub fn take_last(&mut self) -> Self {
        let [definitions, repetitions, values] = self.buffers().map(std::mem::take);
        Self {
            definitions,
            repetitions,
            values,
            defined: std::mem::take(&mut self.defined),
            ..*self
        }
    }

    pub fn nulls(&self) -> usize {
        // A count in bytes is made in vectors.
        let nulls = |levels: &[u8]| {
            levels
                .iter()
                .map(|&it| u8::from(it < self.max_definition))
                .sum::<u8>()
        };
        self.definitions
            .chunks(128)
            .map(nulls)
            .map(usize::from)
            .sum()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.values.len() + self.definitions.len() + self.defined + self.repetitions.len()
    }

    pub fn memory(&self) -> usize {
        self.values.capacity() + self.definitions.capacity() + self.repetitions.capacity()
    }

    pub fn buffers(&mut self) -> [&mut Vec<u8>; 3] {
        [
            &mut self.definitions,
            &mut self.repetitions,
            &mut self.values,
        ]
    }
}
