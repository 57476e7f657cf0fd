use crate::{AGENT, assert_mentions, assert_warns, flume, prefixed, warnings, with_sink};

const BY_DAY: &str = "type = hdfs\nhdfs.path = /x/%Y%m%d\nhdfs.rollSize = 0\nhdfs.rollCount = 0\n";

#[test]
fn flumes_default_roll_limits_are_called_tiny() {
    let loaded = flume(&with_sink(
        "type = hdfs\nhdfs.path = /x\nhdfs.rollInterval = 60",
    ))
    .unwrap();
    assert_warns(&loaded, &["closed at 1KiB", "hdfs.rollSize"]);
    let loaded = flume(&with_sink("type = hdfs\nhdfs.path = /x\nhdfs.rollSize = 0")).unwrap();
    assert_warns(&loaded, &["closed at 10 events"]);
}

#[test]
fn a_dated_path_is_doubted_only_when_nothing_can_set_the_timestamp() {
    let with = |lines: &str| flume(&(with_sink(BY_DAY) + lines)).unwrap();
    let interceptor = |kind: &str| {
        with(&format!(
            "a.sources.r.interceptors = i\na.sources.r.interceptors.i.type = {kind}"
        ))
    };
    assert_warns(
        &with(""),
        &["9: time escapes need a `timestamp` header", "source `r`"],
    );
    assert_warns(&interceptor("host"), &["`timestamp` header"]);
    for fine in [
        interceptor("timestamp"),
        interceptor("com.x.Y$Builder"),
        with("a.sinks.k.hdfs.useLocalTimeStamp = true"),
    ] {
        assert_eq!(warnings(&fine), [""; 0]);
    }
}

#[test]
fn hives_default_batch_is_clamped_to_the_channels_transaction() {
    let hive = "type = hive\nhive.metastore = thrift://h:1\nhive.database = d\nhive.table = t\nserializer = JSON";
    let loaded = flume(&with_sink(hive).replace("type = file", "type = memory")).unwrap();
    assert_warns(
        &loaded,
        &[
            "batch size of 15000",
            "transactionCapacity of channel `c`",
            "taken as 100",
        ],
    );
    let config = serde_json::to_value(&loaded.config).unwrap();
    assert_eq!(config["sinks"]["k"]["commit"]["count"], 100);
}

fn kafka_to_kafka(sink: &str) -> String {
    let source = "type = org.apache.flume.source.kafka.KafkaSource\nkafka.bootstrap.servers = b:1\nkafka.topics.regex = in.*";
    let sink = format!("type = org.apache.flume.sink.kafka.KafkaSink\n{sink}");
    format!(
        "{AGENT}{}{}",
        prefixed("a.sources.r.", source),
        prefixed("a.sinks.k.", &sink)
    )
}

#[test]
fn the_topic_header_may_not_send_events_back_to_their_source() {
    let looping = kafka_to_kafka("kafka.bootstrap.servers = b:1\nkafka.topic = out");
    assert_mentions(
        &flume(&looping).unwrap_err(),
        &["go round for ever", "allowTopicOverride = false"],
    );
    for cure in [
        "a.sinks.k.allowTopicOverride = false",
        "a.sources.r.setTopicHeader = false",
        "a.sources.r.topicHeader = from",
    ] {
        assert_eq!(
            warnings(&flume(&format!("{looping}{cure}")).unwrap()),
            [""; 0]
        );
    }
    let rerouted = prefixed(
        "a.sources.r.interceptors",
        "= i\n.i.type = static\n.i.key = topic",
    );
    assert_warns(&flume(&(looping + &rerouted)).unwrap(), &["may go round"]);
}

#[test]
fn a_sink_may_write_its_sources_topic_only_on_another_cluster() {
    let to = |broker: &str| {
        flume(&kafka_to_kafka(&format!(
            "kafka.bootstrap.servers = {broker}\nkafka.topic = in2\nallowTopicOverride = false"
        )))
    };
    assert_mentions(
        &to("b:1").unwrap_err(),
        &["a.conf:12:", "reads the topic `in2` too"],
    );
    assert_eq!(warnings(&to("elsewhere:1").unwrap()), [""; 0]);
}
