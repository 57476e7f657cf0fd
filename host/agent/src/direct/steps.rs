//! Takes the protocol's steps: at the sinks, on a shelf and in the group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use flumewasm_channel::Stage;
use flumewasm_channel::direct::{Address, Answer, Contents, Part, SharedIntent, Step, Verdict};
use flumewasm_event::{Error, Group, Letter, Result, Scope, SharedShelf, one_line};
use serde::{Deserialize, Serialize};

use super::letters::Letters;
use super::session::{Order, TermContext};
use super::sinks::Sinks;

const VERSION: u32 = 1;

/// A file on the shelf, as JSON.
#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

pub(super) fn encode(contents: impl Serialize) -> Vec<u8> {
    let version = VERSION;
    serde_json::to_vec(&Versioned { version, contents }).expect("only text and numbers")
}

/// `None` if the file is gone or damaged.
pub(super) fn load<T: for<'a> Deserialize<'a>>(
    shelf: &SharedShelf,
    name: &str,
) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }

    let Some(bytes) = shelf.get(name)? else {
        return Ok(None);
    };
    if serde_json::from_slice(&bytes).is_ok_and(|it: Version| it.version > VERSION) {
        let url = shelf.url();
        let why =
            format!("{url}/{name} was written by a later release of flumewasm; run that release");
        return Err(Error::permanent(Scope::Destination, why));
    }
    let file: Option<Versioned<T>> = serde_json::from_slice(&bytes).ok();
    Ok(file.map(|it| it.contents))
}

/// `Ok(None)` while the sinks are at work. A failure has no error if it was reported where it arose.
type Taken<T> = Result<Option<T>, Option<Error>>;

pub(super) struct Steps {
    pub sinks: Sinks,
    letters: Letters,
    /// By URL. This agent's own is under `None` too.
    shelves: BTreeMap<Option<String>, SharedShelf>,
    term: Option<Arc<TermContext>>,
    /// Whether the sinks have their orders for the current step.
    is_ordered: bool,
    /// Whether the log has said where dead letters go.
    has_named_letters: bool,
}

impl Steps {
    pub fn new(sinks: Sinks) -> Self {
        Self {
            sinks,
            letters: Letters::default(),
            shelves: BTreeMap::new(),
            term: None,
            is_ordered: false,
            has_named_letters: false,
        }
    }

    pub fn begin_term(&mut self, term: Arc<TermContext>) {
        self.sinks.begin_sessions(Some(&term));
        self.term = Some(term);
    }

    pub fn end_term(&mut self) {
        self.sinks.end_sessions();
        (self.letters, self.term, self.is_ordered) = (Letters::default(), None, false);
    }

    /// Returns whether intents can be published and a term can begin. The last term's sessions have
    /// then ended, so its notes no longer change.
    pub fn await_sinks_and_shelf(&mut self, deadline: Instant) -> bool {
        self.sinks.await_open(deadline) && matches!(self.shelf(None, deadline), Ok(Some(_)))
    }

    pub fn own_shelf(&self) -> SharedShelf {
        self.shelves[&None].clone()
    }

    /// Takes a source's dead letters, and those that the sinks have made since the last call.
    /// Returns whether there were any.
    pub fn add_letters(&mut self, mut letters: Vec<(Stage, Letter)>) -> bool {
        letters.append(&mut self.sinks.take_letters());
        let has_any = !letters.is_empty();
        self.letters.add(letters, &self.sinks);
        has_any
    }

    /// When to commit, if anything is held.
    pub fn commit_due(&self) -> Option<Instant> {
        self.letters.commit_due(self.sinks.commit_due())
    }

    pub fn take(
        &mut self,
        step: Step<'_>,
        group: &mut dyn Group,
        deadline: Instant,
    ) -> Taken<Answer> {
        let done = |()| Some(Answer::Done);
        Ok(match step {
            Step::Seal => self.seal(deadline).map(Answer::Sealed),
            Step::Fetch(streams) => Some(Answer::Fetched(group.offsets(&streams).ok_or(None)?)),
            Step::Commit(offsets) => Some(Answer::Committed(group.commit(&offsets))),
            Step::Publish(address, contents) => self
                .publish(address, contents, deadline)?
                .map(Answer::Published),
            Step::Discard(parts) => self.order(parts, Order::Discard, deadline).and_then(done),
            Step::Store(address, intent) => self.on_shelf(address, deadline, |shelf| {
                shelf.put(&address.intent_file(), &encode(intent))?;
                Ok(Answer::Done)
            })?,
            Step::Load(address) => self.on_shelf(address, deadline, |shelf| {
                load::<SharedIntent>(shelf, &address.intent_file()).map(Answer::Loaded)
            })?,
            Step::Mark(address) => self.on_shelf(address, deadline, |shelf| {
                shelf.put(&address.mark_file(), b"")?;
                Ok(Answer::Done)
            })?,
            Step::FindMark(address) => self.on_shelf(address, deadline, |shelf| {
                Ok(Answer::Marked(shelf.get(&address.mark_file())?.is_some()))
            })?,
            Step::Record(address, verdict) => self.on_shelf(address, deadline, |shelf| {
                shelf.put(&address.verdict_file(verdict), b"")?;
                Ok(Answer::Done)
            })?,
            Step::Consult(address) => self.on_shelf(address, deadline, |shelf| {
                for verdict in [Verdict::Published, Verdict::Broken] {
                    if shelf.get(&address.verdict_file(verdict))?.is_some() {
                        return Ok(Answer::Consulted(Some(verdict)));
                    }
                }
                Ok(Answer::Consulted(None))
            })?,
            Step::List => Some(Answer::Listed(self.own_shelf().list()?)),
            Step::Adopt { term, files } => {
                let own = self.term.as_ref().expect("only a term sweeps");
                own.notes.adopt(term, files, &self.sinks.names())?;
                self.sinks.order_sweep();
                Some(Answer::Done)
            }
            Step::Remove(files) => {
                let shelf = self.own_shelf();
                done(files.iter().try_for_each(|file| shelf.remove(file))?)
            }
        })
    }

    fn on_shelf(
        &mut self,
        address: &Address,
        deadline: Instant,
        call: impl FnOnce(&SharedShelf) -> Result<Answer>,
    ) -> Taken<Answer> {
        let shelf = self.shelf(Some(&address.shelf), deadline)?;
        Ok(shelf.as_ref().map(call).transpose()?)
    }

    fn shelf(&mut self, url: Option<&str>, deadline: Instant) -> Taken<SharedShelf> {
        let key = url.map(str::to_owned);
        if !self.shelves.contains_key(&key) {
            let Some(shelf) = self.sinks.find_shelf(url, deadline) else {
                return Ok(None);
            };
            self.shelves.insert(Some(shelf.url()), shelf.clone());
            self.shelves.insert(key.clone(), shelf);
        }
        Ok(self.shelves.get(&key).cloned())
    }

    fn seal(&mut self, deadline: Instant) -> Option<Contents> {
        // What one sink rejects may be for another to write.
        while !self.is_ordered {
            if !self.sinks.await_idle(deadline) {
                return None;
            }
            if !self.add_letters(Vec::new()) {
                self.sinks.order_seal();
                self.is_ordered = true;
            }
        }
        self.await_orders(deadline)?;
        Some(Contents {
            parts: self.sinks.take_sealed(),
            letters: self.letters.take_lines(),
        })
    }

    fn publish(
        &mut self,
        address: &Address,
        contents: &Contents,
        deadline: Instant,
    ) -> Taken<Verdict> {
        if !self.is_ordered && !contents.letters.is_empty() {
            let Some(shelf) = self.shelf(Some(&address.shelf), deadline)? else {
                return Ok(None);
            };
            let file = Letters::file(address);
            shelf.put(&file, contents.letters.as_bytes())?;
            if !std::mem::replace(&mut self.has_named_letters, true) {
                tracing::warn!(
                    "the dead letters of a direct channel are in files such as {}/{file}, which \
                     `flumewasm dead-letters` does not show",
                    one_line(&shelf.url())
                );
            }
        }
        let ended = self.order(&contents.parts, Order::Publish, deadline);
        Ok(ended.map(|()| self.sinks.take_verdict()))
    }

    /// Gives each sink an order about its parts. `None` until they have all carried it out.
    fn order(
        &mut self,
        parts: &[Part],
        order: fn(Vec<Part>) -> Order,
        deadline: Instant,
    ) -> Option<()> {
        if !std::mem::replace(&mut self.is_ordered, true) {
            self.sinks.order_each(parts, order);
        }
        self.await_orders(deadline)
    }

    fn await_orders(&mut self, deadline: Instant) -> Option<()> {
        self.is_ordered = !self.sinks.await_idle(deadline);
        (!self.is_ordered).then_some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_of_intents_is_pinned() {
        let stored = r#"{"version":1,"streams":{"t/0":{"start":3,"end":9}},"parts":[{"sink":"out","events":5,"intent":"{}"}],"letters":"{}\n"}"#;
        let file: Versioned<SharedIntent> = serde_json::from_str(stored).unwrap();
        assert_eq!(file.contents.streams["t/0"], 3..9);
        assert_eq!(encode(&file.contents), stored.as_bytes());
    }
}
