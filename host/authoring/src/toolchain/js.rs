//! ComponentizeJS, which links SpiderMonkey and a snapshot of the imported modules.

use anyhow::Result;

use super::{command, find, missing, read, run, system_install};
use crate::component::WORLD;
use crate::{Project, shell_word};

const TOOL: &str = "componentize-js";

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let install = format!("(cd {} && npm install)", shell_word(&project.dir));
    if which::which("node").is_err() {
        let node = system_install("nodejs npm", "nodejs npm", "node");
        return Err(missing(
            "Node.js 20 or later",
            &format!("{node} && {install}"),
        ));
    }
    let tool = find(project, "node_modules/.bin", TOOL).ok_or_else(|| missing(TOOL, &install))?;
    let component = project.intermediate("component.wasm")?;
    let mut componentize = command(project, tool);
    // Absolute, or the tool would let it import nothing from outside its own folder.
    componentize.arg(project.dir.join("flumewasm/component.js"));
    componentize.args(["--wit", "wit", "--world-name", WORLD]);
    componentize.args(["--disable", "http", "fetch-event", "--out"]);
    run(componentize.arg(&component))?;
    read(&component)
}
