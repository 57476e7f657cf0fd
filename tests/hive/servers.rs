//! One HDFS cluster for the whole suite, and one release of Hive at a time.

use std::fs;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use flumewasm_harness::hdfs::{Cluster, Shape};
use flumewasm_harness::hive::{Hive, Options, Release};
use flumewasm_harness::root;

pub const TRANSACTIONAL: &str = "STORED AS orc TBLPROPERTIES ('transactional' = 'true')";

static HIVE: Mutex<Option<Hive>> = Mutex::new(None);

static HDFS: LazyLock<Cluster> = LazyLock::new(|| {
    // Nothing drops a static, so the servers' files go where the next run removes them.
    let checkout = crate::crc(&root().to_string_lossy());
    let temporary = std::env::temp_dir().join(format!("flumewasm-hive-{checkout:08x}"));
    fs::remove_dir_all(&temporary).ok();
    fs::create_dir(&temporary).unwrap();
    tempfile::env::override_temp_dir(&temporary).unwrap();
    Cluster::start(Shape::PLAIN)
});

/// The servers, for one test alone.
pub struct Servers(MutexGuard<'static, Option<Hive>>);

impl Servers {
    pub fn take(release: Release) -> Self {
        let mut hive = HIVE.lock().unwrap_or_else(PoisonError::into_inner);
        hive.take_if(|running| running.release != release);
        hive.get_or_insert_with(|| {
            let started = Hive::start(release, on_hdfs(&HDFS, release));
            started.sql("CREATE DATABASE ods");
            started
        });
        Self(hive)
    }

    /// Stops Hive, and keeps other tests waiting while the caller runs servers of its own.
    pub fn make_way() -> impl Sized {
        let mut hive = HIVE.lock().unwrap_or_else(PoisonError::into_inner);
        *hive = None;
        hive
    }

    pub fn hive(&self) -> &Hive {
        self.0.as_ref().unwrap()
    }

    pub fn hdfs(&self) -> &'static Cluster {
        &HDFS
    }

    /// A name that no other release uses, for a topic or a directory.
    pub fn unique(&self, name: &str) -> String {
        format!("{name}_{:?}", self.hive().release).to_lowercase()
    }

    /// The rows of the result, sorted.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> Vec<String> {
        let mut rows = self.hive().sql(statement);
        rows.sort();
        rows
    }

    /// Creates a transactional table `(n int)`, partitioned by `day`, with two buckets.
    pub fn create_numbers(&self, table: &str) {
        self.sql(&format!(
            "CREATE TABLE {table} (n int) PARTITIONED BY (day string)
             CLUSTERED BY (n) INTO 2 BUCKETS {TRANSACTIONAL}"
        ));
    }

    /// Column `n`, ascending.
    #[track_caller]
    pub fn numbers(&self, table: &str) -> Vec<u32> {
        let rows = self.sql(&format!("SELECT n FROM {table}"));
        let mut numbers: Vec<u32> = rows.iter().map(|row| row.parse().unwrap()).collect();
        numbers.sort();
        numbers
    }

    /// The files of a managed table, such as `orders` or `ods.db/orders`, hidden ones included.
    pub fn files(&self, table: &str) -> Vec<String> {
        let listed = HDFS.list(&format!("/{:?}/managed/{table}", self.hive().release));
        listed.into_iter().map(|listed| listed.file).collect()
    }

    /// The columns that `SHOW TRANSACTIONS` has for each that an agent holds open.
    pub fn open_transactions(&self) -> Vec<Vec<String>> {
        let listed = self.sql("SHOW TRANSACTIONS").into_iter();
        let open = listed.filter(|row| row.contains("/flumewasm-") && row.contains("OPEN"));
        open.map(|row| row.split('\t').map(|text| text.trim().into()).collect())
            .collect()
    }

    /// Requires that no transaction, lock or draft is left.
    #[track_caller]
    pub fn assert_tidy(&self, table: &str) {
        assert_eq!(self.open_transactions(), [[""; 0]; 0]);
        let mut left = self.sql("SHOW LOCKS");
        left.retain(|lock| lock.contains("/flumewasm-"));
        let files = self.files(table);
        assert!(!files.is_empty(), "{table} has no files");
        left.extend(files.into_iter().filter(|file| file.contains("/.")));
        assert_eq!(left, [""; 0]);
    }
}

/// Keeps tables in a directory of the cluster that is named after the release.
pub fn on_hdfs(cluster: &Cluster, release: Release) -> Options {
    let directory = |kind| format!("{}/{release:?}/{kind}", cluster.url);
    Options {
        hadoop_conf: Some(cluster.conf_dir()),
        site: vec![
            ("hive.metastore.warehouse.dir", directory("managed")),
            (
                "hive.metastore.warehouse.external.dir",
                directory("external"),
            ),
        ],
        jvm: Vec::new(),
    }
}
