use std::time::UNIX_EPOCH;

use flumewasm_config::model::files::{SpoolOrder, WhenDone};
use flumewasm_event::avro::{put_bytes, put_long, put_map};
use flumewasm_event::testing::Recorder;

use super::*;
use crate::testing::{Running, once, until};

const NOTHING: [&str; 0] = [];
const TRACKER: &str = ".flumespool/.flumespool-main.meta";

struct Spool {
    dir: tempfile::TempDir,
    settings: SpooldirSource,
    agent: Arc<Recorder>,
}

impl Spool {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let settings = SpooldirSource {
            dir: dir.path().into(),
            ..SpooldirSource::default()
        };
        let agent = Recorder::new();
        Self {
            dir,
            settings,
            agent,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Adds a file that was last written so many seconds after the epoch.
    fn put(&self, name: &str, written: u64, content: impl AsRef<[u8]>) {
        let (partial, path) = (self.path(".partial"), self.path(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&partial, content).unwrap();
        let time = UNIX_EPOCH + Duration::from_secs(written);
        File::open(&partial).unwrap().set_modified(time).unwrap();
        fs::rename(partial, path).unwrap();
    }

    fn source(&self) -> Spooldir {
        Spooldir::new(&self.settings).unwrap()
    }

    fn once(&self) -> Vec<String> {
        once(self.source(), &self.agent).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.dir.path()).unwrap().flatten();
        let mut names = Vec::from_iter(entries.map(|it| it.file_name().display().to_string()));
        names.sort();
        names
    }

    /// Flume's note that it has read `name` as far as the last of `offsets`.
    fn flume_tracker(&self, name: &str, offsets: &[i64]) -> Vec<u8> {
        let (mut bytes, file) = (b"Obj\x01".to_vec(), self.path(name));
        put_map(&mut bytes, [("file", names::text(&file))].into_iter());
        bytes.extend([7; 16]);
        for &offset in offsets {
            let mut record = Vec::new();
            put_long(&mut record, offset);
            put_long(&mut bytes, 1);
            put_bytes(&mut bytes, &record);
            bytes.extend([7; 16]);
        }
        bytes
    }
}

#[test]
fn files_are_read_in_order_of_age_and_renamed() {
    for (order, expected) in [
        (SpoolOrder::Oldest, ["old", "end", "new"]),
        (SpoolOrder::Youngest, ["new", "old", "end"]),
    ] {
        let mut spool = Spool::new();
        spool.settings.order = order;
        spool.put("a", 2, "new\n");
        spool.put("b", 1, "old\r\nend");
        spool.put("empty", 1, "");
        assert_eq!(spool.once(), expected);
        assert_eq!(spool.once(), NOTHING);
        let done = ["a.COMPLETED", "b.COMPLETED", "empty.COMPLETED"];
        assert_eq!(spool.names(), done);
        assert!(spool.agent.record().positions.keys().eq([STARTED]));
    }
}

#[test]
fn finished_files_can_be_deleted_or_marked_instead() {
    for (when_done, left) in [
        (WhenDone::Delete, &[][..]),
        (WhenDone::Mark, &[".flumespool", "a"]),
    ] {
        let mut spool = Spool::new();
        spool.settings.when_done = when_done;
        spool.put("a", 1, "a\n");
        assert_eq!(spool.once(), ["a"]);
        assert_eq!(spool.once(), NOTHING);
        assert_eq!(spool.names(), left);
    }
}

#[test]
fn a_name_that_is_used_again_is_read_and_overwrites_nothing() {
    let spool = Spool::new();
    for line in ["first", "second"] {
        spool.put("a", 1, line);
        assert_eq!(spool.once(), [line]);
    }
    assert_eq!(spool.names(), ["a.1.COMPLETED", "a.COMPLETED"]);
}

#[test]
fn patterns_choose_files_and_headers_name_them() {
    let mut spool = Spool::new();
    spool.settings.recursive = true;
    spool.settings.include = Some(r".*\.log".into());
    spool.settings.ignore = Some("old.*".into());
    spool.settings.basename_header = Some("name".into());
    for name in ["x/y/a.log", "a.txt", "old.log", "old/b.log", ".c.log"] {
        spool.put(name, 1, name);
    }
    assert_eq!(spool.once(), ["x/y/a.log"]);
    let record = spool.agent.record();
    let event = record.batches.iter().flat_map(|b| b.iter()).next().unwrap();
    assert_eq!(event.header("name"), Some("a.log"));
}

#[test]
fn a_file_stays_until_its_events_are_taken() {
    let spool = Spool::new();
    let running = Running::new(spool.source(), &spool.agent);
    until(|| spool.agent.record().positions.contains_key(STARTED));
    spool.agent.record().full = true;
    spool.put("a", 1, "a\n");
    until(|| spool.agent.record().lag == 2);
    drop(running);
    assert_eq!(spool.names(), ["a"]);
    spool.agent.record().full = false;
    assert_eq!(spool.once(), ["a"]);
}

#[test]
fn a_file_that_cannot_be_retired_is_reported_and_not_read_again() {
    let spool = Spool::new();
    // No room is left in the name for the suffix.
    spool.put(&"a".repeat(250), 1, "a\n");
    spool.put("b", 2, "b\n");
    for _ in 0..2 {
        let error = once(spool.source(), &spool.agent).unwrap_err();
        assert!(error.to_string().contains("cannot rename"), "{error}");
        assert_eq!(spool.agent.bodies(), ["a", "b"]);
    }
}

#[test]
fn a_file_that_cannot_be_read_keeps_the_source_behind() {
    let spool = Spool::new();
    std::os::unix::fs::symlink("loop", spool.path("loop")).unwrap();
    spool.put("b", 2, "b\n");
    once(spool.source(), &spool.agent).unwrap_err();
    assert_eq!(spool.agent.bodies(), ["b"]);
    let record = spool.agent.record();
    assert_eq!((record.lag, record.caught_up), (1, None));
}

#[test]
fn a_compressed_file_is_left_in_place() {
    let spool = Spool::new();
    spool.put("a.gz", 1, b"\x1f\x8b\x08\n");
    spool.put("b", 2, "b\n");
    assert_eq!(spool.once(), ["b"]);
    assert_eq!(spool.names(), ["a.gz", "b.COMPLETED"]);
}

#[test]
fn reading_goes_on_from_what_is_whole_of_flumes_tracker() {
    for (cut, expected) in [(0, &["c"][..]), (3, &["b", "c"]), (999, &["a", "b", "c"])] {
        let spool = Spool::new();
        spool.put("a", 1, "a\nb\nc\n");
        let tracker = spool.flume_tracker("a", &[2, 4]);
        spool.put(TRACKER, 2, &tracker[..tracker.len().saturating_sub(cut)]);
        assert_eq!(spool.once(), expected);
    }
}

#[test]
fn flumes_tracker_does_not_apply_to_a_later_file_of_that_name() {
    let spool = Spool::new();
    spool.put(TRACKER, 1, spool.flume_tracker("a", &[2]));
    spool.put("a", 2, "a\nb\n");
    assert_eq!(spool.once(), ["a", "b"]);
}

#[test]
fn a_missing_directory_stops_the_start() {
    let mut spool = Spool::new();
    spool.settings.dir = spool.path("absent");
    let error = once(spool.source(), &spool.agent).unwrap_err();
    assert!(error.is::<Misconfigured>() && error.to_string().contains("absent"));
}
