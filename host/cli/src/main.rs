//! The `flumewasm` command. Data goes to standard output and logs to standard error; the exit
//! status is 0 when done, 1 on failure, and 2 for bad usage or configuration.

#[cfg(target_env = "gnu")]
mod allocator;
mod commands;
mod logging;
mod once;
mod output;
mod time;
mod zone;

use std::process::ExitCode;

use clap::Parser;
use flumewasm_document::Diagnostics;

use crate::commands::Command;

/// Moves events from Kafka and log files into Iceberg, Hive, S3 and HDFS, through WebAssembly
/// interceptors.
#[derive(Parser)]
#[command(name = "flumewasm", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// A mistake in how a command was called, which exits with status 2.
#[derive(Debug)]
struct Usage(String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

fn main() -> ExitCode {
    #[cfg(target_env = "gnu")]
    allocator::tune();
    let words = commands::agent::respell(std::env::args_os().collect());
    match Cli::parse_from(words).command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => report(&error),
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(Diagnostics(problems)) = error.downcast_ref() {
        problems
            .iter()
            .for_each(|problem| eprintln!("error: {problem}"));
        return ExitCode::from(2);
    }
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}
