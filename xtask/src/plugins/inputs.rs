//! A hash of all that one plugin is built from, and of nothing that only others are.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{WIT, entries, read, toolchain};

#[derive(Deserialize)]
struct Lockfile {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    /// `None` for a crate of this repository.
    checksum: Option<String>,
    /// Each is a name, and then a version if the name alone is ambiguous.
    #[serde(default)]
    dependencies: Vec<String>,
}

/// Covers the plugin, the crates it depends on, the WIT, and the compiler's settings.
pub fn hash(root: &Path, source: &str) -> Result<String> {
    let mut hasher = Sha256::new();
    let workspace: toml::Table = toml::from_str(&read(&root.join("plugins/Cargo.toml"))?)?;
    let shared = &workspace["workspace"];
    for settings in [&workspace["profile"]["release"], &shared["package"]] {
        add(&mut hasher, settings.to_string());
    }
    add(&mut hasher, toolchain::FEATURES);
    add_tree(&mut hasher, root, &root.join(WIT))?;

    let lockfile: Lockfile = toml::from_str(&read(&root.join("plugins/Cargo.lock"))?)?;
    let name = source.rsplit('/').next().unwrap_or(source);
    let is_plugin = |package: &&Package| package.name == name && package.checksum.is_none();
    let plugin = lockfile.package.iter().find(is_plugin);
    let plugin = plugin.with_context(|| format!("plugins/Cargo.lock has no package {name}"))?;

    let (mut waiting, mut seen) = (vec![plugin], BTreeSet::new());
    while let Some(package) = waiting.pop() {
        if !seen.insert((&package.name, &package.version)) {
            continue;
        }
        let mut declared = shared["dependencies"].as_table().into_iter().flatten();
        let declared = declared.find(|&(key, declaration)| {
            let renamed = declaration.get("package").and_then(toml::Value::as_str);
            renamed.unwrap_or(key) == package.name
        });
        let declared = declared.map(|(_, declaration)| declaration);
        add(
            &mut hasher,
            declared.map_or(String::new(), |d| d.to_string()),
        );
        if let Some(checksum) = &package.checksum {
            add(&mut hasher, checksum);
        } else {
            let folder = match declared.and_then(|declared| declared.get("path")?.as_str()) {
                Some(path) => root.join("plugins").join(path),
                None => root.join(source),
            };
            add_tree(&mut hasher, root, &folder.join("Cargo.toml"))?;
            add_tree(&mut hasher, root, &folder.join("src"))?;
        }
        for dependency in &package.dependencies {
            let mut words = dependency.split(' ');
            let (name, version) = (words.next(), words.next());
            waiting.extend(lockfile.package.iter().filter(|package| {
                name == Some(&package.name) && version.is_none_or(|v| v == package.version)
            }));
        }
    }
    Ok(hex::encode(hasher.finalize()))
}

fn add_tree(hasher: &mut Sha256, root: &Path, path: &Path) -> Result<()> {
    if path.is_dir() {
        let mut children = entries(path)?.into_iter();
        return children.try_for_each(|child| add_tree(hasher, root, &child));
    }
    add(
        hasher,
        path.strip_prefix(root)?.as_os_str().as_encoded_bytes(),
    );
    let content = fs::read(path).with_context(|| format!("reading {}", path.display()))?;
    add(hasher, content);
    Ok(())
}

fn add(hasher: &mut Sha256, item: impl AsRef<[u8]>) {
    hasher.update((item.as_ref().len() as u64).to_le_bytes());
    hasher.update(item);
}
