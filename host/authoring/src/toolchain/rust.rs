//! Cargo, for `wasm32-unknown-unknown`. The SDK's bindings declare the world.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Error, Result};

use super::{ask, command, missing, read, run};
use crate::{Project, component, shell_word};

const TARGET: &str = "wasm32-unknown-unknown";
/// Names a folder that holds `bin/cargo` and the target, for machines without rustup.
const VARIABLE: &str = "FLUMEWASM_WASM_RUST";
const CONDA_VERSION: &str = "1.96.0";

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let mut cargo = cargo(project)?;
    cargo.args(["build", "--release", "--lib", "--target", TARGET]);
    cargo.args(["--message-format", "json-render-diagnostics"]);
    let messages = run(cargo.stdout(Stdio::piped()))?;
    let module = messages.lines().rev().find_map(module_in);
    let module =
        module.context("Cargo built no module; [lib] needs `crate-type = [\"cdylib\"]`")?;
    component::wrap(&read(&module)?)
}

fn module_in(message: &str) -> Option<PathBuf> {
    let message: serde_json::Value = serde_json::from_str(message).ok()?;
    let mut files = message["filenames"].as_array()?.iter();
    files.find_map(|file| Some(file.as_str().filter(|f| f.ends_with(".wasm"))?.into()))
}

/// The default Cargo if it has the target, else that of a separate toolchain.
fn cargo(project: &Project) -> Result<Command> {
    let has_target = |root: &Path| root.join("lib/rustlib").join(TARGET).is_dir();
    let sysroot = ask(command(project, "rustc").args(["--print", "sysroot"]));
    if sysroot.is_some_and(|root| has_target(Path::new(&root))) {
        return Ok(command(project, "cargo"));
    }
    let root = separate_root().filter(|root| has_target(root));
    let root = root.ok_or_else(advice)?;
    let mut cargo = command(project, root.join("bin/cargo"));
    cargo.env("RUSTC", root.join("bin/rustc"));
    let linker = format!("CARGO_TARGET_{}_LINKER", host().to_uppercase()).replace('-', "_");
    if env::var_os(&linker).is_none() {
        // conda-forge's rustc would link build scripts with conda's own C compiler.
        cargo.env(linker, "cc");
    }
    Ok(cargo)
}

fn separate_root() -> Option<PathBuf> {
    match env::var_os(VARIABLE) {
        Some(named) => path::absolute(named).ok(),
        None => Some(env::home_dir()?.join(".cache/flumewasm/rust")),
    }
}

fn host() -> String {
    let system = match env::consts::OS {
        "macos" => "apple-darwin",
        _ => "unknown-linux-gnu",
    };
    format!("{}-{system}", env::consts::ARCH)
}

fn advice() -> Error {
    let mut install = match which::which("rustup") {
        Ok(_) => format!("rustup target add {TARGET}"),
        Err(_) => format!(
            "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --target {TARGET}"
        ),
    };
    if let (Ok(_), Some(root)) = (which::which("micromamba"), separate_root()) {
        let (root, host, version) = (shell_word(&root), host(), CONDA_VERSION);
        install += &format!(
            "\n\nor, where rustup cannot download, with\n\n    micromamba create -y -p {root} -c \
             conda-forge --no-deps rust={version} rust-std-{host}={version} \
             rust-std-{TARGET}={version}"
        );
    }
    missing(&format!("Rust with the target {TARGET}"), &install)
}
