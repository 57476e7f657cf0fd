//! Stopping Flume and starting us on its file loses and repeats nothing.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use flumewasm_harness::flume::Flume;
use flumewasm_harness::kafka::Kafka;
use flumewasm_harness::{Process, Scratch};

use crate::flows::Flows;

/// The command that started Flume, but for the program's name.
const AS_FLUME: [&str; 5] = ["agent", "--name", "a", "--conf-file", "agent.conf"];

/// One line for each number.
fn lines(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

fn add(flows: &mut Flows, name: &str, source: &str, channel: &str) {
    let sink = "hdfs.fileType = DataStream\nhdfs.idleTimeout = 1";
    flows.add(name, source, channel, sink);
}

/// The numbers that Flume and we have published between us, in order.
fn landed(scratch: &Scratch, flow: &str) -> Vec<u64> {
    let lines = scratch.lines(format!("out/{flow}"));
    let mut numbers: Vec<u64> = lines.iter().map(|line| line.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[track_caller]
fn assert_landed(scratch: &Scratch, flow: &str, numbers: Range<u64>) {
    assert_eq!(landed(scratch, flow), Vec::from_iter(numbers), "{flow}");
}

/// Lets the agent run until each flow has published `count` lines.
#[track_caller]
fn run_until(mut agent: Process, scratch: &Scratch, flows: &[&str], count: usize) {
    for flow in flows {
        let enough = || landed(scratch, flow).len() >= count;
        agent.wait_until(&format!("{flow} has {count} lines"), enough);
    }
    agent.terminate();
}

fn flume(scratch: &Scratch) -> Process {
    Flume::default().start(scratch, "agent.conf", "a")
}

fn run_once(scratch: &Scratch) -> flumewasm_harness::Finished {
    scratch
        .run(&[&AS_FLUME[..], &["--once"]].concat())
        .succeeds()
}

#[test]
fn tailed_and_spooled_files_go_on_from_flumes_positions_and_markers() {
    let (scratch, mut flows) = (Scratch::new(), Flows::default());
    let taildir = "type = TAILDIR
                   filegroups = g
                   filegroups.g = {root}/in/tailed/.*log.*
                   positionFile = {root}/positions.json";
    add(&mut flows, "tailed", taildir, "");
    add(&mut flows, "renamed", "", "");
    add(&mut flows, "marked", "trackingPolicy = tracker_dir", "");
    flows.write(&scratch);
    // Flume writes `=` and `&` as escapes in its position file.
    scratch.write("in/tailed/dt=1&2.log", lines(0..400));
    scratch.write("in/tailed/app.log", lines(400..1000) + "10");
    scratch.write("in/renamed/first", lines(0..1000));
    scratch.write("in/marked/first", lines(0..1000));
    let mut agent = flume(&scratch);
    agent.wait_until("Flume has retired both files", || {
        let done = [
            "in/renamed/first.COMPLETED",
            "in/marked/.flumespool/first.COMPLETED",
        ];
        done.iter().all(|file| scratch.path(file).exists())
    });
    run_until(agent, &scratch, &["tailed", "renamed", "marked"], 1000);
    let positions = fs::read(scratch.path("positions.json")).unwrap();

    // While nothing runs, a half-written line is finished and its file is rotated.
    scratch.append("in/tailed/app.log", "00\n".to_owned() + &lines(1001..1200));
    fs::rename(
        scratch.path("in/tailed/app.log"),
        scratch.path("in/tailed/app.log.1"),
    )
    .unwrap();
    scratch.write("in/tailed/app.log", lines(1200..1500));
    scratch.append("in/tailed/dt=1&2.log", lines(1500..2000));
    scratch.write("in/renamed/second", lines(1000..2000));
    scratch.write("in/marked/second", lines(1000..2000));
    // The second run must prefer our positions to Flume's.
    for _ in 0..2 {
        run_once(&scratch);
        for flow in ["tailed", "renamed", "marked"] {
            assert_landed(&scratch, flow, 0..2000);
        }
    }
    assert_eq!(fs::read(scratch.path("positions.json")).unwrap(), positions);
    assert!(scratch.path("in/renamed/second.COMPLETED").exists());
    assert!(
        scratch
            .path("in/marked/.flumespool/second.COMPLETED")
            .exists()
    );
}

#[test]
fn a_half_read_file_is_finished_and_flumes_own_log_is_left_for_it_to_drain() {
    let (scratch, mut flows) = (Scratch::new(), Flows::default());
    let channel = "type = file
                   dataDirs = {root}/flume/data
                   checkpointDir = {root}/flume/checkpoint
                   capacity = 300
                   transactionCapacity = 100
                   keep-alive = 1";
    add(&mut flows, "f", "", channel);
    scratch.write("in/f/app.log", lines(0..1000));
    // With no sink, Flume stops reading when its channel is full.
    flows.write_listing(&scratch, &["sources", "channels"]);
    let mut agent = flume(&scratch);
    agent.wait_for_log("The channel is full");
    agent.terminate();
    let read = |file: PathBuf| (fs::read(&file).unwrap(), file);
    let flumes: Vec<_> = scratch.files("flume").into_iter().map(read).collect();

    flows.write(&scratch);
    run_once(&scratch)
        .says("holds Flume's own log, which is left alone")
        .says("without its `sources` line");
    assert_landed(&scratch, "f", 300..1000);
    for (content, file) in flumes {
        assert!(fs::read(&file).unwrap() == content, "{file:?} has changed");
    }

    flows.write_listing(&scratch, &["channels", "sinks"]);
    run_until(flume(&scratch), &scratch, &["f"], 1000);
    assert_landed(&scratch, "f", 0..1000);
}

#[test]
fn a_kafka_source_and_channel_pass_from_flume_to_us_and_back() {
    let (kafka, scratch, mut flows) = (Kafka::start(), Scratch::new(), Flows::default());
    let client = |group: &str| {
        format!(
            "kafka.bootstrap.servers = {}
             kafka.consumer.group.id = {group}
             kafka.consumer.auto.offset.reset = earliest",
            kafka.address
        )
    };
    let source =
        "type = org.apache.flume.source.kafka.KafkaSource\nbatchSize = 100\nkafka.topics = input";
    let channel = "type = org.apache.flume.channel.kafka.KafkaChannel\nkafka.topic = queue";
    add(
        &mut flows,
        "source",
        &format!("{source}\n{}", client("source")),
        "",
    );
    // The header reaches the sink only inside Flume's datum.
    flows.add(
        "channel",
        "basenameHeader = true",
        &format!("{channel}\n{}", client("channel")),
        "hdfs.fileType = DataStream\nhdfs.idleTimeout = 1\nhdfs.filePrefix = %{basename}",
    );
    kafka.create_topic("input", 3);
    kafka.create_topic("queue", 3);
    let feed = |numbers: Range<u64>| {
        kafka.produce_numbered("input", numbers.clone());
        scratch.write(format!("in/channel/from-{}", numbers.start), lines(numbers));
    };
    let turn = |mut agent: Process, total: u64| {
        let committed = || ["source", "channel"].map(|group| kafka.committed(group)) == [total; 2];
        agent.wait_until(&format!("both groups are at {total}"), committed);
        run_until(agent, &scratch, &["source", "channel"], total as usize);
        assert_landed(&scratch, "source", 0..total);
        assert_landed(&scratch, "channel", 0..total);
    };
    flows.write(&scratch);
    feed(0..1000);
    turn(flume(&scratch), 1000);

    // Each leaves the other a backlog in the channel's topic.
    let queue = |mut agent: Process, first: u64| {
        let done = scratch.path(format!("in/channel/from-{first}.COMPLETED"));
        agent.wait_until("the file is in the topic", || done.exists());
        agent.terminate();
    };
    let mut producer = Flows::default();
    producer.add(
        "channel",
        "basenameHeader = true",
        &format!("{channel}\n{}", client("channel")),
        "",
    );
    feed(1000..2000);
    producer.write_listing(&scratch, &["sources", "channels"]);
    queue(flume(&scratch), 1000);
    flows.write(&scratch);
    turn(scratch.start(&AS_FLUME), 2000);

    feed(2000..3000);
    producer.write_listing(&scratch, &["sources", "channels"]);
    queue(scratch.start(&AS_FLUME), 2000);
    flows.write(&scratch);
    turn(flume(&scratch), 3000);

    for file in scratch.published("out/channel") {
        let text = fs::read_to_string(&file).unwrap();
        let first = text.lines().next().unwrap().parse::<u64>().unwrap() / 1000 * 1000;
        let name = file.file_name().unwrap().to_str().unwrap();
        assert!(name.starts_with(&format!("from-{first}.")), "{name}");
    }
}
