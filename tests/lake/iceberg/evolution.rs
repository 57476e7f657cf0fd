//! Tables that others make and change.

use flumewasm_harness::iceberg::{Alteration, schema};
use flumewasm_harness::pipeline::{ONCE, RUN};
use flumewasm_harness::s3::SECRET_KEY;

use super::*;

#[test]
fn changes_to_columns_and_partitions_are_picked_up_while_the_agent_runs() {
    let catalog = catalog(Warehouse::Local);
    let columns = [
        ("id", "int!"),
        ("userName", "string"),
        ("n", "int"),
        ("old", "string"),
    ];
    let merging = [("commit.manifest.min-count-to-merge", "2")];
    catalog.create("e.t", schema(&columns), &["truncate(10, n)"], &merging);
    let scratch = agent(&catalog, &["e.t"], "commit.interval = '50ms'");
    let mut agent = scratch.start(RUN);
    let mut land = |event: Json| {
        let count = event["id"].as_u64().unwrap() as usize + 1;
        feed(&scratch, &[event]);
        agent.wait_until("the row lands", || catalog.rows("e.t").len() == count);
    };
    land(json!({"id": 0, "user_name": "Ann", "n": -1, "old": "x"}));
    catalog.alter("e.t", Alteration::WidenColumn("n", "long"));
    catalog.alter("e.t", Alteration::RenameColumn("userName", "who"));
    catalog.alter("e.t", Alteration::DropColumn("old"));
    catalog.alter("e.t", Alteration::AddColumn("old", "int"));
    land(json!({"id": 1, "who": "Bo", "n": 1i64 << 40, "old": 5}));
    land(json!({"id": 2, "n": 3}));
    catalog.alter("e.t", Alteration::AddPartitionField("who"));
    catalog.alter("e.t", Alteration::RemovePartitionField("truncate(10, n)"));
    land(json!({"id": 3, "who": "Ann", "n": -1}));
    agent.stop();

    let expected = [
        json!({"id": 0, "who": "Ann", "n": -1, "old": null}),
        json!({"id": 1, "who": "Bo", "n": 1i64 << 40, "old": 5}),
        json!({"id": 2, "who": null, "n": 3, "old": null}),
        json!({"id": 3, "who": "Ann", "n": -1, "old": null}),
    ];
    assert_eq!(rows(&catalog, "e.t"), expected);
    let files = catalog.files("e.t");
    assert!(
        files
            .iter()
            .any(|it| it["partition"] == json!({"who": "Ann"})),
        "{files:?}"
    );
    assert_eq!(finds(&catalog, "e.t", compare("n", "eq", -1), &[0, 3]), 2);
    assert_eq!(
        finds(&catalog, "e.t", compare("n", "gt", 1i64 << 39), &[1]),
        1
    );
}

#[test]
fn two_agents_make_one_table_and_widen_it_at_once() {
    let catalog = catalog(Warehouse::Local);
    let keys = "create = {}\nrows.columns = 'id int'\nrows.unknown-keys = 'add'";
    let agents = [0, 1].map(|_| agent(&catalog, &["e.wide"], keys));
    for (first, scratch) in (0..).zip(&agents) {
        let event = |id: i64| json!({"id": id, format!("c{}", id % 5): id.to_string()});
        feed(scratch, &Vec::from_iter((first..10).step_by(2).map(event)));
    }
    std::thread::scope(|scope| {
        for scratch in &agents {
            scope.spawn(|| scratch.run(ONCE).succeeds());
        }
    });
    let rows = rows(&catalog, "e.wide");
    assert_eq!(rows.len(), 10);
    for (id, row) in rows.iter().enumerate() {
        assert_eq!(row.as_object().unwrap().len(), 6);
        assert_eq!(row[format!("c{}", id % 5)], id.to_string());
    }
}

#[test]
fn a_table_of_version_1_is_refused_by_name_and_filled_once_it_is_upgraded() {
    let catalog = catalog(Warehouse::Local);
    for version in ["1", "3"] {
        let table = format!("e.v{version}");
        catalog.create(
            &table,
            schema(&[("id", "int")]),
            &["id"],
            &[("format-version", version)],
        );
        let scratch = agent(&catalog, &[&table], "");
        let refusal = format!("table {table}: it has format version {version}");
        scratch
            .run(&["check", "agent.toml", "--connect"])
            .exits(2)
            .says(&refusal);
        scratch.run(ONCE).exits(2).says(&refusal);
    }
    catalog.append("e.v1", &[json!({"id": 0})]);
    catalog.alter("e.v1", Alteration::SetProperty("format-version", "2"));
    let scratch = agent(&catalog, &["e.v1"], "");
    feed(&scratch, &[json!({"id": 1})]);
    scratch.run(ONCE).succeeds();
    assert_eq!(ids(rows(&catalog, "e.v1")), [0, 1]);
}

#[test]
fn check_tries_the_catalog_the_table_and_a_sample_and_changes_nothing() {
    let catalog = catalog(Warehouse::S3);
    let columns = schema(&[("id", "int!"), ("ts", "timestamptz")]);
    catalog.create("e.checked", columns, &["day(ts)"], &[]);
    let before = catalog.metadata("e.checked");
    let keys = "create = {}\nrows.unknown-keys = 'add'";
    let scratch = agent(&catalog, &["e.checked", "e.new"], keys);
    let sample = [
        json!({"id": 1, "ts": "2024-03-01T10:00:00Z", "ok": true}),
        json!({"ts": null}),
    ];
    feed(&scratch, &sample);
    (scratch.run(&["check", "agent.toml", "--connect", "--sample", "in.log"]))
        .says("table e.checked, partition (ts_day=2024-03-01), once it has gained ok boolean")
        .says("table e.new (which it would create)")
        .says("column `id`");
    assert!(catalog.metadata("e.checked") == before && !catalog.exists("e.new"));

    let check = ["check", "agent.toml", "--connect"];
    let declared = "create = {}\nrows.columns = 'id string'";
    (agent(&catalog, &["e.checked"], declared).run(&check))
        .succeeds()
        .says("table e.checked differs from `rows.columns`");
    let missing = agent(&catalog, &["e.new"], "");
    missing
        .run(&check)
        .exits(2)
        .says("table e.new does not exist");
    let new = agent(&catalog, &["e.new"], "create = {}");
    new.run(&check).succeeds();
    let config = std::fs::read_to_string(new.path("agent.toml")).unwrap();
    new.write("agent.toml", config.replace(SECRET_KEY, "wrong"));
    assert_ne!(new.run(&check).says("s3://").code, Some(0));
    let elsewhere = "s3://no-such-bucket/data";
    catalog.alter(
        "e.checked",
        Alteration::SetProperty("write.data.path", elsewhere),
    );
    let failed = agent(&catalog, &["e.checked"], "").run(&check);
    assert_ne!(failed.says("no-such-bucket").code, Some(0));
}
