//! The engine with the rename committer on local disk, and an encoder that headers steer.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flumewasm_encoding::{Release, Spill};
use flumewasm_event::testing::{Recorder, Sample, batch, taken};
use flumewasm_event::{
    ComponentContext, Destination, Error, Event, EventSet, Outcome, Progress, Result, Scope, Seal,
    Sink, SinkContext,
};
use flumewasm_fs::{Access, FileSystems, classify};
use flumewasm_landing::{Admission, Encoder, FileCommitter, FilePath, Landing, Limits, StagedFile};
use tempfile::TempDir;

/// Writes each body to the directory that its first letter names. The header `do` says what else
/// happens.
#[derive(Default)]
struct Steered {
    key: String,
    has_redefined: bool,
    files_begun: usize,
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    claimed_memory: usize,
    is_pinned: bool,
    extra_descriptors: usize,
}

impl Encoder for Steered {
    type Partition = FilePath;
    type Output = StagedFile;
    type Buffer = Buffer;

    fn preview(&mut self, _: Event<'_>, _: i64) -> Result<Option<Destination>> {
        Ok(None)
    }

    fn admit(&mut self, event: Event<'_>, time_ms: i64) -> Result<Admission> {
        self.key = char::from(event.body()[0]).into();
        self.has_redefined = event.header("do") == Some("redefine") && !self.has_redefined;
        Ok(match event.header("do") {
            _ if self.has_redefined => Admission::Redefined,
            Some("skip") => Admission::Skip,
            _ => Admission::Write { time_ms },
        })
    }

    fn table(&self) -> &str {
        &self.key
    }

    fn key(&mut self, _: Event<'_>, _: i64) -> &str {
        &self.key
    }

    fn partition(&mut self, _: Event<'_>, _: i64) -> Result<FilePath> {
        self.files_begun += 1;
        Ok(FilePath {
            directory: self.key.clone(),
            stem: self.files_begun.to_string(),
            is_named_by_event: false,
            is_tagged: false,
            suffix: String::new(),
            end_ms: None,
            partition: None,
        })
    }

    fn begin(&mut self, _: &StagedFile, _: &Spill) -> Buffer {
        Buffer::default()
    }

    fn append(&mut self, to: &mut Buffer, event: Event<'_>, _: &mut StagedFile) -> Result<usize> {
        match event.header("do") {
            Some("reject") => return Err(Error::permanent(Scope::Event, "unfit")),
            Some("defer") => return Err(Error::retryable(Scope::Partition, "over quota")),
            Some("fail") => return Err(Error::settings("no such table")),
            Some("open") => to.extra_descriptors += 1,
            Some("pin") => to.is_pinned = true,
            _ => {}
        }
        let mebibytes = event
            .header("mebibytes")
            .map_or(0, |it| it.parse().unwrap());
        to.claimed_memory += mebibytes << 20;
        to.bytes.extend(event.body());
        Ok(mebibytes << 20)
    }

    fn memory(buffer: &Buffer) -> usize {
        buffer.claimed_memory
    }

    fn descriptors(buffer: &Buffer) -> usize {
        1 + buffer.extra_descriptors
    }

    fn release(&mut self, buffer: &mut Buffer, _: &mut StagedFile) -> Result<Release> {
        if buffer.is_pinned {
            return Ok(Release::MustFinish);
        }
        buffer.claimed_memory = 0;
        buffer.bytes.push(b'|');
        Ok(Release::Freed)
    }

    fn finish(&mut self, buffer: Buffer, output: &mut StagedFile) -> Result<()> {
        output.write_all(&buffer.bytes).map_err(classify)
    }
}

struct Fixture {
    root: TempDir,
    agent: Arc<Recorder>,
    landing: Landing<Steered, FileCommitter>,
    progress: Progress,
}

impl Fixture {
    fn open() -> Self {
        let (root, agent) = (tempfile::tempdir().unwrap(), Recorder::new());
        let systems = Box::new(FileSystems::new(Access::default()));
        let url = format!("file://{}/", root.path().display());
        let limits = Limits {
            bytes: 0,
            events: 0,
            age: Duration::from_secs(3600),
            idle: None,
            open_files: 3,
            descriptors: 4,
            directories: 100,
            memory: 8 << 20,
        };
        let committer = FileCommitter::new(systems, url, true, None);
        let mut landing = Landing::new(Steered::default(), committer, limits, None);
        landing.open(&agent.sink_context()).unwrap();
        Self {
            root,
            agent,
            landing,
            progress: Progress::default(),
        }
    }

    fn write(&mut self, events: &[Sample<'_>]) -> Result<()> {
        (self.landing).write(&taken(0, batch(events)), &mut self.progress)
    }

    fn sealed(&self) -> Vec<Vec<u64>> {
        let sealed = self.progress.sealed.iter();
        sealed.map(|it| Vec::from_iter(&it.events)).collect()
    }

    /// Publishes everything and stops. Returns what every file holds, hidden ones included.
    fn stop(&mut self) -> Vec<String> {
        self.landing.seal(Seal::All, &mut self.progress).unwrap();
        for sealed in &self.progress.sealed {
            self.landing.publish(&sealed.intent).unwrap();
        }
        self.abandon()
    }

    fn abandon(&mut self) -> Vec<String> {
        self.landing.abandon();
        assert!(self.agent.record().notes.is_empty());
        let entries = |path| fs::read_dir(path).unwrap().map(|it| it.unwrap().path());
        let files = entries(self.root.path().to_owned()).flat_map(entries);
        let mut contents = Vec::from_iter(files.map(|it| fs::read_to_string(it).unwrap()));
        contents.sort();
        contents
    }
}

#[test]
fn an_error_of_an_event_spares_its_file_and_no_file_is_empty() {
    let (mut sink, reject) = (Fixture::open(), &[("do", "reject")]);
    let skip = &[("do", "skip")];
    let events: [Sample<'_>; 4] = [(&[], "a0"), (reject, "a1"), (reject, "b2"), (skip, "c3")];
    sink.write(&events).unwrap();
    assert_eq!(sink.stop(), ["a0"]);
    assert_eq!(sink.sealed(), [[0]]);
    let rejected = [1, 2].map(|number| (number, "unfit".into()));
    assert_eq!(sink.progress.rejected, rejected);
    assert_eq!(Vec::from_iter(&sink.progress.delivered), [3]);
}

#[test]
fn an_error_of_a_partition_defers_all_its_events_of_the_batch_and_no_others() {
    let (mut sink, defer) = (Fixture::open(), &[("do", "defer")]);
    let events: [Sample<'_>; 4] = [(&[], "a0"), (defer, "a1"), (&[], "b2"), (&[], "a3")];
    sink.write(&events).unwrap();
    let [(events, error)] = &sink.progress.deferred[..] else {
        panic!("{:?}", sink.progress);
    };
    assert_eq!(Vec::from_iter(events), [0, 1, 3]);
    assert!(error.is_retryable());
    assert_eq!(sink.landing.encoder.files_begun, 2);
    assert_eq!(sink.stop(), ["b2"]);
}

#[test]
fn each_error_names_all_the_tables_whose_events_still_wait() {
    let (mut sink, defer) = (Fixture::open(), &[("do", "defer")]);
    let mut errors = |events: &[Sample<'_>]| {
        sink.write(events).unwrap();
        Vec::from_iter(sink.progress.deferred.drain(..).map(|it| it.1.to_string()))
    };
    let all = "events wait for 3 tables (a, b, c): over quota";
    assert_eq!(
        errors(&[(defer, "a"), (defer, "b"), (defer, "c")]),
        [all; 3]
    );
    // The first two events are offered again.
    let rest = "events wait for 2 tables (b, c): over quota";
    assert_eq!(errors(&[(&[], "a"), (defer, "b")]), [rest]);
}

#[test]
fn a_wider_error_fails_the_sink_which_then_leaves_no_temporary() {
    let mut sink = Fixture::open();
    sink.write(&[(&[], "a"), (&[], "b")]).unwrap();
    let error = sink.write(&[(&[("do", "fail")], "a")]).unwrap_err();
    assert_eq!(error.scope(), Scope::Settings);
    assert_eq!(sink.abandon(), [""; 0]);
}

#[test]
fn a_new_definition_seals_what_was_written_for_the_old_and_no_other_tables_files() {
    let (mut sink, redefine) = (Fixture::open(), &[("do", "redefine")]);
    sink.write(&[(&[], "a0"), (&[], "b1")]).unwrap();
    let events: [Sample<'_>; 3] = [(redefine, "a2"), (&[], "a3"), (&[], "b4")];
    sink.write(&events).unwrap();
    assert_eq!(sink.stop(), ["a0", "a2a3", "b1b4"]);
}

#[test]
fn the_file_written_least_recently_makes_room_for_a_file_or_a_descriptor() {
    let (mut sink, open) = (Fixture::open(), &[("do", "open")]);
    let bodies = ["a", "b", "c", "a", "d"].map(|body| (&[][..], body));
    sink.write(&bodies).unwrap();
    assert_eq!(sink.sealed(), [[1]]);
    sink.write(&[(open, "d")]).unwrap();
    assert_eq!(sink.sealed(), [[1]]);
    sink.write(&[(open, "d")]).unwrap();
    assert_eq!(sink.sealed(), [[1], [2]]);
    assert_eq!(sink.agent.record().counters["files_evicted"], 2);
}

#[test]
fn over_the_budget_the_largest_buffer_is_released_or_else_its_file_is_sealed() {
    let (mut sink, small) = (Fixture::open(), &[("mebibytes", "2")]);
    let (large, pinned) = (&[("mebibytes", "7")], &[("mebibytes", "7"), ("do", "pin")]);
    let events: [Sample<'_>; 3] = [(small, "a"), (large, "b"), (pinned, "c")];
    sink.write(&events).unwrap();
    assert_eq!(sink.sealed(), [[2]]);
    assert_eq!(sink.stop(), ["a", "b|", "c"]);
}

#[test]
fn intents_with_large_sets_of_events_are_reported_in_turns_and_name_each_event_once() {
    // Numbers this far apart make large sets of few events.
    const BATCHES: u64 = 25_000;
    let (mut sink, events) = (Fixture::open(), ["a", "b", "c"].map(|it| (&[][..], it)));
    let mut batch = taken(0, batch(&events));
    for number in 0..BATCHES {
        batch.first = number << 32;
        sink.landing.write(&batch, &mut sink.progress).unwrap();
    }
    let mut firsts = Vec::new();
    for which in [Seal::All, Seal::Due, Seal::All] {
        // The second call finds that the runner has not recorded the first one's progress.
        for _ in 0..2 {
            sink.landing.seal(which, &mut sink.progress).unwrap();
        }
        let [sealed] = &std::mem::take(&mut sink.progress).sealed[..] else {
            panic!("each turn has one intent");
        };
        let first = sealed.events.min().unwrap();
        assert!((sealed.events.iter()).eq((0..BATCHES).map(|it| (it << 32) + first)));
        firsts.push(first);
        assert!(firsts.len() == 3 || sink.landing.next_due().unwrap() <= Instant::now());
        sink.landing.publish(&sealed.intent).unwrap();
    }
    assert_eq!(firsts, [2, 1, 0]);
    let files = ["a", "b", "c"].map(|body| body.repeat(BATCHES as usize));
    assert_eq!(sink.abandon(), files);
}

#[test]
fn intents_are_committed_together_up_to_one_of_another_committer() {
    let mut sink = Fixture::open();
    sink.write(&[(&[], "a"), (&[], "b"), (&[], "c")]).unwrap();
    sink.landing.seal(Seal::All, &mut sink.progress).unwrap();
    let mut intents = Vec::from_iter(sink.progress.sealed.iter().map(|it| &it.intent[..]));
    intents.insert(2, br#"{"hive-1":{}}"#);
    let mut published = |intents| {
        let outcomes = sink.landing.publish_all(intents).into_iter();
        Vec::from_iter(outcomes.map(|it| matches!(it, Ok(Outcome::Published(_)))))
    };
    assert_eq!(published(&intents), [true, true]);
    assert_eq!(published(&intents[2..]), [false]);
    assert_eq!(published(&intents[3..]), [true]);
    assert_eq!(sink.abandon(), ["a", "b", "c"]);
}

#[test]
fn notes_of_single_temporaries_lead_to_their_removal_also_after_another_restart() {
    let mut sink = Fixture::open();
    let partition = sink.root.path().join("day=1");
    fs::create_dir_all(partition.join(".delta")).unwrap();
    for name in [".delta/bucket_00000", ".file", ".someone-elses"] {
        fs::write(partition.join(name), name).unwrap();
    }
    let key = |name| format!("draft file://{}/{name}", partition.display());
    let notes = [".delta", ".file"].map(|name| (key(name), b"1".to_vec()));
    sink.agent.record().notes = notes.into();

    // A run with an unresolved intent does not sweep, and must keep them in mind.
    sink.landing.open(&sink.agent.sink_context()).unwrap();
    sink.landing.abandon();
    assert_eq!(fs::read_dir(&partition).unwrap().count(), 3);
    sink.landing.open(&sink.agent.sink_context()).unwrap();
    sink.landing.sweep().unwrap();
    assert_eq!(sink.abandon(), [".someone-elses"]);
}

/// An agent whose sink `old` has departed, and left the notes of the second recorder.
struct WithDeparted(Arc<Recorder>, Arc<Recorder>);

impl ComponentContext for WithDeparted {
    fn agent_id(&self) -> &str {
        self.0.agent_id()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn count(&self, _: &'static str, _: u64) {}

    fn report(&self, error: &Error) {
        panic!("{error}");
    }
}

impl SinkContext for WithDeparted {
    fn notes(&self) -> BTreeMap<String, Vec<u8>> {
        self.0.notes()
    }

    fn note(&self, changes: Vec<(String, Option<Vec<u8>>)>) -> Result<()> {
        self.0.note(changes)
    }

    fn orphaned_notes(&self) -> BTreeMap<String, BTreeMap<String, Vec<u8>>> {
        [("old".into(), self.1.notes())].into()
    }

    fn remove_orphaned_notes(&self, _: &str, keys: Vec<String>) -> Result<()> {
        self.1
            .note(keys.into_iter().map(|key| (key, None)).collect())
    }

    fn spill_directory(&self) -> PathBuf {
        self.0.spill_directory()
    }

    fn caught_up(&self, _: Instant) -> Option<u64> {
        None
    }

    fn oldest_unpublished(&self, _: &EventSet) -> Option<u64> {
        None
    }

    fn oldest_untaken(&self, _: &EventSet) -> Option<u64> {
        None
    }
}

#[test]
fn a_departed_sinks_temporaries_are_removed_elsewhere_too_and_its_notes_once_nothing_is_owed() {
    let (mut sink, old) = (Fixture::open(), Recorder::new());
    let elsewhere = tempfile::tempdir().unwrap();
    let temporary = elsewhere.path().join(".delta");
    fs::write(&temporary, "").unwrap();
    let owed = format!("directory file://{}/owed", elsewhere.path().display());
    old.record().notes.extend([
        (format!("draft file://{}", temporary.display()), Vec::new()),
        (owed.clone(), br#"{"version":1,"end_ms":1}"#.into()),
        ("table".into(), b"db.t".into()),
    ]);
    let context: Arc<dyn SinkContext> = Arc::new(WithDeparted(sink.agent.clone(), old.clone()));
    sink.landing.open(&context).unwrap();

    sink.landing.sweep().unwrap();
    assert!(!temporary.exists());
    assert_eq!(Vec::from_iter(old.notes().keys()), [&owed, "table"]);

    old.record().notes.remove(&owed);
    sink.landing.sweep().unwrap();
    assert!(old.notes().is_empty());
}
