//! The log, on standard error.

use std::fs::File;
use std::io::{IsTerminal, stderr};
use std::sync::Arc;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One object per line.
    Json,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Logging {
    /// The least that is logged: error, warn, info, debug or trace.
    #[arg(
        long,
        value_name = "LEVEL",
        default_value = "info",
        env = "FLUMEWASM_LOG"
    )]
    pub log_level: LevelFilter,
    /// How log lines are written.
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        env = "FLUMEWASM_LOG_FORMAT"
    )]
    pub log_format: Format,
    /// Gets a copy of the log.
    #[arg(skip)]
    pub file: Option<Arc<File>>,
}

impl Default for Logging {
    fn default() -> Self {
        Self {
            log_level: LevelFilter::INFO,
            log_format: Format::Text,
            file: None,
        }
    }
}

impl Logging {
    /// Only the first call in a process counts.
    pub fn start(&self) {
        let ours = Targets::new().with_target("flumewasm", self.log_level);
        let layer = tracing_subscriber::fmt::layer()
            .with_writer(stderr)
            .with_target(false);
        let layer = match self.log_format {
            Format::Text => layer.with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => layer.json().flatten_event(true).boxed(),
        };
        let copy = self.file.clone().map(|file| {
            let layer = tracing_subscriber::fmt::layer().with_writer(file);
            layer.with_target(false).with_ansi(false)
        });
        let _ = tracing_subscriber::registry()
            .with(layer.and_then(copy).with_filter(ours))
            .try_init();
    }
}
