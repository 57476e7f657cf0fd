use std::io::{self, Write};

use flumewasm_encoding::{
    FileEncoder, ROW_GROUP_BYTES, Release, TableFormat, TableWriter, WriteError,
};
use flumewasm_rows::settings::{RowSource, Rows};
use flumewasm_rows::{Codec, Parser, Row, Schema, TimeZone, Value};

use crate::allocation::take_turn;
use crate::{columnar_formats, formats, spill};

fn json_row(schema: &Schema, body: &str) -> Row {
    let mut row = Row::default();
    let mut parser = Parser::new(&Rows::new(RowSource::Json), schema, &TimeZone::UTC).unwrap();
    parser.parse(body.as_bytes(), &mut row).unwrap();
    row
}

#[test]
fn a_refused_row_leaves_the_file_as_if_it_had_not_been_offered() {
    let _turn = take_turn();
    let columns = "id int, s string, t array<timestamp>";
    let schema = Schema::parse(columns).unwrap();
    let good = json_row(&schema, r#"{"id":1, "s":"a"}"#);
    let mistyped = Row::from_iter([Value::Int(1), Value::Int(2), Value::Null]);
    for format in formats(Codec::None) {
        let (unfit, named) = match format {
            TableFormat::Text(_) => (json_row(&schema, r#"{"id":2, "s":"\n"}"#), "column `s`"),
            TableFormat::Parquet(..) => (
                json_row(&schema, r#"{"id":2, "t":["2024-03-10 02:30:00"]}"#),
                r#"column `t`: "2024-03-10 02:30:00" is skipped by the clocks"#,
            ),
            _ => (
                json_row(&schema, r#"{"id":2, "t":["1969-12-31 23:59:59.5"]}"#),
                r#"column `t`: "1969-12-31 23:59:59.5" lies within the last second of 1969"#,
            ),
        };
        let [mut offered, mut spared] =
            [(); 2].map(|()| TableWriter::new(&schema, &format, &spill()));
        let (mut offered_file, mut spared_file) = (Vec::new(), Vec::new());
        assert!(
            format
                .check(&schema, &unfit)
                .unwrap_err()
                .to_string()
                .starts_with(named)
        );
        for bad in [&unfit, &mistyped, &Row::default()] {
            let Err(WriteError::Unfit(refusal)) = offered.write(bad, &mut offered_file) else {
                panic!("{format:?} took {bad:?}");
            };
            assert_eq!(format.check(&schema, bad), Err(refusal));
            offered.write(&good, &mut offered_file).unwrap();
            spared.write(&good, &mut spared_file).unwrap();
        }
        offered.finish(&mut offered_file).unwrap();
        spared.finish(&mut spared_file).unwrap();
        assert_eq!(offered_file, spared_file);
    }
}

#[test]
fn memory_stays_bounded_with_large_rows_and_is_freed_on_request() {
    const METADATA_BYTES: usize = 32 << 10;
    let _turn = take_turn();
    let schema = Schema::parse("s string").unwrap();
    let text = "x".repeat(52_000);
    for format in formats(Codec::None) {
        let (mut writer, mut file) = (TableWriter::new(&schema, &format, &spill()), Vec::new());
        for number in 0..1000 {
            // Rows that repeated would take no memory.
            let row = Row::from_iter([Value::String(&format!("{number}{text}"))]);
            writer.write(&row, &mut file).unwrap();
            assert!(writer.memory() < ROW_GROUP_BYTES + METADATA_BYTES);
        }
        assert!(file.len() > 50_000 && writer.memory() > 50_000);
        assert_eq!(writer.release(&mut file).unwrap(), Release::Freed);
        assert!(writer.memory() < METADATA_BYTES, "{format:?}");
    }
}

#[test]
fn values_that_repeat_are_stored_once_and_the_size_is_known_beforehand() {
    const ROWS: usize = 45_000;
    let _turn = take_turn();
    let schema = Schema::parse("n bigint, s string").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let texts: Vec<String> = (0..2000)
        .map(|_| format!("{:x}", random.u128(..)))
        .collect();
    let mut row = |n| {
        Row::from_iter([
            Value::BigInt(n),
            Value::String(&texts[random.usize(..2000)]),
        ])
    };
    let rows: Vec<Row> = (0..ROWS as i64).map(|n| row(n / 100)).collect();
    for format in columnar_formats(Codec::None, "UTC") {
        let (mut writer, mut file) = (TableWriter::new(&schema, &format, &spill()), Vec::new());
        for row in &rows {
            writer.write(row, &mut file).unwrap();
        }
        let expected = writer.size();
        let summary = writer.finish_with_summary(&mut file).unwrap();
        assert_eq!(
            (summary.rows, summary.bytes),
            (ROWS as u64, file.len() as u64)
        );
        // The texts once, eleven bits for each row, and little for the numbers.
        assert!(
            file.len() < 2000 * 36 + 2 * ROWS,
            "{} in {format:?}",
            file.len()
        );
        assert!(
            expected.abs_diff(summary.bytes) < summary.bytes / 2,
            "{expected} in {format:?}"
        );
    }
}

/// Fails once, when it has taken `room` bytes.
struct FailOnce {
    room: Option<usize>,
}

impl Write for FailOnce {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(room) = self.room else {
            return Ok(bytes.len());
        };
        self.room = room.checked_sub(bytes.len());
        self.room
            .map(|_| bytes.len())
            .ok_or(io::ErrorKind::StorageFull.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_file_that_lost_bytes_can_never_be_finished() {
    let _turn = take_turn();
    let schema = Schema::parse("s string").unwrap();
    let row = Row::from_iter([Value::String(&"x".repeat(20_000))]);
    for format in formats(Codec::None) {
        let mut writer = TableWriter::new(&schema, &format, &spill());
        let mut out = FailOnce { room: Some(100) };
        writer.write(&row, &mut out).unwrap();
        assert_eq!(
            writer.release(&mut out).unwrap_err().kind(),
            io::ErrorKind::StorageFull
        );
        assert!(matches!(
            writer.write(&row, &mut out),
            Err(WriteError::Io(_))
        ));
        assert!(writer.finish(&mut out).is_err());
    }
}
