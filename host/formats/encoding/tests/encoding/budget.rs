//! Many open files within one budget of memory.

use std::io;

use flumewasm_encoding::{FileEncoder, ROW_GROUP_BYTES, Release, Spill, TableFormat, TableWriter};
use flumewasm_rows::{Codec, Decimal, Row, Schema, TimeZone, Value};

use crate::allocation::{peak_memory, take_turn, with_memory};
use crate::random::Random;
use crate::{columnar_formats, spill};

fn wide_schema(kind: &str, width: usize) -> Schema {
    let columns: Vec<String> = (0..width).map(|n| format!("c{n} {kind}")).collect();
    Schema::parse(&columns.join(",")).unwrap()
}

/// Opens more than a few files, whose writers have `columns` columns together.
fn other_files(spill: &Spill, columns: usize) -> Vec<TableWriter> {
    let (schema, format) = (wide_schema("int", columns), TableFormat::Orc(Codec::None));
    let open = |_| TableWriter::new(&schema, &format, spill);
    let mut files: Vec<TableWriter> = (0..20).map(open).collect();
    let row = Row::from_iter(vec![Value::Null; columns]);
    files[0].write(&row, &mut io::sink()).unwrap();
    files
}

/// The file of `rows`, when `between` is called after every seventh.
fn file_of(
    mut writer: TableWriter,
    rows: &[Row],
    between: impl Fn(&mut TableWriter, &mut Vec<u8>),
) -> Vec<u8> {
    let mut file = Vec::new();
    for rows in rows.chunks(7) {
        for row in rows {
            writer.write(row, &mut file).unwrap();
        }
        between(&mut writer, &mut file);
    }
    writer.finish(&mut file).unwrap();
    file
}

fn release_expecting(expected: Release) -> impl Fn(&mut TableWriter, &mut Vec<u8>) {
    move |writer, file| assert_eq!(writer.release(file).unwrap(), expected)
}

#[test]
fn rows_that_waited_make_the_same_file_as_rows_that_did_not_even_if_the_spill_fails() {
    let _turn = take_turn();
    let nowhere = Spill::new("/nonexistent/directory".into());
    for (shared, released) in [(spill(), Release::Freed), (nowhere, Release::MustFinish)] {
        let _others = other_files(&shared, 5000);
        for seed in 0..12 {
            let mut random = Random::new(seed);
            let schema = match seed {
                0 => Random::every_type(),
                1 => Random::every_instant(),
                _ => random.schema(),
            };
            let rows = random.rows(&schema, 60);
            for format in columnar_formats(Codec::None, "UTC") {
                let writer = |spill| TableWriter::new(&schema, &format, spill);
                let alone = spill();
                let direct = file_of(writer(&alone), &rows, |_, _| {});
                let queued = file_of(writer(&shared), &rows, release_expecting(released));
                assert!(direct == queued, "{format:?} of {schema}");
            }
        }
    }
}

/// ORC's bytes may differ, since a run ends where the memory was taken. The `columnar` suite reads
/// such files.
#[test]
fn a_parquet_row_group_carries_on_after_its_memory_was_taken() {
    let _turn = take_turn();
    let (schema, alone, shared) = (Random::every_type(), spill(), spill());
    let _others = other_files(&shared, 1);
    let rows = Random::new(1).rows(&schema, 60);
    let format = TableFormat::Parquet(Codec::None, TimeZone::UTC);
    let writer = |spill| TableWriter::new(&schema, &format, spill);
    let undisturbed = file_of(writer(&alone), &rows, |_, _| {});
    assert!(file_of(writer(&shared), &rows, release_expecting(Release::Freed)) == undisturbed);
}

#[test]
fn a_few_files_never_use_the_spill() {
    let _turn = take_turn();
    let nowhere = Spill::new("/nonexistent/directory".into());
    let schema = wide_schema("int", 50);
    let row = Row::from_iter([Value::Int(1); 50]);
    for format in columnar_formats(Codec::None, "UTC") {
        let mut writers = [(); 8].map(|()| TableWriter::new(&schema, &format, &nowhere));
        for writer in &mut writers {
            let mut file = Vec::new();
            writer.write(&row, &mut file).unwrap();
            assert_eq!(writer.release(&mut file).unwrap(), Release::Freed);
            assert!(!file.is_empty());
        }
    }
}

/// Writes `rounds` rows to each of 200 files and finishes them, as a sink with `budget` does.
fn write_round_robin(
    schema: &Schema,
    format: &TableFormat,
    row: &Row,
    rounds: usize,
    budget: usize,
) {
    let spill = spill();
    let open = |_| TableWriter::new(schema, format, &spill);
    let mut writers: Vec<TableWriter> = (0..200).map(open).collect();
    for _ in 0..rounds {
        let mut written = Vec::new();
        for writer in &mut writers {
            writer.write(row, &mut written).unwrap();
        }
        if writers.iter().map(TableWriter::memory).sum::<usize>() > budget {
            for writer in &mut writers {
                assert_eq!(writer.release(&mut written).unwrap(), Release::Freed);
            }
        }
        assert!(written.is_empty(), "a small row group was written");
    }
    for writer in writers {
        writer.finish(&mut io::sink()).unwrap();
    }
}

#[test]
fn two_hundred_files_of_a_thousand_columns_stay_within_the_budget() {
    const BUDGET: usize = 6 << 20;
    let _turn = take_turn();
    let (schema, text) = (wide_schema("string", 1000), "x".repeat(1000));
    let mut row = Row::from_iter([Value::String(&text); 10]);
    row.resize(1000);
    let formats = [
        TableFormat::Orc(Codec::None),
        TableFormat::Parquet(Codec::None, TimeZone::UTC),
    ];
    for format in formats {
        // The rows take four times the budget, and so would a writer for one file in eight.
        let peak = peak_memory(|| write_round_robin(&schema, &format, &row, 12, BUDGET));
        assert!(peak < 2 * BUDGET, "{peak} bytes for {format:?}");
    }
}

#[test]
fn a_queued_file_is_encoded_one_row_group_at_a_time() {
    let _turn = take_turn();
    let (schema, spill) = (wide_schema("string", 1), spill());
    let _others = other_files(&spill, 5000);
    let row = Row::from_iter([Value::String(&"x".repeat(1 << 20))]);
    let mut writer = TableWriter::new(&schema, &TableFormat::Orc(Codec::None), &spill);
    let peak = peak_memory(|| {
        for _ in 0..50 {
            writer.write(&row, &mut io::sink()).unwrap();
            assert_eq!(writer.release(&mut io::sink()).unwrap(), Release::Freed);
        }
        writer.finish(&mut io::sink()).unwrap();
    });
    assert!(
        (ROW_GROUP_BYTES..2 * ROW_GROUP_BYTES).contains(&peak),
        "{peak}"
    );
}

#[test]
fn a_footer_counts_towards_the_budget() {
    let _turn = take_turn();
    let text = "x".repeat(100);
    let decimal = Value::Decimal(Decimal {
        unscaled: 1,
        scale: 0,
    });
    for (kind, value) in [("string", Value::String(&text)), ("decimal(38,0)", decimal)] {
        let (schema, row) = (wide_schema(kind, 20), Row::from_iter([value; 20]));
        for format in columnar_formats(Codec::None, "UTC") {
            let (writer, held) = with_memory(|| {
                let mut writer = TableWriter::new(&schema, &format, &spill());
                for _ in 0..8 {
                    for _ in 0..200 {
                        writer.write(&row, &mut io::sink()).unwrap();
                    }
                    assert_eq!(writer.release(&mut io::sink()).unwrap(), Release::Freed);
                }
                writer
            });
            let counted = writer.memory();
            assert!(
                held < counted * 3 / 2,
                "{held} held, {counted} counted: {kind} in {format:?}"
            );
        }
    }
}

#[test]
fn a_file_whose_footer_has_grown_large_asks_to_be_finished() {
    let _turn = take_turn();
    let (schema, row) = (
        wide_schema("int", 1000),
        Row::from_iter([Value::Int(1); 1000]),
    );
    let format = TableFormat::Parquet(Codec::None, TimeZone::UTC);
    let mut writer = TableWriter::new(&schema, &format, &spill());
    let must_finish = (0..10).any(|_| {
        writer.write(&row, &mut io::sink()).unwrap();
        writer.release(&mut io::sink()).unwrap() == Release::MustFinish
    });
    assert!(must_finish);
    writer.finish(&mut io::sink()).unwrap();
}
