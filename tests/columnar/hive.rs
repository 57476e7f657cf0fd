//! Hive's and ORC's own classes read our files, convert fields and hash buckets as we do.

mod instants;
mod json;
mod skipping;

use std::path::Path;

use flumewasm_encoding::TableFormat;
use flumewasm_harness::java::{Classpath, Console, QUICK_START};
use flumewasm_rows::settings::{RowSource, Rows};
use flumewasm_rows::{
    BucketVersion, Codec, Parser, Row, Schema, TextFormat, TimeZone, Timestamp, Type, Value, bucket,
};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use tempfile::TempDir;

use crate::random::Random;
use crate::{COMPRESSIONS, hex, parquet, rows, write};

/// The zone that Hive runs in.
const ZONE: &str = "Asia/Kolkata";

const ESCAPED: [(&str, &str); 2] = [("field.delim", ","), ("escape.delim", "\\")];

struct Hive {
    console: Console,
    dir: TempDir,
}

impl Hive {
    fn start(service: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let options = [
            &format!("-Duser.timezone={ZONE}"),
            "--add-opens=java.base/java.util=ALL-UNNAMED",
            "--add-opens=java.base/java.net=ALL-UNNAMED",
            "--add-opens=java.base/java.nio=ALL-UNNAMED",
        ];
        let mut java =
            Classpath::of(service).java(&[&QUICK_START[..], &options].concat(), "Readers");
        Self {
            console: Console::spawn(&mut java, &dir.path().join("log")),
            dir,
        }
    }

    fn ask(&mut self, command: &str, schema: &Schema, properties: &[(&str, &str)]) -> Vec<String> {
        self.console.ask(&Self::line(command, schema, properties))
    }

    fn line(command: &str, schema: &Schema, properties: &[(&str, &str)]) -> String {
        let columns = schema.columns().iter();
        let (names, types): (Vec<_>, Vec<_>) =
            columns.map(|c| (&*c.name, c.kind.to_string())).unzip();
        let mut line = format!(
            "{command}\tcolumns\t{}\tcolumns.types\t{}",
            names.join(","),
            types.join(":")
        );
        line.extend(
            properties
                .iter()
                .map(|(name, value)| format!("\t{name}\t{value}")),
        );
        line
    }

    /// Writes a file, and gives the rows that Hive finds in it.
    fn read(
        &mut self,
        schema: &Schema,
        format: &TableFormat,
        groups: &[Vec<Row>],
        properties: &[(&str, &str)],
    ) -> Vec<String> {
        let name = match format {
            TableFormat::Text(_) => "text",
            TableFormat::Json(_) => "json",
            TableFormat::Parquet(..) => "parquet",
            _ => "orc",
        };
        let file = tempfile::Builder::new()
            .prefix(name)
            .tempfile_in(&self.dir)
            .unwrap();
        write(file.path(), schema, format, groups);
        self.ask(
            &format!("read\t{name}\t{}", file.path().display()),
            schema,
            properties,
        )
    }

    fn reads_back(&mut self, schema: &Schema, format: &TableFormat, groups: &[Vec<Row>]) {
        self.reads_back_with(schema, format, groups, &ESCAPED);
    }

    fn reads_back_with(
        &mut self,
        schema: &Schema,
        format: &TableFormat,
        groups: &[Vec<Row>],
        properties: &[(&str, &str)],
    ) {
        let found = self.read(schema, format, groups, properties);
        assert_eq!(found.len(), groups.iter().flatten().count());
        let kind = Type::Struct(schema.columns().to_vec());
        for (row, found) in groups.iter().flatten().zip(found) {
            let expected = show(&kind, Value::Nested(row.values()));
            let difference = found
                .split(", ")
                .zip(expected.split(", "))
                .find(|(a, b)| a != b);
            assert!(
                found == expected,
                "{difference:?} in {format:?} of {schema}"
            );
        }
    }
}

/// Hive's text spells an array or a struct of one NULL or empty value like that value itself.
fn ambiguous_as_text(kind: &Type, value: Value<'_>) -> bool {
    let Value::Nested(values) = value else {
        return false;
    };
    let mut within = kind.children().cycle().zip(values.iter());
    let alone = within.clone().next().filter(|_| values.len() == 1);
    alone.is_some_and(|(kind, value)| ["null", "x", "[]"].contains(&&*show(kind, value)))
        || within.any(|(kind, value)| ambiguous_as_text(kind, value))
}

/// The value as `Readers.java` prints it.
fn show(kind: &Type, value: Value<'_>) -> String {
    let clock = |seconds: i64, nanos: u32| {
        let since = SignedDuration::from_secs(seconds) + SignedDuration::from_nanos(nanos.into());
        DateTime::constant(1970, 1, 1, 0, 0, 0, 0) + since
    };
    match value {
        Value::Null => "null".into(),
        Value::Boolean(truth) => truth.to_string(),
        Value::TinyInt(number) => number.to_string(),
        Value::SmallInt(number) => number.to_string(),
        Value::Int(number) => number.to_string(),
        Value::BigInt(number) => number.to_string(),
        Value::Float(number) => show(kind, Value::Double(number.into())),
        Value::Double(number) => hex(&number.to_be_bytes()),
        Value::Decimal(number) if number.scale == 0 => number.to_string(),
        Value::Decimal(number) => number
            .to_string()
            .trim_end_matches('0')
            .trim_end_matches('.')
            .into(),
        Value::String(text) | Value::Varchar(text) => format!("x{}", hex(text.as_bytes())),
        Value::Binary(bytes) => format!("x{}", hex(bytes)),
        Value::Date(days) => clock(i64::from(days) * 86_400, 0).date().to_string(),
        Value::Timestamp(time) => clock(time.seconds, time.nanos)
            .to_string()
            .replace('T', " "),
        Value::Instant(time) => format!("{} {}", time.seconds, time.nanos),
        Value::Time(_) | Value::Uuid(_) => unreachable!("Hive has no such type"),
        Value::Nested(values) => {
            let parts = kind.children().cycle().zip(values.iter());
            let mut parts: Vec<String> = parts.map(|(kind, value)| show(kind, value)).collect();
            if matches!(kind, Type::Map(..)) {
                parts = parts.chunks(2).map(|entry| entry.join("=")).collect();
                parts.sort();
            }
            format!("[{}]", parts.join(", "))
        }
    }
}

/// `narrow` keeps the generator to the times that this Hive reads right in a format.
fn reads_every_format(
    service: &str,
    compressions: &[Codec],
    narrow: impl Fn(&TableFormat, &mut Random),
) -> Hive {
    let mut hive = Hive::start(service);
    let property = |name: &str| Some(ESCAPED.iter().find(|pair| pair.0 == name)?.1);
    let text = TableFormat::Text(TextFormat::from_properties(property).unwrap());
    for (seed, &compression) in (0..24).zip(compressions.iter().cycle()) {
        for format in [
            TableFormat::Orc(compression),
            parquet(compression, ["UTC", ZONE][seed as usize % 2]),
            text.clone(),
        ] {
            let mut random = Random::new(seed);
            narrow(&format, &mut random);
            let schema = if seed < 4 {
                Random::every_type()
            } else {
                random.schema()
            };
            let mut groups = [40, 20].map(|size| random.rows(&schema, size));
            if format == text {
                // Column by column, since a wide row is seldom free of ambiguity.
                for row in groups.iter_mut().flatten() {
                    let values = schema.columns().iter().zip(row.values().iter());
                    *row = values
                        .map(
                            |(column, value)| match ambiguous_as_text(&column.kind, value) {
                                true => Value::Null,
                                false => value,
                            },
                        )
                        .collect();
                }
            }
            hive.reads_back(&schema, &format, &groups);
        }
    }
    filters_find_the_row_with_nan(&mut hive, &["id > 1", "x != 1", "y != 1", "s > m"]);
    skipping::orc_is_read_only_in_the_strides_that_match(&mut hive);
    skipping::parquet_is_read_only_in_the_row_groups_that_match(&mut hive);
    skipping::parquet_is_read_only_in_the_pages_that_match(&mut hive, service != "serde2");
    filters_find_true_beside_null_and_a_negative_zero(&mut hive);
    assert!(!hive.console.process.log().contains("Ignoring statistics"));
    hive
}

fn filters_find_true_beside_null_and_a_negative_zero(hive: &mut Hive) {
    let schema = Schema::parse("id int, flag boolean, x double").unwrap();
    let groups = [rows(&schema, &["1,true,-0.0", r"2,\N,-1"])];
    for (format, filter) in [
        (parquet(Codec::None, "UTC"), "flag = true"),
        (TableFormat::Orc(Codec::None), "flag = true"),
        (TableFormat::Orc(Codec::None), "x = 0"),
    ] {
        let found = hive.read(&schema, &format, &groups, &[("filter", filter)]);
        let is_found = found.iter().any(|row| row.starts_with("[1,"));
        assert!(is_found, "{filter} in {format:?}: {found:?}");
    }
}

/// Hive hands a filter to the file's reader, which skips by the statistics.
fn filters_find_the_row_with_nan(hive: &mut Hive, filters: &[&str]) {
    let schema = Schema::parse("id int, x double, y float, s string").unwrap();
    let low = rows(&schema, &["0,1,1,a", "0,2,2,a"]);
    let empty = rows(&schema, &[r"0,\N,\N,\N"]);
    let odd = rows(&schema, &["1,1,1,a", "2,NaN,NaN,z", r"3,\N,\N,\N"]);
    for format in [
        parquet(Codec::None, "UTC"),
        parquet(Codec::None, ZONE),
        TableFormat::Orc(Codec::None),
    ] {
        for &filter in filters {
            let groups = [low.clone(), empty.clone(), odd.clone()];
            let found = hive.read(&schema, &format, &groups, &[("filter", filter)]);
            let has = |id: &str| found.iter().any(|row| row.starts_with(id));
            assert!(has("[2,"), "{filter} in {format:?}: {found:?}");
            if filter == "id > 1" {
                assert!(!has("[0,"), "the filter reaches the reader");
            }
        }
    }
}

#[test]
fn hive_4_reads_every_format_and_compression() {
    let mut hive = reads_every_format("serde4", &COMPRESSIONS, |format, random| {
        // Hive reads Parquet's timestamps before October 1582 by the Julian calendar.
        if matches!(format, TableFormat::Parquet(..)) {
            random.seconds = -12_219_206_400..=Timestamp::MAX.seconds;
        }
    });
    // Hive 2's Parquet library fails NaN on these row by row, whatever the statistics say.
    filters_find_the_row_with_nan(&mut hive, &["x > 5", "y > 5"]);
    json::hive_4_reads_json(&mut hive);
    instants::hive_4_reads_instants_only_from_lines(&mut hive);
    // A file names its zone, so Hive shows the same times in any other.
    let schema = Schema::parse("t timestamp").unwrap();
    let times = [
        "2024-01-31 20:00:00",
        "2024-07-01 00:00:00.5",
        "2024-11-03 01:30:00",
        "1850-01-01 00:00:00",
        "9999-12-31 23:59:59",
    ];
    for zone in ["Asia/Shanghai", "America/New_York", "GMT-03:30", "PRC"] {
        let format = parquet(Codec::None, zone);
        hive.reads_back(&schema, &format, &[rows(&schema, &times)]);
    }
}

#[test]
fn hive_2_reads_every_format_in_the_compressions_it_has() {
    let mut hive = reads_every_format("serde2", &COMPRESSIONS[..3], |format, random| {
        // Hive 2 has the Julian calendar and local mean time in the distant past.
        random.seconds = -700_000_000..=Timestamp::MAX.seconds;
        // Before 1970, its ORC reader takes a second off for a fraction below a millisecond.
        random.early_micros = !matches!(format, TableFormat::Orc(_));
    });
    json::hive_2_reads_json(&mut hive);
}

const FIELDS: &str = "|0|-0|+7|007|127|128|-129|32768|2147483647|2147483648|-2147483648|\
    9223372036854775807|9223372036854775808|1.9|-1.9|.5|5.|.|-|+|-.|1.2.3| 1|1 |\t1|1e2|1E-2|1e|\
    1e39|1e400|1e-400|0e99|1.5f|1.5D|1_000|0x10|NaN|-NaN|nan|Infinity|-Infinity|inf|null|NULL|\\N|\
    true|FALSE| true|t|yes|1.005|-1.005|99.994|99.995|0.004|0.005|٣|abc|语言学家|a  b|aGk=|aGk|a|\
    aGk=x|2024-02-29|2023-02-29|2024-2-9|24-02-29|0001-01-01|9999-12-31|20240229|2024/02/29|\
    2024-13-01| 2024-02-29 |2024-02-29 10:15:00|2024-02-29 1:2:3|2024-02-29 10:15|\
    2024-02-29T10:15|2024-02-29T10:15:00|2024-02-29T10:15:00.5|2024-02-29T10:15:00Z|\
    2024-02-29T10:15:00+08:00|2024-02-29 10:15:00.123456789|2024-02-29 10:15:00.1234567891|\
    2024-02-29 10:15:00.|2024-02-29 24:00:00|2024-02-29 23:59:60|2024-02-29x|\
    1969-12-31 23:59:58.5|1700000000000";

/// Whether Hive would cut the field, make it infinite, or put it in the first century.
fn is_changed_by_hive(kind: &str, field: &str) -> bool {
    let number = field.trim().parse::<f64>().ok();
    match kind {
        "tinyint" | "smallint" | "int" | "bigint" | "decimal(38,0)" => {
            number.is_some_and(|number| number.fract().abs() > 0.0)
        }
        "float" => ["1e39", "1e400"].contains(&field),
        "double" => field == "1e400",
        "varchar(3)" | "char(3)" => field.chars().count() > 3,
        "date" if field == "2024-02-29 24:00:00" => false,
        "date" => field == "24-02-29" || field.trim().len() > 10,
        "timestamp" => field == "24-02-29",
        _ => false,
    }
}

/// What we make of a field that Hive makes NULL of, or whose offset or 24 o'clock it drops.
fn read_beyond_hive(kind: &str, field: &str) -> Option<&'static str> {
    Some(match (kind, field.trim()) {
        ("date", "20240229" | "2024/02/29") => "2024-02-29",
        ("date", "2024-02-29 24:00:00") => "2024-03-01",
        ("timestamp", "2024-02-29 10:15") => "2024-02-29 10:15:00",
        ("timestamp", "2024-02-29T10:15:00+08:00") => "2024-02-29 02:15:00",
        ("timestamp", "2024-02-29T10:15:00Z") => "2024-02-29 10:15:00",
        ("timestamp", "2024-02-29 24:00:00") => "2024-03-01 00:00:00",
        ("timestamp", "2024-02-29 23:59:60") => "2024-02-29 23:59:59",
        _ => return None,
    })
}

/// What we make of each field, and Hive's answer to `command` for it. It leaves out the fields that
/// we refuse because Hive would change them, and those that we read beyond Hive.
fn offer(hive: &mut Hive, command: &str, kind: &str) -> Vec<(&'static str, Row, String)> {
    let schema = Schema::parse(&format!("c {kind}")).unwrap();
    let mut parser =
        Parser::new(&Rows::new(RowSource::Delimited), &schema, &TimeZone::UTC).unwrap();
    let lines: Vec<String> = FIELDS
        .split('|')
        .map(|field| hex(field.as_bytes()))
        .collect();
    let answers = hive.ask(&format!("{command}\t{}", lines.join(",")), &schema, &[]);
    assert_eq!(answers.len(), lines.len());
    let ours = |(field, answer): (&'static str, String)| {
        let mut row = Row::default();
        // An unfit field leaves the row empty, which reads as Hive's NULL.
        let parsed = parser.parse(field.as_bytes(), &mut row);
        if is_changed_by_hive(kind, field) {
            assert!(parsed.is_err(), "{kind} {field:?}");
            return None;
        }
        if let Some(expected) = read_beyond_hive(kind, field) {
            assert_eq!(
                show(&schema.columns()[0].kind, row.values().get(0)),
                expected
            );
            return None;
        }
        Some((field, row, answer))
    };
    FIELDS.split('|').zip(answers).filter_map(ours).collect()
}

#[test]
fn delimited_fields_convert_and_hash_as_in_hive_4() {
    let mut hive = Hive::start("serde4");
    let hashed = [
        "boolean",
        "tinyint",
        "smallint",
        "int",
        "bigint",
        "float",
        "double",
        "string",
        "varchar(3)",
        "char(3)",
        "date",
    ];
    let mut differences = Vec::new();
    for kind in hashed
        .into_iter()
        .chain(["decimal(4,2)", "decimal(38,0)", "binary", "timestamp"])
    {
        for (field, row, theirs) in offer(&mut hive, "convert", kind) {
            let ours = show(&kind.parse().unwrap(), row.values().get(0));
            // Hive 4.0 makes NULL of a timestamp with no time; later versions take midnight.
            let midnight =
                kind == "timestamp" && !field.contains(':') && ours.ends_with(" 00:00:00");
            if ours != theirs && !midnight {
                differences.push(format!("{kind} {field:?}: ours {ours}, Hive's {theirs}"));
            }
        }
    }
    for kind in hashed {
        for (field, row, theirs) in offer(&mut hive, "hash", kind) {
            let ours = [BucketVersion::V1, BucketVersion::V2]
                .map(|version| bucket(&row, &[0], version, 1 << 31));
            let theirs = theirs
                .split(' ')
                .map(|hash| (hash.parse::<i32>().unwrap() & i32::MAX) as u32);
            if !theirs.eq(ours) {
                differences.push(format!("{kind} {field:?} hashes differently"));
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn orc_statistics_are_those_of_orcs_own_writer() {
    let mut hive = Hive::start("serde4");
    let mut random = Random::new(1);
    random.seconds = -700_000_000..=Timestamp::MAX.seconds;
    let mut compared = 0;
    for (number, column) in Random::every_type().columns().iter().enumerate() {
        let schema = Schema::parse(&format!("c {}", column.kind)).unwrap();
        let mut groups = [30, 30].map(|size| random.rows(&schema, size));
        // For NaN and long text the two writers choose different bounds.
        let plain = |row: &Row| {
            Some(format!("{row:?}")).is_some_and(|text| !text.contains("NaN") && text.len() < 1000)
        };
        groups.iter_mut().for_each(|rows| rows.retain(plain));
        let [ours, theirs] =
            ["ours", "theirs"].map(|name| hive.dir.path().join(format!("{name}{number}")));
        write(&ours, &schema, &TableFormat::Orc(Codec::Zlib), &groups);
        hive.console.ask(&format!(
            "rewrite\t{}\t{}",
            ours.display(),
            theirs.display()
        ));
        let mut statistics =
            |path: &Path| hive.console.ask(&format!("statistics\t{}", path.display()));
        let (ours, theirs) = (statistics(&ours), statistics(&theirs));
        assert_eq!(ours.len(), theirs.len());
        let columns = ours.len() / 3;
        for (line, (ours, expected)) in ours.iter().zip(&theirs).enumerate() {
            // Java loses a sum that overflows on the way, and then the file's sum is not sound.
            let mut this_and_later = theirs[line..].iter().step_by(columns);
            let rounded_by_java = column.kind.to_string().contains("(38,38)");
            if rounded_by_java || this_and_later.any(|line| line.ends_with("null")) {
                assert_eq!(
                    ours.split(" sum ").next(),
                    expected.split(" sum ").next(),
                    "{schema}"
                );
            } else {
                assert_eq!(ours, expected, "{schema}");
            }
            compared += 1;
        }
    }
    assert!(compared > 500);
}
