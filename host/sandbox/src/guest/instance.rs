//! One running copy of a plugin.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use flumewasm_event::{Columns, Malformed};
use wasmtime::component::{
    self, ComponentExportIndex, ComponentNamedList, ComponentType, Func, Lift, Lower, TypedFunc,
};
use wasmtime::{Error, Result, Store, Trap, WasmBacktrace, format_err};
use wasmtime_wasi::I32Exit;

use super::bindings::Description;
use super::clock::Ticker;
use super::imports::{Exceeded, HostState};
use super::json::{self, IndexedPart};
use super::log::one_line;
use super::records::{self, Record, Verdict};
use super::step_context::{Counts, StepContext};
use crate::bundle::Bundle;
use crate::verdicts::Verdicts;

/// Starting may compile patterns or load a runtime, so a short deadline does not apply to it.
const LEAST_TIME_TO_START: Duration = Duration::from_secs(5);
/// The most that a guest may pass to the host at once, other than verdicts.
const MESSAGE_BYTES: usize = 1 << 20;
/// Frames at the top of every Rust guest's backtrace, which are left out as noise.
const PANICKING: [&str; 4] = [
    "__rustc::",
    "std::panicking",
    "std::sys::",
    "core::panicking",
];
const TOO_MUCH_OUTPUT: &str = "returned more than its `max-output` limit allows";

/// Why a call failed: the cause on the first line, then the guest's backtrace.
///
/// If the guest gave up, the cause is its own error. Otherwise that follows the cause.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// It used more time or made more output than its [`Allowance`].
    #[error("{0}")]
    OverAllowance(String),
    #[error("{0}")]
    Fault(String),
}

impl From<Malformed> for CallError {
    fn from(rule: Malformed) -> Self {
        Self::Fault(format!("returned malformed verdicts: {rule}"))
    }
}

impl CallError {
    pub fn is_over_allowance(&self) -> bool {
        matches!(self, Self::OverAllowance(_))
    }

    pub fn reason(&self) -> &str {
        let (Self::OverAllowance(reason) | Self::Fault(reason)) = self;
        reason
    }

    fn explain(error: &Error, own_error: &str) -> Self {
        let cause = one_line(&error.root_cause().to_string());
        let trace = Self::trace(error, own_error);
        let gave_up = error.is::<I32Exit>()
            || error.downcast_ref::<Trap>() == Some(&Trap::UnreachableCodeReached);
        // Wasmtime hands back what our own callbacks returned only as its untyped error.
        match error.downcast_ref::<Exceeded>() {
            Some(limit @ Exceeded::Deadline(_)) => Self::OverAllowance(format!("{limit}{trace}")),
            Some(limit) => Self::Fault(format!("{limit}{trace}")),
            None if gave_up && !own_error.trim().is_empty() => {
                Self::Fault(format!("trapped: {}", trace.trim_start()))
            }
            None if error.is::<Trap>() => {
                Self::Fault(cause.replacen("wasm trap", "trapped", 1) + &trace)
            }
            // Wasmtime does not export this error's type.
            None if cause.contains("fuel allocated for hostcalls") => {
                Self::OverAllowance(format!("{TOO_MUCH_OUTPUT}{trace}"))
            }
            None => Self::Fault(format!("failed: {cause}{trace}")),
        }
    }

    /// The guest's own error and its backtrace, with a line break before each line.
    fn trace(error: &Error, own_error: &str) -> String {
        let mut trace = String::new();
        let lines = Vec::from_iter(own_error.lines().filter(|line| !line.trim().is_empty()));
        // An interpreted guest gives its own frames. All that follows them is the interpreter's.
        let own_frames = lines.iter().rposition(|line| line.starts_with("  at "));
        for line in &lines[..own_frames.map_or(lines.len(), |last| last + 1)] {
            let _ = write!(trace, "\n{}", one_line(&line.replace('\t', "    ")));
        }
        if own_frames.is_some() {
            return trace;
        }
        let backtrace = error.downcast_ref::<WasmBacktrace>();
        let frames = backtrace.map_or(&[][..], WasmBacktrace::frames).iter();
        let functions = frames.map(|frame| match frame.func_name() {
            Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
            None => format!("function {}", frame.func_index()),
        });
        let functions = functions.skip_while(|name| PANICKING.iter().any(|p| name.starts_with(p)));
        for calls in Vec::from_iter(functions).chunk_by(|a, b| a == b) {
            let repeated = if calls.len() > 1 { ", repeatedly" } else { "" };
            let _ = write!(trace, "\n  at {:.200}{repeated}", one_line(&calls[0]));
        }
        trace
    }
}

/// A [`CallError`]'s reason on one line, without its backtrace.
pub fn summarize_failure(reason: &str) -> String {
    let lines = reason.lines().filter(|line| !line.starts_with("  at "));
    lines.map(str::trim).collect::<Vec<&str>>().join(" | ")
}

/// Why an instance did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Refused(String, Description),
    #[error("it {0}")]
    Call(CallError),
}

/// What one call may use.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub time: Duration,
    pub output_bytes: usize,
}

/// The WIT's `batch`: slices on the way in, vectors on the way out. Each is one copy.
#[derive(ComponentType, Lift, Lower)]
#[component(record)]
struct Packed<Bytes, Ends> {
    bodies: Bytes,
    #[component(name = "body-ends")]
    body_ends: Ends,
    #[component(name = "header-text")]
    header_text: Bytes,
    #[component(name = "text-ends")]
    text_ends: Ends,
    #[component(name = "header-ends")]
    header_ends: Ends,
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct PackedVerdicts {
    codes: Vec<u8>,
    #[component(name = "replace-counts")]
    replace_counts: Vec<u32>,
    entries: Packed<Vec<u8>, Vec<u32>>,
}

type PackedCall<'a> = TypedFunc<(Packed<&'a [u8], &'a [u32]>,), (PackedVerdicts,)>;
type RecordsCall<'a> = TypedFunc<(&'a [Record<'a>],), (Vec<Verdict>,)>;
type ConfigureCall<'a> = TypedFunc<(&'a [(&'a str, &'a str)],), (Result<(), String>,)>;

pub struct Instance {
    store: Store<HostState>,
    ticker: Arc<Ticker>,
    intercept: Func,
    packed: bool,
    reads_bodies: bool,
    /// The `body-ends` of a batch without its bodies.
    zeros: Vec<u32>,
}

impl Instance {
    /// Instantiates a version and configures it with those of `settings` that it declares.
    pub fn start(
        bundle: &Bundle,
        settings: &BTreeMap<String, String>,
        step_context: &Arc<StepContext>,
    ) -> Result<(Self, Description), StartError> {
        let code = &bundle.code;
        let state = HostState::new(Arc::clone(step_context), Arc::clone(&bundle.files));
        let mut store = Store::new(code.linked.engine(), state);
        store.limiter(|state| state);
        store.epoch_deadline_callback(|mut store| store.data_mut().tick());
        let allowance = Allowance {
            time: step_context.limits().deadline.0.max(LEAST_TIME_TO_START),
            output_bytes: 0,
        };
        let started = limited(&mut store, &code.ticker, allowance, |store| {
            let instance = code.linked.instantiate(&mut *store)?;
            let exports = &code.exports;
            let describe = typed(instance, store, exports.describe)?;
            let (description,): (Description,) = describe.call(&mut *store, ())?;

            let declared = settings.iter().filter(|(k, _)| description.declares(k));
            let declared: Vec<(&str, &str)> = declared.map(|(k, v)| (&**k, &**v)).collect();
            let configure: ConfigureCall<'_> = typed(instance, store, exports.configure)?;
            let (accepted,) = configure.call(&mut *store, (&declared,))?;

            let intercept = if exports.packed {
                let call: PackedCall<'_> = typed(instance, store, exports.intercept)?;
                *call.func()
            } else {
                let call: RecordsCall<'_> = typed(instance, store, exports.intercept)?;
                *call.func()
            };
            Ok((description, accepted, intercept))
        });
        let (description, accepted, intercept) = started.map_err(StartError::Call)?;
        if let Err(reason) = accepted {
            return Err(StartError::Refused(one_line(&reason), description));
        }
        let instance = Self {
            store,
            ticker: Arc::clone(&code.ticker),
            intercept,
            packed: code.exports.packed,
            reads_bodies: !description.promises("headers-only"),
            zeros: Vec::new(),
        };
        Ok((instance, description))
    }

    /// Returns well-formed verdicts, one for each of `events`.
    pub fn intercept(
        &mut self,
        events: &Columns,
        indexed: IndexedPart,
        allowance: Allowance,
    ) -> Result<Verdicts, CallError> {
        let count = events.body_ends.len();
        self.store.data_mut().indexed = self.reads_bodies.then_some(indexed);
        let verdicts = json::lend(events, || {
            if self.packed {
                self.intercept_packed(events, allowance)
            } else {
                self.intercept_records(events, allowance)
            }
        });
        self.store.data_mut().indexed = None;
        let verdicts = verdicts?;
        if verdicts.size() > allowance.output_bytes {
            return Err(CallError::OverAllowance(TOO_MUCH_OUTPUT.into()));
        }
        if verdicts.codes.len() != count {
            let returned = verdicts.codes.len();
            let reason = format!("returned {returned} verdicts for a batch of {count}");
            return Err(CallError::Fault(reason));
        }
        verdicts.validate()?;
        Ok(verdicts)
    }

    /// The processor time of the last call, to within a tick.
    pub fn time_spent(&self) -> Duration {
        self.store.data().spent
    }

    /// Turns the logging of the instance's output off or on.
    pub fn mute(&self, muted: bool) {
        self.store.data().logger.mute(muted);
    }

    /// What the last call counted.
    pub fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.store.data_mut().counted)
    }

    fn intercept_packed(
        &mut self,
        events: &Columns,
        allowance: Allowance,
    ) -> Result<Verdicts, CallError> {
        let (bodies, body_ends): (&[u8], &[u32]) = if self.reads_bodies {
            (&events.bodies, &events.body_ends)
        } else {
            self.zeros.resize(events.body_ends.len(), 0);
            (&[], &self.zeros)
        };
        let batch = Packed {
            bodies,
            body_ends,
            header_text: events.header_text.as_bytes(),
            text_ends: &events.text_ends[..],
            header_ends: &events.header_ends[..],
        };
        let (answer,) = limited(&mut self.store, &self.ticker, allowance, |store| {
            let call: PackedCall<'_> = self.intercept.typed(&*store)?;
            call.call(store, (batch,))
        })?;
        let entries = answer.entries;
        let header_text = String::from_utf8(entries.header_text);
        Ok(Verdicts {
            codes: answer.codes,
            replace_counts: answer.replace_counts,
            entries: Columns {
                bodies: entries.bodies,
                body_ends: entries.body_ends,
                header_text: header_text.map_err(|_| Malformed("header-text is not UTF-8"))?,
                text_ends: entries.text_ends,
                header_ends: entries.header_ends,
            },
            failures: Vec::new(),
        })
    }

    fn intercept_records(
        &mut self,
        events: &Columns,
        mut allowance: Allowance,
    ) -> Result<Verdicts, CallError> {
        // Records are bulkier than the packed verdicts by which output is measured.
        allowance.output_bytes += events.body_ends.len() * 2 * size_of::<Verdict>()
            + events.text_ends.len() * size_of::<String>();
        limited(&mut self.store, &self.ticker, allowance, |store| {
            records::through(events, self.reads_bodies, |batch| {
                let call: RecordsCall<'_> = self.intercept.typed(&*store)?;
                Ok(call.call(store, (batch,))?.0)
            })
        })
    }
}

fn typed<Given, Returned>(
    instance: component::Instance,
    store: &mut Store<HostState>,
    export: ComponentExportIndex,
) -> Result<TypedFunc<Given, Returned>>
where
    Given: ComponentNamedList + Lower,
    Returned: ComponentNamedList + Lift,
{
    instance.get_typed_func(store, export).map_err(|error| {
        format_err!(
            "a function's type is not that of flumewasm:plugin@0.1.0 ({error:#}); build it with \
             the WIT that `flumewasm plugin new` writes, unchanged"
        )
    })
}

fn limited<T>(
    store: &mut Store<HostState>,
    ticker: &Ticker,
    allowance: Allowance,
    call: impl FnOnce(&mut Store<HostState>) -> Result<T>,
) -> Result<T, CallError> {
    store.data_mut().begin_call(allowance.time);
    store.set_epoch_deadline(1);
    store.set_hostcall_fuel(allowance.output_bytes + MESSAGE_BYTES);
    // Wasmtime carries a panic in one of WASI's functions, or in ours, back out through the guest.
    let result = ticker.during(|| catch_unwind(AssertUnwindSafe(|| call(store))));
    let result = result.unwrap_or_else(|_| Err(Error::msg("a call to the agent met a bug")));
    let logger = &store.data().logger;
    let result = result.inspect(|_| logger.finish());
    result.map_err(|error| CallError::explain(&error, &logger.take_error()))
}

impl Description {
    pub fn promises(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|own| own == capability)
    }

    pub fn declares(&self, name: &str) -> bool {
        self.settings.iter().any(|setting| {
            let prefix = setting.name.strip_suffix('*');
            prefix.map_or(setting.name == name, |prefix| name.starts_with(prefix))
        })
    }
}
