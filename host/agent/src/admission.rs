//! The channels and the dead letters as sources and sinks see them, and whether they have room.

use std::sync::Arc;
use std::time::Instant;

use bytesize::ByteSize;
use flumewasm_channel::{Full, Limits, Log, Stats};
use parking_lot::{Mutex, RwLock};

use crate::meter::Meter;

/// How far what has arrived at a stopping source may take a channel, or the dead letters, past
/// `max-size`.
const STOP_ALLOWANCE: u64 = 256 << 20;

/// What a stopping source leaves free of the disk, where `min-free-space` asks for more.
const STOP_FREE_SPACE: u64 = 16 << 20;

/// What a reading does about a full channel.
#[derive(Clone, Copy)]
pub(crate) enum Admission {
    WaitUntil(Instant),
    PastLimits,
}

/// A channel as its sources and sinks see it. A reload changes it in place.
pub(crate) struct ChannelHandle {
    pub name: String,
    pub log: Arc<Log>,
    pub wiring: RwLock<ChannelWiring>,
    /// The figures of a direct channel, whose events never pass its log.
    pub direct: Option<Mutex<Stats>>,
}

pub(crate) struct ChannelWiring {
    pub limits: Limits,
    pub sources: Vec<Arc<Meter>>,
    pub sinks: Vec<Arc<Meter>>,
}

impl ChannelHandle {
    pub fn stats(&self) -> Stats {
        let direct = self.direct.as_ref().map(|stats| stats.lock().clone());
        direct.unwrap_or_else(|| self.log.stats(&self.name))
    }

    pub fn sources(&self) -> Vec<Arc<Meter>> {
        self.wiring.read().sources.clone()
    }

    pub fn await_room(&self, admission: Admission) -> Result<(), String> {
        let limits = self.wiring.read().limits;
        let room = match admission {
            Admission::WaitUntil(deadline) => self.log.await_room(&self.name, &limits, deadline),
            Admission::PastLimits => {
                let wider = Limits {
                    capacity: None,
                    max_bytes: limits.max_bytes.saturating_add(STOP_ALLOWANCE),
                    min_free_bytes: limits.min_free_bytes.min(STOP_FREE_SPACE),
                };
                self.log.await_room(&self.name, &wider, Instant::now())
            }
        };
        room.map_err(|full| self.explain(full, &limits))
    }

    /// Waits for room for one batch, or says why there is none.
    pub fn await_room_until(&self, deadline: Instant) -> Result<(), String> {
        self.await_room(Admission::WaitUntil(deadline))
    }

    /// Keeps on disk what is still in memory and cannot be read again. Its sinks have stopped.
    pub fn spill(&self) {
        let name = &self.name;
        match self.log.spill_memory(name) {
            Ok(0) => {}
            Ok(count) => tracing::warn!(
                "memory channel `{name}` still held {count} events that no source can read again; they wait in {} until it next runs",
                self.log.path().display()
            ),
            Err(refusal) => tracing::error!(
                "memory channel `{name}` lost up to {} events that no source can read again: {refusal}",
                self.log.unrepeatable_in_memory(name)
            ),
        }
    }

    fn explain(&self, full: Full, limits: &Limits) -> String {
        let name = &self.name;
        let mut why = match full {
            Full::Capacity => format!(
                "channel `{name}` is full (`capacity` is {} events)",
                limits.capacity.unwrap_or(0)
            ),
            Full::Size => format!(
                "channel `{name}` is full (`max-size` is {})",
                ByteSize(limits.max_bytes)
            ),
            Full::Disk { free } => format!(
                "channel `{name}` is short of disk space: {} has {} free and `min-free-space` is {}",
                self.log.path().display(),
                ByteSize(free),
                ByteSize(limits.min_free_bytes)
            ),
        };
        for sink in &self.wiring.read().sinks {
            if let Some(fault) = &sink.lock().fault {
                why += &format!("; sink `{}` is failing: {}", sink.name, fault.message);
            }
        }
        why
    }
}

/// The dead letters of all logs, which share one size limit.
#[derive(Default)]
pub(crate) struct DeadLetterStore {
    pub logs: Vec<Arc<Log>>,
    pub max_bytes: u64,
}

impl DeadLetterStore {
    /// How many letters there are, and their bytes.
    pub fn totals(&self) -> (u64, u64) {
        let totals = self.logs.iter().map(|log| log.letter_totals());
        totals.fold((0, 0), |sum, log| (sum.0 + log.0, sum.1 + log.1))
    }

    /// How many bytes of letters may still be added.
    pub fn room(&self) -> u64 {
        self.max_bytes.max(1).saturating_sub(self.totals().1)
    }

    pub fn has_room(&self) -> Result<(), String> {
        self.admits(Admission::WaitUntil(Instant::now()))
    }

    pub fn admits(&self, admission: Admission) -> Result<(), String> {
        let most = match admission {
            Admission::WaitUntil(_) => self.max_bytes.max(1),
            Admission::PastLimits => self.max_bytes.saturating_add(STOP_ALLOWANCE),
        };
        if self.totals().1 < most {
            return Ok(());
        }
        Err(format!(
            "the dead letters have reached their `max-size` of {}; replay or purge them with `flumewasm dead-letters`",
            ByteSize(self.max_bytes)
        ))
    }
}
