//! Every template, built by its real toolchain and run in the sandbox. `.ci/install/languages.sh`
//! installs the toolchains.
//!
//! One example is written in the five languages that have an SDK, and each must give the very output that
//! `example/cases.toml` holds. The built templates are left in `target/languages/LANGUAGE.wasm`.

mod jars;
mod java;
mod manual;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use flumewasm_authoring::Language;
use flumewasm_harness::{Finished, Scratch, root};

/// Outside the checkout, and with a space, as an author's folder may be.
const DIR: &str = "my plugins/sample";

/// It needs another package, a codec and a part of the standard library only once it runs.
const PYTHON_PACKAGE: &[(&str, &str)] = &[
    (".venv/lib/site-packages/shouting/__init__.py", ""),
    (
        ".venv/lib/site-packages/shouting/loud.py",
        "from datetime import datetime\n\
         from importlib import import_module\n\
         def shout(text):\n    \
             from marks import MARK\n    \
             assert import_module('named').NAME == 'named'\n    \
             assert datetime.strptime('2024', '%Y').year == 2024\n    \
             return text.encode('gbk').decode('gbk').upper() + MARK\n",
    ),
    (".venv/lib/site-packages/marks.py", "MARK = '!'"),
    (".venv/lib/site-packages/named.py", "NAME = __name__"),
];

/// An ES module with a map of exports, which needs a CommonJS one.
const NPM_PACKAGE: &[(&str, &str)] = &[
    (
        "node_modules/shouting/package.json",
        r#"{ "type": "module", "exports": "./loud.js" }"#,
    ),
    (
        "node_modules/shouting/loud.js",
        "import mark from 'marks'; export const shout = (text) => text.toUpperCase() + mark;",
    ),
    ("node_modules/marks/index.js", "module.exports = '!';"),
];

struct Project {
    scratch: Scratch,
    language: Language,
}

impl Project {
    fn new(language: Language) -> Self {
        let scratch = Scratch::new();
        let new = ["plugin", "new", DIR, "--lang", language.key()];
        scratch.run(&new).succeeds();
        Self { scratch, language }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.scratch.path(DIR).join(file)
    }

    fn plugin(&self, args: &[&str]) -> Finished {
        plugin(&self.scratch, args)
    }

    /// The soak joins them, so that the plugin is compiled only once.
    fn passes_its_own_cases_and_a_soak(&self) {
        self.scratch.append(format!("{DIR}/cases.toml"), soak());
        let tested = self.plugin(&["test", DIR]).succeeds();
        let tested = tested.says("4 of 4 cases passed").says("rejecting 5 bytes");
        assert!(!tested.stderr.contains("warning:"), "{}", tested.stderr);
        fs::create_dir_all(tools()).unwrap();
        let kept = tools().join(format!("{}.wasm", self.language));
        fs::copy(self.path("sample.wasm"), kept).unwrap();
    }

    fn reports_a_syntax_error_and_keeps_the_last_build(&self) {
        let built = fs::read(self.path("sample.wasm")).unwrap();
        fs::write(self.path(self.language.source()), "this is not ) code\n").unwrap();
        let failed = self.plugin(&["build", DIR]).exits(1);
        failed.says(self.language.source()).says("could not build");
        assert!(built == fs::read(self.path("sample.wasm")).unwrap());
    }

    /// Installs a package for the example to import, and returns the case that uses it.
    fn install_package(&self) -> &'static str {
        let files: &[(&str, &str)] = match self.language {
            Language::Python => PYTHON_PACKAGE,
            Language::Js => NPM_PACKAGE,
            _ => return "",
        };
        for (file, text) in files {
            self.scratch.write(format!("{DIR}/{file}"), text);
        }
        "[[case]]\nname = 'a package is imported'\n\
         input = [{ body = 'import é' }]\noutput = [{ body = 'É!' }]\n"
    }

    /// The report of the example's crash must begin with `error`, and name `place`.
    fn runs_the_example(&self, error: &str, place: &str) {
        let example = root().join("tests/languages/example");
        let source = self.path(self.language.source());
        fs::copy(example.join(source.file_name().unwrap()), source).unwrap();
        let cases = fs::read_to_string(example.join("cases.toml")).unwrap();
        let cases = [&cases, self.install_package(), &long_case(), &many_fields()].concat();
        fs::write(self.path("cities.csv"), "1,北京\n").unwrap();
        fs::write(self.path("cases.toml"), &cases).unwrap();

        let count = cases.matches("[[case]]").count();
        let tested = self.plugin(&["test", DIR]).succeeds();
        let tested = tested.says(&format!("{count} of {count} cases passed"));
        let is_ours = |line: &str| line.contains("WARN") && line.contains("rejecting 坏");
        assert!(tested.stderr.lines().any(is_ours), "{}", tested.stderr);

        let built = fs::read(self.path("sample.wasm")).unwrap();
        self.plugin(&["build", DIR]).succeeds();
        let is_same = built == fs::read(self.path("sample.wasm")).unwrap();
        assert!(is_same, "it would be compiled anew");

        self.scratch.write("input", "a\ncrash\nb\n");
        let file = format!("{DIR}/sample.wasm");
        let told = self
            .scratch
            .run(&["try", &file, "input"])
            .says(place)
            .stderr;
        let opening = format!("line 2: dead letter: trapped: {error}");
        assert!(told.starts_with(&opening), "{told}");
        assert_eq!(told.matches(error).count(), 1, "{told}");
    }

    fn reports_a_missing_import(&self, source: &str, reason: &str) {
        fs::write(self.path(self.language.source()), source).unwrap();
        self.plugin(&["build", DIR]).exits(1).says(reason);
    }
}

/// Runs `plugin ARGS` for as long as it takes, since a first build may download and compile.
fn plugin(scratch: &Scratch, args: &[&str]) -> Finished {
    finish(&mut plugin_command(scratch, args))
}

fn plugin_command(scratch: &Scratch, args: &[&str]) -> Command {
    let ours = ["venv/bin", "node_modules/.bin"].map(|folder| tools().join(folder));
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).chain(ours)).unwrap();
    let rust = env::var_os("FLUMEWASM_WASM_RUST");
    let rust = rust.unwrap_or_else(|| root().join("target/wasm-rust").into());
    let mut command = scratch.command(&["plugin"]);
    command.args(args).env("PATH", path);
    command.env("FLUMEWASM_WASM_RUST", rust);
    command.env("CARGO_TARGET_DIR", tools().join("rust"));
    command
}

fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    Finished {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

fn tools() -> PathBuf {
    root().join("target/languages")
}

/// Passes 60,000 JSON lines of about 520 bytes through one instance, which must never fail.
fn soak() -> String {
    let line = |n: usize| format!(r#"{{"id":{n},"text":"{}"}}"#, "x".repeat(480 + n % 40));
    let events = |headers: &str| {
        let event = |n| format!("{{ headers = {{ {headers} }}, body = '{}' }},\n", line(n));
        String::from_iter((0..1000).map(event))
    };
    format!(
        "[[case]]\nname = 'a soak'\nsettings = {{ tag = 't' }}\nrepeat = 60\n\
         input = [{}]\noutput = [{}]\n",
        events(""),
        events("tag = 't'")
    )
}

/// Enough batches and bytes for buffers to be used again, and for a collector to run.
fn long_case() -> String {
    const ROUNDS: usize = 1500;
    let (mut input, mut output) = (String::new(), String::new());
    for n in 0..ROUNDS {
        let text = "é".repeat(n * 7919 % 700);
        input += &format!(
            "{{ headers = {{ from = '{n}' }}, body = 'move' }}, {{ body = 'cut {text}' }},\n\
             {{ body = 'drop' }}, {{ headers = {{ n = '{n}' }}, body = 'split a,{n}' }},\n"
        );
        output += &format!(
            "{{ headers = {{ to = '{n}' }}, body = 'move' }}, {{ body = '{text}' }},\n\
             {{ headers = {{ n = '{n}' }}, body = 'a' }},\n\
             {{ headers = {{ n = '{n}' }}, body = '{n}' }},\n"
        );
    }
    format!(
        "[[case]]\nname = 'many batches'\ninput = [{input}]\noutput = [{output}]\n\
         counters = {{ dropped = {} }}\n",
        2 * ROUNDS
    )
}

/// Batches of different sizes, each with its own answer from the agent.
fn many_fields() -> String {
    let (mut input, mut output) = (String::new(), String::new());
    for n in 0..2500 {
        let pad = "x".repeat(n * 7919 % 100);
        input += &format!("{{ body = '{{\"pad\":\"{pad}\",\"id\":\"\\t{n}\"}}' }},\n");
        output += &format!("{{ headers = {{ id = \"\\t{n}\" }}, body = 'fields' }},\n");
    }
    format!(
        "[[case]]\nname = 'fields of many batches'\nsettings = {{ path = 'a' }}\nrepeat = 2\n\
         input = [{input}]\noutput = [{output}]\n"
    )
}

/// One project goes through every step, so that its toolchain's work is not repeated.
fn check(language: Language, error: &str, place: &str) -> Project {
    let project = Project::new(language);
    project.passes_its_own_cases_and_a_soak();
    project.reports_a_syntax_error_and_keeps_the_last_build();
    project.runs_the_example(error, place);
    project
}

#[test]
fn rust_builds_its_template_and_gives_the_common_output() {
    let error = "panicked at src/lib.rs:14:5: out of cheese";
    check(Language::Rust, error, "explode");
}

#[test]
fn python_builds_its_template_and_gives_the_common_output() {
    let place = "at explode (plugin.py:16)  raise ValueError";
    check(Language::Python, "ValueError: out of cheese", place).reports_a_missing_import(
        "def intercept(event):\n    with open('a'):\n        import absent\n",
        "plugin.py:3 cannot import absent",
    );
}

#[test]
fn js_builds_its_template_and_gives_the_common_output() {
    let place = "at explode (plugin.js:14)";
    check(Language::Js, "RangeError: out of cheese", place)
        .reports_a_missing_import("import 'absent';", "Could not resolve 'absent'");
}

#[test]
fn c_builds_its_template_and_gives_the_common_output() {
    check(Language::C, "Assertion failed", "(plugin.c: explode: 18)");
}

#[test]
fn java_builds_its_template() {
    let project = Project::new(Language::Java);
    project.passes_its_own_cases_and_a_soak();
    let again = project.plugin(&["build", DIR]).succeeds();
    again.says("nothing has changed");
    project.reports_a_syntax_error_and_keeps_the_last_build();
}

#[test]
fn go_builds_its_template_and_gives_the_common_output() {
    let place = "interceptor/plugin.go:24";
    check(Language::Go, "panic: out of cheese", place);
}
