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

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::scan::Siblings;
use super::{Place, Tailer};
use crate::mark::{FileId, Mark, Stamp};

/// How far a file's times may lag behind the clock, in microseconds.
const CLOCK_GRAIN: u64 = 1_000_000;

impl Tailer<'_> {
    /// Follows what was missed of the logs that may have been rotated since the scan before.
    /// `left` holds the names that files have left, with their rules.
    pub(super) fn adopt_since_last_scan(
        &mut self,
        mut left: Vec<(PathBuf, Option<usize>)>,
        siblings: &mut Siblings,
    ) -> Vec<FileId> {
        let since = self.listed.saturating_sub(CLOCK_GRAIN);
        for file in self.files.values_mut() {
            let was_at_start = std::mem::replace(&mut file.was_at_start, file.mark.offset == 0);
            if was_at_start && file.place == Place::Selected && file.stamp.modified >= since {
                left.push((file.path.clone(), file.rule));
            }
        }
        let adopt = |(log, rule): (PathBuf, _)| self.adopt(&log, rule, since, siblings);
        left.into_iter().flat_map(adopt).collect()
    }

    /// Follows the unknown generations of `log` that were made after `since`, and returns them,
    /// the oldest first. The lap waits for these and for the known ones of that age.
    pub(super) fn adopt(
        &mut self,
        log: &Path,
        rule: Option<usize>,
        since: u64,
        siblings: &mut Siblings,
    ) -> Vec<FileId> {
        let mut adopted = Vec::new();
        for path in siblings.listed_after(log) {
            let Some(metadata) = fs::metadata(&path).ok().filter(fs::Metadata::is_file) else {
                continue;
            };
            let (id, stamp) = (FileId::of(&metadata), Stamp::of(&metadata));
            if id.born.unwrap_or(u64::MAX).min(stamp.modified) <= since.max(self.started) {
                continue;
            }
            if self.files.contains_key(&id) {
                self.join_lap(id);
            } else if is_numbered(&path, log)
                && !self.source.selection.excludes(&path)
                && !self.strays.iter().any(|stray| stray.mark.names(id))
            {
                let mut mark = Mark::start(id);
                mark.rotated = true;
                self.follow_beside(id, path, rule, mark, stamp);
                adopted.push(id);
            }
        }
        adopted.sort_by_key(|id| self.files[id].stamp.modified);
        adopted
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
