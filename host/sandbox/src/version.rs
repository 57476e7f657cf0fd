//! A plugin's code and files with the settings of one step, and the checks it passes before it may
//! run.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flumewasm_event::{Batch, Columns, now_ms};
use flumewasm_json::index::Index;
use parking_lot::Mutex;

use crate::bundle::Bundle;
use crate::find::{PluginRequest, closest};
use crate::guest::{
    Allowance, CallError, Description, IndexedPart, Instance, StartError, StepContext, one_line,
};
use crate::hash::short;
use crate::settings::PluginLimits;
use crate::status::Origin;
use crate::track_record::RecordKey;
use crate::verdicts::{Verdicts, excerpt};

#[derive(Clone, Copy, Debug)]
pub struct ChainOptions {
    /// A plugin that makes a larger event has failed on it.
    pub max_event_size: usize,
    pub unknown_settings: UnknownSettings,
}

/// What to do about a setting that its plugin does not declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownSettings {
    Refuse,
    Warn,
}

pub struct Version {
    pub name: String,
    pub bundle: Arc<Bundle>,
    /// It changes if the same file turns up in another place.
    pub origin: Mutex<Origin>,
    pub settings: BTreeMap<String, String>,
    pub loaded_ms: i64,
    pub step_context: Arc<StepContext>,
    description: Description,
    max_event_size: usize,
}

/// What is wrong with a step, and the setting at fault if there is one.
pub struct StepError {
    pub setting: Option<String>,
    pub message: String,
}

impl From<anyhow::Error> for StepError {
    fn from(error: anyhow::Error) -> Self {
        Self {
            setting: None,
            message: format!("{error:#}"),
        }
    }
}

impl Version {
    /// Starts `bundle` with the settings of `request`, and returns it with its first instance.
    pub fn start(
        request: &PluginRequest,
        bundle: Arc<Bundle>,
        origin: Origin,
        step_context: &Arc<StepContext>,
        options: ChainOptions,
    ) -> Result<(Arc<Self>, Instance), StepError> {
        let started = Instance::start(&bundle, &request.settings, step_context);
        let (instance, description) = started.map_err(|error| refusal(request, &bundle, error))?;
        let version = Arc::new(Self {
            name: request.name.clone(),
            bundle,
            origin: Mutex::new(origin),
            settings: request.settings.clone(),
            loaded_ms: now_ms(),
            step_context: Arc::clone(step_context),
            description,
            max_event_size: options.max_event_size,
        });
        if options.unknown_settings == UnknownSettings::Refuse
            && let Some(error) = version.unknown_settings().next()
        {
            return Err(error);
        }
        Ok((version, instance))
    }

    /// Starts another instance.
    pub fn instantiate(&self) -> Result<Instance, StartError> {
        Ok(Instance::start(&self.bundle, &self.settings, &self.step_context)?.0)
    }

    /// Calls `instance` on some `events` of `batch`. The call fails if it makes an event that the
    /// source could not have read. `index` is that of `batch`, if it has one.
    pub fn intercept(
        &self,
        instance: &mut Instance,
        batch: &Batch,
        index: Option<&Arc<Index>>,
        events: Range<usize>,
        allowance: impl FnOnce(&Columns) -> Allowance,
    ) -> Result<Verdicts, CallError> {
        let columns = if events.len() == batch.len() {
            Cow::Borrowed(batch.columns())
        } else {
            Cow::Owned(excerpt(batch.columns(), events.clone()))
        };
        let indexed = index.map_or_else(IndexedPart::default, |index| IndexedPart {
            index: Arc::clone(index),
            first: events.start,
        });
        let verdicts = instance.intercept(&columns, indexed, allowance(&columns))?;
        let within_limits = verdicts.check_limits(batch, events, self.max_event_size);
        within_limits.map_err(CallError::Fault)?;
        Ok(verdicts)
    }

    pub fn limits(&self) -> Arc<PluginLimits> {
        self.step_context.limits()
    }

    pub fn record_key(&self, source: &str) -> RecordKey {
        RecordKey::new(self.hash(), source, &self.settings)
    }

    pub fn request(&self) -> PluginRequest {
        PluginRequest {
            name: self.name.clone(),
            settings: self.settings.clone(),
        }
    }

    pub fn hash(&self) -> &str {
        &self.bundle.hash
    }

    pub fn is_stateless(&self) -> bool {
        self.description.promises("stateless")
    }

    /// The version that it gives itself.
    pub fn number(&self) -> String {
        one_line(&self.description.version)
    }

    /// How messages name it: by its hash, if it gives itself no version.
    pub fn label(&self) -> String {
        match self.number().as_str() {
            "" => format!("version {}", short(self.hash())),
            number => format!("version {number}"),
        }
    }

    pub fn unknown_settings(&self) -> impl Iterator<Item = StepError> {
        let names = self.settings.keys();
        let unknown = names.filter(|name| !self.description.declares(name));
        unknown.map(|name| unknown_setting(&self.name, &self.description, name))
    }
}

fn unknown_setting(plugin: &str, description: &Description, name: &str) -> StepError {
    let known: Vec<&str> = description.settings.iter().map(|s| &*s.name).collect();
    let advice = match closest(name, known.iter().copied()) {
        Some(close) => format!("did you mean `{close}`?"),
        None if known.is_empty() => "it takes none".into(),
        None => format!("it takes {}", known.join(", ")),
    };
    StepError {
        setting: Some(name.to_owned()),
        message: one_line(&format!(
            "plugin `{plugin}` has no setting `{name}`; {advice}"
        )),
    }
}

fn refusal(request: &PluginRequest, bundle: &Bundle, error: StartError) -> StepError {
    let name = &request.name;
    let (reason, description) = match error {
        StartError::Call(fault) => {
            return StepError {
                setting: None,
                message: format!("plugin `{name}` did not start: it {fault}"),
            };
        }
        StartError::Refused(reason, description) => (reason, description),
    };
    let or_files = if bundle.files.is_empty() {
        ""
    } else {
        " or files"
    };
    let message = format!("plugin `{name}` refused its settings{or_files}: {reason}");
    let mut quoted = reason.split('`').skip(1).step_by(2);
    let named = quoted.find(|word| request.settings.contains_key(*word));
    // A required setting is often missing because it is misspelt.
    let unknown = request.settings.keys().find(|k| !description.declares(k));
    match (named, unknown) {
        (None, Some(unknown)) => {
            let mut error = unknown_setting(name, &description, unknown);
            error.message = format!("{} (without it, {message})", error.message);
            error
        }
        _ => StepError {
            setting: named.map(str::to_owned),
            message,
        },
    }
}
