//! The exclusive lock on a table that Iceberg's writers hold while they commit.
//!
//! Such a lock outlives its holder, and a metastore without its housekeeper never times it out. So:
//!
//! - An agent's lock is marked as one, and has a heartbeat for as long as the agent uses it.
//! - Any agent removes a marked lock whose heartbeat has stopped. No other lock is ever removed.
//! - Silence is measured by the metastore's clock, against the heartbeat of the waiter's own lock.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use flumewasm_event::Backoff;
use thrift::protocol::TType;

use crate::error::Exception::NoSuchLock;
use crate::error::{MetastoreError, Result};
use crate::idl::{
    self, DataOperationType, HeartbeatRequest, LockComponent, LockLevel, LockRequest, LockType,
    ShowLocksRequest, ShowLocksResponse, ShowLocksResponseElement as Listed, UnlockRequest,
};
use crate::wire::{Struct, Value};
use crate::{Client, Lock, TableName};

/// How the `agentInfo` of these locks begins. That of a transaction's locks has no dash.
const MARK: &str = "flumewasm-";
/// How it begins if every alteration under the lock has a guard.
const GUARDED_MARK: &str = "flumewasm-guarded-";

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// The silence after which a lock is abandoned, where a late alteration would be refused.
const SILENCE: Duration = Duration::from_secs(5);
/// Elsewhere a late alteration would undo later commits, so it is given longer than a call may take.
const SILENCE_WITHOUT_CHECK: Duration = Duration::from_secs(90);
/// A pause of the metastore silences every lock. This gives their holders time to be heard again.
const SECOND_LOOK: Duration = Duration::from_secs(2);

/// Long enough to see a lock abandoned. A longer wait is left to the caller's retries.
const PATIENCE: Duration = Duration::from_secs(10);

/// A lock that was granted. If it is not [released](Client::release), it is abandoned.
#[derive(Debug)]
#[must_use]
pub struct TableLock(i64);

/// A lock of some agent's, granted or waiting.
struct Marked {
    id: i64,
    agent: String,
    heartbeat_ms: i64,
}

impl Client {
    /// Waits for the lock, and removes the abandoned ones that are in its way. `guard` is the one that
    /// the holder will [alter](Self::revise_table) the table with.
    pub fn lock_table(&mut self, name: &TableName, guard: Option<&str>) -> Result<TableLock> {
        self.lock_table_as(name, guard.map_or(MARK, |_| GUARDED_MARK))
    }

    /// No late alteration can come of such a lock, so it may be removed as soon as a guarded one.
    pub(crate) fn lock_for_no_alteration(&mut self, name: &TableName) -> Result<TableLock> {
        self.lock_table_as(name, GUARDED_MARK)
    }

    fn lock_table_as(&mut self, name: &TableName, mark: &str) -> Result<TableLock> {
        let agent = format!("{mark}{:016x}", getrandom::u64().unwrap_or_default());
        let granted = self.await_table_lock(name, &agent);
        if granted.is_err() {
            // The request may be queued though its reply was lost. If this fails, it is abandoned.
            let listed = self.marked_locks(name).unwrap_or_default();
            for own in listed.iter().filter(|lock| lock.agent == agent) {
                self.unlock(own.id).ok();
            }
        }
        granted
    }

    fn await_table_lock(&mut self, name: &TableName, agent: &str) -> Result<TableLock> {
        let component = Struct::default()
            .with(LockComponent::r#type, LockType::EXCLUSIVE)
            .with(LockComponent::level, LockLevel::TABLE)
            .with(LockComponent::dbname, &name.database)
            .with(LockComponent::tablename, &name.table)
            .with(LockComponent::operationType, DataOperationType::NO_TXN);
        let components = Value::List(TType::Struct, vec![component.into()]);
        let request = Struct::default()
            .with(LockRequest::component, components)
            .with(LockRequest::user, &self.listed_user())
            .with(LockRequest::hostname, &host())
            .with(LockRequest::agentInfo, agent);
        let (mut lock, id) = self.fetch_lock_and_id(&idl::lock(request))?;

        let (start, mut suspects) = (Instant::now(), HashMap::new());
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(300));
        while lock != Lock::Held {
            if start.elapsed() > PATIENCE {
                return Err(MetastoreError::Locked);
            }
            thread::sleep(backoff.pause());
            self.remove_abandoned(name, id, &mut suspects)?;
            // This is a heartbeat too.
            lock = self.check_lock(id)?;
        }
        Ok(TableLock(id))
    }

    /// `suspects` has the time at which each lock was first found silent since some heartbeat.
    fn remove_abandoned(
        &mut self,
        name: &TableName,
        own: i64,
        suspects: &mut HashMap<(i64, i64), Instant>,
    ) -> Result<()> {
        let locks = self.marked_locks(name)?;
        let Some(now_ms) = locks
            .iter()
            .find(|it| it.id == own)
            .map(|it| it.heartbeat_ms)
        else {
            return Ok(());
        };
        for lock in &locks {
            let silence = now_ms.saturating_sub(lock.heartbeat_ms);
            let silence = Duration::from_millis(silence.try_into().unwrap_or(0));
            if silence < SILENCE - SECOND_LOOK {
                continue;
            }
            let since = suspects.entry((lock.id, lock.heartbeat_ms));
            if since.or_insert_with(Instant::now).elapsed() >= SECOND_LOOK
                && (silence >= SILENCE_WITHOUT_CHECK
                    || lock.agent.starts_with(GUARDED_MARK) && self.checks_expected_parameter()?)
            {
                self.unlock(lock.id)?;
                tracing::info!("removed a lock on {name} that an agent had abandoned");
            }
        }
        Ok(())
    }

    /// Returns once every lock that an agent now has on the table is released or removed.
    pub fn clear_abandoned_locks(&mut self, name: &TableName) -> Result<()> {
        if self.marked_locks(name)?.is_empty() {
            return Ok(());
        }
        self.outwait_locks(name)
    }

    /// Returns once every lock that is now on the table has ended.
    pub fn outwait_locks(&mut self, name: &TableName) -> Result<()> {
        let lock = self.lock_for_no_alteration(name)?;
        self.release(lock)
    }

    fn marked_locks(&mut self, name: &TableName) -> Result<Vec<Marked>> {
        let request = Struct::default()
            .with(ShowLocksRequest::dbname, &name.database)
            .with(ShowLocksRequest::tablename, &name.table);
        let is_marked = |lock: &Struct| lock.string(Listed::agentInfo).starts_with(MARK);
        let listing = self.fetch_filtered(&idl::show_locks(request), "the locks", &is_marked)?;
        let read = |lock: &Struct| {
            Some(Marked {
                id: lock.i64(Listed::lockid)?,
                agent: lock.string(Listed::agentInfo),
                heartbeat_ms: lock.i64(Listed::lastheartbeat)?,
            })
        };
        let locks = listing.children(ShowLocksResponse::locks);
        Ok(locks.filter_map(read).collect())
    }

    /// Sends a heartbeat. False if the lock has been removed.
    pub fn still_holds(&mut self, lock: &TableLock) -> Result<bool> {
        let request = Struct::default().with(HeartbeatRequest::lockid, lock.0);
        unless_removed(self.call(&idl::heartbeat(request)))
    }

    /// Runs `work` while another connection sends the lock's heartbeats.
    pub fn keeping<T>(&mut self, lock: &TableLock, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut other = self.with_timeout(SILENCE);
        let (working, done) = mpsc::channel::<()>();
        let beat = move || {
            while done.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // The holder learns of a lost lock from its own calls.
                other.still_holds(lock).ok();
            }
        };
        thread::scope(|scope| {
            let _working = working;
            // Without the thread, the lock is still good for work of the usual length.
            thread::Builder::new().spawn_scoped(scope, beat).ok();
            work(self)
        })
    }

    pub fn release(&mut self, lock: TableLock) -> Result<()> {
        self.unlock(lock.0)
    }

    fn unlock(&mut self, id: i64) -> Result<()> {
        let request = Struct::default().with(UnlockRequest::lockid, id);
        unless_removed(self.call(&idl::unlock(request))).map(drop)
    }
}

fn unless_removed(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.is(NoSuchLock) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// This machine's name, without what would be unsafe in Hive 2's SQL.
fn host() -> String {
    let name = whoami::hostname().unwrap_or_default();
    let plain = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    name.chars().filter(plain).take(128).collect()
}

#[cfg(test)]
mod tests;
