//! One hdfs-native client, on a runtime of its own.
//!
//! The library puts no time limit on a call to a NameNode, and its background tasks keep the
//! connections of a dropped client or writer open for ever. Ending the runtime ends them all.

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hdfs_native::{Client, ClientBuilder, HdfsError};
use tokio::runtime::{Handle, Runtime};

pub(crate) struct Session {
    pub(crate) client: Client,
    handle: Handle,
    runtime: Option<Runtime>,
    timeout: Duration,
    /// For messages: `NameNode a:8020`.
    servers: String,
    spoiled: AtomicBool,
}

/// Who takes part in a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peers {
    NameNode,
    AlsoDataNodes,
}

impl Session {
    pub(crate) fn start(
        builder: ClientBuilder,
        timeout: Duration,
        servers: String,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("hdfs")
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        let client = builder.with_io_runtime(handle.clone()).build();
        let unusable = |error| format!("cannot use {servers}: {error}");
        let client = client.map_err(|e| io::Error::new(ErrorKind::NotConnected, unusable(e)))?;
        Ok(Self {
            client,
            handle,
            runtime: Some(runtime),
            timeout,
            servers,
            spoiled: AtomicBool::new(false),
        })
    }

    /// Whether a call was cut short, which may have left a connection stuck.
    pub(crate) fn is_spoiled(&self) -> bool {
        self.spoiled.load(Ordering::Relaxed)
    }

    /// Waits for `work`. `action` completes "cannot …".
    pub(crate) fn call<T>(
        &self,
        peers: Peers,
        action: std::fmt::Arguments<'_>,
        work: impl Future<Output = hdfs_native::Result<T>>,
    ) -> io::Result<T> {
        let limited = async { tokio::time::timeout(self.timeout, work).await };
        // The library's recovery panics when two DataNodes of a pipeline fail together.
        let ended = catch_unwind(AssertUnwindSafe(|| self.handle.block_on(limited)));
        let (kind, cause) = match ended {
            Ok(Ok(Ok(value))) => return Ok(value),
            Ok(Ok(Err(error))) => self.explain(peers, error),
            Ok(Err(_)) => {
                self.spoiled.store(true, Ordering::Relaxed);
                let cause = format!("no answer from {} in {:?}", self.who(peers), self.timeout);
                (ErrorKind::TimedOut, cause)
            }
            Err(_) => {
                self.spoiled.store(true, Ordering::Relaxed);
                (ErrorKind::Other, "the HDFS client failed".into())
            }
        };
        Err(io::Error::new(kind, format!("cannot {action}: {cause}")))
    }

    /// Runs `work` in the background, within the time limit.
    pub(crate) fn detach(&self, work: impl Future<Output = ()> + Send + 'static) {
        let timeout = self.timeout;
        let limited = async move { tokio::time::timeout(timeout, work).await };
        self.handle.spawn(limited);
    }

    fn who(&self, peers: Peers) -> String {
        match peers {
            Peers::NameNode => self.servers.clone(),
            Peers::AlsoDataNodes => format!("a DataNode or {}", self.servers),
        }
    }

    fn explain(&self, peers: Peers, error: HdfsError) -> (ErrorKind, String) {
        let who = self.who(peers);
        // One DataNode's trouble is not the whole cluster's.
        let lost = match peers {
            Peers::NameNode => ErrorKind::NotConnected,
            Peers::AlsoDataNodes => ErrorKind::Other,
        };
        match error {
            HdfsError::AlreadyExists(text) => (ErrorKind::AlreadyExists, first_line(&text)),
            HdfsError::FileNotFound(_) => (ErrorKind::NotFound, "it does not exist".into()),
            // The library drops the reason that a NameNode gives before it hangs up.
            HdfsError::IOError(error) if error.kind() == ErrorKind::ConnectionAborted => {
                let advice = "if that persists, check `kerberos` and `proxy-user`, and see its log";
                let cause = format!("{} closed the connection; {advice}", self.servers);
                (ErrorKind::NotConnected, cause)
            }
            HdfsError::IOError(error) => (lost, format!("no connection to {who}: {error}")),
            HdfsError::SASLError(_) | HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism => {
                let advice = "check the `kerberos` setting, the keytab and krb5.conf";
                (lost, format!("cannot log in to {who}: {error}; {advice}"))
            }
            HdfsError::FatalRPCError(_, text) => {
                let cause = format!("{} refuses us: {}", self.servers, first_line(&text));
                (ErrorKind::NotConnected, cause)
            }
            HdfsError::RPCError(class, text) => {
                let cause = format!("{} says: {}", self.servers, first_line(&text));
                (kind_of_exception(&class, &text), cause)
            }
            other => (ErrorKind::Other, other.to_string()),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn kind_of_exception(class: &str, text: &str) -> ErrorKind {
    match class.rsplit('.').next().unwrap_or(class) {
        "FileNotFoundException" => ErrorKind::NotFound,
        "ParentNotDirectoryException" => ErrorKind::NotADirectory,
        "AccessControlException" if text.contains("is not a directory") => ErrorKind::NotADirectory,
        "AccessControlException" => ErrorKind::PermissionDenied,
        "DSQuotaExceededException" | "NSQuotaExceededException" => ErrorKind::QuotaExceeded,
        "StandbyException" | "SafeModeException" | "RetriableException" => ErrorKind::NotConnected,
        _ => ErrorKind::Other,
    }
}

/// Leaves out the Java stack trace.
fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or("").to_owned()
}
