//! Matches the files on disk to the files and positions that are known.
//!
//! Every change of key is made at the end of a scan, in one reading, removals first. So a chain of
//! renames cannot make one position overwrite another.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::missed::Rotation;
use super::select::{Found, Listing};
use super::siblings::Siblings;
use super::{Followed, Place, Stray, Tailer};
use crate::feed::{self, Halt};
use crate::mark::{FileId, Mark, Stamp, micros};
use crate::names;

/// A listing can miss a file that is being renamed, so a position outlives its file by this long.
const FORGET_AFTER: Duration = Duration::from_secs(3);
/// The same when the whole directory is out of reach, as when a volume is not mounted yet.
const FORGET_UNREACHABLE_AFTER: Duration = Duration::from_secs(24 * 3600);
/// Ends the key of a position whose path no longer names its file.
const GONE: &str = " (gone, inode ";

impl Stray {
    pub fn new(key: String, mark: Mark, offset: u64) -> Self {
        Self {
            path: key.rsplit_once(GONE).map_or(&*key, |(path, _)| path).into(),
            key,
            mark,
            offset,
            missed: Instant::now(),
        }
    }
}

/// Keys to remove, and files whose positions are to be stored anew.
#[derive(Default)]
struct Changes {
    removed: Vec<String>,
    stored: HashSet<FileId>,
    /// The selected names that files have left.
    left: Vec<Rotation>,
}

impl Tailer<'_> {
    /// Returns how many names it looked at.
    pub(super) fn scan(&mut self) -> Result<u32, Halt> {
        let began = Instant::now();
        let names = self.reconcile();
        self.begin_lap(began);
        self.feed.flush()?;
        Ok(names)
    }

    /// A scan, with its positions left to be flushed.
    pub(super) fn reconcile(&mut self) -> u32 {
        let listed = micros(SystemTime::now());
        self.reconcile_with(self.source.selection.list(), listed)
    }

    /// A listing is no snapshot: files may have been renamed while it was made, or since.
    pub(super) fn reconcile_with(&mut self, listing: Listing, listed: u64) -> u32 {
        self.wants_scan = !self.feed.intake.once() && self.hints.watch(listing.directories);
        let complete = listing.faults.is_empty();
        self.sees_all = complete;
        for fault in listing.faults {
            self.report(fault);
        }
        // A file with several names keeps the one that it is known by.
        let mut found: HashMap<FileId, Found> = HashMap::with_capacity(listing.files.len());
        for file in listing.files {
            let is_known = |file: &Found| self.by_path.get(&file.path) == Some(&file.id);
            let first = found.get(&file.id);
            if first.is_none_or(|first| is_known(&file) && !is_known(first)) {
                found.insert(file.id, file);
            }
        }

        let (mut changes, mut siblings) = (Changes::default(), Siblings::default());
        for id in self.files.keys().copied().collect::<Vec<_>>() {
            self.update(id, found.remove(&id), &mut siblings, &mut changes);
        }
        self.resume_strays(&mut found, &mut siblings, &mut changes);
        self.admit(found.into_values().collect(), &mut changes);
        for id in self.adopt_since_last_scan(std::mem::take(&mut changes.left), &mut siblings) {
            changes.removed.push(self.files[&id].key.clone());
            changes.stored.insert(id);
        }
        self.listed = listed;
        self.store(changes);
        self.by_first_path.clear();
        for (id, file) in &self.files {
            if let Some(path) = &file.mark.first_path {
                self.by_first_path.entry(path.into()).or_default().push(*id);
            }
        }
        self.forget_strays(if complete {
            FORGET_AFTER
        } else {
            FORGET_UNREACHABLE_AFTER
        });
        let open = self.files.values().filter(|file| file.handle.is_some());
        self.spare_handles = self.max_open_files().saturating_sub(open.count());
        self.hold_open();
        listing.cost
    }

    /// Begins to follow new files, the oldest first, as far as there is room.
    fn admit(&mut self, mut new: Vec<Found>, changes: &mut Changes) {
        let most = self.source.settings.max_files;
        let room = most.saturating_sub(self.files.len());
        if new.len() > room {
            new.select_nth_unstable_by_key(room, |file| (file.stamp.modified, file.id));
            self.report(anyhow::anyhow!(
                "`max-files` is {most}, so {} more are not read, such as {:?}; \
                 delete or exclude finished files, or raise it",
                new.len() - room,
                new[room].path
            ));
            new.truncate(room);
            self.sees_all = false;
        }
        for found in new {
            let (rule, mark) = (Some(found.rule), Mark::start(found.id));
            let file = Followed::new(found.path, Place::Selected, rule, mark, found.stamp);
            self.files.insert(found.id, file);
            changes.stored.insert(found.id);
        }
    }

    /// Brings one followed file up to date.
    fn update(
        &mut self,
        id: FileId,
        found: Option<Found>,
        siblings: &mut Siblings,
        changes: &mut Changes,
    ) {
        let Some(file) = self.files.get_mut(&id) else {
            return;
        };
        if file.place == Place::Selected && found.as_ref().is_none_or(|it| it.path != file.path) {
            changes.left.push(Rotation {
                log: file.path.clone(),
                rule: file.rule,
                since: file.written_before_truncation,
                known: Some((id, file.mark.clone())),
            });
        }
        let (path, place, stamp) = if let Some(found) = found {
            file.rule = Some(found.rule);
            (found.path, Place::Selected, found.stamp)
        } else if file.place != Place::Gone
            && let Some((path, metadata)) = siblings.locate(&file.path, id.inode)
            && FileId::of(&metadata) == id
        {
            (path, Place::Beside, Stamp::of(&metadata))
        } else if let Some(Ok(metadata)) = file.handle.as_ref().map(fs::File::metadata)
            && !(metadata.nlink() == 0 && file.is_replaced(id))
        {
            (file.path.clone(), Place::Gone, Stamp::of(&metadata))
        } else {
            return self.let_go(id);
        };
        let deleted = place == Place::Gone && file.place != Place::Gone;
        if path != file.path || deleted {
            file.mark.rotated = true;
            file.active = Instant::now();
        }
        if path != file.path {
            (file.mark.first_path).get_or_insert_with(|| names::text(&file.path));
        }
        let is_provisional = place != Place::Gone && file.key.contains(GONE);
        if path != file.path || place != file.place || is_provisional {
            changes.removed.push(file.key.clone());
            changes.stored.insert(id);
        }
        if stamp != file.stamp {
            file.active = Instant::now();
        }
        if stamp != file.stamp || file.failed {
            self.ready.insert(id);
        }
        (file.path, file.place, file.stamp) = (path, place, stamp);
        if file.active.elapsed() >= self.source.settings.idle_timeout.0 {
            if place != Place::Selected {
                self.ready.insert(id);
            } else if file.unread() == 0 {
                file.handle = None;
            }
        }
    }

    /// Goes on from `mark` in a rotated file, which need not be in the selection.
    pub(super) fn follow_beside(
        &mut self,
        id: FileId,
        path: PathBuf,
        rule: Option<usize>,
        mark: Mark,
        stamp: Stamp,
    ) {
        let file = self.files.entry(id).or_insert_with(|| {
            // Only a scan may give out the key of a path, since another file may still hold it.
            let mut file = Followed::new(path, Place::Beside, rule, mark.clone(), stamp);
            file.key = gone_key(&file.path, &mark);
            self.wants_scan = true;
            file
        });
        (file.mark, file.suspicion) = (mark, None);
        self.feed.record(&file.key, Some(file.mark.position()));
        self.join_lap(id);
    }

    /// Stops following a file. Its position lingers.
    pub(super) fn let_go(&mut self, id: FileId) {
        self.stalled.remove(&id);
        self.reach(id, u64::MAX);
        if let Some(file) = self.files.remove(&id) {
            let (intake, path, unread) = (self.feed.intake, &file.path, file.unread());
            if unread > 0 && !file.denounced && !file.is_replaced(id) {
                tracing::warn!(
                    source = intake.name(),
                    "{path:?} is gone with {unread} bytes unread, which are lost unless it \
                     returns; keep rotated files for longer, or raise `max-open-files`"
                );
                intake.count("files_lost", 1);
            }
            self.strays.push(Stray {
                path: file.path,
                key: file.key,
                offset: file.mark.offset,
                mark: file.mark,
                missed: Instant::now(),
            });
        }
    }

    /// Gives stray positions to the files that they belong to, taking those out of `new`.
    fn resume_strays(
        &mut self,
        new: &mut HashMap<FileId, Found>,
        siblings: &mut Siblings,
        changes: &mut Changes,
    ) {
        if self.strays.is_empty() {
            return;
        }
        let mut by_inode: HashMap<u64, Vec<FileId>> = HashMap::new();
        let mut by_path: HashMap<PathBuf, FileId> = HashMap::new();
        for (id, found) in &*new {
            by_inode.entry(id.inode).or_default().push(*id);
            by_path.insert(found.path.clone(), *id);
        }
        // An inode is the better evidence, so every stray may claim by it before any does by name.
        for by_name in [false, true] {
            for stray in std::mem::take(&mut self.strays) {
                let claimed = if by_name {
                    let id = by_path.get(&stray.path);
                    id.filter(|_| is_replaced(&stray.path, &stray.mark))
                } else {
                    let ids = by_inode.get(&stray.mark.inode).into_iter().flatten();
                    let ids = ids.filter(|id| new.contains_key(id) && stray.mark.names(**id));
                    ids.max_by_key(|id| names::text(&new[id].path) == names::text(&stray.path))
                };
                let heir = match claimed.and_then(|id| new.remove(id)) {
                    Some(found) => Some((Place::Selected, found)),
                    None if by_name => None,
                    None => self.rotated_away(&stray, siblings),
                };
                match heir {
                    Some((place, found)) => self.resume(stray, place, found, changes),
                    None => self.strays.push(stray),
                }
            }
        }
    }

    /// Finds the file of a stray beside the selection, if it may hold more than was read.
    fn rotated_away(&self, stray: &Stray, siblings: &mut Siblings) -> Option<(Place, Found)> {
        let (path, metadata) = siblings.locate(&stray.path, stray.mark.inode)?;
        let (id, stamp) = (FileId::of(&metadata), Stamp::of(&metadata));
        // A file that is where it was has not been rotated: the selection has changed.
        let was_rotated = stray.mark.rotated || path != stray.path;
        let quiet = metadata
            .modified()
            .ok()
            .and_then(|time| time.elapsed().ok());
        let is_active = quiet.is_some_and(|quiet| quiet < self.source.settings.idle_timeout.0);
        let has_news = |content: fs::File| match stray.mark.fits(&content) {
            Ok(true) => stamp.length > stray.offset || is_active,
            // It was truncated, if its birth time shows that the inode is not just reused.
            Ok(false) => stray.mark.surely_names(id),
            Err(_) => false,
        };
        let wanted = was_rotated
            && stray.mark.names(id)
            && !self.files.contains_key(&id)
            && feed::open(&path).is_ok_and(has_news);
        let rule = self.source.selection.rule_for(&stray.path)?;
        let found = Found {
            path,
            id,
            stamp,
            rule,
        };
        wanted.then_some((Place::Beside, found))
    }

    fn resume(&mut self, stray: Stray, place: Place, found: Found, changes: &mut Changes) {
        let mut mark = stray.mark.moved_to(found.id);
        if stray.offset != mark.offset {
            let moved = feed::open(&found.path).and_then(|file| match mark.fits(&file)? {
                true => mark.seek(&file, stray.offset),
                false => Ok(()),
            });
            if let Err(error) = moved {
                let (path, offset) = (&found.path, stray.offset);
                self.report(anyhow::anyhow!(
                    "cannot go to byte {offset} of {path:?}: {error}"
                ));
            }
        }
        if names::text(&found.path) != names::text(&stray.path) {
            mark.rotated = true;
            (mark.first_path).get_or_insert_with(|| names::text(&stray.path));
        }
        let file = Followed::new(found.path, place, Some(found.rule), mark, found.stamp);
        if file.key != stray.key || file.mark != stray.mark || file.mark.offset != stray.offset {
            changes.removed.push(stray.key);
            changes.stored.insert(found.id);
        }
        self.by_path.insert(file.path.clone(), found.id);
        self.files.insert(found.id, file);
        self.ready.insert(found.id);
        self.join_lap(found.id);
    }

    fn store(&mut self, mut changes: Changes) {
        let mut stored = Vec::new();
        for stray in &mut self.strays {
            let key = gone_key(&stray.path, &stray.mark);
            if stray.key != key {
                let mut position = stray.mark.position();
                position.offset = stray.offset;
                stored.push((key.clone(), Some(position)));
                changes.removed.push(std::mem::replace(&mut stray.key, key));
            }
        }
        // A rename during the listing can show two files at one path. One key must not serve both.
        let kept = (self.files.iter()).filter(|(id, _)| !changes.stored.contains(id));
        let mut taken: HashSet<String> = match changes.stored.is_empty() {
            true => HashSet::new(),
            false => kept.map(|(_, file)| file.key.clone()).collect(),
        };
        for id in changes.stored {
            let Some(file) = self.files.get_mut(&id) else {
                continue;
            };
            file.key = names::text(&file.path);
            if file.place == Place::Gone || !taken.insert(file.key.clone()) {
                file.key = gone_key(&file.path, &file.mark);
            }
            stored.push((file.key.clone(), Some(file.mark.position())));
            self.ready.insert(id);
        }
        if !stored.is_empty() {
            let present = self.files.iter().filter(|(_, f)| f.place != Place::Gone);
            self.by_path = present.map(|(id, file)| (file.path.clone(), *id)).collect();
        }
        let removed = changes.removed.into_iter().map(|key| (key, None));
        self.feed.reading.positions.extend(removed.chain(stored));
    }

    pub(super) fn forget_strays(&mut self, after: Duration) {
        let expired = |stray: &mut Stray| {
            let missed = stray.missed.elapsed();
            missed >= FORGET_UNREACHABLE_AFTER
                || missed >= after && stray.path.parent().is_some_and(Path::is_dir)
        };
        for stray in self.strays.extract_if(.., expired) {
            self.feed.record(&stray.key, None);
        }
    }
}

fn gone_key(path: &Path, mark: &Mark) -> String {
    format!("{}{GONE}{})", names::text(path), mark.inode)
}

impl Followed {
    /// Whether the file that now has its path will give all that this one has left to give.
    fn is_replaced(&self, id: FileId) -> bool {
        match &self.handle {
            Some(handle) if self.mark.offset == 0 => Mark::end(id, handle)
                .and_then(|whole| Ok(whole.offset > 0 && whole.fits(&feed::open(&self.path)?)?))
                .unwrap_or(false),
            _ => is_replaced(&self.path, &self.mark),
        }
    }
}

/// Whether another file with the same content has taken the path, as after rsync or a restore.
fn is_replaced(path: &Path, mark: &Mark) -> bool {
    mark.is_distinctive() && feed::open(path).is_ok_and(|file| mark.fits(&file).unwrap_or(false))
}
