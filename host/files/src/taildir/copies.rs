//! Truncation, and the copy that may have been made just before it.
//!
//! - A truncated file is read again from its beginning, and its copy inherits the old position.
//! - A copy can be seen before its original is truncated. So a new file that is named after
//!   another and holds the same bytes is left unread for a while.
//! - A copy may be named after the path that its original has now, or the one that it had first.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::missed::Rotation;
use super::siblings::Siblings;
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
    /// What may be its original is no longer where the last scan found it.
    OriginalMoved,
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

/// Whether two files had the same path in turn, so that neither is a copy of the other.
fn are_generations(one: &Mark, other: &Mark) -> bool {
    one.first_path.is_some() && one.first_path == other.first_path
}

impl Tailer<'_> {
    /// The followed files that a file is named after, and so may be a copy of.
    fn namesakes(&self, id: FileId) -> Vec<(&FileId, &Followed)> {
        let file = &self.files[&id];
        let bearers = |path: PathBuf| {
            let earlier = self.by_first_path.get(&path).into_iter().flatten();
            earlier.chain(self.by_path.get(&path))
        };
        (originals(&file.path).flat_map(bearers))
            .filter_map(|other| self.files.get_key_value(other))
            .filter(|(other, it)| **other != id && !are_generations(&it.mark, &file.mark))
            .collect()
    }

    /// Decides whether a file may be read, if none of it has been.
    pub(super) fn screen(&mut self, id: FileId, handle: &File) -> Verdict {
        let file = &self.files[&id];
        let mut twin = None;
        if file.mark.offset == 0 && file.stamp.length > 0 {
            let mut whole = Mark::start(id);
            let measured = whole.seek(handle, file.stamp.length).is_ok();
            for (&other, original) in self.namesakes(id) {
                let content = match original.open(other) {
                    Ok(content) => content,
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {
                        return Verdict::OriginalMoved;
                    }
                    Err(_) => continue,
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
        file.written_before_truncation = old.modified;
        file.mark.rotated = file.place != Place::Selected;
        file.mark.first_path = old.first_path.clone();
        self.feed.record(&file.key, Some(file.mark.position()));
        let (intake, path, rule) = (self.feed.intake, file.path.clone(), file.rule);
        intake.count("files_truncated", 1);
        let source = intake.name();
        tracing::info!(
            source,
            "{path:?} was truncated; reading it from its beginning"
        );

        let mut names = vec![path.clone()];
        names.extend(old.first_path.as_ref().map(PathBuf::from));
        if old.rotated {
            // It may have had another name before it was first seen, which a new file has taken.
            names.extend(originals(&path).filter(|name| name.is_file()));
        }
        // A copy that holds all that was read is better evidence than one that only begins alike.
        let heir = siblings.search(&names, |candidates| {
            (candidates.iter())
                .filter_map(|entry| self.inheritance(id, &old, entry.path.clone()))
                .max_by_key(|(id, _, stamp, _)| (stamp.length >= old.offset, stamp.modified, *id))
        });
        let known = heir.map(|(copy, mark, stamp, copy_path)| {
            self.follow_beside(copy, copy_path, rule, mark.clone(), stamp);
            (copy, mark)
        });
        let heir = known.as_ref().map(|(copy, _)| *copy);
        let rotation = Rotation {
            log: path,
            rule,
            since: old.modified,
            known,
        };
        let later = self.adopt(&rotation, siblings);
        heir.into_iter().chain(later).collect()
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
        let is_generation = |file: &Followed| are_generations(&file.mark, old);
        if id == original || known.is_some_and(|file| has_own_past(file) || is_generation(file)) {
            return None;
        }
        let mut mark = old.moved_to(id);
        mark.rotated = true;
        mark.first_path = known.and_then(|file| file.mark.first_path.clone());
        if stamp.length >= old.offset {
            // An earlier copy may begin alike, but was made before those bytes were written.
            let is_recent = old.is_distinctive() || stamp.modified >= old.modified;
            (is_recent && old.fits(&content).ok()?).then_some(())?;
        } else {
            // Lines written after the copy was made have been read too, so it holds nothing new.
            let suspicion = known.and_then(|file| file.suspicion.as_ref());
            let was_twin = suspicion.is_some_and(|suspicion| suspicion.original == original);
            // It was made shortly before them. A file written later is a later generation.
            let lead = old.modified.checked_sub(stamp.modified);
            let is_fresh = lead.is_some_and(|lead| Duration::from_micros(lead) <= TRUNCATION_GRACE);
            (was_twin || is_fresh && old.begins(&content).ok()?).then_some(())?;
            mark.seek(&content, stamp.length).ok()?;
        }
        Some((id, mark, stamp, path))
    }
}
