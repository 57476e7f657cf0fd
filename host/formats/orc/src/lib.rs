//! ORC files: a writer, and a reader of one column of transactional files.
//!
//! - Files are format 0.12, in the subset that every Hive from 2.1 on reads. Each has statistics for
//!   the file, for every stripe, and in its row indexes for every *stride* of 10,000 rows.
//! - Text has a dictionary in the stripes where it repeats. Bloom filters are made on request.
//! - Rows wait as plain values until they make a batch. Other threads then encode its columns while
//!   more rows come, so a stripe is held compressed but for its dictionaries.
//! - Dates and timestamps are proleptic Gregorian and belong to no time zone, as in Hive.
//!
//! It writes no unions.

mod acid;
mod bloom;
mod column;
mod compression;
mod dictionary;
mod plain;
mod proto;
mod reader;
mod runs;
mod statistics;
mod stream;
mod types;
mod writer;

pub use acid::{Acid, AcidLayout};
pub use reader::{ReadError, has_write_id};
pub use writer::{OrcWriter, check};
