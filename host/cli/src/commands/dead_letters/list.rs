//! `flumewasm dead-letters list`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use flumewasm_agent::letter::culprit;
use flumewasm_channel::StoredLetter;
use flumewasm_event::{dead_letters, one_line};
use serde::Serialize;

use super::{Filter, as_json, id};
use crate::output::{self, count};

const DEFAULT_LIMIT: usize = 20;

/// How many rows the summary has, unless it is all that is asked for.
const KINDS_SHOWN: usize = 20;

/// Past this, a stage's further reasons count as one.
const MAX_KINDS: usize = 10_000;
const OTHER_REASONS: &str = "(other reasons)";

/// A line shows this many bytes of a reason. `show` has the rest.
const REASON_BYTES: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// List the latest so many, or with 0 all [default: 20; with --json or ids, all]
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// Print only the summary, and all of it.
    #[arg(long, conflicts_with = "limit")]
    summary: bool,
}

/// The letters of one stage whose reasons are alike.
#[derive(Serialize)]
struct Kind {
    count: u64,
    stage: &'static str,
    name: String,
    /// That of the first.
    reason: String,
    first_ms: i64,
    last_ms: i64,
}

#[derive(Default)]
struct Summary(BTreeMap<(&'static str, String, String), Kind>);

impl Summary {
    fn add(&mut self, stored: &StoredLetter) {
        let (stage, name) = culprit(&stored.stage, &stored.letter);
        let mut reason = brief_reason(stored);
        let mut key = (stage, name.to_owned(), pattern(&reason));
        if self.0.len() >= MAX_KINDS && !self.0.contains_key(&key) {
            (key.2, reason) = (OTHER_REASONS.into(), OTHER_REASONS.into());
        }
        let kind = self.0.entry(key).or_insert_with(|| Kind {
            count: 0,
            stage,
            name: name.to_owned(),
            reason,
            first_ms: stored.at_ms,
            last_ms: stored.at_ms,
        });
        kind.count += 1;
        kind.first_ms = kind.first_ms.min(stored.at_ms);
        kind.last_ms = kind.last_ms.max(stored.at_ms);
    }

    /// The most frequent first.
    fn into_kinds(self) -> Vec<Kind> {
        let mut kinds = Vec::from_iter(self.0.into_values());
        kinds.sort_by_key(|kind| Reverse(kind.count));
        kinds
    }
}

/// After a trap, the second line is what the plugin itself said.
fn brief_reason(stored: &StoredLetter) -> String {
    let mut reason = Vec::from_iter(stored.letter.reason.lines().take(2)).join(" | ");
    reason.truncate(reason.floor_char_boundary(REASON_BYTES));
    reason
}

/// What alike reasons share: all but their numbers, and the values that they quote.
fn pattern(reason: &str) -> String {
    let (mut pattern, mut is_quoted, mut chars) = (String::new(), false, reason.chars());
    while let Some(char) = chars.next() {
        match char {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => drop(chars.next()),
            _ if is_quoted || char.is_ascii_digit() => {}
            _ => pattern.push(char),
        }
    }
    pattern
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let Args { filter, .. } = args;
    let (dir, is_json) = (filter.open()?, filter.agent.json);
    let default = if is_json || !filter.ids.is_empty() {
        0
    } else {
        DEFAULT_LIMIT
    };
    let limit = args.limit.unwrap_or(default);
    let line = |log: &str, stored: &StoredLetter| {
        if is_json {
            as_json(log, stored)
        } else {
            Ok(in_a_line(log, stored))
        }
    };

    // The earliest of those that are kept is on top.
    let (mut summary, mut latest) = (Summary::default(), BinaryHeap::new());
    if args.summary || !is_json || limit > 0 {
        filter.each(&dir, |log, stored| {
            summary.add(stored);
            if limit > 0 && !args.summary {
                latest.push(Reverse((stored.at_ms, stored.number, line(log, stored)?)));
                if latest.len() > limit {
                    latest.pop();
                }
            }
            Ok(())
        })?;
    }
    let kinds = summary.into_kinds();
    let total: u64 = kinds.iter().map(|kind| kind.count).sum();
    match (args.summary, is_json) {
        (true, true) => return kinds.iter().try_for_each(output::json),
        (false, true) => {}
        _ if total == 0 => {
            if filter.narrows() {
                eprintln!("no dead letter matches");
            } else if dir.stages()?.direct.is_empty() {
                eprintln!("no dead letters");
            } else {
                eprintln!("the data directory holds no dead letters");
            }
            return Ok(());
        }
        (true, false) => return output::line(table(&kinds, kinds.len())),
        (false, false) => {
            let which = if (1..total).contains(&(limit as u64)) {
                format!(
                    "the latest {limit} of {}; `--limit 0` lists all",
                    dead_letters(total)
                )
            } else {
                dead_letters(total)
            };
            output::line(format_args!("{}\n\n{which}", table(&kinds, KINDS_SHOWN)))?;
        }
    }
    if limit == 0 {
        return filter.each(&dir, |log, stored| output::line(line(log, stored)?));
    }
    let oldest_first = latest.into_sorted_vec().into_iter().rev();
    oldest_first
        .map(|Reverse((.., line))| line)
        .try_for_each(output::line)
}

fn table(kinds: &[Kind], most: usize) -> String {
    let mut rows = vec![
        ["COUNT", "STAGE", "LATEST", "REASON"]
            .map(String::from)
            .to_vec(),
    ];
    let (shown, rest) = kinds.split_at(most.min(kinds.len()));
    for kind in shown {
        let stage = one_line(&format!("{} {}", kind.stage, kind.name));
        rows.push(vec![
            count(kind.count),
            stage,
            output::time(kind.last_ms),
            one_line(&kind.reason),
        ]);
    }
    if !rest.is_empty() {
        let more = format!("{} more reasons; see `--summary`", rest.len());
        rows.push(vec![
            count(rest.iter().map(|it| it.count).sum()),
            String::new(),
            String::new(),
            more,
        ]);
    }
    output::table(&rows)
}

fn in_a_line(log: &str, stored: &StoredLetter) -> String {
    let letter = &stored.letter;
    let (kind, name) = culprit(&stored.stage, letter);
    let (id, at, reason) = (
        id(log, stored),
        output::time(stored.at_ms),
        brief_reason(stored),
    );
    one_line(&format!(
        "{id}  {at}  {kind} {name}  {}@{}  {reason}",
        letter.stream, letter.offset
    ))
}

#[cfg(test)]
mod tests {
    use super::pattern;

    #[test]
    fn reasons_are_alike_if_only_their_numbers_and_quoted_values_differ() {
        let one = pattern(r#"column `age`: "x\"y" is no int, at byte 7"#);
        assert_eq!(one, pattern(r#"column `age`: "" is no int, at byte 1024"#));
        assert_ne!(one, pattern(r#"column `id`: "x" is no int, at byte 7"#));
    }
}
