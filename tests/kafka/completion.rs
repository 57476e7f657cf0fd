//! `_SUCCESS` by the event time of each partition, with a directory for each hour of a day.

use flumewasm_harness::kafka::{Kafka, Record};

use crate::*;

fn hourly(topic: &str, source: &str) -> Scratch {
    let kafka = Kafka::shared();
    kafka.create_topic_with(topic, 2, &[("retention.ms", "-1")]);
    let from = from_kafka(&kafka.address, topic);
    configured(format!(
        "{FILE_CHANNEL}{from}topics = ['{topic}']
        {source}
        [sinks.out]
        type = 'hdfs'
        channel = 'c'
        path = 'file://out/%H'
        time.zone = 'UTC'
        completion = {{ delay = '0s', idle = '1h' }}"
    ))
}

fn records(partition: i32, hour: i64, count: usize) -> impl Iterator<Item = Record> {
    (0..count).map(move |number| Record {
        time_ms: Some(1_704_240_000_000 + hour * 3_600_000),
        ..Record::new(number.to_string()).on(partition)
    })
}

fn is_marked(scratch: &Scratch, hour: u32) -> bool {
    scratch.path(format!("out/{hour}/_SUCCESS")).exists()
}

#[test]
fn the_slowest_partition_decides() {
    let (kafka, scratch) = (Kafka::shared(), hourly("slowest", ""));
    let marked = || Vec::from_iter((10..14).filter(|&hour| is_marked(&scratch, hour)));
    kafka.produce("slowest", (10..14).flat_map(|hour| records(0, hour, 2)));
    kafka.produce("slowest", (10..12).flat_map(|hour| records(1, hour, 2)));
    once(&scratch).succeeds();
    assert_eq!(marked(), [10]);

    kafka.produce("slowest", records(1, 13, 2));
    once(&scratch).succeeds();
    assert_eq!(marked(), [10, 11, 12]);
}

#[test]
fn an_agent_that_is_always_behind_marks_a_directory_once_it_is_whole() {
    const LEAD: usize = 3000;
    let (kafka, scratch) = (Kafka::shared(), hourly("behind", "batch-size = 1"));
    kafka.produce("behind", records(0, 10, 2).chain(records(1, 10, LEAD)));
    let mut produced = 0;
    let mut stay_ahead = || {
        let due = (kafka.committed("behind") as usize + LEAD).saturating_sub(2 * produced) / 2;
        kafka.produce("behind", records(0, 11, due).chain(records(1, 11, due)));
        produced += due;
    };
    stay_ahead();
    let mut agent = scratch.start(&["run", "agent.toml"]);
    agent.wait_until("the hour is marked", || {
        stay_ahead();
        is_marked(&scratch, 10)
    });
    assert_eq!(scratch.lines("out/10").len(), LEAD + 2);
    assert!(!is_marked(&scratch, 11));
}
