use flumewasm_iceberg_format::schema;
use flumewasm_settings::Validate;
use serde_json::json;

use super::*;

const MANY: &str = r#"
    table = "ods.%{table}"
    create.partition-by = ["day(ts)"]
    [rows]
    from = "json"
    unknown-keys = "add"
    map = { op = "header:op", at = "header:offset", city = "to.city" }
    times = { born = "epoch-days", seen = "epoch-seconds" }
"#;

const ROW: &str = r#"{"ts":"2024-03-01"}"#;

fn columns(catalog: &MemoryCatalog, table: &str) -> String {
    let schema = schema::read(catalog.table(table).metadata.current_schema()).unwrap();
    schema.to_string().replace(" with local time zone", "tz")
}

#[test]
fn a_table_is_made_of_its_first_good_event_and_gains_the_columns_of_later_ones() {
    let catalog = MemoryCatalog::new();
    let mut run = Run::start(&catalog, MANY);
    let to = |table| [("table", table)];
    run.write(&[
        (&to("bad"), r#"{"ts":"never","x":1}"#),
        (&to("bad"), " "),
        (&to("x.bad"), "{}"),
        (&to("../bad"), "{}"),
        (&to("a"), r#"{"userId":1,"ok":true,"born":7,"none":null}"#),
        (
            &to("b"),
            r#"{"ts":"2024-03-01T10:00:00Z","to":{"city":"Oslo"}}"#,
        ),
        (&to("a"), r#"{"seen":1700000000,"tags":["x"]}"#),
    ]);
    for intent in run.seal() {
        run.publish(&intent);
    }
    let rejected = Vec::from_iter(run.progress.rejected.iter().map(|it| it.0));
    assert_eq!((rejected, catalog.tables.lock().len()), (vec![0, 2, 3], 2));
    let a = "ts timestamptz, at bigint, op string, born date, user_id decimal(38,18), ok boolean, \
             seen timestamptz, tags string";
    assert_eq!(columns(&catalog, "ods.a"), a);
    let b = "ts timestamptz, at bigint, op string, city string";
    assert_eq!(columns(&catalog, "ods.b"), b);
    assert_eq!([catalog.rows("ods.a"), catalog.rows("ods.b")], [2, 1]);
}

#[test]
fn a_table_that_cannot_be_written_correctly_is_refused_by_name_and_holds_back_no_other() {
    type Spoiler = fn(&mut TableMetadata);
    let spoilers: [(Spoiler, &str); 6] = [
        (|it| it.format_version = 1, "format version 1"),
        (|it| it.format_version = 3, "format version 3"),
        (
            |it| drop(it.properties.insert("encryption.key-id".into(), "k".into())),
            "is encrypted",
        ),
        (
            |it| it.schemas[0]["fields"][1]["type"] = json!("variant"),
            "column `at`: \"variant\"",
        ),
        (
            |it| it.partition_specs[0]["fields"][0]["transform"] = json!("zorder"),
            "`ts_day`: the transform `zorder`",
        ),
        (|it| it.location = "gs://b/t".into(), "gs://b/t"),
    ];
    for (spoil, reason) in spoilers {
        let catalog = MemoryCatalog::new();
        let events: [Sample<'_>; 2] = [(&[("table", "a")], ROW), (&[("table", "b")], ROW)];
        Run::start(&catalog, MANY).write(&events);
        catalog.alter("ods.a", spoil);
        let mut run = Run::start(&catalog, MANY);
        run.write(&events);
        let waits = run.waits();
        assert!(
            waits.contains("table ods.a") && waits.contains(reason),
            "{waits}"
        );
        assert_eq!(run.seal().len(), 1);
    }
}

#[test]
fn rows_that_left_out_a_key_are_written_again_once_it_has_a_column() {
    let catalog = MemoryCatalog::new();
    let mut run = Run::start(&catalog, "");
    run.write(&[(&[], r#"{"id":1,"note":"x"}"#)]);
    catalog.alter("ods.t", |it| {
        let note = flumewasm_rows::Column::new("note", flumewasm_rows::Type::String);
        it.last_column_id = schema::add_columns(&mut it.schemas[0], &[note], it.last_column_id);
    });
    assert!(run.seal().is_empty() && run.waits().contains("its columns have changed"));
    run.write(&[(&[], r#"{"id":1,"note":"x"}"#)]);
    let [intent] = run.seal().try_into().unwrap();
    run.publish(&intent);
    assert_eq!(catalog.stored("ods.t"), catalog.reachable("ods.t"));
}

#[test]
fn settings_that_no_table_could_suit_are_refused_at_their_key() {
    for (toml, key) in [
        ("table = 'orders'", "table"),
        ("table = 'ods.%{a}/b'", "table"),
        ("create.partition-by = ['week(ts)']", "create.partition-by"),
        ("create.partition-by = ['day(id)']", "create"),
        ("create.partition-by = ['day(tss)']", "create"),
        (
            "create.properties.format-version = '3'",
            "create.properties",
        ),
        ("completion.column = 'id'", "create"),
        ("rows.from = 'csv'", "create"),
        (
            "rows = { from = 'json', columns = 'id lung' }",
            "rows.columns",
        ),
        ("commit.interval = '0s'", "commit.interval"),
    ] {
        assert_eq!(
            settings(toml).validate().err().map(|it| it.key),
            Some(key),
            "{toml}"
        );
    }
}

#[test]
fn a_sample_shows_its_table_partition_and_row_and_changes_nothing() {
    let catalog = MemoryCatalog::new();
    Run::start(&catalog, MANY).write(&[(&[("table", "a")], ROW)]);
    let before = catalog.table("ods.a").metadata;
    let mut sink = settings(MANY).build_over(catalog.clone()).unwrap();
    sink.probe().unwrap();
    let body = r#"{"ts":"2024-03-01T23:00:00-02:00","seen":1}"#;
    for (table, place) in [
        (
            "a",
            "table ods.a, partition (ts_day=2024-03-02), once it has gained seen timestamp",
        ),
        (
            "b",
            "table ods.b (which it would create), partition (ts_day=2024-03-02)",
        ),
    ] {
        let found = sink
            .destination(batch(&[(&[("table", table)], body)]).event(0))
            .unwrap();
        assert!(found.place.starts_with(place), "{}", found.place);
        assert_eq!(found.row.last().unwrap().column, "seen");
    }
    assert_eq!(catalog.table("ods.a").metadata, before);
    assert!(catalog.tables.lock().len() == 1 && catalog.stored("").is_empty());
}

#[test]
fn a_sink_makes_itself_known_though_its_table_was_missing_and_its_first_try_failed() {
    let catalog = MemoryCatalog::new();
    let mut idle = Run::start(&catalog, "completion = {}\ncommit.interval = '1ms'");
    let mut upkeep = || {
        let due = idle.sink.next_due().unwrap();
        std::thread::sleep(due.saturating_duration_since(std::time::Instant::now()));
        idle.sink.seal(Seal::Due, &mut idle.progress).unwrap();
    };
    upkeep();
    Run::start(&catalog, "").commit(&[1]);
    catalog.faults.lock().push_back(Fault::LostRequest);
    upkeep();
    upkeep();
    let properties = &catalog.table("ods.t").metadata.properties;
    assert_eq!(
        properties["flumewasm.reached.agent/0123456789abcdef/test"],
        "unknown"
    );
}

#[test]
fn a_file_ends_near_the_size_that_its_table_asks_for_and_the_commit_goes_on() {
    let catalog = MemoryCatalog::new();
    let toml = r#"
        create.properties."write.target-file-size-bytes" = "1000000"
        rows = { from = "json", columns = "text string" }
    "#;
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = || String::from_iter((0..4000).map(|_| random.alphanumeric()));
    let bodies = Vec::from_iter((0..1000).map(|_| json!({"text": text()}).to_string()));
    let mut run = Run::start(&catalog, toml);
    run.write(&Vec::from_iter(bodies.iter().map(|it| (&[][..], &**it))));
    assert_eq!(run.seal().len(), 1);
    let files = catalog.stored("ods.t/data");
    let sizes = Vec::from_iter(files.iter().map(|it| it.metadata().unwrap().len()));
    assert!((2..=4).contains(&sizes.len()), "{sizes:?}");
    assert!(sizes.iter().all(|&size| size < 1_600_000), "{sizes:?}");
}

#[test]
fn tables_are_committed_at_once_and_one_that_fails_holds_back_no_other() {
    let catalog = MemoryCatalog::new();
    let mut run = Run::start(&catalog, MANY);
    let headers = ["a", "b", "c"].map(|table| [("table", table)]);
    run.write(&headers.each_ref().map(|headers| (&headers[..], ROW)));
    let intents = run.seal();
    // The first commit to arrive goes on only once a later one has.
    let (arrive, arrival) = std::sync::mpsc::channel();
    let patience = std::time::Duration::from_secs(60);
    catalog.faults.lock().extend([
        Fault::Race(Box::new(move || arrival.recv_timeout(patience).unwrap())),
        Fault::Refusal,
        Fault::Race(Box::new(move || arrive.send(()).unwrap())),
    ]);
    let outcomes = run
        .sink
        .publish_all(&Vec::from_iter(intents.iter().map(Vec::as_slice)));
    let published = outcomes.iter().filter(|it| it.is_ok()).count();
    assert_eq!((outcomes.len(), published), (3, 2));
}

#[test]
fn declared_columns_differ_from_a_tables_only_if_it_would_not_have_been_made_so() {
    let catalog = MemoryCatalog::new();
    let made = "id smallint not null, p int, at struct<x:varchar(9)>";
    let toml = |columns: &str| format!("rows = {{ from = 'json', columns = '{columns}' }}");
    Run::start(&catalog, &toml(made)).commit(&[1]);
    let table = crate::layout::Layout::new(&catalog.table("ods.t").metadata).unwrap();
    let differences =
        |columns| crate::creation::differences(&settings(&toml(columns)).rows, &table.schema);
    assert_eq!(differences(made), [""; 0]);
    assert_eq!(differences("P int"), [""; 0]);
    assert_eq!(
        differences("id int, p string, q int"),
        [
            "`id` is `int not null` instead of `int`",
            "`p` is `int` instead of `string`",
            "it has no column `q`"
        ]
    );
}
