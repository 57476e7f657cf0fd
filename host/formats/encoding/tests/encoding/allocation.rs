use std::alloc::{GlobalAlloc, Layout, System};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use flumewasm_encoding::{FileEncoder, TableWriter};
use flumewasm_rows::settings::{RowSource, Rows};
use flumewasm_rows::{Codec, Parser, Row, Schema, TimeZone};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
/// The bytes that have been allocated, less those that have been freed.
static IN_USE: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

/// Every test takes its turn, since the counts cover all threads: those that encode are shared.
pub fn take_turn() -> impl Sized {
    static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    TURN.lock()
}

/// The most memory that `work` has in use at once.
pub fn peak_memory(work: impl FnOnce()) -> usize {
    let before = IN_USE.load(Relaxed);
    PEAK.store(before, Relaxed);
    work();
    (PEAK.load(Relaxed) - before).cast_unsigned()
}

/// What `make` returns, and the memory that it holds.
pub fn with_memory<T>(make: impl FnOnce() -> T) -> (T, usize) {
    let before = IN_USE.load(Relaxed);
    (make(), (IN_USE.load(Relaxed) - before).cast_unsigned())
}

struct Counting;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size().cast_signed();
        ALLOCATIONS.fetch_add(1, Relaxed);
        PEAK.fetch_max(IN_USE.fetch_add(size, Relaxed) + size, Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size().cast_signed(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn flat_rows_cost_no_allocation_each() {
    const ROWS: usize = 5000;
    let _turn = take_turn();
    let columns = "i bigint, s string, d decimal(9,2), t timestamp, b binary, c char(4), f double";
    let schema = Schema::parse(columns).unwrap();
    let json =
        r#"{"I":1, "s":"a\"b", "d":1.5, "t":"2024-01-31", "b":"aGk=", "c":"x", "f":1, "z":0}"#;
    let fields = "1,a,1.5,2024-01-31,aGk=,x,1";
    let with = |from, pattern: &str| Rows {
        pattern: Some(pattern.into()),
        ..Rows::new(from)
    };
    let mapped = Rows {
        root: Some("data".into()),
        map: [("i".into(), "$.a[1]".into()), ("f".into(), "n".into())].into(),
        times: [("t".into(), "dd/MMM/yyyy:HH:mm:ss Z".into())].into(),
        zone: Some("Europe/Oslo".into()),
        ..Rows::new(RowSource::Json)
    };
    let change = r#"{"a":[0, 1], "data":{"T_":"31/Jan/2024:14:11:54 +0800", "n":1, "z":0}}"#;
    let with_rest = Rows {
        rest: Some("s".into()),
        ..mapped.clone()
    };
    let sources = [
        (mapped, change),
        (with_rest, change),
        (Rows::new(RowSource::Json), json),
        (Rows::new(RowSource::Delimited), fields),
        (
            Rows {
                header: true,
                ..Rows::new(RowSource::Csv)
            },
            r#"1,"a,""b",1.5,2024-01-31,aGk=,x,1"#,
        ),
        (with(RowSource::Delimited, ",+"), fields),
        (with(RowSource::Regex, "(.),(.),.*"), fields),
    ];
    for (rows, body) in sources {
        for format in crate::formats(Codec::Snappy) {
            let mut parser = Parser::new(&rows, &schema, &TimeZone::UTC).unwrap();
            let mut writer = TableWriter::new(&schema, &format, &crate::spill());
            let mut row = Row::default();
            let before = ALLOCATIONS.load(Relaxed);
            for _ in 0..ROWS {
                assert!(!parser.skips(body.as_bytes()));
                parser.parse(body.as_bytes(), &mut row).unwrap();
                format.check(&schema, &row).unwrap();
                writer.write(&row, &mut io::sink()).unwrap();
            }
            writer.finish(&mut io::sink()).unwrap();
            let count = ALLOCATIONS.load(Relaxed) - before;
            assert!(
                count < ROWS / 4,
                "{count} allocations from {:?} to {format:?}",
                rows.from
            );
        }
    }
}
