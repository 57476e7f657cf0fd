//! Seals and publishes the files of many tables at once.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use flumewasm_event::{Error, ErrorContext, Outcome, Result, Scope, SinkContext};
use flumewasm_fs::{FileSystems, Location, Resolve, classify};
use flumewasm_iceberg_catalog::{Catalog, Table, TableName};
use flumewasm_landing::{
    Committer, Directories, Round, Temporary, in_parallel, in_parallel_until_sink_fails,
};

use crate::claim::Claim;
use crate::completeness::Completeness;
use crate::counters::own_counter;
use crate::intent::Intent;
use crate::ledger::Ledger;
use crate::place::failed;
use crate::publication::Publication;
use crate::sealing::{self, Prepared};
use crate::settings::IcebergSink;
use crate::staged::{RoutedPartition, StagedFiles};

/// How many tables are sealed or published at once.
const WIDTH: usize = 16;

/// A table that was read to seal files, or that a commit gave, serves for a commit that follows this
/// soon.
const RECENT: Duration = Duration::from_secs(2);

/// A table that is being written is swept this often, and after files of its were given up.
const SWEEP_INTERVAL: Duration = Duration::from_secs(900);

pub struct SnapshotCommitter {
    settings: Arc<IcebergSink>,
    catalog: Arc<dyn Catalog>,
    /// For places that belong to no table.
    systems: FileSystems,
    /// The claim under which each table's next file is written.
    claims: HashMap<TableName, Weak<Claim>>,
    swept: HashMap<TableName, Instant>,
    /// By UUID.
    recent: HashMap<String, (Instant, Table)>,
    ledger: Ledger,
    completeness: Option<Completeness>,
}

impl SnapshotCommitter {
    pub fn new(settings: Arc<IcebergSink>, catalog: Arc<dyn Catalog>) -> Self {
        Self {
            systems: FileSystems::new(settings.access()),
            completeness: Completeness::new(&settings),
            settings,
            catalog,
            claims: HashMap::new(),
            swept: HashMap::new(),
            recent: HashMap::new(),
            ledger: Ledger::default(),
        }
    }

    fn remember(&mut self, table: Table) {
        let uuid = table.metadata.table_uuid.clone();
        (self.recent).retain(|known, (at, _)| *known != uuid && at.elapsed() < RECENT);
        if self.recent.len() < WIDTH {
            self.recent.insert(uuid, (Instant::now(), table));
        }
    }

    /// Numbers an intent. The ledger must be saved before it is used.
    fn number(&mut self, prepared: Prepared, counter: &str, context: &dyn SinkContext) -> Intent {
        let mut sealed = prepared.sealed;
        let number = (self.ledger).next_number(&sealed.table, &sealed.uuid, prepared.published);
        sealed.counters.insert(counter.into(), number);
        context.count("bytes_written", sealed.bytes as u64);
        Intent::First(sealed)
    }
}

/// What does not suit one table must not fail the others.
fn of_table(error: Error) -> Error {
    match error.scope() {
        Scope::Destination | Scope::Table => error,
        _ => Error::retryable(Scope::Table, error.into_cause()),
    }
}

impl Committer for SnapshotCommitter {
    type Partition = RoutedPartition;
    type Staged = StagedFiles;
    type Intent = Intent;

    const COMMITS_AT_ONCE: usize = WIDTH;
    const GATHERS: bool = true;

    fn check_locally(&mut self) -> Result<()> {
        self.systems.check_locally().map_err(classify)
    }

    /// The encoder has tried the catalog, and a table that exists. One that is yet to be made will lie
    /// in its namespace, where only the settings' own keys can be tried.
    fn probe(&mut self) -> Result<()> {
        let is_vended = self.settings.catalog.vended_credentials == Some(true);
        if self.settings.create.is_none() || is_vended || !self.settings.has_s3_keys() {
            return Ok(());
        }
        match self.home() {
            Ok(home) => home.storage.check_writable(&home.path).map_err(failed),
            Err(error) if error.scope() == Scope::Destination => Err(error),
            // The namespace is yet to be made or chosen, or does not say where it is.
            Err(_) => Ok(()),
        }
    }

    fn open(&mut self, context: &Arc<dyn SinkContext>) -> Result<()> {
        *self = Self::new(self.settings.clone(), self.catalog.clone());
        self.ledger = Ledger::load(&**context);
        Ok(())
    }

    fn resolve(&mut self, url: &str) -> Result<Location> {
        Ok(self.systems.resolve(url)?)
    }

    fn home(&mut self) -> Result<Location> {
        let namespace = self.settings.only_namespace();
        let namespace = namespace.ok_or_else(|| Error::settings("escapes choose its namespace"))?;
        let Some(url) = self.catalog.namespace_location(&namespace)? else {
            let name = namespace.join(".");
            let why =
                format!("the namespace {name} is missing or has no location; create it with one");
            return Err(Error::settings(why));
        };
        let home = self.resolve(&url)?;
        let is_vended = self.settings.catalog.vended_credentials == Some(true);
        if home.bucket().is_some() && is_vended && !self.settings.has_s3_keys() {
            let why =
                "the catalog lends keys only to tables, and `s3` gives none for the namespace";
            return Err(Error::settings(why));
        }
        Ok(home)
    }

    fn adopts(&mut self, _url: &str) -> bool {
        false
    }

    fn sweep(&mut self, directories: &mut Directories) -> Result<()> {
        let context = directories.context();
        (self.ledger).inherit(context.name(), context.orphaned_notes());
        self.ledger.resolve_all();
        self.ledger.save(context)
    }

    fn begin(&mut self, to: RoutedPartition, directories: &mut Directories) -> Result<StagedFiles> {
        let table = &to.handle.name;
        let claim = (self.claims.get(table).and_then(Weak::upgrade)).unwrap_or_else(|| {
            let context = directories.context();
            let sink = crc32fast::hash(format!("{}/{table}", context.name()).as_bytes());
            let owner = format!("{}-{sink:08x}", context.agent_id());
            let interval = self.settings.commit.interval.0;
            let claim = Arc::new(Claim::new(to.target.clone(), owner, interval));
            self.claims.insert(table.clone(), Arc::downgrade(&claim));
            claim
        });
        Ok(StagedFiles::new(to, claim))
    }

    fn must_finish(file: &StagedFiles) -> bool {
        file.must_finish()
    }

    fn close_files(&mut self, files: &mut [StagedFiles]) -> Vec<Result<()>> {
        in_parallel_until_sink_fails(files.iter_mut().collect(), WIDTH, StagedFiles::close)
    }

    fn merge(table: &mut StagedFiles, file: StagedFiles) {
        table.merge(file);
    }

    fn seal(
        &mut self,
        tables: &mut [StagedFiles],
        context: &dyn SinkContext,
    ) -> Vec<Result<Intent>> {
        self.swept.retain(|_, at| at.elapsed() < SWEEP_INTERVAL);
        let (counter, count) = (own_counter(context), tables.len());
        let (catalog, swept) = (&*self.catalog, &self.swept);
        let prepare = |(index, staged): (usize, &mut StagedFiles)| {
            let prepared = sealing::prepare(catalog, staged, &counter);
            let (prepared, table) = prepared.map_err(|error| staged.explain(of_table(error)))?;
            if !swept.contains_key(&staged.handle.name) {
                sealing::look_after(staged, &table, context);
            }
            // A table's metadata may be large, so only the last few are kept for their commits.
            Ok((prepared, (index + WIDTH >= count).then_some(table)))
        };
        let numbered = tables.iter_mut().enumerate().collect();
        let prepared = in_parallel_until_sink_fails(numbered, WIDTH, prepare);
        let mut intents = Vec::new();
        for (staged, prepared) in tables.iter().zip(prepared) {
            let name = &staged.handle.name;
            self.claims.remove(name);
            self.swept.entry(name.clone()).or_insert_with(Instant::now);
            intents.push(prepared.map(|(prepared, table)| {
                if let Some(table) = table {
                    self.remember(table);
                }
                self.number(prepared, &counter, context)
            }));
        }
        match self.ledger.save(context) {
            Ok(()) => intents,
            Err(error) => vec![Err(error)],
        }
    }

    /// The file is removed when its table is next sealed.
    fn abort(&mut self, file: StagedFiles) -> Option<Temporary> {
        if file.is_created {
            file.claim.note_stray();
            self.swept.remove(&file.handle.name);
        }
        if Arc::strong_count(&file.claim) == 1 {
            self.claims.remove(&file.handle.name);
        }
        None
    }

    fn commit(
        &mut self,
        intents: &[Intent],
        directories: &mut Directories,
    ) -> Vec<Result<Outcome>> {
        let (catalog, context) = (&*self.catalog, directories.context());
        let publications = intents.iter().map(|Intent::First(sealed)| {
            let recent = self.recent.remove(&sealed.uuid);
            let recent = recent.filter(|(at, _)| at.elapsed() < RECENT);
            let completeness = self.completeness.as_mut();
            let publication = Publication {
                catalog,
                context,
                sealed,
                reached: completeness.and_then(|it| it.for_commit(directories, &sealed.table)),
            };
            (publication, recent.map(|(_, table)| table))
        });
        let perform = |(publication, mut recent): (Publication<'_>, _)| {
            let name = &publication.sealed.table;
            let outcome = publication.perform(&mut recent).map_err(of_table);
            let outcome = outcome.with_context(|| format!("cannot commit to table {name}"));
            (outcome, recent)
        };
        let results = in_parallel(publications.collect(), WIDTH, perform);
        let mut outcomes = Vec::new();
        for (Intent::First(sealed), (outcome, table)) in intents.iter().zip(results) {
            if let Ok(Outcome::Published(_)) = outcome {
                for &number in sealed.counters.values() {
                    self.ledger.resolve(&sealed.uuid, number);
                }
            }
            if let Some(table) = table {
                self.remember(table);
            }
            outcomes.push(outcome);
        }
        outcomes
    }

    fn discard(&mut self, Intent::First(sealed): &Intent) -> Result<()> {
        let table = self.catalog.load(&sealed.table)?;
        let table = table.filter(|table| table.metadata.table_uuid == sealed.uuid);
        table.map_or(Ok(()), |table| sealed.files.discard(&table))
    }

    fn ordering_key(Intent::First(sealed): &Intent) -> Option<&str> {
        Some(&sealed.uuid)
    }

    fn upkeep(&mut self, directories: &mut Directories, round: Round) {
        let Some(completeness) = &mut self.completeness else {
            return;
        };
        let limit = match round {
            Round::Brief => WIDTH,
            Round::Last => usize::MAX,
        };
        let due = completeness.due(directories, &self.ledger, round, limit);
        let (catalog, context) = (&*self.catalog, directories.context());
        let results =
            in_parallel_until_sink_fails(due.iter().collect(), WIDTH, |(table, reached, step)| {
                reached.publish(catalog, context, table, *step)
            });
        for ((table, ..), result) in due.iter().zip(results) {
            self.recent.retain(|_, (_, it)| it.name != *table);
            completeness.record(table, &result);
            if let Err(error) = result {
                let what = format!("cannot publish the completeness of table {table}");
                context.report(&error.context(what));
            }
        }
    }
}
