//! One column's streams for the current stripe.

use std::{io, iter};

use flumewasm_columns::ColumnEncoder;
use flumewasm_rows::{Codec, Type};
use prost::Message;

use crate::bloom::BloomFilters;
use crate::dictionary::Texts;
use crate::plain::PlainColumn;
use crate::proto;
use crate::runs::{Bits, ByteRuns, IntegerRuns, Sign};
use crate::statistics::Statistics;
use crate::stream::{Encoder, Stream, StreamWriter};

/// ORC counts seconds from 2015-01-01 00:00:00.
const EPOCH_SECONDS: i64 = 1_420_070_400;

/// Some values of one stride.
pub(crate) struct ColumnBatch {
    pub plain: PlainColumn,
    pub begins_stride: bool,
    pub ends_stripe: bool,
}

pub(crate) struct ColumnWriter {
    kind: Type,
    codec: Codec,
    /// It is left out of a stripe that has no NULL.
    present: Bits,
    booleans: Bits,
    tiny_integers: ByteRuns,
    /// Integers, seconds, or the ids of a dictionary.
    integers: IntegerRuns,
    bytes: Stream,
    /// Lengths, scales or nanoseconds.
    extras: IntegerRuns,
    text: TextState,
    bloom_filters: Option<Box<BloomFilters>>,
    /// One for each stride of the stripe, the open one included.
    index: Vec<IndexEntry>,
    stride: Statistics,
    stripe: Statistics,
    file: Statistics,
}

enum TextState {
    /// Values go straight to their streams, as those of every other type do.
    Direct,
    Waiting(Box<Texts>),
    /// The streams hold a dictionary of this many values, and the stripe is about to be written.
    Dictionary(usize),
}

impl TextState {
    fn new(kind: &Type) -> Self {
        if kind.is_text() {
            Self::Waiting(Box::default())
        } else {
            Self::Direct
        }
    }
}

/// Where a stride begins, and what it holds.
#[derive(Default)]
struct IndexEntry {
    /// The values that are not NULL in the stripe before it.
    values_before: u64,
    present_position: Vec<u64>,
    data_position: Vec<u64>,
    /// Encoded, which takes far less memory.
    statistics: Vec<u8>,
}

/// Adds the writers for a column of type `kind` to `columns`.
pub(crate) fn add_writers(kind: &Type, codec: Codec, columns: &mut Vec<ColumnWriter>) {
    let (integers, extras) = match kind {
        Type::Decimal { .. } => (Sign::Signed, Sign::Signed),
        _ if kind.is_text() => (Sign::Unsigned, Sign::Unsigned),
        _ => (Sign::Signed, Sign::Unsigned),
    };
    columns.push(ColumnWriter {
        kind: kind.clone(),
        codec,
        present: Bits::new(codec),
        booleans: Bits::new(codec),
        tiny_integers: ByteRuns::new(codec),
        integers: IntegerRuns::new(integers, codec),
        bytes: Stream::new(codec),
        extras: IntegerRuns::new(extras, codec),
        text: TextState::new(kind),
        bloom_filters: None,
        index: Vec::new(),
        stride: Statistics::default(),
        stripe: Statistics::default(),
        file: Statistics::default(),
    });
    for child in kind.children() {
        add_writers(child, codec, columns);
    }
}

impl ColumnEncoder for ColumnWriter {
    type Batch = ColumnBatch;

    fn encode(&mut self, batch: ColumnBatch) {
        if batch.begins_stride {
            self.begin_stride();
        }
        self.add(batch.plain);
        if batch.ends_stripe {
            self.end_stride();
            self.encode_texts();
        }
    }
}

/// Two or more trailing zeros are dropped, and counted, less one, in the low three bits.
fn code_nanos(nanos: u32) -> i64 {
    // Those of whole milliseconds are dropped at once.
    let (mut digits, mut zeros): (u32, u32) = match nanos {
        0 => return 0,
        _ if nanos.is_multiple_of(1_000_000) => (nanos / 1_000_000, 5),
        _ if nanos.is_multiple_of(100) => (nanos / 100, 1),
        _ => return i64::from(nanos) << 3,
    };
    while digits.is_multiple_of(10) {
        (digits, zeros) = (digits / 10, zeros + 1);
    }
    i64::from(digits) << 3 | i64::from(zeros)
}

impl ColumnWriter {
    pub fn add_bloom_filters(&mut self) {
        self.bloom_filters = Some(Box::new(BloomFilters::new(self.codec)));
    }

    fn add(&mut self, mut plain: PlainColumn) {
        let present: &[bool] = plain.present();
        let values: usize = present.iter().map(|&it| usize::from(it)).sum();
        self.stride.values += values as u64;
        self.stride.has_null |= values < present.len();
        self.present.extend(present);
        let numbers = plain.numbers.iter().copied();
        let pairs = plain.numbers.as_chunks::<2>().0.iter().copied();
        match self.kind {
            Type::Boolean => {
                (self.booleans).extend(&Vec::from_iter(numbers.clone().map(|it| it != 0)));
                self.stride.add(numbers.sum::<i64>().into());
            }
            Type::TinyInt => {
                numbers.for_each(|number| self.tiny_integers.push(number as u8));
                self.note_integers(&plain.numbers);
            }
            Type::SmallInt | Type::Int | Type::BigInt | Type::Date | Type::Time => {
                self.integers.extend(numbers);
                self.note_integers(&plain.numbers);
            }
            Type::Float => {
                let floats = numbers.map(|bits| f32::from_bits(bits as u32));
                let bytes = Vec::from_iter(floats.clone().map(f32::to_le_bytes));
                self.bytes.extend(bytes.as_flattened());
                self.stride.floats(floats.map(f64::from));
            }
            Type::Double => {
                let bytes = Vec::from_iter(numbers.clone().map(i64::to_le_bytes));
                self.bytes.extend(bytes.as_flattened());
                (self.stride).floats(numbers.map(|bits| f64::from_bits(bits.cast_unsigned())));
            }
            Type::Decimal { scale, .. } => {
                for [high, low] in pairs {
                    let unscaled = i128::from(high) << 64 | i128::from(low.cast_unsigned());
                    self.bytes.signed_varint(unscaled);
                    self.stride.number(unscaled);
                }
                self.extras.extend(iter::repeat_n(scale.into(), values));
            }
            Type::Timestamp | Type::Instant => {
                let millis = pairs
                    .clone()
                    .map(|[seconds, nanos]| seconds * 1000 + nanos / 1_000_000);
                // Readers expect Java's division, which rounds toward zero before 1970.
                (self.integers).extend(millis.clone().map(|it| it / 1000 - EPOCH_SECONDS));
                (self.extras).extend(pairs.map(|[_, nanos]| code_nanos(nanos as u32)));
                self.stride.integers(millis);
            }
            Type::String | Type::Varchar(_) | Type::Char(_) => self.add_texts(&plain),
            Type::Binary | Type::Uuid | Type::Fixed(_) => {
                self.stride.add(plain.bytes.len() as i128);
                self.add_direct(&plain);
            }
            Type::Array(_) => self.extras.extend(numbers),
            Type::Map(..) => self.extras.extend(numbers.map(|length| length / 2)),
            Type::Struct(_) => {}
        }
    }

    fn note_integers(&mut self, numbers: &[i64]) {
        self.stride.integers(numbers.iter().copied());
        if let Some(filters) = &mut self.bloom_filters {
            numbers
                .iter()
                .for_each(|&number| filters.add_integer(number));
        }
    }

    fn add_direct(&mut self, plain: &PlainColumn) {
        self.bytes.extend(&plain.bytes);
        self.extras.extend(plain.numbers.iter().copied());
    }

    fn add_texts(&mut self, plain: &PlainColumn) {
        self.stride.add(plain.bytes.len() as i128);
        let mut note = |text: &[u8]| {
            self.stride.bounds.add_bytes(text);
            if let Some(filters) = &mut self.bloom_filters {
                filters.add_text(text);
            }
        };
        if let TextState::Waiting(texts) = &mut self.text {
            texts.add(plain, note);
            if texts.fails_trial() {
                self.encode_texts();
            }
        } else {
            plain.places().for_each(|place| note(&plain.bytes[place]));
            self.add_direct(plain);
        }
    }

    #[inline]
    fn put_direct(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        self.extras.extend([bytes.len() as i64].into_iter());
    }

    /// Moves the text that waits into the streams, by a dictionary if that pays.
    #[cold]
    fn encode_texts(&mut self) {
        let TextState::Waiting(texts) = std::mem::replace(&mut self.text, TextState::Direct) else {
            return;
        };
        let distinct: Vec<&[u8]> = texts.distinct();
        if !texts.pays() {
            return self.replay(&texts, |column, ids| {
                (ids.iter()).for_each(|&id| column.put_direct(distinct[id as usize]));
            });
        }
        let mut sorted: Vec<usize> = (0..distinct.len()).collect();
        sorted.sort_unstable_by_key(|&id| distinct[id]);
        let mut ranks: Vec<u32> = vec![0; distinct.len()];
        for (rank, id) in (0..).zip(sorted) {
            ranks[id] = rank;
            self.put_direct(distinct[id]);
        }
        self.text = TextState::Dictionary(distinct.len());
        self.replay(&texts, |column, ids| {
            let ranks = ids.iter().map(|&id| ranks[id as usize].into());
            column.integers.extend(ranks);
        });
    }

    /// Shows `put` the ids of `texts` a stride at a time, and notes where each stride then begins.
    fn replay(&mut self, texts: &Texts, put: impl Fn(&mut Self, &[u32])) {
        let (mut reader, mut ids) = (texts.ids(), Vec::new());
        for stride in 0..self.index.len() {
            self.index[stride].data_position = self.data_position();
            let end = self.index.get(stride + 1).map(|next| next.values_before);
            let count = end.unwrap_or(texts.count()) - self.index[stride].values_before;
            ids.clear();
            reader.read(count as usize, &mut ids);
            put(self, &ids);
        }
    }

    /// The streams that a stride has a position in, in the order of those positions.
    fn data_streams(&mut self) -> Vec<(u32, &mut dyn Encoder)> {
        use proto::{STREAM_DATA as DATA, STREAM_LENGTH as LENGTH, STREAM_SECONDARY as SECONDARY};
        let extras: &mut dyn Encoder = &mut self.extras;
        match self.kind {
            Type::Boolean => vec![(DATA, &mut self.booleans)],
            Type::TinyInt => vec![(DATA, &mut self.tiny_integers)],
            Type::SmallInt | Type::Int | Type::BigInt | Type::Date | Type::Time => {
                vec![(DATA, &mut self.integers)]
            }
            Type::Float | Type::Double => vec![(DATA, &mut self.bytes)],
            Type::Decimal { .. } => vec![(DATA, &mut self.bytes), (SECONDARY, extras)],
            _ if matches!(self.text, TextState::Dictionary(_)) => vec![(DATA, &mut self.integers)],
            Type::String
            | Type::Varchar(_)
            | Type::Char(_)
            | Type::Binary
            | Type::Uuid
            | Type::Fixed(_) => {
                vec![(DATA, &mut self.bytes), (LENGTH, extras)]
            }
            Type::Timestamp | Type::Instant => {
                vec![(DATA, &mut self.integers), (SECONDARY, extras)]
            }
            Type::Array(_) | Type::Map(..) => vec![(LENGTH, extras)],
            Type::Struct(_) => Vec::new(),
        }
    }

    fn data_position(&mut self) -> Vec<u64> {
        let mut position: Vec<u64> = Vec::new();
        for (_, stream) in self.data_streams() {
            stream.put_position(&mut position);
        }
        position
    }

    /// Ends the open stride, if there is one, and begins the next.
    fn begin_stride(&mut self) {
        self.end_stride();
        let mut entry = IndexEntry {
            values_before: self.stripe.values,
            data_position: self.data_position(),
            ..IndexEntry::default()
        };
        self.present.put_position(&mut entry.present_position);
        self.index.push(entry);
        if let TextState::Waiting(texts) = &mut self.text {
            texts.begin_stride();
        }
    }

    fn end_stride(&mut self) {
        let Some(entry) = self.index.last_mut() else {
            return;
        };
        let stride: Statistics = std::mem::take(&mut self.stride);
        entry.statistics = stride.describe(&self.kind).encode_to_vec();
        self.stripe.merge(&stride);
        if let Some(filters) = &mut self.bloom_filters {
            filters.end_stride();
        }
    }

    /// Writes the index streams of a stripe that a batch has ended.
    pub fn write_index(&mut self, id: u32, out: &mut StreamWriter<'_>) -> io::Result<()> {
        let entries = std::mem::take(&mut self.index).into_iter().map(|entry| {
            let present = entry.present_position.into_iter();
            let present = present.filter(|_| self.stripe.has_null);
            proto::RowIndexEntry {
                positions: present.chain(entry.data_position).collect(),
                statistics: entry.statistics,
            }
        });
        let entries: Vec<proto::RowIndexEntry> = entries.collect();
        let mut index = Stream::new(self.codec);
        index.extend(&proto::RowIndex { entries }.encode_to_vec());
        out.write(id, proto::STREAM_ROW_INDEX, &mut index)?;
        match &mut self.bloom_filters {
            Some(filters) => out.write(id, proto::STREAM_BLOOM_FILTER, &mut filters.stream),
            None => Ok(()),
        }
    }

    /// Follows [`write_index`](Self::write_index) with the stripe's other streams, frees their
    /// memory, and says how they are encoded and what they hold.
    pub fn write_data(
        &mut self,
        id: u32,
        out: &mut StreamWriter<'_>,
    ) -> io::Result<(proto::ColumnEncoding, proto::ColumnStatistics)> {
        let stripe: Statistics = std::mem::take(&mut self.stripe);
        self.file.merge(&stripe);
        let mut present: Bits = std::mem::replace(&mut self.present, Bits::new(self.codec));
        if stripe.has_null {
            out.write(id, proto::STREAM_PRESENT, &mut present)?;
        }
        for (kind, stream) in self.data_streams() {
            out.write(id, kind, stream)?;
        }
        let text = std::mem::replace(&mut self.text, TextState::new(&self.kind));
        let (kind, dictionary_size) = match (text, &self.kind) {
            (TextState::Dictionary(size), _) => {
                out.write(id, proto::STREAM_LENGTH, &mut self.extras)?;
                out.write(id, proto::STREAM_DICTIONARY_DATA, &mut self.bytes)?;
                (proto::ENCODING_DICTIONARY_V2, Some(size as u32))
            }
            (_, Type::Boolean | Type::TinyInt | Type::Float | Type::Double | Type::Struct(_)) => {
                (proto::ENCODING_DIRECT, None)
            }
            _ => (proto::ENCODING_DIRECT_V2, None),
        };
        let encoding = proto::ColumnEncoding {
            kind,
            dictionary_size,
        };
        Ok((encoding, stripe.describe(&self.kind)))
    }

    pub fn file_statistics(&self) -> proto::ColumnStatistics {
        self.file.describe(&self.kind)
    }

    fn encoders(&self) -> [&dyn Encoder; 6] {
        [
            &self.present,
            &self.booleans,
            &self.tiny_integers,
            &self.integers,
            &self.bytes,
            &self.extras,
        ]
    }

    pub fn memory(&self) -> usize {
        let streams: usize = self.encoders().iter().map(|it| it.memory()).sum();
        let filters: usize = self.bloom_filters.as_ref().map_or(0, |it| it.memory());
        match &self.text {
            TextState::Waiting(texts) => streams + filters + texts.memory(),
            _ => streams + filters,
        }
    }

    /// About what the open stripe will take in the file, but for its dictionary.
    pub fn size(&self) -> usize {
        let streams: usize = self.encoders().iter().map(|it| it.stream().size()).sum();
        let filters: usize = self.bloom_filters.as_ref().map_or(0, |it| it.stream.size());
        match &self.text {
            TextState::Waiting(texts) => streams + filters + texts.size(),
            _ => streams + filters,
        }
    }

    /// About what its dictionary will take there.
    pub fn dictionary_size(&self) -> usize {
        match &self.text {
            TextState::Waiting(texts) => texts.dictionary_size(self.codec),
            _ => 0,
        }
    }

    /// The memory that [`visit_buffers`](Self::visit_buffers) does not show.
    pub fn retained_bytes(&self) -> usize {
        let entry = |it: &IndexEntry| 2 * size_of::<IndexEntry>() + it.statistics.capacity();
        let bounds = [&self.stride, &self.stripe, &self.file].map(|it| it.bounds.memory());
        let texts: usize = usize::from(self.kind.is_text()) * size_of::<Texts>();
        size_of::<Self>() + texts + self.index.iter().map(entry).chain(bounds).sum::<usize>()
    }

    pub fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut Vec<u8>)) {
        let encoders: [&mut dyn Encoder; 6] = [
            &mut self.present,
            &mut self.booleans,
            &mut self.tiny_integers,
            &mut self.integers,
            &mut self.bytes,
            &mut self.extras,
        ];
        for encoder in encoders {
            encoder.flush().visit_buffers(visit);
        }
        if let TextState::Waiting(texts) = &mut self.text {
            texts.visit_buffers(visit);
        }
        if let Some(filters) = &mut self.bloom_filters {
            filters.visit_buffers(visit);
        }
    }
}
