//! Kafka Connect and Flink, each set up to do its best at moving JSON from Kafka into Iceberg.
//!
//! Both are exactly once, use every core, and have time limits that outlast being frozen.

use std::collections::BTreeMap;
use std::time::Duration;

use flumewasm_harness::java::Classpath;
use flumewasm_harness::kafka::Kafka;
use flumewasm_harness::{Process, Scratch, free_port};

use super::jvm::Jvm;

/// The collector with the best throughput. With half this heap, both peers fill the old generation
/// again and again.
const JVM: [&str; 7] = [
    "-XX:+UseParallelGC",
    "-Xmx512m",
    "-XX:NewRatio=1",
    "-XX:-UseDynamicNumberOfCompilerThreads",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.util=ALL-UNNAMED",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

/// For the consumer of the events.
const FETCHING: [(&str, &str); 5] = [
    ("auto.offset.reset", "earliest"),
    ("isolation.level", "read_committed"),
    ("max.partition.fetch.bytes", "4194304"),
    ("max.poll.records", "2000"),
    ("receive.buffer.bytes", "-1"),
];

/// For every Kafka client.
const PATIENCE: [(&str, &str); 6] = [
    ("default.api.timeout.ms", "900000"),
    ("delivery.timeout.ms", "1000000"),
    ("max.block.ms", "900000"),
    ("max.poll.interval.ms", "900000"),
    ("request.timeout.ms", "900000"),
    ("session.timeout.ms", "900000"),
];

/// What a peer is to do.
pub struct Job<'a> {
    pub kafka: &'a Kafka,
    pub topic: &'a str,
    /// The properties by which Iceberg's library reaches the REST catalog and the object store.
    pub catalog: &'a BTreeMap<String, String>,
    pub interval: Duration,
    pub parallelism: usize,
}

impl Job<'_> {
    fn catalog(&self) -> impl Iterator<Item = (&str, &str)> {
        self.catalog.iter().map(|(name, it)| (&**name, &**it))
    }

    /// A standalone worker with Iceberg's sink.
    pub fn start_connect(&self, home: &Scratch, table: &str) -> Jvm {
        self.kafka.create_topic("control-iceberg", 1);
        let (broker, bytes) = (
            &self.kafka.address,
            "org.apache.kafka.connect.converters.ByteArrayConverter",
        );
        // An idle task hears of a commit only when its offsets are due to be flushed.
        let worker = format!(
            "bootstrap.servers = {broker}
            listeners = http://127.0.0.1:{}
            plugin.discovery = service_load
            key.converter = {bytes}
            header.converter = {bytes}
            value.converter = org.apache.kafka.connect.json.JsonConverter
            value.converter.schemas.enable = false
            offset.storage.file.filename = offsets
            offset.flush.interval.ms = 1000
            offset.flush.timeout.ms = 900000
            {}",
            free_port(),
            properties("consumer.", FETCHING.into_iter().chain(PATIENCE)),
        );
        let sink = format!(
            "name = connect
            connector.class = org.apache.iceberg.connect.IcebergSinkConnector
            tasks.max = {}
            topics = {}
            iceberg.tables = {table}
            iceberg.control.commit.interval-ms = {}
            iceberg.control.commit.timeout-ms = 900000
            iceberg.kafka.bootstrap.servers = {broker}
            iceberg.kafka.transaction.timeout.ms = 900000
            iceberg.catalog.type = rest
            {}{}",
            self.parallelism,
            self.topic,
            self.interval.as_millis(),
            properties("iceberg.kafka.", PATIENCE),
            properties("iceberg.catalog.", self.catalog()),
        );
        home.write("worker.properties", worker);
        home.write("sink.properties", sink);
        let main = "org.apache.kafka.connect.cli.ConnectStandalone";
        let files = ["worker.properties", "sink.properties"];
        Jvm::frozen("Kafka Connect", java(home, "bench-connect", main, &files))
    }

    /// One `INSERT` in Flink's SQL, whose source, parser and writer are chained in each thread.
    pub fn start_flink(&self, home: &Scratch, table: &str) -> Jvm {
        let settings = format!(
            "parallelism.default = {}
            pipeline.object-reuse = true
            execution.checkpointing.mode = EXACTLY_ONCE
            execution.checkpointing.interval = {} ms
            execution.checkpointing.dir = file://{}
            execution.checkpointing.timeout = 15 min
            heartbeat.timeout = 15 min
            pekko.ask.timeout = 15 min
            restart-strategy.type = disable
            taskmanager.memory.network.min = 8 mb
            taskmanager.memory.network.max = 8 mb
            rest.address = 127.0.0.1
            rest.bind-address = 127.0.0.1
            rest.bind-port = 0
            jobmanager.rpc.address = 127.0.0.1
            jobmanager.bind-host = 127.0.0.1
            taskmanager.host = 127.0.0.1
            taskmanager.bind-host = 127.0.0.1",
            self.parallelism,
            self.interval.as_millis(),
            home.path("checkpoints").display(),
        );
        home.write("flink.properties", settings);
        let catalog = format!(
            "CREATE CATALOG lake WITH ({} 'type' = 'iceberg', 'catalog-type' = 'rest')",
            options("", self.catalog()),
        );
        let source = format!(
            "CREATE TEMPORARY TABLE events WITH ({}
                'connector' = 'kafka',
                'topic' = '{}',
                'properties.bootstrap.servers' = '{}',
                'properties.group.id' = 'flink',
                'format' = 'json',
                'json.timestamp-format.standard' = 'ISO-8601'
            ) LIKE lake.{table} (EXCLUDING ALL)",
            options("properties.", FETCHING.into_iter().chain(PATIENCE)),
            self.topic,
            self.kafka.address,
        );
        let insert = format!("INSERT INTO lake.{table} SELECT * FROM events");
        let arguments = ["flink.properties", &catalog, &source, &insert];
        Jvm::frozen("Flink", java(home, "bench-flink", "FlinkSql", &arguments))
    }
}

/// The lines of a properties file.
fn properties<'a>(prefix: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let line = |(name, value)| format!("{prefix}{name} = {value}\n");
    pairs.into_iter().map(line).collect()
}

/// Options of a statement, each with a comma after it.
fn options<'a>(prefix: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let option = |(name, value)| format!("'{prefix}{name}' = '{value}', ");
    pairs.into_iter().map(option).collect()
}

fn java(home: &Scratch, service: &str, main: &str, arguments: &[&str]) -> Process {
    let temporary = format!("-Djava.io.tmpdir={}", home.dir().display());
    let options = [&JVM[..], &[&temporary]].concat();
    let mut command = Classpath::of(service).java(&options, main);
    command.args(arguments).current_dir(home.dir());
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    Process::spawn(&mut command, &home.path(format!("{service}.log")))
}
