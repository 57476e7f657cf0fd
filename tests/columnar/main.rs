//! Our table files, read back by other people's readers: `cargo xtask test columnar`.

mod arrow;
mod arrow_rs;
mod csv_files;
mod hive;
mod iceberg;
#[path = "../../host/formats/rows/tests/rows/random.rs"]
mod random;
mod sink;
mod skipping;

use std::fs::File;
use std::path::Path;

use flumewasm_encoding::{FileEncoder, Release, Spill, TableFormat, TableWriter};
use flumewasm_rows::settings::{RowSource, Rows};
use flumewasm_rows::{Codec, Parser, Row, Schema, TimeZone};

const COMPRESSIONS: [Codec; 4] = [Codec::None, Codec::Zlib, Codec::Snappy, Codec::Zstd];

/// Writes a file with a stripe or a row group for each of `groups`.
fn write(path: &Path, schema: &Schema, format: &TableFormat, groups: &[Vec<Row>]) {
    let mut file = File::create(path).unwrap();
    let mut writer = TableWriter::new(schema, format, &Spill::new(path.with_file_name("")));
    for rows in groups {
        for row in rows {
            writer.write(row, &mut file).unwrap();
        }
        assert_eq!(writer.release(&mut file).unwrap(), Release::Freed);
    }
    writer.finish(&mut file).unwrap();
}

/// Writes a file as one among many, whose memory is taken several times.
fn write_spilling(path: &Path, schema: &Schema, format: &TableFormat, rows: &[Row]) {
    let (mut file, spill) = (
        File::create(path).unwrap(),
        Spill::new(path.with_file_name("")),
    );
    let [mut writer, _others @ ..] = [(); 20].map(|()| TableWriter::new(schema, format, &spill));
    for rows in rows.chunks(rows.len() / 3) {
        for row in rows {
            writer.write(row, &mut file).unwrap();
        }
        assert_eq!(writer.release(&mut file).unwrap(), Release::Freed);
    }
    writer.finish(&mut file).unwrap();
}

fn parquet(compression: Codec, zone: &str) -> TableFormat {
    TableFormat::Parquet(compression, flumewasm_template::zone(Some(zone)).unwrap())
}

/// A row for each line of fields.
fn rows(schema: &Schema, lines: &[&str]) -> Vec<Row> {
    let mut parser = Parser::new(&Rows::new(RowSource::Csv), schema, &TimeZone::UTC).unwrap();
    let parse = |line: &&str| {
        let mut row = Row::default();
        parser.parse(line.as_bytes(), &mut row).unwrap();
        row
    };
    lines.iter().map(parse).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
