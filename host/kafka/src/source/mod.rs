//! The Kafka source.
//!
//! - A partition is read only once it is claimed: its start is decided ([`resume`]), stored, and
//!   committed under this agent's id.
//! - A batch and the offsets behind it are stored together; they are committed once settled.
//! - Only partitions that this agent holds are committed, one commit at a time.
//! - Before a partition is given up, all that was read from it is settled and committed.

mod claim;
mod commit;
mod decode;
mod partition;
mod rebalance;
mod resume;
mod session;
mod survey;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use flumewasm_config::model::kafka::KafkaSource;
use flumewasm_event::{Intake, Source};

use crate::client::Recipe;
use crate::native::{Member, News};
use decode::Decoder;
pub use resume::mark_as_set;
use session::Session;
use survey::Survey;

/// Reads topics as a member of a consumer group.
pub struct Consumer {
    settings: KafkaSource,
    recipe: Recipe,
    decoder: Decoder,
}

impl Consumer {
    pub fn new(settings: &KafkaSource) -> Result<Self> {
        let named = |(key, message)| anyhow!("`{key}`: {message}");
        settings.validate().map_err(named)?;
        Ok(Self {
            settings: settings.clone(),
            recipe: Recipe::consumer(settings)?,
            decoder: Decoder::new(settings)?,
        })
    }

    /// Does `work` with a new client, and names the brokers in its error.
    fn connected(&self, work: impl FnOnce(&Member) -> Result<()>) -> Result<()> {
        let member = Member::new(&self.recipe)?;
        let outcome = work(&member);
        member.close();
        outcome.with_context(|| self.recipe.cluster())
    }
}

impl Source for Consumer {
    fn bind(&mut self) -> Result<()> {
        self.recipe.complete().map(drop)
    }

    fn probe(&mut self) -> Result<()> {
        self.connected(|member| match Survey::take(member, &self.settings) {
            Ok(survey) => survey.require_listed(),
            Err(error) => {
                while let Some(news) = member.poll(Duration::from_millis(10)) {
                    if let News::Fault(fault, _) = news
                        && fault.has_cause()
                    {
                        bail!(fault.reason);
                    }
                }
                Err(error)
            }
        })
    }

    fn run(&mut self, intake: &Arc<dyn Intake>) -> Result<()> {
        self.connected(|member| Session::new(self, member, &**intake).run())
    }
}
