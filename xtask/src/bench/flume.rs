//! Flume, set up to do its best.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use flumewasm_harness::Scratch;
use flumewasm_harness::flume::Flume;
use flumewasm_harness::java::Classpath;

use super::events::Input;
use super::jvm::Jvm;
use super::usage::Cost;

/// The collector with the best throughput, and a heap that grows only as far as it is needed.
const JVM: [&str; 4] = [
    "-XX:+UseParallelGC",
    "-Xmx1g",
    // Hive 2's client predates modules.
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.net=ALL-UNNAMED",
];

/// Each part holds its component's properties, without their prefix.
pub struct Setup<'a> {
    pub source: String,
    pub interceptor: &'a str,
    pub channel: &'a str,
    pub sink: String,
    /// Services whose jars it needs beside its own.
    pub libraries: &'a [&'a str],
}

/// It syncs every transaction, as ours does, and never fills up.
pub const FILE_CHANNEL: &str = "type = file
    capacity = 2000000
    checkpointDir = checkpoint
    dataDirs = data";

pub const MEMORY_CHANNEL: &str = "type = memory
    capacity = 100000
    keep-alive = 60";

pub fn taildir_source(log: &std::path::Path) -> String {
    format!(
        "type = TAILDIR
        filegroups = logs
        filegroups.logs = {}
        positionFile = ./positions.json
        backoffSleepIncrement = 10
        maxBackoffSleep = 10",
        log.display()
    )
}

/// Its time limits outlast being frozen.
pub fn kafka_source(broker: &str, topic: &str) -> String {
    format!(
        "type = org.apache.flume.source.kafka.KafkaSource
        kafka.bootstrap.servers = {broker}
        kafka.topics = {topic}
        kafka.consumer.auto.offset.reset = earliest
        kafka.consumer.max.poll.records = 10000
        kafka.consumer.session.timeout.ms = 900000
        kafka.consumer.request.timeout.ms = 900000
        kafka.consumer.max.poll.interval.ms = 900000
        batchDurationMillis = 250
        backoffSleepIncrement = 10
        maxBackoffSleep = 10"
    )
}

/// It never rolls a file, so closing one is never part of its time.
pub fn hdfs_sink(path: &str, more: &str) -> String {
    format!(
        "type = hdfs
        hdfs.path = {path}
        hdfs.fileType = DataStream
        hdfs.rollInterval = 0
        hdfs.rollSize = 0
        hdfs.rollCount = 0
        hdfs.callTimeout = 0
        hdfs.minBlockReplicas = 1
        {more}"
    )
}

impl Setup<'_> {
    fn properties(&self, batch: u64) -> String {
        let agent = "sources = input
            channels = queue
            sinks = output
            sinkgroups = eager
            sinkgroups.eager.sinks = output
            sinkgroups.eager.processor.type = EagerProcessor
            sources.input.channels = queue
            sources.input.interceptors = own
            sinks.output.channel = queue";
        let sizes = format!(
            "sources.input.batchSize = {batch}
            channels.queue.transactionCapacity = {batch}
            sinks.output.batchSize = {batch}
            sinks.output.hdfs.batchSize = {batch}"
        );
        let parts = [
            ("", agent),
            ("", &sizes),
            ("sources.input.", &self.source),
            ("sources.input.interceptors.own.", self.interceptor),
            ("channels.queue.", self.channel),
            ("sinks.output.", &self.sink),
        ];
        let mut properties = String::new();
        for (prefix, part) in parts {
            for line in part.lines().map(str::trim).filter(|line| !line.is_empty()) {
                properties += &format!("agent.{prefix}{line}\n");
            }
        }
        properties
    }
}

pub struct FlumeAgent<'a> {
    jvm: Jvm,
    home: &'a Scratch,
    delivered: u64,
}

impl<'a> FlumeAgent<'a> {
    pub fn start(home: &'a Scratch, setup: &Setup, input: &Input) -> Self {
        home.write("flume.conf", setup.properties(input.kind.flume_batch()));
        let services = ["bench"].iter().chain(setup.libraries);
        let classpath = |service: &&str| PathBuf::from(Classpath::of(service).0);
        let flume = Flume {
            jvm_options: JVM.map(String::from).into(),
            extra_classpath: services.map(classpath).collect(),
        };
        Self {
            jvm: Jvm::frozen("Flume", flume.start(home, "flume.conf", "agent")),
            home,
            delivered: 0,
        }
    }

    /// Lets it run until its sink has committed `events` more.
    pub fn deliver(&mut self, events: u64) -> Result<Cost> {
        self.delivered += events;
        let committed = || {
            let count = fs::read_to_string(self.home.path("delivered"));
            count.ok().and_then(|count| count.parse().ok()).unwrap_or(0)
        };
        let pause = Duration::from_millis(5);
        (self.jvm).run_until(pause, |_| Ok(committed() >= self.delivered))
    }

    /// Stops it cleanly, which publishes its files.
    pub fn stop(self) {
        self.jvm.stop();
    }
}
