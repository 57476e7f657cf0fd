//! Looks beside a file for where it has gone, and for its copies.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::copies;
use crate::mark::Stamp;

/// How often a search for a copy begins anew, at most, while a chain of renames goes on.
const MOST_SEARCHES: usize = 16;

/// The other files of directories, each of which is listed once.
#[derive(Default)]
pub(super) struct Siblings(HashMap<PathBuf, Directory>);

#[derive(Default)]
struct Directory {
    by_inode: HashMap<u64, PathBuf>,
    by_original: HashMap<PathBuf, Vec<Entry>>,
    stamp: Option<Stamp>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub path: PathBuf,
    inode: u64,
}

impl Entry {
    fn has_moved(&self) -> bool {
        !fs::symlink_metadata(&self.path).is_ok_and(|metadata| metadata.ino() == self.inode)
    }
}

impl Directory {
    fn list(path: &Path) -> Self {
        let mut directory = Self {
            stamp: fs::metadata(path).ok().as_ref().map(Stamp::of),
            ..Self::default()
        };
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            let (path, inode) = (entry.path(), entry.ino());
            for original in copies::originals(&path) {
                let (copies, path) = (directory.by_original.entry(original), path.clone());
                copies.or_default().push(Entry { path, inode });
            }
            directory.by_inode.insert(inode, path);
        }
        directory
    }
}

impl Siblings {
    fn around(&mut self, path: &Path) -> &Directory {
        let parent = path.parent().unwrap_or(path).to_owned();
        self.0
            .entry(parent)
            .or_insert_with_key(|parent| Directory::list(parent))
    }

    /// Finds the file with this inode that was at `path`, there or beside it.
    pub fn locate(&mut self, path: &Path, inode: u64) -> Option<(PathBuf, fs::Metadata)> {
        let look = |path: &Path| {
            let metadata = fs::metadata(path).ok()?;
            (metadata.is_file() && metadata.ino() == inode).then(|| (path.to_owned(), metadata))
        };
        look(path).or_else(|| look(self.around(path).by_inode.get(&inode)?))
    }

    /// Lets `choose` pick from the files that are named after any of `names`. If it picks none
    /// while they are being renamed, it gets to see them again.
    pub fn search<T>(
        &mut self,
        names: &[PathBuf],
        choose: impl Fn(&[Entry]) -> Option<T>,
    ) -> Option<T> {
        for _ in 0..MOST_SEARCHES {
            let entries = names.iter().flat_map(|name| self.named_after(name));
            let entries: Vec<Entry> = entries.collect();
            let chosen = choose(&entries);
            if chosen.is_some() || !entries.iter().any(Entry::has_moved) {
                return chosen;
            }
            self.0.clear();
        }
        None
    }

    /// The files whose names say that they may be copies of `path`.
    fn named_after(&mut self, path: &Path) -> Vec<Entry> {
        let parent = path.parent().unwrap_or(path);
        if self.around(path).stamp != fs::metadata(parent).ok().as_ref().map(Stamp::of) {
            self.0.remove(parent);
        }
        self.listed_after(path)
    }

    /// The same as of the last listing, even if the directory has changed since.
    pub fn listed_after(&mut self, path: &Path) -> Vec<Entry> {
        let copies = self.around(path).by_original.get(path);
        copies.cloned().unwrap_or_default()
    }
}
