//! The inserts of a transactional table: each row within a key, and an index of those keys.

use std::io;

use flumewasm_rows::{Column, Type};

use crate::proto::{StripeInformation, UserMetadataItem};

/// The id of the column `originalTransaction`.
pub(crate) const WRITE_ID_COLUMN: usize = 2;

const INSERT: i64 = 0;

/// Hive 3 has twelve bits for a bucket's number.
const MAX_BUCKETS: u32 = 1 << 12;

/// Which insert a file is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Acid {
    pub layout: AcidLayout,
    /// The number in the delta's name: the write id, or on Hive 2 the transaction id.
    pub write_id: i64,
    /// The number in the file's name.
    pub bucket: u32,
}

/// How a transactional table's files are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcidLayout {
    Hive2,
    /// Hive 3 and later.
    Hive3,
}

impl Acid {
    /// The file's columns, the last of which holds the table's.
    pub(crate) fn wrap_columns(self, columns: Vec<Column>) -> io::Result<Vec<Column>> {
        if self.layout == AcidLayout::Hive3 && self.bucket >= MAX_BUCKETS {
            let message = format!("a transactional table has at most {MAX_BUCKETS} buckets");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let wrapped = [
            ("operation", Type::Int),
            ("originalTransaction", Type::BigInt),
            ("bucket", Type::Int),
            ("rowId", Type::BigInt),
            ("currentTransaction", Type::BigInt),
            ("row", Type::Struct(columns)),
        ];
        Ok(wrapped.map(|(name, kind)| Column::new(name, kind)).into())
    }

    /// The values of the columns before the last.
    pub(crate) fn key(self, row_id: u64) -> [i64; 5] {
        let (bucket, row_id) = (self.bucket_field().into(), row_id.cast_signed());
        [INSERT, self.write_id, bucket, row_id, self.write_id]
    }

    /// The footer's user metadata: the last key of each stripe, and the number of inserts.
    pub(crate) fn metadata(self, stripes: &[StripeInformation]) -> Vec<UserMetadataItem> {
        let (mut rows, mut key_index) = (0, String::new());
        for stripe in stripes {
            rows += stripe.number_of_rows;
            key_index += &format!("{},{},{};", self.write_id, self.bucket_field(), rows - 1);
        }
        let item = |name: &str, value: String| UserMetadataItem {
            name: name.into(),
            value: value.into(),
        };
        let mut metadata = vec![
            item("hive.acid.key.index", key_index),
            item("hive.acid.stats", format!("{rows},0,0")),
        ];
        if self.layout == AcidLayout::Hive3 {
            metadata.push(item("hive.acid.version", "2".into()));
        }
        metadata
    }

    /// The value of the `bucket` column.
    fn bucket_field(self) -> i32 {
        match self.layout {
            AcidLayout::Hive2 => self.bucket.cast_signed(),
            AcidLayout::Hive3 => 1 << 29 | self.bucket.cast_signed() << 16,
        }
    }
}
