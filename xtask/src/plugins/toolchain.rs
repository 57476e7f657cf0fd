//! A Rust toolchain that has the WebAssembly target, and compiling with it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub const FEATURES: &str = "-Ctarget-feature=+simd128";
const TARGET: &str = "wasm32-unknown-unknown";
const VARIABLE: &str = "FLUMEWASM_WASM_RUST";
/// The version to install from conda-forge.
const VERSION: &str = "1.96.0";

/// The folder that holds `bin/cargo` and `bin/rustc`.
pub struct Toolchain(PathBuf);

impl Toolchain {
    /// The default toolchain if it has the target, else the one that [`VARIABLE`] names, else one
    /// that micromamba installs under `target/`.
    pub fn find(root: &Path) -> Result<Self> {
        let own = Self(output(Command::new("rustc").args(["--print", "sysroot"]))?.into());
        if own.has_target() {
            return Ok(own);
        }
        if let Some(folder) = env::var_os(VARIABLE) {
            let named = Self(std::path::absolute(folder)?);
            let problem = format!("{VARIABLE} names no toolchain with {TARGET}");
            ensure!(named.has_target(), "{problem}: {}", named.0.display());
            return Ok(named);
        }
        let installed = Self(root.join("target/wasm-rust"));
        if !installed.has_target() {
            let advice = format!("run `rustup target add {TARGET}`, or set {VARIABLE}");
            let mut micromamba = Command::new(which::which("micromamba").context(advice)?);
            let packages = [
                "rust",
                &format!("rust-std-{}", host()?),
                &format!("rust-std-{TARGET}"),
            ]
            .map(|package| format!("{package}={VERSION}"));
            micromamba.args(["create", "-y", "-q", "-c", "conda-forge", "--no-deps", "-p"]);
            output(micromamba.arg(&installed.0).args(packages))?;
        }
        Ok(installed)
    }

    fn has_target(&self) -> bool {
        self.0.join("lib/rustlib").join(TARGET).is_dir()
    }

    /// Compiles one crate to a core module, and says where that is.
    ///
    /// The crates are plain libraries, since Cargo skips LTO for one that is also a `cdylib`.
    pub fn compile(&self, root: &Path, source: &str) -> Result<PathBuf> {
        let mut cargo = Command::new(self.0.join("bin/cargo"));
        let linker = format!("CARGO_TARGET_{}_LINKER", host()?.to_uppercase()).replace('-', "_");
        if env::var_os(&linker).is_none() {
            // conda-forge's rustc would look for conda's own C compiler.
            cargo.env(linker, "cc");
        }
        cargo
            .current_dir(root.join(source))
            .env("RUSTC", self.0.join("bin/rustc"))
            .env("CARGO_ENCODED_RUSTFLAGS", self.flags(root)?.join("\x1f"))
            .args(["rustc", "--quiet", "--locked", "--release", "--lib"])
            .args(["--crate-type", "cdylib", "--target", TARGET])
            .args(["--message-format", "json-render-diagnostics"])
            .arg("--target-dir")
            .arg(root.join("plugins/target/wasm"));
        let messages = output(&mut cargo)?;
        let module = messages.lines().rev().find_map(|line| {
            let message: serde_json::Value = serde_json::from_str(line).ok()?;
            Some(message["filenames"][0].as_str()?.into())
        });
        module.context("cargo named no module")
    }

    /// Panic messages hold source paths, which must not depend on the machine.
    fn flags(&self, root: &Path) -> Result<Vec<String>> {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        let registries = home.context("there is no Cargo home")?.join("registry/src");
        let registries = super::entries(&registries)?.into_iter();
        let mut renames = vec![(root.to_owned(), ""), (self.0.clone(), "rust")];
        renames.extend(registries.map(|registry| (registry, "crates")));
        let remap =
            |(from, to): (PathBuf, &str)| format!("--remap-path-prefix={}={to}", from.display());
        let remaps = renames.into_iter().map(remap);
        Ok([FEATURES.to_owned()].into_iter().chain(remaps).collect())
    }
}

/// Brings `plugins/Cargo.lock` in line with the manifests, and downloads what it lists.
pub fn update_lockfile(root: &Path) -> Result<()> {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(root.join("plugins"));
    output(cargo.args(["fetch", "--quiet", "--target", TARGET])).map(drop)
}

fn host() -> Result<String> {
    output(Command::new("rustc").args(["--print", "host-tuple"]))
}

fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("starting {program}"))?;
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
