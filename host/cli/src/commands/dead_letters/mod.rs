//! `flumewasm dead-letters`.

mod list;

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use flumewasm_agent::control::{Request, ask};
use flumewasm_agent::letter::{Described, component, culprit};
use flumewasm_agent::replay::{Replay, Replayed, Selection};
use flumewasm_agent::stages::DirectLetters;
use flumewasm_agent::{DataDir, Store};
use flumewasm_channel::StoredLetter;
use flumewasm_event::{dead_letters, one_line};
use flumewasm_sandbox::settings::Interceptor;
use serde::Serialize;
use serde_json::json;

use super::{AgentArgs, EventArgs};
use crate::time::Time;
use crate::{Usage, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// A summary by stage and reason, and then a line for each of the latest, oldest first.
    List(list::Args),
    /// All that is known of each.
    Show {
        #[command(flatten)]
        filter: Filter,
        /// Print only the bodies, byte for byte, one after each newline: the input of `try`.
        #[arg(long, conflicts_with = "json")]
        body: bool,
    },
    /// Send them once through the present interceptors, or back to the channel that they left.
    Replay {
        #[command(flatten)]
        filter: Filter,
        /// A plugin that repairs each letter first.
        #[arg(long, value_name = "NAME")]
        plugin: Option<String>,
        /// A setting of that plugin.
        #[arg(long, value_name = "KEY=VALUE", requires = "plugin", value_parser = super::key_and_value)]
        set: Vec<(String, String)>,
    },
    /// Delete them for good.
    Purge {
        #[command(flatten)]
        filter: Filter,
        /// Needed when nothing narrows the choice.
        #[arg(long)]
        all: bool,
    },
}

/// Which letters. With nothing given, all.
#[derive(clap::Args)]
pub struct Filter {
    /// As `list` prints them.
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only those of this source, plugin, channel or sink.
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Only those whose reason contains this.
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only those made at this time or later, such as `2024-01-31T08:00`, `yesterday` or `2h ago`.
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Only those made before this time.
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    #[command(flatten)]
    events: EventArgs,
    #[command(flatten)]
    agent: AgentArgs,
}

fn id(log: &str, stored: &StoredLetter) -> String {
    format!("{log}:{}", stored.number)
}

/// Whether `--stage` names a stage, by its name alone or with its kind.
fn names(wanted: &str, (kind, name): (&str, &str)) -> bool {
    wanted == name || wanted.split_once(' ') == Some((kind, name))
}

/// Tells a slip from a stage that has no letters.
fn ensure_stage_exists(dir: &DataDir, wanted: &str) -> anyhow::Result<()> {
    let known = Vec::from_iter(dir.stages()?.names);
    let mut stages = known.iter().filter_map(|it| it.split_once(' '));
    ensure!(
        stages.any(|stage| names(wanted, stage)),
        Usage(one_line(&format!(
            "--stage: no dead letter is of `{wanted}`, and the agent has no such stage; it has {}",
            known.join(", ")
        )))
    );
    Ok(())
}

/// Says where the letters are that no command here can reach.
fn note_direct_letters(dir: &DataDir) -> anyhow::Result<()> {
    for (source, letters) in dir.stages()?.direct {
        let place = match letters {
            DirectLetters::Channel(channel) => format!("go to channel `{channel}`"),
            DirectLetters::Directory(dir) => format!(
                "are files of JSON lines in {}/dead-letters",
                dir.trim_end_matches('/')
            ),
            DirectLetters::Sink(sink) => format!(
                "are files of JSON lines in _flumewasm/dead-letters, below the fixed part of the \
                 path or the namespace's location of sink `{sink}`"
            ),
        };
        eprintln!(
            "note: source `{source}` has a direct channel, so its dead letters are not kept here; \
             they {}",
            one_line(&place)
        );
    }
    Ok(())
}

impl Filter {
    /// The data directory that the command is about.
    fn open(&self) -> anyhow::Result<DataDir> {
        let dir = self.agent.dir()?;
        note_direct_letters(&dir)?;
        Ok(dir)
    }

    fn narrows(&self) -> bool {
        !self.ids.is_empty()
            || self.stage.is_some()
            || self.reason.is_some()
            || self.from.is_some()
            || self.until.is_some()
            || self.events.filter() != Default::default()
    }

    fn each(
        &self,
        dir: &DataDir,
        mut visit: impl FnMut(&str, &StoredLetter) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let from = self
            .from
            .as_ref()
            .map_or(Ok(i64::MIN), |it| it.ms("--from"))?;
        let until = self
            .until
            .as_ref()
            .map_or(Ok(i64::MAX), |it| it.ms("--until"))?;
        if from >= until {
            return Err(Usage("--from must be before --until".into()).into());
        }
        let (times, events) = (from..until, self.events.filter());
        let mut unseen: BTreeSet<&String> = self.ids.iter().collect();
        let mut has_met_stage = false;
        for (log, view) in dir.views()? {
            let damage = view.visit_letters(&mut |letters| {
                let mut chosen = letters.iter().filter(|stored| {
                    let StoredLetter {
                        stage,
                        letter,
                        at_ms,
                        ..
                    } = stored;
                    let is_at = |wanted: &str| {
                        let stages = [culprit(stage, letter), component(stage)];
                        stages.into_iter().any(|stage| names(wanted, stage))
                    };
                    let is_at_stage = self.stage.as_deref().is_none_or(is_at);
                    has_met_stage |= is_at_stage;
                    let header = |name: &str| {
                        letter
                            .headers
                            .iter()
                            .find(|it| it.0 == name)
                            .map(|it| &*it.1)
                    };
                    (self.ids.is_empty() || unseen.remove(&id(&log, stored)))
                        && times.contains(at_ms)
                        && is_at_stage
                        && self
                            .reason
                            .as_ref()
                            .is_none_or(|text| letter.reason.contains(text))
                        && events.admits(&letter.stream, header, &letter.body)
                });
                chosen.try_for_each(|stored| visit(&log, stored))
            })?;
            damage
                .iter()
                .for_each(|found| eprintln!("warning: {found}"));
        }
        if let Some(id) = unseen.first() {
            bail!("there is no dead letter `{id}`; see `flumewasm dead-letters list`");
        }
        match &self.stage {
            Some(wanted) if !has_met_stage => ensure_stage_exists(dir, wanted),
            _ => Ok(()),
        }
    }

    fn select(&self, dir: &DataDir) -> anyhow::Result<Selection> {
        let mut selection = Selection::default();
        self.each(dir, |log, stored| {
            selection.insert(log, stored.number);
            Ok(())
        })?;
        Ok(selection)
    }
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::List(args) => list::run(&args),
        Command::Show { filter, body } => filter.each(&filter.open()?, |log, stored| {
            match (body, filter.agent.json) {
                (true, _) => output::bytes(&[&stored.letter.body[..], b"\n"].concat()),
                (_, true) => output::line(as_json(log, stored)?),
                _ => output::line(in_full(log, stored)),
            }
        }),
        Command::Replay {
            filter,
            plugin,
            set,
        } => {
            let repair = plugin.map(|plugin| Interceptor {
                plugin,
                settings: set.into_iter().collect(),
            });
            replay(&filter, repair)
        }
        Command::Purge { filter, all } => purge(&filter, all),
    }
}

fn replay(filter: &Filter, repair: Option<Interceptor>) -> anyhow::Result<()> {
    let dir = filter.open()?;
    let replay = Replay {
        letters: filter.select(&dir)?,
        repair,
    };
    if !dir.is_running() {
        replay.queue(&dir)?;
        let count = replay.letters.count();
        return match filter.agent.json {
            true => output::json(&json!({ "at_next_start": count })),
            false => output::line(format_args!(
                "{} will be replayed when the agent next starts",
                dead_letters(count)
            )),
        };
    }
    let replayed: Replayed = ask(&dir, &Request::Replay(replay))?;
    if filter.agent.json {
        output::json(&replayed)
    } else {
        output::line(&replayed)
    }?;
    ensure!(
        replayed.left.is_empty(),
        "some dead letters were not replayed"
    );
    Ok(())
}

fn purge(filter: &Filter, all: bool) -> anyhow::Result<()> {
    if !all && !filter.narrows() {
        return Err(Usage("name the letters to delete, or pass --all".into()).into());
    }
    let dir = filter.open()?;
    let letters = match filter.narrows() {
        true => filter.select(&dir)?,
        false => every_letter(&dir)?,
    };
    let purged: u64 = if dir.is_running() {
        ask(&dir, &Request::Purge(letters))?
    } else {
        let store = Store::open(&dir)?;
        letters
            .purge(&store)
            .and_then(|purged| store.close().map(|()| purged))?
    };
    match filter.agent.json {
        true => output::json(&json!({ "purged": purged })),
        false => output::line(format_args!("purged {}", dead_letters(purged))),
    }
}

/// Damaged ones too, which count against the store's size until they are purged.
fn every_letter(dir: &DataDir) -> anyhow::Result<Selection> {
    let mut selection = Selection::default();
    for (log, view) in dir.views()? {
        let numbers = view.letter_numbers().into_iter();
        numbers.for_each(|number| selection.insert(&log, number));
    }
    Ok(selection)
}

fn in_full(log: &str, stored: &StoredLetter) -> String {
    let letter = &stored.letter;
    let (kind, name) = component(&stored.stage);
    let mut rows = vec![
        ("id", id(log, stored)),
        ("time", output::time(stored.at_ms)),
        (kind, name.to_owned()),
        (
            "position",
            format!("{} at {}", letter.stream, letter.offset),
        ),
    ];
    rows.extend(letter.plugin.clone().map(|plugin| ("plugin", plugin)));
    rows.extend(letter.plugin_hash.clone().map(|hash| ("hash", hash)));
    let labels = ["reason"].into_iter().chain(std::iter::repeat(""));
    rows.extend(labels.zip(letter.reason.lines().map(str::to_owned)));
    rows.extend(
        letter
            .headers
            .iter()
            .map(|(name, value)| ("header", format!("{name}={value}"))),
    );
    rows.push(("size", format!("{} bytes", letter.body.len())));
    rows.push(("body", String::from_utf8_lossy(&letter.body).into_owned()));
    let rows: Vec<_> = rows
        .iter()
        .map(|(label, text)| vec![(*label).to_owned(), one_line(text)])
        .collect();
    output::table(&rows) + "\n"
}

fn as_json(log: &str, stored: &StoredLetter) -> anyhow::Result<String> {
    #[derive(Serialize)]
    struct Numbered<'a> {
        id: String,
        #[serde(flatten)]
        letter: Described<'a>,
    }

    Ok(serde_json::to_string(&Numbered {
        id: id(log, stored),
        letter: Described::new(stored.at_ms, &stored.stage, &stored.letter),
    })?)
}
