//! Go's own compiler, for WASI 0.1.

use anyhow::Result;

use super::{ask, command, missing, read, run, system_install};
use crate::{Project, component};

/// The first 1.x with `go:wasmexport`.
const NEEDED: u32 = 24;
/// The first 1.x that fetches the version which `go.mod` asks for.
const UPGRADES_ITSELF: u32 = 21;

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let mut version = command(project, "go");
    version
        .args(["env", "GOVERSION"])
        .env("GOTOOLCHAIN", "local");
    let version = ask(&mut version);
    if version.is_none_or(|text| minor(&text).is_some_and(|minor| minor < UPGRADES_ITSELF)) {
        let install = system_install("golang-go", "golang", "go");
        let install = format!("{install}\n\nor, if that one is too old, from https://go.dev/dl/");
        return Err(missing(&format!("Go 1.{NEEDED} or later"), &install));
    }
    let path = project.intermediate("module.wasm")?;
    let mut go = command(project, "go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
    go.args([
        "build",
        "-buildmode=c-shared",
        "-buildvcs=false",
        "-trimpath",
    ]);
    run(go.arg("-o").arg(&path))?;
    let mut module = read(&path)?;
    component::declare_world(&mut module, &project.dir.join("wit"))?;
    component::wrap(&module)
}

fn minor(version: &str) -> Option<u32> {
    let mut numbers = version
        .strip_prefix("go1.")?
        .split(|c: char| !c.is_ascii_digit());
    numbers.next()?.parse().ok()
}
