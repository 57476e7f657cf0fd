//! The names of published files.

use std::sync::atomic::{AtomicI64, Ordering};

use flumewasm_event::now_ms;

use crate::settings::Naming;

pub(crate) struct Namer {
    /// `None` selects the naming scheme of the `files` sink.
    naming: Option<Naming>,
    pub(crate) suffix: String,
    /// The time in the last name, and that name's serial number.
    stamp: String,
    serial: u64,
}

/// The clock in milliseconds, but never the same twice.
fn unique_ms() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(now_ms() - 1, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

impl Namer {
    pub(crate) fn new(naming: Option<Naming>, suffix: String) -> Self {
        Self {
            naming,
            suffix,
            stamp: unique_ms().to_string(),
            serial: 0,
        }
    }

    /// Whether the sink's tag follows the stem. Flume's own names have none.
    pub(crate) fn is_tagged(&self) -> bool {
        self.naming.is_none()
    }

    pub(crate) fn next_stem(&mut self, prefix: &str) -> String {
        match self.naming {
            None => return format!("{prefix}{}{}", self.dot_after(prefix), unique_ms()),
            Some(Naming::StartTime) => {}
            Some(Naming::RollTime) => {
                let now = jiff::Timestamp::now().to_zoned(flumewasm_template::default_zone());
                let stamp = now.strftime("%Y%m%d%H%M%S").to_string();
                if stamp != self.stamp {
                    (self.stamp, self.serial) = (stamp, 0);
                }
            }
        }
        self.serial += 1;
        format!("{prefix}{}-{}", self.stamp, self.serial)
    }

    /// A name with `*` for what is not known before the file is begun.
    pub(crate) fn pattern(&self, prefix: &str) -> String {
        format!("{prefix}{}*{}", self.dot_after(prefix), self.suffix)
    }

    /// An empty prefix gets no dot, since that would hide the file.
    fn dot_after(&self, prefix: &str) -> &'static str {
        if self.naming.is_none() && !prefix.is_empty() {
            "."
        } else {
            ""
        }
    }
}
