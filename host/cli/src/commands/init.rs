//! `flumewasm init`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::output;

const QUICKSTART: &str = include_str!("../../../../conf/quickstart.toml");
const SAMPLE: &str = include_str!("../../../../conf/samples/shop.log");

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it. No file is overwritten.
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(Args { dir }: &Args) -> anyhow::Result<()> {
    let config = QUICKSTART.replace("conf/samples/", "logs/");
    let files = [
        (dir.join("agent.toml"), config.as_str()),
        (dir.join("logs/shop.log"), SAMPLE),
    ];
    for (path, _) in &files {
        let place = path.display();
        ensure!(
            path.symlink_metadata().is_err(),
            "{place} exists; name another directory, as in `flumewasm init demo`"
        );
    }
    let cannot = || format!("cannot write into {}", dir.display());
    for subdirectory in ["logs", "plugins"] {
        fs::create_dir_all(dir.join(subdirectory)).with_context(cannot)?;
    }
    for (path, content) in &files {
        fs::write(path, content).with_context(cannot)?;
    }
    output::line(format_args!(
        "wrote agent.toml, a sample in logs/ and an empty plugins/ into {}
in that directory, try:
  flumewasm run agent.toml --once    # land the sample in out/
  flumewasm run agent.toml           # keep following logs/
  flumewasm plugin new my-plugin --lang python",
        dir.display()
    ))
}
