//! Tells the agent how far the source has kept up, even if it is never at the end of its files.
//!
//! - A lap begins at a scan, with the size of each changed file as that file's goal.
//! - A file is through once it is read to its goal, or holds no further whole event. One that
//!   fails to be read, or waits as a possible copy, is not.
//! - When all are through, the moment of that scan is reported. The next scan begins a new lap.

use std::collections::HashMap;
use std::time::Instant;

use super::Tailer;
use crate::mark::FileId;

pub(super) struct Lap {
    began: Instant,
    /// Of the files that are not through.
    goals: HashMap<FileId, u64>,
    /// Whether a scan must first look for copies that hold a part of some goal.
    awaits_scan: bool,
}

impl Tailer<'_> {
    /// Begins a lap after the scan that started at `began`, unless one is under way.
    pub(super) fn begin_lap(&mut self, began: Instant) {
        if !self.sees_all {
            // Files that are out of sight have lost their goals.
            self.lap = None;
        } else if let Some(lap) = &mut self.lap {
            lap.awaits_scan = false;
        } else {
            let goal = |id: &FileId| Some((*id, self.files.get(id)?.stamp.length));
            let goals = self.ready.union(&self.stalled).filter_map(goal).collect();
            self.lap = Some(Lap {
                began,
                goals,
                awaits_scan: false,
            });
        }
    }

    /// Makes the lap wait for a file that may have taken over the bytes of another.
    pub(super) fn join_lap(&mut self, id: FileId) {
        if let Some((lap, file)) = self.lap.as_mut().zip(self.files.get(&id)) {
            lap.goals.insert(id, file.stamp.length);
            self.ready.insert(id);
        }
    }

    /// Notes that a file has changed at position 0, and so may have been copied and truncated.
    pub(super) fn doubt_goal(&mut self, id: FileId) {
        if let Some(lap) = &mut self.lap {
            lap.awaits_scan |= lap.goals.contains_key(&id);
        }
    }

    /// Notes that a file has given all that it had before `offset`.
    pub(super) fn reach(&mut self, id: FileId, offset: u64) {
        if let Some(lap) = &mut self.lap
            && lap.goals.get(&id).is_some_and(|goal| offset >= *goal)
        {
            lap.goals.remove(&id);
        }
    }

    /// Ends the lap if every file is through. All that was read must have been flushed.
    pub(super) fn end_lap(&mut self) {
        if let Some(lap) = self
            .lap
            .take_if(|lap| lap.goals.is_empty() && !lap.awaits_scan)
        {
            self.feed.intake.set_caught_up(lap.began);
        }
    }

    /// The lag apart from the ready files. A lag of 0 says that the source has caught up, so what
    /// is of unknown size counts as 1.
    pub(super) fn stalled_bytes(&self) -> u64 {
        let stalled = self.stalled.difference(&self.ready);
        let files = stalled.filter_map(|id| self.files.get(id));
        let is_in_doubt = !self.sees_all || self.lap.as_ref().is_some_and(|lap| lap.awaits_scan);
        files.map(|file| file.unread().max(1)).sum::<u64>() + u64::from(is_in_doubt)
    }
}
