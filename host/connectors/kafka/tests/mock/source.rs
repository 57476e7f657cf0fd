use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use flumewasm_event::testing::Recorder;
use flumewasm_event::{ComponentContext, Position, Scope, Source};
use flumewasm_kafka::Consumer;
use flumewasm_kafka::settings::{KafkaSource, OffsetReset, SourceFormat};
use flumewasm_registry::settings::Registry;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::{Cluster, TIMEOUT, cluster, eventually, properties};

fn client<T: rdkafka::config::FromClientConfig>(cluster: &Cluster) -> T {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.bootstrap_servers());
    config.set("group.id", "g").create().unwrap()
}

fn produce<'a>(cluster: &Cluster, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
    let producer: BaseProducer = client(cluster);
    for record in records {
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}

fn numbers(range: Range<u32>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

fn produce_numbers(cluster: &Cluster, range: Range<u32>) {
    let values = numbers(range);
    let records = values.iter().map(String::as_bytes);
    produce(cluster, records.map(|it| BaseRecord::to("t").payload(it)));
}

fn partition_at(offset: Offset) -> TopicPartitionList {
    [("t".to_owned(), 0, offset)].into_iter().collect()
}

fn commit(cluster: &Cluster, offset: i64, metadata: &str) {
    let offsets = partition_at(Offset::Offset(offset));
    offsets.elements()[0].set_metadata(metadata);
    let consumer: BaseConsumer = client(cluster);
    consumer.commit(&offsets, CommitMode::Sync).unwrap();
}

fn committed(cluster: &Cluster) -> (Offset, String) {
    let consumer: BaseConsumer = client(cluster);
    let offsets = consumer.committed_offsets(partition_at(Offset::Invalid), TIMEOUT);
    let offsets = offsets.unwrap();
    let element = &offsets.elements()[0];
    (element.offset(), element.metadata().to_owned())
}

fn settings(cluster: &Cluster) -> KafkaSource {
    KafkaSource {
        brokers: vec![cluster.bootstrap_servers()],
        topics: vec!["t".into()],
        group: "g".into(),
        ..KafkaSource::default()
    }
}

fn once(settings: &KafkaSource, recorder: &Arc<Recorder>) -> flumewasm_event::Result<()> {
    recorder.record().once = true;
    Consumer::new(settings)
        .unwrap()
        .run(&recorder.source_context())
}

/// A source that runs until dropped.
struct Running(Arc<Recorder>, Option<JoinHandle<()>>);

fn start(settings: &KafkaSource, recorder: &Arc<Recorder>) -> Running {
    let (mut consumer, context) = (Consumer::new(settings).unwrap(), recorder.source_context());
    let thread = std::thread::spawn(move || consumer.run(&context).unwrap());
    Running(recorder.clone(), Some(thread))
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.record().stopping = true;
        let outcome = self.1.take().unwrap().join();
        assert!(outcome.is_ok() || std::thread::panicking());
    }
}

fn headers(recorder: &Recorder) -> Vec<String> {
    let record = recorder.record();
    let shown = |event: flumewasm_event::Event<'_>| {
        let headers = event.headers().map(|(k, v)| format!("{k}={v}"));
        headers.collect::<Vec<_>>().join(" ")
    };
    let events = record.batches.iter().flat_map(|batch| batch.iter());
    events.map(shown).collect()
}

#[test]
fn records_get_flumes_headers_and_are_committed_under_the_agents_id() {
    let cluster = cluster(&["t"], 1);
    let trace = OwnedHeaders::new().insert(Header {
        key: "trace",
        value: Some("abc"),
    });
    let full = BaseRecord::to("t").key(&b"k\xff"[..]).payload(&b"one"[..]);
    let tombstone = BaseRecord::to("t").timestamp(8);
    produce(&cluster, [full.timestamp(7).headers(trace), tombstone]);
    let mut settings = settings(&cluster);
    settings.headers.insert("id".into(), "trace".into());
    let recorder = Recorder::new();
    once(&settings, &recorder).unwrap();

    assert_eq!(recorder.bodies(), ["one", ""]);
    let expected = [
        "timestamp=7 partition=0 offset=0 topic=t key=k\u{fffd} id=abc",
        "timestamp=8 partition=0 offset=1 topic=t tombstone=true",
    ];
    assert_eq!(headers(&recorder), expected);
    assert_eq!(recorder.record().positions["t/0"].offset, 2);
    let ours = recorder.agent_id().to_owned();
    assert_eq!(committed(&cluster), (Offset::Offset(2), ours));
    assert_eq!(recorder.record().faults, [""; 0]);
}

#[test]
fn a_records_headers_are_found_whatever_its_value_and_compression() {
    const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
    let (cluster, zeros) = (cluster(&["t"], 1), [0; 300]);
    let values = (0..zeros.len()).map(|length| Some(&zeros[..length]));
    let cases = (values.chain([None])).flat_map(|value| [0, 1, 64].map(|count| (value, count)));
    for codec in CODECS {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", cluster.bootstrap_servers());
        let producer: BaseProducer = config.set("compression.type", codec).create().unwrap();
        for (value, count) in cases.clone() {
            let headers = (0..count).fold(OwnedHeaders::new(), |headers, _| {
                headers.insert(Header {
                    key: "",
                    value: Some(""),
                })
            });
            let mut record = BaseRecord::<[u8], [u8]>::to("t").headers(headers);
            record.payload = value;
            producer.send(record).map_err(|(error, _)| error).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
    }
    let recorder = Recorder::new();
    once(&settings(&cluster), &recorder).unwrap();

    let record = recorder.record();
    let events = record.batches.iter().flat_map(|batch| batch.iter());
    let found = events.map(|event| event.record_parts().headers().count());
    let sent = CODECS.iter().flat_map(|_| cases.clone().map(|it| it.1));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(sent));
}

#[test]
fn malformed_and_oversized_records_become_dead_letters_and_the_rest_flow() {
    let cluster = cluster(&["t"], 1);
    let large = [&b"\x00\xd0\x0f"[..], &[b'x'; 1000]].concat();
    let values: [&[u8]; 4] = [
        b"\x04\x0atopic\x02u\x06key\x02a\x00\x04hi",
        b"plain",
        &large,
        b"\x00\x04ho",
    ];
    let record = |value| {
        BaseRecord::to("t")
            .payload(value)
            .key(&b"b"[..])
            .timestamp(7)
    };
    produce(&cluster, values.map(record));
    let mut settings = settings(&cluster);
    settings.format = SourceFormat::FlumeEvent;
    let recorder = Recorder::new();
    recorder.record().max_event_size = Some(1000);
    once(&settings, &recorder).unwrap();

    assert_eq!(recorder.bodies(), ["hi", "ho"]);
    let first = "timestamp=7 partition=0 offset=0 topic=u key=b";
    assert_eq!(headers(&recorder)[0], first);
    let record = recorder.record();
    let [plain, large] = &record.letters[..] else {
        panic!("{:?}", record.letters);
    };
    assert_eq!((&*plain.stream, plain.offset), ("t/0", 1));
    assert!(plain.body == b"plain" && plain.reason.contains("not a Flume event"));
    assert!(large.body.len() == 1000 && large.reason.contains("max-event-size"));
}

#[test]
fn an_offset_set_by_an_operator_wins_and_then_is_an_ordinary_position() {
    let cluster = cluster(&["t"], 1);
    produce_numbers(&cluster, 0..10);
    let recorder = Recorder::new();
    commit(&cluster, 8, recorder.agent_id());
    let set = Position {
        offset: 3,
        identity: "set".into(),
    };
    recorder.record().positions.insert("t/0".into(), set);
    once(&settings(&cluster), &recorder).unwrap();
    assert_eq!(recorder.bodies(), numbers(3..10));
    assert!(recorder.record().positions["t/0"].identity.ends_with(" g"));
}

#[test]
fn an_offset_out_of_range_is_reported_and_leads_to_the_oldest_record_or_a_failure() {
    let run = |policy| {
        let cluster = cluster(&["t"], 1);
        produce_numbers(&cluster, 0..3);
        commit(&cluster, 50, "");
        let mut settings = settings(&cluster);
        settings.offset_reset = policy;
        let recorder = Recorder::new();
        let outcome = once(&settings, &recorder);
        let faults = recorder.record().faults.concat();
        (outcome, recorder.bodies(), faults, committed(&cluster).0)
    };
    let [earliest, latest, fail] = std::thread::scope(|scope| {
        [
            OffsetReset::Earliest,
            OffsetReset::Latest,
            OffsetReset::Fail,
        ]
        .map(|policy| scope.spawn(move || run(policy)))
        .map(|thread| thread.join().unwrap())
    });
    const TOLD: &str = "offset 50 of t/0 is out of range";
    assert_eq!((earliest.1, earliest.3), (numbers(0..3), Offset::Offset(3)));
    assert_eq!((latest.1, latest.3), (numbers(0..3), Offset::Offset(3)));
    assert!(earliest.2.contains(TOLD) && latest.2.contains(TOLD));
    let error = fail.0.unwrap_err();
    assert!(error.scope() == Scope::Settings && format!("{error:#}").contains(TOLD));
    assert_eq!((fail.1, fail.3), (vec![], Offset::Offset(50)));
}

#[test]
fn nothing_is_read_until_the_claim_is_committed() {
    let cluster = cluster(&["t"], 1);
    produce_numbers(&cluster, 0..3);
    let denied = RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    cluster.request_errors(RDKafkaApiKey::OffsetCommit, &[denied; 1000]);
    let recorder = Recorder::new();
    let _running = start(&settings(&cluster), &recorder);
    eventually("two claims fail", || recorder.record().faults.len() > 1);
    assert!(recorder.record().faults[0].contains("cannot commit"));
    assert_eq!(recorder.bodies(), [""; 0]);
    cluster.clear_request_errors(RDKafkaApiKey::OffsetCommit);
    eventually("all arrive", || recorder.bodies() == numbers(0..3));
}

#[test]
fn the_last_commit_is_tried_again_while_the_group_is_changing() {
    let cluster = cluster(&["t"], 1);
    produce_numbers(&cluster, 0..1);
    let recorder = Recorder::new();
    let running = start(&settings(&cluster), &recorder);
    eventually("one arrives", || recorder.bodies().len() == 1);
    let changing = RDKafkaRespErr::RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS;
    cluster.request_errors(RDKafkaApiKey::OffsetCommit, &[changing; 15]);
    produce_numbers(&cluster, 1..2);
    eventually("another arrives", || recorder.bodies().len() == 2);
    drop(running);
    assert_eq!(committed(&cluster).0, Offset::Offset(2));
}

#[test]
fn a_full_channel_pauses_fetching_yet_lag_is_measured_and_nothing_is_lost() {
    let cluster = cluster(&["t"], 1);
    produce_numbers(&cluster, 0..1);
    let mut settings = settings(&cluster);
    settings.batch_size = 10;
    settings.properties = properties(&[("topic.metadata.refresh.interval.ms", "200")]);
    let recorder = Recorder::new();
    let _running = start(&settings, &recorder);
    eventually("one arrives", || recorder.bodies().len() == 1);
    eventually("there is no lag", || recorder.record().lag == 0);

    recorder.record().full = true;
    let mut produced = 1;
    // Long enough for the source to pause, though the test holds whether it does or not.
    while produced < 3000 {
        produce_numbers(&cluster, produced..produced + 300);
        produced += 300;
        let lag = u64::from(produced - 1);
        eventually("the lag is seen", || recorder.record().lag == lag);
    }
    assert_eq!(committed(&cluster).0, Offset::Offset(1));
    recorder.record().full = false;
    eventually("the lag is gone", || recorder.record().lag == 0);
    assert_eq!(recorder.bodies(), numbers(0..produced));
}

/// Every id is a JSON Schema, but only 1 can be had until `is_up` is set.
fn registry(is_up: Arc<AtomicBool>) -> Registry {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = String::from_iter(lines.take_while(|it| !it.is_empty()));
            let has_it = is_up.load(Ordering::Relaxed) || head.contains("/ids/1?");
            let (status, body) = (
                if has_it { 200 } else { 503 },
                r#"{"schemaType":"JSON","schema":"{}"}"#,
            );
            write!(stream, "HTTP/1.0 {status} -\r\n\r\n{body}").ok();
        }
    });
    Registry {
        url,
        ..Registry::default()
    }
}

#[test]
fn a_wait_for_a_schema_that_ends_while_the_channel_is_full_loses_nothing() {
    let (cluster, is_up) = (cluster(&["t"], 2), Arc::new(AtomicBool::new(false)));
    let produce_framed = |partition, id, range| {
        let frame = |number: String| [&[0, 0, 0, 0, id], number.as_bytes()].concat();
        let values = Vec::from_iter(numbers(range).into_iter().map(frame));
        let record = |value| BaseRecord::to("t").partition(partition).payload(value);
        produce(&cluster, values.iter().map(Vec::as_slice).map(record));
    };
    produce_framed(0, 1, 0..10);
    produce_framed(0, 2, 10..20);
    let mut settings = settings(&cluster);
    settings.format = SourceFormat::Registry;
    settings.registry = Some(registry(is_up.clone()));
    settings.properties = properties(&[("topic.metadata.refresh.interval.ms", "200")]);
    let recorder = Recorder::new();
    let _running = start(&settings, &recorder);
    let waits = |fault: &String| fault.starts_with("t/0 waits for schema 2");
    eventually("it waits", || recorder.record().faults.iter().any(waits));
    eventually("the rest is lag", || recorder.record().lag == 10);
    assert_eq!(recorder.bodies(), numbers(0..10));

    recorder.record().full = true;
    produce_framed(0, 1, 20..30);
    produce_framed(1, 1, 30..40);
    eventually("the lag is seen", || recorder.record().lag == 30);
    // The wait is reported twice a second, so by the fourth report fetching has paused.
    let reports = recorder.record().faults.len();
    eventually("it has paused", || {
        recorder.record().faults.len() >= reports + 4
    });
    is_up.store(true, Ordering::Relaxed);
    recorder.record().full = false;
    eventually("the lag is gone", || recorder.record().lag == 0);
    let mut landed = recorder.bodies();
    landed.sort_by_key(|it| it.parse::<u32>().unwrap());
    assert_eq!(landed, numbers(0..40));
}

#[test]
fn it_has_caught_up_with_a_moment_only_once_the_records_of_that_moment_are_submitted() {
    let cluster = cluster(&["t"], 1);
    produce_numbers(&cluster, 0..1);
    let mut settings = settings(&cluster);
    settings.properties = properties(&[("topic.metadata.refresh.interval.ms", "200")]);
    let recorder = Recorder::new();
    let _running = start(&settings, &recorder);
    eventually("it catches up", || recorder.record().caught_up.is_some());
    assert_eq!(recorder.bodies(), numbers(0..1));

    recorder.record().full = true;
    produce_numbers(&cluster, 1..10);
    eventually("the lag is seen", || recorder.record().lag == 9);
    let behind = Some(std::time::Instant::now());
    for produced in 10..15 {
        produce_numbers(&cluster, produced..produced + 1);
        eventually("it grows", || recorder.record().lag == u64::from(produced));
    }
    assert!(recorder.record().caught_up < behind);
    recorder.record().full = false;
    eventually("it catches up", || recorder.record().caught_up > behind);
    assert!(recorder.bodies().starts_with(&numbers(0..10)));
}

#[test]
fn an_unreachable_broker_is_named_and_retried() {
    let cluster = cluster(&["t"], 1);
    produce_numbers(&cluster, 0..3);
    cluster.broker_down(1).unwrap();
    let (settings, recorder) = (settings(&cluster), Recorder::new());
    let _running = start(&settings, &recorder);
    let error = Consumer::new(&settings).unwrap().probe().unwrap_err();
    assert!(
        format!("{error:#}").contains("Connection refused"),
        "{error:#}"
    );
    eventually("it is reported", || !recorder.record().faults.is_empty());
    let fault = recorder.record().faults[0].clone();
    assert!(fault.contains(&settings.brokers[0]) && fault.contains("Connection refused"));
    assert_ne!(recorder.record().lag, 0);
    cluster.broker_up(1).unwrap();
    eventually("all arrive", || recorder.bodies() == numbers(0..3));
}
