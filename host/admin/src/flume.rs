//! `/metrics` as Flume serves it: a group per component, and every value a string.

use flumewasm_agent::status::{Channel, Component, Status};
use serde_json::{Map, Value};

type Fields = Vec<(&'static str, String)>;

/// Flume counts these, and nothing here corresponds. They stay 0, for dashboards that expect them.
const UNCOUNTED_OF_SOURCES: &[&str] = &[
    "AppendReceivedCount",
    "AppendAcceptedCount",
    "OpenConnectionCount",
    "ChannelWriteFail",
    "GenericProcessingFail",
];
const UNCOUNTED_OF_SINKS: &[&str] = &[
    "ConnectionCreatedCount",
    "BatchEmptyCount",
    "BatchUnderflowCount",
    "ChannelReadFail",
];

pub(crate) fn render(status: &Status) -> Value {
    let mut groups = Map::new();
    let mut add = |kind: &str, name: &str, fields: Fields| {
        let common = [
            ("Type", kind.into()),
            ("StartTime", status.started_ms.to_string()),
            ("StopTime", "0".into()),
        ];
        groups.insert(
            format!("{kind}.{name}"),
            common.into_iter().chain(fields).collect(),
        );
    };
    status
        .sources
        .iter()
        .for_each(|it| add("SOURCE", &it.name, source(it)));
    status
        .channels
        .iter()
        .for_each(|it| add("CHANNEL", &it.name, channel(it)));
    status
        .sinks
        .iter()
        .for_each(|it| add("SINK", &it.name, sink(it)));
    groups.into()
}

fn fields(counts: &[(&'static str, u64)], uncounted: &[&'static str]) -> Fields {
    let counts = counts
        .iter()
        .copied()
        .chain(uncounted.iter().map(|&name| (name, 0)));
    counts
        .map(|(name, count)| (name, count.to_string()))
        .collect()
}

fn source(source: &Component) -> Fields {
    let totals = source.totals;
    let counts = [
        ("EventReceivedCount", totals.received),
        (
            "EventAcceptedCount",
            totals.received.saturating_sub(totals.dead_lettered),
        ),
        ("AppendBatchReceivedCount", totals.batches),
        ("AppendBatchAcceptedCount", totals.batches),
        ("EventReadFail", totals.faults),
    ];
    fields(&counts, UNCOUNTED_OF_SOURCES)
}

fn channel(channel: &Channel) -> Fields {
    let stats = &channel.stats;
    let taken = (stats.carried_over + stats.queued).saturating_sub(stats.untaken + stats.lost);
    let capacity = channel.capacity.unwrap_or(0);
    let counts = [
        ("ChannelSize", stats.untaken),
        ("ChannelCapacity", capacity),
        ("EventPutAttemptCount", stats.queued),
        ("EventPutSuccessCount", stats.queued),
        ("EventTakeAttemptCount", taken),
        ("EventTakeSuccessCount", taken),
    ];
    let mut fields = fields(&counts, &[]);
    let fill = match capacity {
        0 => stats.bytes as f64 / channel.max_bytes.max(1) as f64,
        _ => stats.untaken as f64 / capacity as f64,
    };
    fields.push((
        "ChannelFillPercentage",
        format!("{:?}", (fill * 100.0).min(100.0)),
    ));
    if channel.kind == "file" {
        fields.extend([("Open", "true".into()), ("Closed", "0".into())]);
        fields.push(("Unhealthy", u8::from(stats.lost > 0).to_string()));
    }
    fields
}

fn sink(sink: &Component) -> Fields {
    let totals = sink.totals;
    let files = sink.counters.get("files_published").copied();
    let counts = [
        ("EventDrainAttemptCount", totals.received),
        ("EventDrainSuccessCount", totals.passed_on),
        ("BatchCompleteCount", totals.batches),
        ("ConnectionClosedCount", files.unwrap_or(0)),
        ("ConnectionFailedCount", totals.faults),
        ("EventWriteFail", totals.faults),
    ];
    fields(&counts, UNCOUNTED_OF_SINKS)
}
