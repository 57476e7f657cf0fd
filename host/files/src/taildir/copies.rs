//! Truncation, and the copy that may have been made just before it.
//!
//! - A truncated file is read again from its beginning, and its copy inherits the old position.
//! - A copy can be seen before its original is truncated. So a new file that is named after
//!   another and holds the same bytes is left unread for a while.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::scan::Siblings;
use super::{Followed, Place, Tailer};
use crate::feed;
use crate::mark::{FileId, Mark, Stamp};

/// How long after a copy is complete its original may yet be truncated.
const TRUNCATION_GRACE: Duration = Duration::from_secs(10);
const RECHECK: Duration = Duration::from_millis(250);

/// Why a file is not being read yet.
#[derive(Debug)]
pub(super) struct Suspicion {
    original: FileId,
    /// The original's length at first sight. Until it is as long, the copy is still being made.
    full_length: u64,
    until: Instant,
}

pub(super) enum Verdict {
    Read,
    Wait,
    OriginalTruncated(FileId),
}

/// The files that `path` may be a copy of: `app.log` for `app.log.1`, `app.log-0131` or `app.1.log`.
pub(super) fn originals(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let extension = &name[memchr::memrchr(b'.', name).unwrap_or(name.len())..];
    let stems = memchr::memchr3_iter(b'.', b'-', b'_', name).map(|end| &name[..end]);
    stems
        .filter(|stem| !stem.is_empty())
        .flat_map(move |stem| [stem.to_vec(), [stem, extension].concat()])
        .filter(move |original| original.len() < name.len())
        .map(|original| path.with_file_name(OsStr::from_bytes(&original)))
}

impl Tailer<'_> {
    /// Decides whether a file may be read, if none of it has been.
    pub(super) fn screen(&mut self, id: FileId, handle: &File) -> Verdict {
        let file = &self.files[&id];
        let mut twin = None;
        if file.mark.offset == 0 && file.stamp.length > 0 {
            let mut whole = Mark::start(id);
            let measured = whole.seek(handle, file.stamp.length).is_ok();
            for path in originals(&file.path) {
                let Some((&other, original)) =
                    (self.by_path.get(&path)).and_then(|other| self.files.get_key_value(other))
                else {
                    continue;
                };
                let Ok(content) = original.open(other) else {
                    continue;
                };
                // In this order, a truncation between the two looks cannot escape both.
                if measured && whole.fits(&content).unwrap_or(false) {
                    twin = Some((other, content.metadata().map_or(0, |m| m.len())));
                } else if !original.mark.fits(&content).unwrap_or(true) {
                    return Verdict::OriginalTruncated(other);
                }
            }
        }
        let Some(file) = self.files.get_mut(&id) else {
            return Verdict::Wait;
        };
        let Some((original, full_length)) = twin else {
            file.suspicion = None;
            return Verdict::Read;
        };
        let suspicion = file.suspicion.get_or_insert(Suspicion {
            original,
            full_length,
            until: Instant::now() + TRUNCATION_GRACE,
        });
        if file.stamp.length < suspicion.full_length {
            suspicion.until = file.active + TRUNCATION_GRACE;
        }
        if Instant::now() >= suspicion.until {
            file.suspicion = None;
            return Verdict::Read;
        }
        self.set_alarm(id, Instant::now() + RECHECK);
        Verdict::Wait
    }

    /// Goes back to the beginning of a truncated file. Returns its copies, the oldest first.
    pub(super) fn start_over(&mut self, id: FileId, siblings: &mut Siblings) -> Vec<FileId> {
        let Some(file) = self.files.get_mut(&id) else {
            return vec![];
        };
        file.was_at_start = true;
        let old = std::mem::replace(&mut file.mark, Mark::start(id));
        file.mark.rotated = file.place != Place::Selected;
        self.feed.record(&file.key, Some(file.mark.position()));
        let (intake, path, rule) = (self.feed.intake, file.path.clone(), file.rule);
        intake.count("files_truncated", 1);
        let source = intake.name();
        tracing::info!(
            source,
            "{path:?} was truncated; reading it from its beginning"
        );

        let mut candidates = siblings.named_after(&path);
        if old.rotated {
            // It may have been copied under its earlier name, which a new file has taken since.
            let earlier = originals(&path).filter(|name| name.is_file());
            candidates.extend(earlier.flat_map(|name| siblings.named_after(&name)));
        }
        // A copy that holds all that was read is better evidence than one that only begins alike.
        let heir = (candidates.into_iter())
            .filter_map(|path| self.inheritance(id, &old, path))
            .max_by_key(|(copy, _, stamp, _)| (stamp.length >= old.offset, stamp.modified, *copy));
        let mut copies = Vec::new();
        if let Some((copy, mark, stamp, copy_path)) = heir {
            self.follow_beside(copy, copy_path, rule, mark, stamp);
            copies.push(copy);
        }
        copies.extend(self.adopt(&path, rule, old.modified, siblings));
        copies
    }

    /// Where to go on in the file at `path`, if it is a copy of the file that `old` marked.
    fn inheritance(
        &self,
        original: FileId,
        old: &Mark,
        path: PathBuf,
    ) -> Option<(FileId, Mark, Stamp, PathBuf)> {
        let content = feed::open(&path).ok()?;
        let metadata = content.metadata().ok().filter(|m| m.is_file())?;
        let (id, stamp) = (FileId::of(&metadata), Stamp::of(&metadata));
        let known = self.files.get(&id);
        let has_own_past =
            |file: &Followed| file.mark.offset > 0 && file.mark.fits(&content).unwrap_or(true);
        if id == original || known.is_some_and(has_own_past) {
            return None;
        }
        let mut mark = old.moved_to(id);
        mark.rotated = true;
        if stamp.length >= old.offset {
            // An earlier copy may begin alike, but was made before those bytes were written.
            let is_recent = old.is_distinctive() || stamp.modified >= old.modified;
            (is_recent && old.fits(&content).ok()?).then_some(())?;
        } else {
            // Lines written after the copy was made have been read too, so it holds nothing new.
            let suspicion = known.and_then(|file| file.suspicion.as_ref());
            let was_twin = suspicion.is_some_and(|suspicion| suspicion.original == original);
            let is_fresh = stamp.modified + TRUNCATION_GRACE.as_micros() as u64 >= old.modified;
            (was_twin || is_fresh && old.begins(&content).ok()?).then_some(())?;
            mark.seek(&content, stamp.length).ok()?;
        }
        Some((id, mark, stamp, path))
    }
}
