//! Project tasks, run as `cargo xtask <task>`.

mod bench;
mod dist;
mod plugins;
mod suites;

use std::process::Command;

use anyhow::{Context, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rebuild the committed WebAssembly plugins whose source has changed.
    Plugins(plugins::Args),
    /// Run a suite that needs more than Rust: real servers, or other languages' toolchains.
    Test(suites::Args),
    /// Measure the release binary, beside Apache Flume.
    Bench(bench::Args),
    /// Make the archive and the Debian package.
    Dist(dist::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Plugins(args) => plugins::run(&args),
        Task::Test(args) => suites::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Dist(args) => dist::run(&args),
    }
}

/// Cargo, in the root of the checkout.
fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(flumewasm_harness::root());
    // `cargo run` describes this package in the environment. Build scripts that watch
    // those variables would run again, and OpenSSL's takes minutes.
    let describes_us =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os() {
        if describes_us(&name.to_string_lossy()) {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command with our terminal, and fails if it does.
fn succeed(command: &mut Command) -> anyhow::Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = command
        .status()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}
