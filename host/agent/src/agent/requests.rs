//! Answers the requests that arrive on the control socket.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use flumewasm_channel::Evicted;

use super::Agent;
use crate::control::{Client, Request};
use crate::evict::Eviction;
use crate::replay::{Replay, Replayed, Selection};
use crate::tap::Filter;

impl Agent {
    fn replay(&self, replay: &Replay) -> anyhow::Result<Replayed> {
        replay.run(&self.lock_control()?.running, &self.sandbox)
    }

    fn purge(&self, letters: &Selection) -> anyhow::Result<u64> {
        letters.purge(&self.lock_control()?.running.store)
    }

    /// It takes no lock, so that it can also free a run with `--once`.
    pub(crate) fn evict(&self, eviction: &Eviction) -> anyhow::Result<Evicted> {
        let (snapshot, channel) = (self.snapshot.read().clone(), &eviction.channel);
        let handle = snapshot.channels.get(channel);
        ensure!(
            handle.is_none_or(|it| it.direct.is_none()),
            "channel `{channel}` is direct, so its events wait in Kafka; to pass over some, have a plugin reject them"
        );
        let log = handle.map(|handle| &handle.log);
        eviction.run_on(log.or(snapshot.stranded.get(channel)))
    }

    pub(super) fn answer(&self, request: Request, client: &mut Client) -> anyhow::Result<()> {
        match request {
            Request::Status => client.reply(Ok(self.status())),
            Request::Reload => client.reply(self.reload()),
            Request::Plugin(command) => client.reply(self.sandbox.command(command)),
            Request::Replay(replay) => client.reply(self.replay(&replay)),
            Request::Purge(selection) => client.reply(self.purge(&selection)),
            Request::Evict(eviction) => client.reply(self.evict(&eviction)),
            Request::Tap {
                source,
                after,
                spacing,
                filter,
            } => self.tap(client, &source, after, spacing, &filter),
        }
    }

    fn tap(
        &self,
        client: &mut Client,
        source: &str,
        after: usize,
        spacing: Duration,
        filter: &Filter,
    ) -> anyhow::Result<()> {
        const IDLE: Duration = Duration::from_millis(100);
        let pipeline = || self.snapshot.read().pipelines.get(source).cloned();
        // A reload may give the source a new pipeline.
        while let Some(tapped) = pipeline() {
            let tap = tapped.taps.open(after, filter.clone());
            while pipeline().is_some_and(|pipeline| Arc::ptr_eq(&pipeline, &tapped)) {
                let event = tap.next();
                let pause = if event.is_some() { spacing } else { IDLE };
                client.reply(Ok(event))?;
                std::thread::sleep(pause);
            }
        }
        client.refuse(format!("the agent has no source `{source}`"))
    }
}
