//! componentize-py, which links CPython and a snapshot of the imported modules.

use anyhow::Result;

use super::{command, find, missing, read, run};
use crate::component::WORLD;
use crate::{Project, shell_word};

const TOOL: &str = "componentize-py";
const VERSION: &str = "0.25.1";

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let environment = project.dir.join(".venv");
    let tool = find(project, ".venv/bin", TOOL).ok_or_else(|| {
        let pip = shell_word(&environment.join("bin/pip"));
        let create = format!("python3 -m venv {}", shell_word(&environment));
        missing(
            TOOL,
            &format!("{create} && {pip} install {TOOL}=={VERSION}"),
        )
    })?;
    let component = project.intermediate("component.wasm")?;
    let mut componentize = command(project, tool);
    if environment.is_dir() {
        // So that the plugin can import what is installed there.
        componentize.env("VIRTUAL_ENV", environment);
    }
    componentize.args(["--quiet", "--wit-path", "wit", "--world", WORLD]);
    componentize.args(["componentize", "flumewasm._component", "--output"]);
    run(componentize.arg(&component))?;
    read(&component)
}
