//! Hive skips by our indexes and Bloom filters, and finds every row that a filter wants.

use std::ops::Range;
use std::path::Path;

use flumewasm_encoding::TableFormat;
use flumewasm_rows::{Codec, Type, Value};

use super::{Hive, show};
use crate::skipping::{
    LONG, ROWS, code, key, spoil_first_page, write_three_groups_and_spoil_the_first,
};
use crate::{parquet, write, write_spilling};

/// Checks that the file's reader hands Hive exactly `rows` for `filter`.
fn finds(hive: &mut Hive, format: &str, path: &Path, filter: &str, rows: Range<usize>) {
    let (schema, all) = &*LONG;
    let command = format!("read\t{format}\t{}", path.display());
    let found = hive.ask(&command, schema, &[("filter", filter)]);
    assert_eq!(found.len(), rows.len(), "{filter} in {format}");
    let kind = Type::Struct(schema.columns().to_vec());
    for (found, row) in found.iter().zip(&all[rows]) {
        assert_eq!(*found, show(&kind, Value::Nested(row.values())), "{filter}");
    }
}

/// ORC's reader drops no single rows, so what it gives is the strides that it did not skip.
pub fn orc_is_read_only_in_the_strides_that_match(hive: &mut Hive) {
    let ((schema, rows), path) = (&*LONG, hive.dir.path().join("long.orc"));
    write(
        &path,
        schema,
        &TableFormat::Orc(Codec::None),
        std::slice::from_ref(rows),
    );
    finds(hive, "orc", &path, "id > 40100", 40_000..ROWS);
    let filter = format!("key = {}", key(12_345));
    finds(hive, "orc", &path, &filter, 10_000..20_000);

    write_spilling(&path, schema, &TableFormat::Orc(Codec::Zlib), rows);
    let filter = format!("code = {}", code(23_456));
    finds(hive, "orc", &path, &filter, 20_000..30_000);
    let filter = format!("key = {}", key(42_000));
    finds(hive, "orc", &path, &filter, 40_000..ROWS);
    finds(hive, "orc", &path, "code = 1", 0..0);
}

/// Parquet's reader drops single rows too, so data is shown to be skipped by destroying it.
pub fn parquet_is_read_only_in_the_row_groups_that_match(hive: &mut Hive) {
    let path = hive.dir.path().join("groups.parquet");
    write_three_groups_and_spoil_the_first(&path);
    let filter = format!("id > {}", ROWS - 302);
    finds(hive, "parquet", &path, &filter, ROWS - 301..ROWS);
}

pub fn parquet_is_read_only_in_the_pages_that_match(hive: &mut Hive, has_page_indexes: bool) {
    let ((schema, rows), path) = (&*LONG, hive.dir.path().join("long.parquet"));
    write_spilling(&path, schema, &parquet(Codec::Snappy, "UTC"), rows);
    if has_page_indexes {
        spoil_first_page(&path);
    }
    finds(hive, "parquet", &path, "id > 39000", 39_001..ROWS);
}
