//! Parquet files, in the physical forms that Hive itself writes or that Iceberg demands.
//!
//! - Rows wait as plain values until they make a page of each column. Other threads then encode and
//!   compress those pages while more rows come, so a row group is held compressed.
//! - Pages are of version 1, and plain or in a dictionary, which is what every reader knows.
//! - Every column has an offset index, and a column index wherever its bounds can be trusted.
//!
//! The `parquet` crate writes only the page headers and the footer.

mod chunk;
mod footer;
mod hybrid;
mod int96;
mod page;
mod schema;
mod shred;
mod statistics;
mod writer;

pub use writer::{Dialect, ParquetWriter, check};
