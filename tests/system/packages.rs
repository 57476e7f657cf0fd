//! What `cargo xtask dist` makes, unpacked away from the checkout.

use std::path::Path;
use std::process::Command;

use flumewasm_harness::agent::binary;
use flumewasm_harness::{Scratch, root};

#[track_caller]
fn shell(scratch: &Scratch, script: &str) -> String {
    let mut shell = Command::new("bash");
    shell.args(["-euc", script]).current_dir(scratch.dir());
    scratch.finish(&mut shell).succeeds().stdout
}

#[test]
fn the_archive_and_the_debian_package_each_run_the_main_job() {
    let scratch = Scratch::new();
    // `cargo xtask test` has built it beside the binary.
    let mut dist = Command::new(Path::new(env!("CARGO_BIN_EXE_flumewasm")).with_file_name("xtask"));
    dist.arg("dist")
        .arg("--binary")
        .arg(binary())
        .arg("--out")
        .arg(scratch.dir());
    scratch.finish(dist.current_dir(root())).succeeds();
    shell(
        &scratch,
        "mkdir archive && tar -xzf *.tar.gz -C archive --strip-components=1 && dpkg-deb -x *.deb debian",
    );
    assert!(shell(&scratch, "dpkg-deb -f *.deb Depends").contains("libc6 (>="));

    for (prefix, work) in [("archive", "first"), ("debian/usr", "second")] {
        let script = format!(
            "prefix=$PWD/{prefix}; PATH=$prefix/bin:$PATH
            flumewasm init {work} && cd {work} && flumewasm run agent.toml --once
            source $prefix/share/bash-completion/completions/flumewasm && complete -p flumewasm
            cat $prefix/share/man/man1/flumewasm-run.1 $prefix/lib/systemd/system/flumewasm.service"
        );
        let said = shell(&scratch, &script);
        assert_eq!(scratch.lines(format!("{work}/out")).len(), 298);
        for expected in [
            "-F _flumewasm",
            r"\-\-once",
            "ExecReload=/bin/kill -HUP $MAINPID",
        ] {
            assert!(said.contains(expected), "{said}");
        }
    }
}
