//! The examples in `conf/`, with only their addresses changed, from Kafka to HDFS.

use std::collections::BTreeSet;
use std::fs;

use flumewasm_harness::hdfs::{Cluster, Shape};
use flumewasm_harness::kafka::{Kafka, Record};
use flumewasm_harness::root;

use crate::*;

const EVENTS: u64 = 100_000;

/// A line, and the directory that it belongs in.
type Placed = (String, String);

/// Runs an example twice with `--once`. Each of its texts `from` becomes `to` first.
#[track_caller]
fn run_example(name: &str, hdfs: &Cluster, edits: &[(&str, &str)]) -> Scratch {
    let mut config = fs::read_to_string(root().join("conf").join(name)).unwrap();
    let broker = ("localhost:9092", Kafka::shared().address.as_str());
    for (from, to) in edits.iter().chain([&broker]) {
        assert!(config.contains(from), "{name} has no {from}");
        config = config.replace(from, to);
    }
    let scratch = Scratch::new();
    scratch.write(name, config);
    let run = || scratch.finish(&mut hdfs.command(&scratch, &["run", name, "--once"]));
    run().succeeds();
    run().succeeds().says(": 0 received");
    scratch
}

/// Requires that Hadoop's client finds exactly these lines, in files of this kind, and no more.
#[track_caller]
fn assert_holds(hdfs: &Cluster, dir: &str, kind: &str, expected: &[Placed]) {
    let place = |record: flumewasm_harness::hdfs::Record| {
        assert_eq!(record.kind, kind);
        let directory = record.file.parent().unwrap().display().to_string();
        (record.body, directory)
    };
    let mut found: Vec<Placed> = hdfs.records(dir).into_iter().map(place).collect();
    let mut expected = expected.to_vec();
    found.sort();
    expected.sort();
    let difference = found.iter().zip(&expected).find(|(a, b)| a != b);
    assert_eq!((found.len(), difference), (expected.len(), None));
    let files = hdfs.list(dir);
    assert_eq!(files.iter().find(|file| !file.is_published()), None);
}

fn envelope(number: u64) -> (Record, Placed) {
    let (project, lowered) = [
        (r#","project":"Shop""#, "shop"),
        (r#","project":"Blog""#, "blog"),
        (r#","project":null"#, "none"),
        (r#","project":"""#, "none"),
        ("", "none"),
    ][number as usize % 5];
    let name = ["View", "AddToCart"][number as usize % 2];
    let day = ["2020-12-31", "2021-01-01", "2021-05-05"][number as usize % 3];
    let data = format!(r#"{{"id":{number},"price":1.10,"big":12345678901234567890,"城":"北 京"}}"#);
    let spaced = data.replace(',', ", ");
    let value = format!(r#"{{"data": {spaced},"name":"{name}","pkDay":"{day}"{project}}}"#);
    let (table, year, month) = (name.to_lowercase(), &day[..4], &day[..7]);
    let directory = format!("ods_{lowered}_{table}/pk_year={year}/pk_month={month}/pk_day={day}");
    (Record::new(value), (data, directory))
}

#[test]
fn envelopes_land_by_table_and_day_on_a_name_service() {
    let kafka = broker_with("envelopes", 4, 0..0);
    let (mut records, expected): (Vec<_>, Vec<_>) = (0..EVENTS).map(envelope).unzip();
    records.insert(500, Record::new("not an envelope"));
    kafka.produce("envelopes", records);
    let hdfs = Cluster::start(Shape::HA);

    let scratch = run_example("envelope-routing.toml", &hdfs, &[]);
    assert_holds(&hdfs, "/warehouse/ods.db", "text", &expected);
    assert_eq!(hdfs.list("/warehouse/ods.db").len(), 3 * 2 * 3);
    assert_eq!(kafka.committed("envelopes-to-hdfs"), EVENTS + 1);
    let letters = scratch.run(&["dead-letters", "list", "--json"]).succeeds();
    assert_eq!(letters.says("not an envelope").json_lines().len(), 1);

    hdfs.fail_over();
    let topics = "agent.sources.envelopes.kafka.topics";
    let from_the_start = format!(
        "agent.sources.envelopes.kafka.consumer.group.id = flume-envelopes\n\
         agent.sources.envelopes.kafka.consumer.auto.offset.reset = earliest\n{topics}"
    );
    let edits = [("/warehouse/", "/by-flume/"), (topics, &from_the_start)];
    run_example("flume/3-envelope-routing.conf", &hdfs, &edits);
    assert_holds(&hdfs, "/by-flume/ods.db", "text", &expected);
}

fn request(table: &str, number: u64) -> (Record, Placed) {
    let (time, millis, hour) = [
        (
            "2024-02-29T23:59:59.999Z",
            1_709_251_199_999_u64,
            "20240229/23",
        ),
        ("2024-03-01T00:00:00Z", 1_709_251_200_000, "20240301/00"),
        (
            "2024-03-01T06:30:00+08:00",
            1_709_245_800_000,
            "20240229/22",
        ),
    ][number as usize % 3];
    let fields = format!(r#""@timestamp":"{time}","id":{number},"http_user_agent":"curl/8""#);
    let line = format!(r#"{{{fields},"timestamp":{millis}}}"#);
    let record = Record::new(format!("{{{fields}}}"));
    (record, (line, format!("{table}/{hour}")))
}

#[test]
fn topics_land_in_their_tables_by_event_time_through_two_gzip_sinks() {
    let (kafka, mut expected) = (Kafka::shared(), Vec::new());
    let noise = [
        r#"{"@timestamp":"2024-03-01T00:00:00Z","http_user_agent":"clb-healthcheck"}"#,
        r#"{"@timestamp":"2024-03-01T00:00:00Z","http_user_agent":"kube-probe/1.29"}"#,
        "GET / 200",
    ];
    for (table, numbers) in [("shop", 0..EVENTS / 2), ("api", EVENTS / 2..EVENTS)] {
        let topic = format!("{table}-access");
        let (records, placed): (Vec<_>, Vec<_>) = numbers.map(|n| request(table, n)).unzip();
        kafka.create_topic(&topic, 2);
        kafka.produce(&topic, noise.map(Record::new).into_iter().chain(records));
        expected.extend(placed);
    }
    let hdfs = Cluster::start(Shape::PLAIN);
    let name_node = ("hdfs://localhost:8020", hdfs.url.as_str());

    run_example("topic-routing.toml", &hdfs, &[name_node]);
    assert_holds(&hdfs, "/logs", "text GzipCodec", &expected);
    assert_eq!(kafka.committed("access-to-hdfs"), EVENTS + 6);

    // As if Flume had run in this group, and stopped before the first record.
    for (topic, partition) in ["shop-access", "api-access"]
        .map(|it| [(it, 0), (it, 1)])
        .concat()
    {
        kafka.reset_offset("access-to-hdfs", topic, partition, 0);
    }
    let edits = [name_node, ("/logs/", "/by-flume/")];
    run_example("flume/4-topic-routing.conf", &hdfs, &edits);
    assert_holds(&hdfs, "/by-flume", "text GzipCodec", &expected);
    let files = hdfs.list("/by-flume");
    let sink = |file: &str| Some(file.rsplit('/').next()?.split('.').next()?.to_owned());
    let sinks: BTreeSet<String> = files.iter().filter_map(|it| sink(&it.file)).collect();
    assert_eq!(Vec::from_iter(sinks), ["first", "second"]);
}
