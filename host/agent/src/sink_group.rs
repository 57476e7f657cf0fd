//! Sink groups. The members that are ready form a queue, and only the first may take events.
//!
//! With failover a member stays in the queue, at its rank, for as long as it is healthy. With load
//! balancing it joins at the back whenever it is ready for more.

use parking_lot::Mutex;

use crate::settings::GroupPolicy;
use crate::topology::Membership;

pub(crate) struct Group {
    pub membership: Membership,
    queue: Mutex<Vec<String>>,
}

impl Group {
    pub fn new(membership: Membership) -> Self {
        // Members are presumed healthy at the start, so that a standby which connects first takes
        // nothing.
        let queue = match membership.policy {
            GroupPolicy::Failover => membership.members.clone(),
            GroupPolicy::LoadBalance => Vec::new(),
        };
        Self {
            membership,
            queue: Mutex::new(queue),
        }
    }

    pub fn is_first(&self, sink: &str) -> bool {
        self.queue.lock().first().is_some_and(|first| first == sink)
    }

    pub fn join(&self, sink: &str) {
        let mut queue = self.queue.lock();
        if !queue.iter().any(|member| member == sink) {
            queue.push(sink.to_owned());
        }
        if self.membership.policy == GroupPolicy::Failover {
            queue.sort_by_key(|sink| {
                self.membership
                    .members
                    .iter()
                    .position(|member| member == sink)
            });
        }
    }

    pub fn leave(&self, sink: &str) {
        self.queue.lock().retain(|member| member != sink);
    }
}
