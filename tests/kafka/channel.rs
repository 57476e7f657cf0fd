use crate::*;

/// The channel `c`. More keys may follow.
fn kafka_channel(address: &str, topic: &str) -> String {
    format!(
        r#"
[channels.c]
type = "kafka"
brokers = ["{address}"]
topic = "{topic}"
group = "{topic}"
"#
    )
}

#[test]
fn events_pass_through_the_topic_with_their_headers() {
    let kafka = broker_with("through", 1, 0..0);
    let scratch = configured(format!(
        "{FROM_FILE}offset-header = 'at'\n{TO_FILES}format = 'header-and-text'\n{}",
        kafka_channel(&kafka.address, "through")
    ));
    scratch.write("in.log", "a\nb\n");
    once(&scratch).succeeds();
    once(&scratch).succeeds();
    assert_eq!(scratch.lines("out"), ["{at=0} a", "{at=2} b"]);
    // Flume's Avro datum: a map of one entry, the map's end, and the body.
    assert_eq!(kafka.values("through")[0], "\x02\x04at\x020\x00\x02a");
    assert_eq!(kafka.committed("through"), 2);
}

#[test]
fn one_agent_fills_it_and_another_drains_it() {
    let kafka = broker_with("between", 3, 0..0);
    let channel = kafka_channel(&kafka.address, "between");
    let filling = configured(channel.clone() + FROM_FILE);
    let draining = configured(channel + TO_FILES);
    let mut drainer = draining.start(&["run", "agent.toml"]);
    for numbers in [0..1000, 1000..2000] {
        filling.append("in.log", numbered_lines(numbers));
        once(&filling).succeeds();
    }
    drainer.wait_until("all have landed", || landed(&draining).len() >= 2000);
    drainer.stop();
    assert_eq!(landed(&draining), Vec::from_iter(0..2000));
    assert_eq!(kafka.committed("between"), 2000);
}

#[test]
fn plain_values_serve_other_producers_and_consumers() {
    let kafka = broker_with("plain", 2, 0..5);
    let channel = kafka_channel(&kafka.address, "plain") + "format = 'body'\n";
    let filling = configured(channel.clone() + FROM_FILE);
    filling.write("in.log", numbered_lines(5..10));
    once(&filling).succeeds();
    assert_eq!(sorted_numbers(kafka.values("plain")), Vec::from_iter(0..10));
    let draining = configured(channel + TO_FILES);
    once(&draining).succeeds();
    assert_eq!(landed(&draining), Vec::from_iter(0..10));
}

#[test]
fn a_stop_leaves_nothing_between_source_topic_and_sink() {
    let kafka = broker_with("stopped", 2, 0..0);
    let scratch = configured(kafka_channel(&kafka.address, "stopped") + FROM_FILE + TO_FILES);
    scratch.write("in.log", numbered_lines(0..30_000));
    let mut agent = scratch.start(&["run", "agent.toml"]);
    agent.wait_until("some have landed", || !scratch.published("out").is_empty());
    agent.stop();
    once(&scratch).succeeds();
    assert!(landed(&scratch) == Vec::from_iter(0..30_000));
}
