//! The files of a new project, from `sdk/`.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

use crate::Language;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../sdk/templates");
static RUST_SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../sdk/rust/src");
const RUST_SDK_MANIFEST: &str = include_str!("../../../sdk/rust/Cargo.toml");
const WIT: &str = include_str!("../../../wit/plugin.wit");

/// What the templates call themselves, so that each is valid source as it stands.
const PLACEHOLDER: &str = "my-plugin";
/// Libraries of one name would overwrite each other in a shared `CARGO_TARGET_DIR`.
const CRATE_PLACEHOLDER: &str = "my_plugin";

type Files = Vec<(PathBuf, String)>;

/// Each file's path in the project, and its text.
pub fn files(language: Language, name: &str) -> Files {
    let mut files = vec![("wit/plugin.wit".into(), WIT.to_owned())];
    for folder in ["common", language.key()] {
        let template = TEMPLATES.get_dir(folder).expect("an embedded template");
        collect(template, Path::new(""), &mut files);
    }
    for (_, text) in &mut files {
        *text = text
            .replace("{language}", language.key())
            .replace("{source}", language.source())
            .replace(CRATE_PLACEHOLDER, &name.to_lowercase().replace('-', "_"))
            .replace(PLACEHOLDER, name);
    }
    if language == Language::Rust {
        collect(&RUST_SDK, Path::new("flumewasm/src"), &mut files);
        files.push(("flumewasm/Cargo.toml".into(), RUST_SDK_MANIFEST.to_owned()));
        files.push(("flumewasm/wit/plugin.wit".into(), WIT.to_owned()));
    }
    files
}

fn collect(dir: &Dir<'_>, into: &Path, files: &mut Files) {
    for entry in dir.entries() {
        let path = into.join(entry.path().file_name().unwrap_or_default());
        match entry {
            DirEntry::Dir(dir) => collect(dir, &path, files),
            DirEntry::File(file) => files.extend(file.contents_utf8().map(|t| (path, t.into()))),
        }
    }
}
