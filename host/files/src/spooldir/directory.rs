//! Which files of a spooling directory wait, and how one stops waiting.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use flumewasm_config::model::files::{SpoolOrder, SpooldirSource, WhenDone};
use flumewasm_event::Misconfigured;

use crate::mark::Stamp;
use crate::names::NamePattern;

pub(super) struct Directory {
    settings: SpooldirSource,
    root: PathBuf,
    pub tracker_dir: PathBuf,
    include: Option<NamePattern>,
    ignore: Option<NamePattern>,
}

#[derive(Default)]
pub(super) struct Listing {
    /// In the order in which to read them.
    pub files: Vec<(PathBuf, Stamp)>,
    pub faults: Vec<anyhow::Error>,
}

impl Directory {
    pub fn new(settings: &SpooldirSource) -> anyhow::Result<Self> {
        let root = std::path::absolute(&settings.dir)?;
        let pattern = |text: &Option<String>| text.as_deref().map(NamePattern::new).transpose();
        Ok(Self {
            settings: settings.clone(),
            tracker_dir: root.join(&settings.tracker_dir),
            root,
            include: pattern(&settings.include)?,
            ignore: pattern(&settings.ignore)?,
        })
    }

    pub fn list(&self) -> anyhow::Result<Listing> {
        let (mut listing, mut below) = (Listing::default(), Vec::new());
        (self.list_one(&self.root, &mut listing, &mut below)).map_err(|error| {
            let reason = format!("cannot list {:?}: {error}", self.root);
            match error.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                    Misconfigured(format!("{reason}; create it, or correct `dir`")).into()
                }
                _ => anyhow!(reason),
            }
        })?;
        while let Some(directory) = below.pop() {
            if let Err(error) = self.list_one(&directory, &mut listing, &mut below) {
                (listing.faults).push(anyhow!("cannot list {directory:?}: {error}"));
            }
        }
        let files = &mut listing.files;
        match self.settings.order {
            SpoolOrder::Oldest => {
                files.sort_by_cached_key(|(path, at)| (at.modified, path.clone()))
            }
            SpoolOrder::Youngest => {
                files.sort_by_cached_key(|(path, at)| (Reverse(at.modified), path.clone()));
            }
            SpoolOrder::Any => {}
        }
        Ok(listing)
    }

    /// Links to files are followed; links to directories, which could loop, are not.
    fn list_one(
        &self,
        at: &Path,
        listing: &mut Listing,
        below: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        for entry in fs::read_dir(at)? {
            let entry = entry?;
            let (name, path) = (entry.file_name(), entry.path());
            let name = name.to_string_lossy();
            let matches = |pattern: &NamePattern| pattern.matches(&name);
            if name.starts_with('.') || self.ignore.as_ref().is_some_and(matches) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                below.extend((self.settings.recursive && path != self.tracker_dir).then_some(path));
            } else if !name.ends_with(&self.settings.done_suffix)
                && self.include.as_ref().is_none_or(matches)
            {
                match self.stamp_if_waiting(&path) {
                    Ok(stamp) => listing.files.extend(stamp.map(|stamp| (path, stamp))),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => (listing.faults).push(anyhow!("cannot read {path:?}: {error}")),
                }
            }
        }
        Ok(())
    }

    fn stamp_if_waiting(&self, path: &Path) -> io::Result<Option<Stamp>> {
        if self.settings.when_done == WhenDone::Mark && self.marker(path).try_exists()? {
            return Ok(None);
        }
        let metadata = fs::metadata(path)?;
        Ok(metadata.is_file().then(|| Stamp::of(&metadata)))
    }

    /// Keeps a file from being listed again. Returns the directory that has changed.
    pub fn retire(&self, path: &Path) -> anyhow::Result<PathBuf> {
        let parent = |path: &Path| path.parent().unwrap_or(&self.root).to_owned();
        let (verb, changed, done) = match self.settings.when_done {
            WhenDone::Rename => (
                "rename",
                parent(path),
                fs::rename(path, self.free_name(path)),
            ),
            WhenDone::Delete => ("delete", parent(path), fs::remove_file(path)),
            WhenDone::Mark => {
                let marker = self.marker(path);
                let made = fs::create_dir_all(parent(&marker)).and_then(|()| File::create(&marker));
                ("mark", parent(&marker), made.map(drop))
            }
        };
        done.with_context(|| format!("cannot {verb} {path:?}, which has been read"))?;
        Ok(changed)
    }

    fn marker(&self, path: &Path) -> PathBuf {
        let relative = path.strip_prefix(&self.root).unwrap_or(path);
        self.suffixed(&self.tracker_dir.join(relative), "")
    }

    /// A name that is used again never overwrites the finished file before it.
    fn free_name(&self, path: &Path) -> PathBuf {
        let (mut name, mut serial) = (self.suffixed(path, ""), 0_u64);
        while name.symlink_metadata().is_ok() {
            serial += 1;
            name = self.suffixed(path, &format!(".{serial}"));
        }
        name
    }

    fn suffixed(&self, path: &Path, infix: &str) -> PathBuf {
        let mut name = path.as_os_str().to_owned();
        name.push(infix);
        name.push(&self.settings.done_suffix);
        name.into()
    }
}
