//! Clang with wasi-libc, from the system's packages or the WASI SDK.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Error, Result};

use super::{ask, command, missing, read, run, system_install};
use crate::{Project, component};

/// The same target, by its present name and its former one.
const TARGETS: [&str; 2] = ["--target=wasm32-wasip1", "--target=wasm32-wasi"];
const SOURCE_FOLDERS: [&str; 3] = ["", "src", "flumewasm"];
/// With the stack first in memory, overflowing it traps rather than overwrite data.
const STACK: &str = "-Wl,--stack-first,-z,stack-size=1048576";

pub fn build(project: &Project) -> Result<Vec<u8>> {
    let sdk = env::var_os("WASI_SDK_PATH").and_then(|sdk| std::path::absolute(sdk).ok());
    let clang = sdk.map_or("clang".into(), |sdk| sdk.join("bin/clang"));
    let mut targets = TARGETS.into_iter();
    let target = targets.find(|target| can_link(project, &clang, target));
    let target = target.ok_or_else(advice)?;

    // Linked apart, because given -O2 Clang would run wasm-opt, which drops function names.
    let mut link = command(project, &clang);
    for (number, source) in sources(project).iter().enumerate() {
        let object = project.intermediate(&format!("{number}.o"))?;
        let mut compile = command(project, &clang);
        compile.args([
            target,
            "-O2",
            "-mbulk-memory",
            "-Wall",
            "-Wextra",
            "-I.",
            "-c",
        ]);
        run(compile.arg(source).arg("-o").arg(&object))?;
        link.arg(object);
    }
    let path = project.intermediate("module.wasm")?;
    run(link
        .args([target, "-mexec-model=reactor", STACK, "-o"])
        .arg(&path))?;
    let mut module = read(&path)?;
    component::declare_world(&mut module, &project.dir.join("wit"))?;
    component::wrap(&module)
}

/// Whether the C library, the compiler's runtime and the linker are all there.
fn can_link(project: &Project, clang: &Path, target: &str) -> bool {
    let questions = [
        "-print-file-name=crt1-reactor.o",
        "-print-libgcc-file-name",
        "-print-prog-name=wasm-ld",
    ];
    questions.into_iter().all(|question| {
        let answer = ask(command(project, clang).args([target, question]));
        answer.is_some_and(|path| Path::new(&path).is_file() || which::which(path).is_ok())
    })
}

/// Relative to the project, so that messages name no other folder.
fn sources(project: &Project) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    for folder in SOURCE_FOLDERS {
        let entries = fs::read_dir(project.dir.join(folder)).into_iter().flatten();
        let names = entries.flatten().map(|entry| entry.file_name());
        let visible = names.filter(|name| !name.to_string_lossy().starts_with(['.', '-']));
        sources.extend(visible.map(|name| Path::new(folder).join(name)));
    }
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    sources
}

fn advice() -> Error {
    let install = system_install(
        "clang lld wasi-libc libclang-rt-dev-wasm32",
        "clang lld wasi-libc-devel wasi-libc-static compiler-rt",
        "llvm lld wasi-libc wasi-runtimes",
    );
    let install = format!("{install}\n\nor unpack the WASI SDK, and set WASI_SDK_PATH to it");
    missing("Clang for WebAssembly", &install)
}
