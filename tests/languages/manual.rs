//! The code that the manual shows, taken from its pages.

use std::fs;

use flumewasm_harness::{Scratch, root};

use crate::plugin;

/// A page's code blocks in one language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(root().join("docs").join(page)).unwrap();
    let opening = format!("{language}\n");
    let fenced = text.split("```").skip(1).step_by(2);
    let code = fenced.filter_map(|block| block.strip_prefix(&opening));
    code.map(str::to_owned).collect()
}

#[test]
fn the_guide_leads_from_nothing_to_a_running_plugin() {
    let page = "writing-a-plugin.md";
    let scratch = Scratch::new();
    plugin(&scratch, &["new", "redact", "--lang", "python"]).succeeds();
    scratch.write("redact/plugin.py", &blocks(page, "python")[0]);
    scratch.write("agent.toml", &blocks(page, "toml")[1]);
    plugin(&scratch, &["build", "redact", "--out", "plugins/"]).succeeds();
    scratch.write("app.log", "paid with 4111111111111111\n");
    let mut run = scratch.command(&["run", "agent.toml", "--once"]);
    let ran = run.output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    assert_eq!(scratch.lines("out"), ["paid with XXXX-1111"]);
}

#[test]
fn a_ported_interceptor_stands_in_for_its_java_class() {
    let (page, name) = ("porting-a-java-interceptor.md", "LevelInterceptor");
    let scratch = Scratch::new();
    plugin(&scratch, &["new", name, "--lang", "rust"]).succeeds();
    scratch.write(format!("{name}/src/lib.rs"), &blocks(page, "rust")[0]);
    scratch.write(format!("{name}/cases.toml"), &blocks(page, "toml")[1]);
    plugin(&scratch, &["test", name]).succeeds();
    plugin(&scratch, &["build", name, "--out", "plugins/"]).succeeds();

    scratch.write("in.log", r#"{"level":"warn"}"#);
    let class = "com.example.LevelInterceptor$Builder";
    let tried = scratch.run(&["try", class, "in.log"]).succeeds();
    assert_eq!(tried.json_lines()[0]["headers"]["level"], "warn");
}
