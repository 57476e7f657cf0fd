//! Where the last configuration could make dead letters, for commands that are given none.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::topology::Topology;

/// It is kept in the data directory's layout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stages {
    /// Each a kind and a name, as in `sink files`.
    pub names: BTreeSet<String>,
    /// By source, where its letters are if its channels are direct.
    pub direct: BTreeMap<String, DirectLetters>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DirectLetters {
    /// The dead letters' own channel.
    Channel(String),
    /// A direct channel's `dir`.
    Directory(String),
    /// The sink at whose destination the intents lie.
    Sink(String),
}

impl Stages {
    pub(crate) fn of(topology: &Topology) -> Self {
        let steps = topology.sources.values().flat_map(|it| &it.interceptors);
        let names = (topology.sources.keys().map(|it| format!("source {it}")))
            .chain(steps.map(|it| format!("plugin {}", it.plugin)))
            .chain(topology.channels.keys().map(|it| format!("channel {it}")))
            .chain(topology.sinks.keys().map(|it| format!("sink {it}")));
        let direct = topology.sources.keys().filter_map(|source| {
            let letters = match (&topology.letter_channel, topology.shelf_of(source)?) {
                (Some(channel), _) => DirectLetters::Channel(channel.clone()),
                (None, (_, Some(dir))) => DirectLetters::Directory(dir),
                (None, (sink, None)) => DirectLetters::Sink(sink.clone()),
            };
            Some((source.clone(), letters))
        });
        Self {
            names: names.collect(),
            direct: direct.collect(),
        }
    }
}
