//! Files that are long enough to have pages, strides and dictionaries, for readers to skip through.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::LazyLock;

use flumewasm_rows::{Codec, Row, Schema, Value};

use crate::random::Random;

/// Two pages of Parquet and four strides of ORC, and a part of one more.
pub const ROWS: usize = 42_500;

/// Their `id` counts up, while `key` and `code` are scattered, so that only a Bloom filter can say
/// where one is. The other columns cover every kind of stream.
pub static LONG: LazyLock<(Schema, Vec<Row>)> = LazyLock::new(|| {
    let own = "id int, key string, code bigint, late string, turns string, early binary, \
               never string, blank string";
    let others = "b boolean, y tinyint, f float, d double, n decimal(18,4), c char(3), a date, \
                  t timestamp, l array<smallint>, m map<varchar(5),struct<x:boolean>>";
    let mut random = Random::new(1);
    // Hive 2 reads these times right.
    (random.seconds, random.early_micros) = (0..=4_000_000_000, false);
    let cycle: Vec<Row> = random.rows(&Schema::parse(others).unwrap(), 97);
    let row = |id: usize| {
        let (key, late) = (key(id), format!("late {}", id % 300));
        let turns = if id < 20_000 { "the same" } else { &key };
        let unless = |is_null: bool, value| if is_null { Value::Null } else { value };
        let own = [
            Value::Int(id as i32),
            Value::String(&key),
            Value::BigInt(code(id)),
            unless(id < 20_003, Value::String(&late)),
            Value::String(turns),
            unless(id > 5000, Value::Binary(late.as_bytes())),
            Value::Null,
            unless(id > 15_000, Value::String("")),
        ];
        let others = cycle[id % cycle.len()].values().iter();
        own.into_iter().chain(others).collect()
    };
    let schema = Schema::parse(&format!("{own}, {others}")).unwrap();
    let schema = schema.with_bloom_filters(["key", "code"]).unwrap();
    (schema, (0..ROWS).map(row).collect())
});

/// Writes the last 900 rows as three row groups, of which no reader can read the first.
pub fn write_three_groups_and_spoil_the_first(path: &Path) {
    let (schema, rows) = &*LONG;
    let groups: Vec<Vec<Row>> = rows[ROWS - 900..].chunks(300).map(Vec::from).collect();
    crate::write(path, schema, &crate::parquet(Codec::Snappy, "UTC"), &groups);
    spoil_first_page(path);
}

/// Ids do not repeat, so a Parquet file begins with their first page and not with a dictionary.
pub fn spoil_first_page(path: &Path) {
    let file = File::options().write(true).open(path).unwrap();
    file.write_all_at(&[0xff; 1000], 4).unwrap();
}

pub fn code(id: usize) -> i64 {
    (id as i64 + 1).wrapping_mul(0x1e37_79b9_7f4a_7c15)
}

pub fn key(id: usize) -> String {
    format!("{:x}é", code(id))
}
