//! Finds the generations of a log that were begun and rotated out of the selection between two
//! looks at it, as happens while the channel is full.
//!
//! Nothing of such a file was read, so only its name and age can vouch for it. To keep history
//! and other logs out, all of this must hold:
//!
//! - The log has left its name, was truncated, or was written while its position was 0, where a
//!   truncation leaves no trace.
//! - The file has the log's name and then a number or a date. `app-2.log` may be another log.
//! - It was made during this run, and since the log was last looked at.
//!
//! Such a file may still be only a copy of a known generation. What it shares with that is skipped.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::siblings::{Entry, Siblings};
use super::{Place, Tailer};
use crate::feed;
use crate::mark::{FileId, Mark, Stamp};

/// How far a file's times may lag behind the clock, in microseconds.
const CLOCK_GRAIN: u64 = 1_000_000;

/// A log that may have been rotated.
pub(super) struct Rotation {
    pub(super) log: PathBuf,
    pub(super) rule: Option<usize>,
    /// A file that was made by then is no later generation.
    pub(super) since: u64,
    /// The last generation that is known, and how far it was read.
    pub(super) known: Option<(FileId, Mark)>,
}

impl Tailer<'_> {
    /// Follows what was missed of the logs that may have been rotated since the scan before.
    /// `left` holds those whose files have left their names.
    pub(super) fn adopt_since_last_scan(
        &mut self,
        mut left: Vec<Rotation>,
        siblings: &mut Siblings,
    ) -> Vec<FileId> {
        let since = self.listed.saturating_sub(CLOCK_GRAIN);
        for (id, file) in &mut self.files {
            let was_at_start = std::mem::replace(&mut file.was_at_start, file.mark.offset == 0);
            let is_suspect = was_at_start && file.stamp.modified >= since;
            // A truncation that shows is left to the visit, which can tell the copies apart.
            let is_truncated = |content: File| !file.mark.fits(&content).unwrap_or(true);
            if is_suspect
                && file.place == Place::Selected
                && !(file.mark.offset > 0 && file.open(*id).is_ok_and(is_truncated))
            {
                left.push(Rotation {
                    log: file.path.clone(),
                    rule: file.rule,
                    since: file.written_before_truncation,
                    known: None,
                });
            }
        }
        let adopt = |mut rotation: Rotation| {
            rotation.since = rotation.since.max(since);
            self.adopt(&rotation, siblings)
        };
        left.into_iter().flat_map(adopt).collect()
    }

    /// Follows a log's unknown later generations, and returns them, the oldest first. The lap
    /// waits for these and for the known ones of that age.
    pub(super) fn adopt(&mut self, rotation: &Rotation, siblings: &mut Siblings) -> Vec<FileId> {
        let Rotation { log, since, .. } = rotation;
        let mut adopted = Vec::new();
        for Entry { path, .. } in siblings.listed_after(log) {
            let Some(metadata) = path.metadata().ok().filter(|it| it.is_file()) else {
                continue;
            };
            let (id, stamp) = (FileId::of(&metadata), Stamp::of(&metadata));
            if id.born.unwrap_or(u64::MAX).min(stamp.modified) <= self.started.max(*since) {
                continue;
            }
            if self.files.contains_key(&id) {
                self.join_lap(id);
            } else if is_numbered(&path, log)
                && !self.source.selection.excludes(&path)
                && !self.strays.iter().any(|stray| stray.mark.names(id))
                && let Ok(content) = feed::open(&path)
            {
                let shared = self.shared_part(rotation, id, &content);
                let mut mark = shared.unwrap_or_else(|| Mark::start(id));
                (mark.rotated, mark.first_path) = (true, None);
                self.follow_beside(id, path, rotation.rule, mark, stamp);
                adopted.push(id);
            }
        }
        adopted.sort_by_key(|id| self.files[id].stamp.modified);
        adopted
    }

    /// The end of what a file shares with the known generation, if it is a copy of that.
    fn shared_part(&self, rotation: &Rotation, id: FileId, content: &File) -> Option<Mark> {
        let (known, read) = rotation.known.as_ref()?;
        match self.files.get(known) {
            Some(file) => Mark::end(id, content).ok().filter(|whole| {
                let original = file.open(*known);
                original.is_ok_and(|original| whole.fits(&original).unwrap_or(false))
            }),
            None => read.fits(content).ok()?.then(|| read.moved_to(id)),
        }
    }
}

/// Whether `path` is `log` with a number or a date at its end.
fn is_numbered(path: &Path, log: &Path) -> bool {
    let suffix = (path.as_os_str().as_bytes()).strip_prefix(log.as_os_str().as_bytes());
    suffix.is_some_and(|suffix| {
        suffix.last().is_some_and(u8::is_ascii_digit)
            && suffix.iter().all(|byte| b"0123456789.-_".contains(byte))
    })
}
