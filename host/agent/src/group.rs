//! Sink groups: of the members that stand in line, only the first may take events.
//!
//! With failover a member stands in line, at its rank, for as long as it is healthy. With load
//! balancing it joins at the back whenever it is ready for more.

use flumewasm_config::model::GroupPolicy;
use parking_lot::Mutex;

use crate::topology::Membership;

pub(crate) struct Group {
    pub membership: Membership,
    line: Mutex<Vec<String>>,
}

impl Group {
    pub fn new(membership: Membership) -> Self {
        // Presumed healthy, so that a standby that connects sooner takes nothing at the start.
        let line = match membership.policy {
            GroupPolicy::Failover => membership.members.clone(),
            GroupPolicy::LoadBalance => Vec::new(),
        };
        Self {
            membership,
            line: Mutex::new(line),
        }
    }

    pub fn is_first(&self, sink: &str) -> bool {
        self.line.lock().first().is_some_and(|first| first == sink)
    }

    pub fn join(&self, sink: &str) {
        let mut line = self.line.lock();
        if !line.iter().any(|member| member == sink) {
            line.push(sink.to_owned());
        }
        if self.membership.policy == GroupPolicy::Failover {
            line.sort_by_key(|sink| {
                self.membership
                    .members
                    .iter()
                    .position(|member| member == sink)
            });
        }
    }

    pub fn leave(&self, sink: &str) {
        self.line.lock().retain(|member| member != sink);
    }
}
