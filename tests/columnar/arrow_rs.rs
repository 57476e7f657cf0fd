//! The Parquet reader of Arrow's Rust project, which unlike pyarrow's reads page indexes. It leaves
//! it to its caller to compare a filter with the bounds that it has read.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use flumewasm_rows::{Codec, Value};
use parquet::data_type::{ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::serialized_reader::ReadOptionsBuilder;

use crate::skipping::{LONG, ROWS};
use crate::write_spilling;

/// Of the columns of [`LONG`]. Ids and codes are plain, and `late` has NULLs and a dictionary.
const ID: usize = 0;
const CODE: usize = 2;
const LATE: usize = 3;

/// The rows of the only page for which `may_match` holds.
fn matching_page(offsets: &OffsetIndexMetaData, may_match: impl Fn(usize) -> bool) -> Range<usize> {
    let starts = offsets.page_locations().iter();
    let starts = Vec::from_iter(starts.map(|it| it.first_row_index as usize).chain([ROWS]));
    let pages = Vec::from_iter((0..starts.len() - 1).filter(|&page| may_match(page)));
    assert_eq!(pages.len(), 1);
    starts[pages[0]]..starts[pages[0] + 1]
}

/// The values that are not NULL in some rows of a column.
fn read<T: DataType>(file: &dyn FileReader, column: usize, rows: &Range<usize>) -> Vec<T::T> {
    let reader = file.get_row_group(0).unwrap().get_column_reader(column);
    let (mut reader, mut values) = (T::get_column_reader(reader.unwrap()).unwrap(), Vec::new());
    assert_eq!(reader.skip_records(rows.start).unwrap(), rows.start);
    let read = reader.read_records(rows.len(), Some(&mut Vec::new()), None, &mut values);
    assert_eq!(read.unwrap().0, rows.len());
    values
}

#[test]
fn a_filter_needs_only_the_pages_that_the_indexes_name_and_finds_every_row_in_them() {
    let dir = tempfile::tempdir().unwrap();
    let (path, (schema, all)) = (dir.path().join("long.parquet"), &*LONG);
    write_spilling(&path, schema, &crate::parquet(Codec::Zstd, "UTC"), all);
    let options = ReadOptionsBuilder::new().with_page_index().build();
    let file = SerializedFileReader::new_with_options(File::open(&path).unwrap(), options).unwrap();
    let bounds = &file.metadata().column_index().unwrap()[0];
    let offsets = &file.metadata().offset_index().unwrap()[0];
    let (ColumnIndexMetaData::INT32(ids), ColumnIndexMetaData::BYTE_ARRAY(late)) =
        (&bounds[ID], &bounds[LATE])
    else {
        panic!("a column has no index");
    };

    // Only the first page has no `late` at all, and only the second has this id.
    let rows = matching_page(&offsets[LATE], |page| late.max_value(page).is_none());
    assert_eq!(rows, 0..20_000);
    let has_id =
        |page| ids.min_value(page) <= Some(&23_456) && ids.max_value(page) >= Some(&23_456);
    let rows = matching_page(&offsets[ID], has_id);
    assert_eq!(rows, 20_000..40_000);

    // The other pages of every column are destroyed, headers and all.
    let out = File::options().write(true).open(&path).unwrap();
    let pages = offsets.iter().flat_map(|it| it.page_locations());
    for page in pages.filter(|it| it.first_row_index as usize != rows.start) {
        let noise = vec![0xff; page.compressed_page_size as usize];
        out.write_all_at(&noise, page.offset as u64).unwrap();
    }
    let expected = |column: usize| {
        let values = all[rows.clone()]
            .iter()
            .map(move |it| it.values().get(column));
        values.filter(|value| *value != Value::Null)
    };
    let ids = read::<Int32Type>(&file, ID, &rows);
    assert!(ids.into_iter().map(Value::Int).eq(expected(ID)));
    let codes = read::<Int64Type>(&file, CODE, &rows);
    assert!(codes.into_iter().map(Value::BigInt).eq(expected(CODE)));
    let texts = read::<ByteArrayType>(&file, LATE, &rows);
    let texts = texts.iter().map(|it| Value::String(it.as_utf8().unwrap()));
    assert!(texts.eq(expected(LATE)));
}
