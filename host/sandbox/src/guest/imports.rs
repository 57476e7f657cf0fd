//! What a guest may call, and the limits on what it may hold.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use flumewasm_settings::{Size, Span};
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime::{Engine, Error, ResourceLimiter, Result, UpdateDeadline, ensure};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::sync::filesystem::types as filesystem;
use wasmtime_wasi::{Rng, WasiCtx, WasiCtxView, WasiView};

use super::bindings::flumewasm::plugin::host::{self, Level, Machine, ZoneSpan};
use super::bindings::flumewasm::runtime::{context, files, json};
use super::clock::thread_time;
use super::json::IndexedPart;
use super::output::{GuestLogger, Stream};
use super::step_context::{Counts, StepContext, add_count};
use super::zone;
use crate::data::DataFiles;

const MAX_COUNTER_NAME: usize = 64;
const MAX_RANDOM_BYTES: u32 = 1 << 20;
const MAX_MEMORIES: usize = 16;
/// A language runtime brings several, and one more for each native extension.
const MAX_MODULES: usize = 256;
const MAX_WASI_HANDLES: usize = 10_000;

pub fn linker(engine: &Engine) -> Result<Linker<HostState>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    host::add_to_linker::<_, HasSelf<HostState>>(&mut linker, |state| state)?;
    files::add_to_linker::<_, HasSelf<HostState>>(&mut linker, |state| state)?;
    context::add_to_linker::<_, HasSelf<HostState>>(&mut linker, |state| state)?;
    json::add_to_linker::<_, HasSelf<HostState>>(&mut linker, |state| state)?;
    linker.allow_shadowing(true);
    preopens::add_to_linker::<_, HasSelf<HostState>>(&mut linker, |state| state)?;
    filesystem::add_to_linker::<_, HasSelf<HostState>>(&mut linker, |state| state)?;
    monotonic_clock::add_to_linker::<_, HasSelf<HostState>>(&mut linker, |state| state)?;
    Ok(linker)
}

/// A limit that a guest ran into.
#[derive(Debug, thiserror::Error)]
pub enum Exceeded {
    #[error("ran past its deadline of {0}")]
    Deadline(Span),
    #[error("needs more memory than its limit of {0} (the plugin's `memory` limit raises it)")]
    Memory(Size),
    #[error("could not get the memory it asked for ({0})")]
    Growth(String),
}

/// The host's side of one instance.
pub struct HostState {
    pub logger: GuestLogger,
    pub(super) step_context: Arc<StepContext>,
    /// It is `None` unless a call is running that has bodies.
    pub(super) indexed: Option<IndexedPart>,
    wasi: WasiCtx,
    pub(super) files: Arc<DataFiles>,
    pub(super) handles: ResourceTable,
    /// Bytes of memories and tables.
    held: usize,
    deadline: Duration,
    /// The thread's clock at the call's first tick, so that a short call never reads it.
    first_tick: Option<Duration>,
    /// The processor time of this call as of its last tick, and at most the deadline.
    pub spent: Duration,
    /// What this call has counted. It is added up only if the call's verdicts are used.
    pub counted: Counts,
}

impl HostState {
    pub fn new(step_context: Arc<StepContext>, files: Arc<DataFiles>) -> Self {
        let logger = GuestLogger::new(Arc::clone(&step_context));
        let wasi = WasiCtx::builder()
            .stdout(logger.stream(Stream::Output))
            .stderr(logger.stream(Stream::Error))
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES.into())
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_WASI_HANDLES);
        Self {
            logger,
            step_context,
            indexed: None,
            wasi,
            files,
            handles,
            held: 0,
            deadline: Duration::ZERO,
            first_tick: None,
            spent: Duration::ZERO,
            counted: Counts::new(),
        }
    }

    pub fn begin_call(&mut self, deadline: Duration) {
        self.deadline = deadline;
        self.first_tick = None;
        self.spent = Duration::ZERO;
        self.counted.clear();
    }

    pub fn tick(&mut self) -> Result<UpdateDeadline> {
        let now = thread_time();
        let spent = now.saturating_sub(*self.first_tick.get_or_insert(now));
        self.spent = spent.min(self.deadline);
        if self.spent == self.deadline {
            return Err(Exceeded::Deadline(Span(self.deadline)).into());
        }
        Ok(UpdateDeadline::Continue(1))
    }

    /// Traps when the limit is reached. If growth were only refused, a guest that has leaked memory
    /// could go on and fail good events.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        let limit = self.step_context.limits().memory;
        self.held = self.held.saturating_add(bytes);
        if self.held as u64 > limit.0 {
            return Err(Exceeded::Memory(limit).into());
        }
        Ok(true)
    }
}

impl ResourceLimiter for HostState {
    fn memory_growing(&mut self, now: usize, wanted: usize, _: Option<usize>) -> Result<bool> {
        self.grow(wanted.saturating_sub(now))
    }

    fn table_growing(&mut self, now: usize, wanted: usize, _: Option<usize>) -> Result<bool> {
        let entries = wanted.saturating_sub(now);
        self.grow(entries.saturating_mul(size_of::<usize>()))
    }

    /// As when a memory has a maximum of its own. It traps for the reason that `grow` does.
    fn memory_grow_failed(&mut self, cause: Error) -> Result<()> {
        Err(Exceeded::Growth(cause.root_cause().to_string()).into())
    }

    fn table_grow_failed(&mut self, cause: Error) -> Result<()> {
        self.memory_grow_failed(cause)
    }

    /// Each one takes memory that Wasmtime does not ask about.
    fn instances(&self) -> usize {
        MAX_MODULES
    }

    /// Each one reserves gigabytes of address space, however small it is.
    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

impl host::Host for HostState {
    fn log(&mut self, level: Level, message: String) -> Result<()> {
        self.logger.log(level, &message);
        Ok(())
    }

    fn count(&mut self, name: String, amount: u64) -> Result<()> {
        if name.len() <= MAX_COUNTER_NAME && !name.contains(char::is_control) {
            add_count(&mut self.counted, name, amount);
        }
        Ok(())
    }

    fn now(&mut self) -> Result<i64> {
        Ok(flumewasm_event::now_ms())
    }

    fn random(&mut self, length: u32) -> Result<Vec<u8>> {
        ensure!(
            length <= MAX_RANDOM_BYTES,
            "asked for more than 1 MiB of random bytes"
        );
        let mut bytes = vec![0; length as usize];
        wasmtime_wasi::thread_rng().fill_bytes(&mut bytes);
        Ok(bytes)
    }

    fn this_machine(&mut self) -> Result<Machine> {
        static MACHINE: LazyLock<Machine> = LazyLock::new(resolve_machine);
        Ok(MACHINE.clone())
    }

    fn zone_at(&mut self, zone: String, instant: i64) -> Result<Result<ZoneSpan, String>> {
        Ok(zone::span_at(&zone, instant))
    }
}

impl files::Host for HostState {
    fn read(&mut self, name: String) -> Result<Result<Vec<u8>, String>> {
        let file = self.files.get(&name).map(|file| file.bytes.to_vec());
        Ok(file.ok_or_else(|| {
            let granted = Vec::from_iter(self.files.keys().map(String::as_str)).join(", ");
            let others = match granted.as_str() {
                "" => String::new(),
                names => format!(" (it has {names})"),
            };
            format!(
                "the plugin is granted no file {name:?}{others}; add it to the plugin's `files`, \
                 or give `try` the option --file"
            )
        }))
    }
}

impl context::Host for HostState {
    fn memory_limit(&mut self) -> Result<u64> {
        Ok(self.step_context.limits().memory.0)
    }

    fn own_zone(&mut self) -> Result<String> {
        let zone = flumewasm_template::default_zone();
        Ok(zone.iana_name().unwrap_or_default().to_owned())
    }
}

/// As Java's `InetAddress.getLocalHost` does, which prefers IPv4.
fn resolve_machine() -> Machine {
    let name = dns_lookup::get_hostname().unwrap_or_else(|_| "localhost".into());
    let addresses = dns_lookup::lookup_host(&name).into_iter().flatten();
    let address = addresses.min_by_key(IpAddr::is_ipv6);
    let canonical = address.and_then(|address| dns_lookup::lookup_addr(&address).ok());
    Machine {
        canonical_name: canonical.unwrap_or_else(|| name.clone()),
        address: address.unwrap_or(Ipv4Addr::LOCALHOST.into()).to_string(),
        name,
    }
}

impl WasiView for HostState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.handles,
        }
    }
}

/// WASI's clock, but every wait is over at once: no deadline could interrupt a sleeping guest.
impl monotonic_clock::Host for HostState {
    fn now(&mut self) -> Result<u64> {
        self.clocks().now()
    }

    fn resolution(&mut self) -> Result<u64> {
        self.clocks().resolution()
    }

    fn subscribe_instant(&mut self, _: u64) -> Result<Resource<DynPollable>> {
        self.clocks().subscribe_duration(0)
    }

    fn subscribe_duration(&mut self, _: u64) -> Result<Resource<DynPollable>> {
        self.clocks().subscribe_duration(0)
    }
}
