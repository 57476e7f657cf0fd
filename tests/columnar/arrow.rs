//! pyarrow reads our ORC and Parquet, and finds the types, values and statistics that went in.

use std::path::Path;

use flumewasm_encoding::{Acid, AcidLayout, TableFormat};
use flumewasm_harness::pyarrow::{read, read_with};
use flumewasm_rows::{Codec, Row, Schema, Timestamp, Type, Value};
use serde_json::{Value as Json, json};

use crate::random::Random;
use crate::skipping::{LONG, ROWS, write_three_groups_and_spoil_the_first};
use crate::{COMPRESSIONS, hex, parquet, write, write_spilling};

/// The type as `read.py` spells it.
fn arrow_type(kind: &Type, orc: bool) -> String {
    match kind {
        Type::Boolean => "bool".into(),
        Type::TinyInt => "int8".into(),
        Type::SmallInt => "int16".into(),
        Type::Int => "int32".into(),
        Type::BigInt => "int64".into(),
        Type::Decimal { precision, scale } => format!("decimal128({precision}, {scale})"),
        Type::Varchar(_) | Type::Char(_) => "string".into(),
        Type::Time => "time64[us]".into(),
        Type::Uuid => "extension<arrow.uuid>".into(),
        Type::Fixed(length) => format!("fixed_size_binary[{length}]"),
        Type::Date => "date32[day]".into(),
        Type::Instant if orc => "timestamp[ns, tz=UTC]".into(),
        Type::Timestamp | Type::Instant => "timestamp[ns]".into(),
        Type::Array(element) => format!("array<{}>", arrow_type(&element.kind, orc)),
        Type::Map(key, value) => {
            format!(
                "map<{},{}>",
                arrow_type(&key.kind, orc),
                arrow_type(&value.kind, orc)
            )
        }
        Type::Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| format!("{}:{}", field.name, arrow_type(&field.kind, orc)));
            format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
        }
        Type::Float | Type::Double | Type::String | Type::Binary => kind.to_string(),
    }
}

/// The value as `read.py` prints it.
fn plain(kind: &Type, value: Value<'_>, orc: bool) -> Json {
    match value {
        Value::Null => Json::Null,
        Value::Boolean(truth) => json!(truth),
        Value::TinyInt(number) => json!(number),
        Value::SmallInt(number) => json!(number),
        Value::Int(number) | Value::Date(number) => json!(number),
        Value::BigInt(number) | Value::Time(number) => json!(number),
        Value::Float(number) => plain(kind, Value::Double(number.into()), orc),
        Value::Double(number) if number.is_nan() => json!("NaN"),
        Value::Double(number) => json!(hex(&number.to_be_bytes())),
        Value::Decimal(number) => json!(number.to_string()),
        Value::String(text) | Value::Varchar(text) => match *kind {
            Type::Char(length) if orc => json!(format!("{text:0$}", length.into())),
            _ => json!(text),
        },
        Value::Binary(bytes) => json!(hex(bytes)),
        Value::Uuid(bytes) => json!(hex(&bytes)),
        Value::Timestamp(time) | Value::Instant(time) => {
            json!(time.seconds * 1_000_000_000 + i64::from(time.nanos))
        }
        Value::Nested(values) => {
            let values = kind.children().cycle().zip(values.iter());
            values
                .map(|(kind, value)| plain(kind, value, orc))
                .collect()
        }
    }
}

struct Case {
    schema: Schema,
    compression: Codec,
    groups: Vec<Vec<Row>>,
}

impl Case {
    fn random(seed: u64, schema: Option<Schema>) -> Self {
        let mut random = Random::new(seed);
        // Arrow's timestamps are nanoseconds in 64 bits.
        random.seconds = -9_223_372_035..=9_223_372_035;
        let schema = schema.unwrap_or_else(|| random.schema());
        let sizes = [
            random.rng.usize(1..400),
            random.rng.usize(1..10),
            random.rng.usize(1..150),
        ];
        Self {
            groups: sizes.map(|size| random.rows(&schema, size)).into(),
            compression: COMPRESSIONS[seed as usize % 4],
            schema,
        }
    }
}

/// Writes each case in both formats and compares all that pyarrow reports.
fn check(cases: &[Case]) {
    check_written_by(cases, write);
}

fn check_written_by(cases: &[Case], write: fn(&Path, &Schema, &TableFormat, &[Vec<Row>])) {
    let dir = tempfile::tempdir().unwrap();
    for orc in [true, false] {
        let mut paths = Vec::new();
        for (number, case) in cases.iter().enumerate() {
            let (format, extension) = match orc {
                true => (TableFormat::Orc(case.compression), "orc"),
                false => (parquet(case.compression, "UTC"), "parquet"),
            };
            paths.push(dir.path().join(format!("{number}.{extension}")));
            write(&paths[number], &case.schema, &format, &case.groups);
        }
        for ((case, found), path) in cases.iter().zip(read(&paths)).zip(&paths) {
            let file = format!("{} ({})", path.display(), case.schema);
            let kind = Type::Struct(case.schema.columns().to_vec());
            assert_eq!(found["type"], arrow_type(&kind, orc), "{file}");
            let sizes: Vec<usize> = case.groups.iter().map(Vec::len).collect();
            assert_eq!(found["groups"], json!(sizes), "{file}");
            assert_eq!(
                found["rows"].as_array().unwrap().len(),
                sizes.iter().sum::<usize>()
            );
            for (number, row) in case.groups.iter().flatten().enumerate() {
                let expected = plain(&kind, Value::Nested(row.values()), orc);
                assert_eq!(found["rows"][number], expected, "row {number} of {file}");
            }
            if let Some(name) = found["compression"].as_str().filter(|_| !sizes.is_empty()) {
                assert_eq!(Codec::from_name(name), Some(case.compression), "{file}");
            }
            if orc {
                assert_eq!(found["stripe_statistics"], sizes.len(), "{file}");
                continue;
            }
            for (group, rows) in case.groups.iter().enumerate() {
                let rows = rows.iter().map(|row| Value::Nested(row.values()));
                let mut chunks = found["statistics"][group].as_array().unwrap().iter();
                check_statistics(&kind, 0, rows.collect(), &mut chunks, &file);
            }
        }
    }
}

/// Compares the statistics of each leaf of `kind`, in which an empty list counts as a NULL.
fn check_statistics<'a>(
    kind: &Type,
    depth: usize,
    mut values: Vec<Value<'_>>,
    chunks: &mut impl Iterator<Item = &'a Json>,
    file: &str,
) {
    if kind.is_nested() {
        let width = kind.children().count();
        for (place, child) in kind.children().enumerate() {
            let within = values.iter().flat_map(|value| match value {
                Value::Nested(parts) if !parts.is_empty() => {
                    parts.iter().skip(place).step_by(width).collect()
                }
                _ => vec![Value::Null],
            });
            check_statistics(child, depth + 1, within.collect(), chunks, file);
        }
        return;
    }
    let found = chunks.next().unwrap();
    let is_nan = |value: &Value<'_>| plain(kind, *value, false) == "NaN";
    if matches!(kind, Type::Float | Type::Double) && values.iter().any(is_nan) {
        return assert_eq!(*found, Json::Null, "{kind} with NaN in {file}");
    }
    let nulls = values
        .extract_if(.., |value| matches!(value, Value::Null))
        .count();
    // Hive 2 would fail on these.
    let is_text = matches!(
        kind,
        Type::String | Type::Varchar(_) | Type::Char(_) | Type::Binary
    );
    if depth == 1 && is_text && nulls > 0 && !values.is_empty() {
        return assert_eq!(*found, Json::Null, "{kind} with NULL in {file}");
    }
    assert_eq!(found["nulls"], nulls, "{kind} in {file}");

    let mut keys: Vec<Key> = values.into_iter().filter_map(Key::of).collect();
    keys.sort_by(|a, b| a.partial_cmp(b).unwrap());
    let bounds: Vec<Key> = found["bounds"]
        .as_array()
        .unwrap()
        .iter()
        .map(|bound| Key::read(kind, bound))
        .collect();
    match (keys.first().zip(keys.last()), &bounds[..]) {
        (None, []) => {}
        (Some((least, greatest)), [lower, upper]) => {
            let cut = |key: &Key| matches!(key, Key::Bytes(bytes) if bytes.len() > 64);
            assert!(
                lower == least || cut(least) && lower < least,
                "{kind} in {file}: {lower:?}"
            );
            assert!(
                upper == greatest || cut(greatest) && upper > greatest,
                "{kind} in {file}: {upper:?}"
            );
        }
        other => panic!("{kind} in {file}: {other:?}"),
    }
}

/// A value as Parquet orders it.
#[derive(Debug, PartialEq, PartialOrd)]
enum Key {
    Whole(i128),
    Float(f64),
    Bytes(Vec<u8>),
}

impl Key {
    fn of(value: Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Boolean(truth) => Self::Whole(truth.into()),
            Value::TinyInt(number) => Self::Whole(number.into()),
            Value::SmallInt(number) => Self::Whole(number.into()),
            Value::Int(number) | Value::Date(number) => Self::Whole(number.into()),
            Value::BigInt(number) => Self::Whole(number.into()),
            Value::Decimal(number) => Self::Whole(number.unscaled),
            Value::Float(number) => Self::Float(number.into()),
            Value::Double(number) => Self::Float(number),
            Value::String(text) | Value::Varchar(text) => Self::Bytes(text.into()),
            Value::Binary(bytes) => Self::Bytes(bytes.into()),
            // INT96 has no order.
            _ => return None,
        })
    }

    fn read(kind: &Type, bound: &Json) -> Self {
        let Some(digits) = bound.as_str() else {
            return Self::Whole(
                bound
                    .as_bool()
                    .map(i64::from)
                    .or(bound.as_i64())
                    .unwrap()
                    .into(),
            );
        };
        let byte = |at: usize| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
        let bytes: Vec<u8> = (0..digits.len()).step_by(2).map(byte).collect();
        match kind {
            Type::Float | Type::Double => {
                Self::Float(f64::from_be_bytes(bytes.try_into().unwrap()))
            }
            Type::Decimal { .. } => {
                let sign = i128::from(bytes[0].cast_signed() >> 7);
                Self::Whole(
                    bytes
                        .iter()
                        .fold(sign, |number, &byte| number << 8 | i128::from(byte)),
                )
            }
            _ => Self::Bytes(bytes),
        }
    }
}

#[test]
fn every_type_reads_back_in_every_position_and_compression() {
    let schemas = [Random::every_type(), Random::every_instant()];
    let cases = |seed| schemas.clone().map(|it| Case::random(seed, Some(it)));
    check(&(0..4).flat_map(cases).collect::<Vec<_>>());
}

#[test]
fn random_nested_schemas_read_back() {
    check(
        &(100..300)
            .map(|seed| Case::random(seed, None))
            .collect::<Vec<_>>(),
    );
}

#[test]
fn rows_that_were_spilled_read_back_as_one_row_group() {
    let case = |seed| {
        let mut case = Case::random(
            seed,
            match seed {
                0 | 1 => Some(Random::every_type()),
                2 => Some(Random::every_instant()),
                _ => None,
            },
        );
        case.groups = vec![case.groups.concat()];
        case
    };
    check_written_by(
        &(0..30).map(case).collect::<Vec<_>>(),
        |path, schema, format, groups| {
            write_spilling(path, schema, format, &groups[0]);
        },
    );
}

#[test]
fn a_file_with_no_rows_reads_back() {
    let case = |compression| Case {
        schema: Random::every_type(),
        compression,
        groups: Vec::new(),
    };
    check(&COMPRESSIONS.map(case));
}

#[test]
fn values_that_span_blocks_and_pages_read_back_whether_or_not_they_compress() {
    let mut rng = fastrand::Rng::with_seed(1);
    let case = |compression| {
        let mut noise = vec![0; 700_000];
        rng.fill(&mut noise);
        let text = "语".repeat(200_000);
        let large = |n: usize| {
            Row::from_iter([
                Value::Binary(&noise[n..]),
                Value::String(&text[3 * n..]),
                Value::Null,
            ])
        };
        let small = |_| {
            let list = Row::from_iter([Value::BigInt(rng.i64(..)); 3]);
            Row::from_iter([Value::Null, Value::Null, Value::Nested(list.values())])
        };
        Case {
            schema: Schema::parse("b binary, s string, a array<bigint>").unwrap(),
            compression,
            groups: vec![
                (0..3).map(large).collect(),
                (0..25_000).map(small).collect(),
            ],
        }
    };
    check(&COMPRESSIONS.map(case));
}

#[test]
fn a_long_file_reads_back_through_every_change_of_encoding() {
    let (schema, rows) = LONG.clone();
    check(&[Case {
        schema,
        compression: Codec::Zstd,
        groups: vec![rows],
    }]);
}

/// pyarrow uses neither Parquet's page indexes nor ORC's row indexes.
#[test]
fn a_filter_skips_row_groups_and_finds_every_row() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("long.parquet");
    write_three_groups_and_spoil_the_first(&path);
    let found = &read_with(&["--above", &(ROWS - 302).to_string()], &[path])[0];
    let ids: Vec<usize> = (ROWS - 301..ROWS).collect();
    assert_eq!(*found, json!({ "ids": ids, "read": [1, 2] }));
}

#[test]
fn parquet_holds_the_first_and_last_timestamps() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("edges.ms.parquet");
    let times = [
        Timestamp::MIN,
        Timestamp {
            seconds: -1,
            nanos: 500_000_000,
        },
        Timestamp::MAX,
    ];
    let rows = times.map(|time| Row::from_iter([Value::Timestamp(time)]));
    let schema = Schema::parse("t timestamp").unwrap();
    write(&path, &schema, &parquet(Codec::None, "UTC"), &[rows.into()]);
    let expected = json!([[-62_167_219_200_000i64], [-500], [253_402_300_799_999i64]]);
    assert_eq!(read(&[path])[0]["rows"], expected);
}

#[test]
fn parquet_gives_values_of_a_fixed_length_no_dictionary() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("prices.parquet");
    let schema = Schema::parse("price decimal(10,2), name string").unwrap();
    let rows = crate::rows(&schema, &["9.99,tea"; 100]);
    write(&path, &schema, &parquet(Codec::None, "UTC"), &[rows]);
    assert_eq!(read(&[path])[0]["dictionaries"], json!([[false, true]]));
}

#[test]
fn parquet_has_no_bounds_for_a_chunk_with_nan_and_keeps_all_others() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("nan.parquet");
    let schema = Schema::parse("x double, y float").unwrap();
    let groups = [["1,1", "NaN,2"], ["1,NaN", "2,2"]].map(|it| crate::rows(&schema, &it));
    write(&path, &schema, &parquet(Codec::Zstd, "UTC"), &groups);
    let bounded = json!({ "nulls": 0, "bounds": ["3ff0000000000000", "4000000000000000"] });
    let expected = json!([[null, bounded], [bounded, null]]);
    assert_eq!(read(&[path])[0]["statistics"], expected);
}

#[test]
fn transactional_files_number_their_rows_and_index_their_stripes() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("bucket.orc");
    let schema = Schema::parse("s string").unwrap();
    let row = |text| Row::from_iter([Value::String(text)]);
    for (layout, bucket, version) in [
        (AcidLayout::Hive2, 3, json!(null)),
        (AcidLayout::Hive3, 537_067_520, json!("2")),
    ] {
        let format = TableFormat::AcidOrc(
            Codec::Snappy,
            Acid {
                layout,
                write_id: 7,
                bucket: 3,
            },
        );
        write(
            &path,
            &schema,
            &format,
            &[vec![row("a"), row("b")], vec![row("c")]],
        );
        let found = &read(&[&path])[0];
        assert_eq!(
            found["type"],
            "struct<operation:int32,originalTransaction:int64,bucket:int32,rowId:int64,\
             currentTransaction:int64,row:struct<s:string>>"
        );
        let rows =
            [(0, "a"), (1, "b"), (2, "c")].map(|(id, text)| json!([0, 7, bucket, id, 7, [text]]));
        assert_eq!(found["rows"], json!(rows));
        let metadata = &found["metadata"];
        assert_eq!(
            metadata["hive.acid.key.index"],
            format!("7,{bucket},1;7,{bucket},2;")
        );
        assert_eq!(metadata["hive.acid.stats"], "3,0,0");
        assert_eq!(metadata["hive.acid.version"], version);
    }
}
