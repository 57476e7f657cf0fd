//! A consumer group. Like Kafka's, it accepts a member's commit for any partition.

use std::collections::{BTreeMap, BTreeSet};

use flumewasm_event::GroupOffsets;

pub const STREAMS: [&str; 3] = ["t/0", "t/1", "t/2"];

/// How many records each stream holds.
pub const RECORDS: u64 = 6;

pub type Member = u32;

#[derive(Default)]
pub struct Group {
    pub offsets: GroupOffsets,
    pub members: BTreeSet<Member>,
    pub owners: BTreeMap<&'static str, Member>,
    /// Commits that their senders have given up on, and that are still on their way.
    pub delayed: Vec<(Member, GroupOffsets)>,
    /// Each stream, as often as its topic was created again.
    recreated: Vec<&'static str>,
    joins: Member,
}

impl Group {
    pub fn join(&mut self) -> Member {
        self.joins += 1;
        self.members.insert(self.joins);
        self.joins
    }

    pub fn expel(&mut self, member: Member) {
        self.members.remove(&member);
        self.owners.retain(|_, owner| *owner != member);
    }

    pub fn streams_of(&self, member: Member) -> Vec<String> {
        let owned = self.owners.iter().filter(|(_, owner)| **owner == member);
        owned.map(|(stream, _)| stream.to_string()).collect()
    }

    /// The stream gets new records, and the group forgets its offset.
    pub fn recreate(&mut self, stream: &'static str) {
        self.recreated.push(stream);
        self.offsets.remove(stream);
        for (_, offsets) in &mut self.delayed {
            offsets.remove(stream);
        }
    }

    /// The text of the record that is at an offset now.
    pub fn record(&self, stream: &str, offset: u64) -> String {
        let generation = self.recreated.iter().filter(|it| **it == stream).count();
        format!("{stream}#{generation}@{offset}")
    }

    pub fn fetch(&self, streams: &[String]) -> GroupOffsets {
        let mut offsets = self.offsets.clone();
        offsets.retain(|stream, _| streams.contains(stream));
        offsets
    }

    /// Returns whether it was accepted.
    pub fn commit(&mut self, member: Member, offsets: GroupOffsets) -> bool {
        let is_member = self.members.contains(&member);
        if is_member {
            self.offsets.extend(offsets);
        }
        is_member
    }
}
