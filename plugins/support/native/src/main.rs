//! `native PLUGIN FILE [SETTING VALUE]…` passes a file's lines through a standard plugin with no
//! sandbox. It prints the plugin's nanoseconds per event, and how many events it passes on.
//!
//! - It times the plugin with the SDK's JSON scanner and with the agent's, and gives the faster.
//! - The setting `file` names a file that the plugin is granted under that same name.

use std::convert::Infallible;
use std::error::Error;
use std::hint::black_box;
use std::rc::Rc;
use std::time::Duration;

use flumewasm_json::index::{Bodies, Index, Paths};
use flumewasm_sdk::Interceptor;
use flumewasm_sdk::testing::{Harness, Outcome, OwnedEvent, Packed, grant};
use rustix::time::{ClockId, clock_gettime};

/// About as many as the agent's file source puts in a batch.
const BATCH_EVENTS: usize = 4000;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy)]
enum Scanner {
    Sdk,
    Agent,
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [plugin, file, settings @ ..] = &args[..] else {
        return Err("usage: native PLUGIN FILE [SETTING VALUE]…".into());
    };
    let time = match plugin.as_str() {
        "cdc" => time::<cdc::Cdc>,
        "envelope-router" => time::<envelope_router::EnvelopeRouter>,
        "host" => time::<host::Host>,
        "json-filter" => time::<json_filter::JsonFilter>,
        "json-headers" => time::<json_headers::JsonHeaders>,
        "kv-columns" => time::<kv_columns::KvColumns>,
        "log-timestamp" => time::<log_timestamp::LogTimestamp>,
        "lookup" => time::<lookup::Lookup>,
        "regex_extractor" => time::<regex_extractor::RegexExtractor>,
        "regex_filter" => time::<regex_filter::RegexFilter>,
        "remove_header" => time::<remove_header::RemoveHeader>,
        "search_replace" => time::<search_replace::SearchReplace>,
        "static" => time::<static_header::Static>,
        "tab-joiner" => time::<tab_joiner::TabJoiner>,
        "table-router" => time::<table_router::TableRouter>,
        "timestamp" => time::<timestamp::Timestamp>,
        "uuid" => time::<uuid_header::Uuid>,
        _ => return Err(format!("there is no standard plugin {plugin}").into()),
    };
    let settings = settings.as_chunks().0.iter();
    let settings: Vec<_> = settings.map(|[key, value]| (&**key, &**value)).collect();
    for (_, name) in settings.iter().filter(|(key, _)| *key == "file") {
        grant(name, std::fs::read(name)?);
    }
    let text = std::fs::read_to_string(file)?;
    let lines: Vec<&str> = text.lines().collect();
    let (own, passed) = time(&settings, &lines, Scanner::Sdk)?;
    let spent = own.min(time(&settings, &lines, Scanner::Agent)?.0);
    println!("{} {passed}", spent.as_nanos() as f64 / lines.len() as f64);
    Ok(())
}

fn time<P: Interceptor>(
    settings: &[(&str, &str)],
    lines: &[&str],
    scanner: Scanner,
) -> Result<(Duration, usize)> {
    let mut plugin = Harness::<P>::new(settings).map_err(|refusal| refusal.to_string())?;
    let (mut spent, mut passed) = (Duration::ZERO, 0);
    let index = Rc::new(Index::default());
    for lines in lines.chunks(BATCH_EVENTS) {
        let event = |line| OwnedEvent::new(&[("topic", "events")], line);
        let events: Vec<OwnedEvent> = lines.iter().map(event).collect();

        // Packed just now, it is as warm in the cache as a batch that a source has read.
        let batch = Rc::new(Packed::new(&events));
        let before = thread_time()?;
        match scanner {
            Scanner::Sdk => _ = black_box(plugin.run_packed(&batch)),
            Scanner::Agent => run_with_index(&mut plugin, &batch, Rc::clone(&index)),
        }
        spent += thread_time()? - before;

        // Afterwards, or the timed pass would find its branches already learnt.
        let is_passed = |outcome: &&Outcome| matches!(outcome, Outcome::Passed(_));
        passed += plugin.run_batch(&events).iter().filter(is_passed).count();
    }
    Ok((spent, passed))
}

#[expect(unsafe_code)]
fn run_with_index<P: Interceptor>(plugin: &mut Harness<P>, batch: &Rc<Packed>, index: Rc<Index>) {
    index.clear();
    let events = Rc::clone(batch);
    let select = Box::new(move |paths: &[String]| {
        let (paths, (bytes, ends), first) = (Paths::new(paths)?, events.bodies(), 0);
        let go_on = || Ok::<(), Infallible>(());
        let Ok(answer) = index.select(Bodies { first, bytes, ends }, &paths, go_on);
        Ok(answer)
    });
    // SAFETY: the index answers for these very events.
    black_box(unsafe { plugin.run_packed_with(batch, select) });
}

fn thread_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ThreadCPUTime).try_into()?)
}
