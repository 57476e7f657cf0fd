//! Performs one intent, exactly once however many try.
//!
//! The counter is read from the same version of the table on which the snapshot is built, and the
//! catalog takes the snapshot only if `main` has not moved since. So of all the attempts that find
//! the counter behind, at most one succeeds.

use flumewasm_event::{Error, Outcome, Result, Scope, SinkContext};
use flumewasm_iceberg_catalog::{Catalog, Table};
use flumewasm_iceberg_format::metadata::TableMetadata;
use flumewasm_landing::in_parallel;

use crate::append::Append;
use crate::completeness::Reached;
use crate::counters::Standing;
use crate::intent::SealedFiles;
use crate::layout::check_appendable;
use crate::place::{Place, visit_files};

pub struct Publication<'a> {
    pub catalog: &'a dyn Catalog,
    pub context: &'a dyn SinkContext,
    pub sealed: &'a SealedFiles,
    pub reached: Option<Reached>,
}

/// What is known of the intent's files.
enum Files {
    Unchecked,
    Present,
    /// This one is gone. That may be because another agent published it, and it was compacted.
    Lacks(String),
}

impl Publication<'_> {
    /// `recent` may have the table as it was a moment ago, which saves reading it. It is left with
    /// the table that a commit has made, if any.
    pub fn perform(self, recent: &mut Option<Table>) -> Result<Outcome> {
        let (name, mut files) = (&self.sealed.table, Files::Unchecked);
        let mut append = Append::new(self.catalog, self.context, Some(self.sealed));
        // Only the table as it is now may refuse the files.
        recent.take_if(|table| self.obstacle(table, &files).is_some());
        loop {
            let table = match recent.take() {
                Some(table) => Some(table),
                None => self.catalog.load(name)?,
            };
            let Some(table) = table.filter(|it| it.metadata.table_uuid == self.sealed.uuid) else {
                let why = format!("table {name} has been dropped, renamed or replaced");
                return Ok(Outcome::Unknown(why));
            };
            let metadata = &*table.metadata;
            if let Some(outcome) = self.past_outcome(metadata)? {
                append.settle(&table);
                self.catalog.release_abandoned(name)?;
                return Ok(outcome);
            }
            check_appendable(metadata).map_err(|why| Error::permanent(Scope::Table, why))?;
            if let Some(why) = self.obstacle(&table, &files) {
                return Ok(self.give_up(&why));
            }
            if let Files::Unchecked = files {
                files = self.check_files(&table)?;
            }
            if let Files::Lacks(_) = files {
                continue;
            }
            let mut properties = self.sealed.raised_counters(metadata)?;
            properties.extend(self.reached.iter().flat_map(|it| it.changes(metadata)));
            *recent = append.attempt(&table, properties)?;
            if recent.is_some() {
                let count = self.sealed.manifest.added_files;
                self.context.count("files_published", count as u64);
                return Ok(Outcome::Published(name.to_string()));
            }
        }
    }

    /// What has become of the intent, unless it is still to be published.
    fn past_outcome(&self, metadata: &TableMetadata) -> Result<Option<Outcome>> {
        let name = &self.sealed.table;
        Ok(match self.sealed.standing(metadata)? {
            Standing::Due => None,
            Standing::Published => Some(Outcome::Published(name.to_string())),
            Standing::Overtaken => Some(self.give_up("a later commit has overtaken theirs")),
            Standing::Forgotten => Some(Outcome::Unknown(format!(
                "table {name} has had later commits under this sink's counter, and has expired the \
                 snapshots that would show this one; if two agents run on copies of one data \
                 directory, give each its own"
            ))),
        })
    }

    fn give_up(&self, why: &str) -> Outcome {
        let name = &self.sealed.table;
        let why = format!("table {name}: the rows of a commit are written again, as {why}");
        self.context.report(&Error::retryable(Scope::Table, why));
        Outcome::NotPublished
    }

    /// Why the files can never be added.
    fn obstacle(&self, table: &Table, files: &Files) -> Option<String> {
        if let Files::Lacks(url) = files {
            return Some(format!("something else has removed {url}"));
        }
        if table.metadata.spec(self.sealed.manifest.spec_id).is_none() {
            return Some("the partition spec of their files has been removed".into());
        }
        let field = self.sealed.filled.first_lacking(&table.metadata)?;
        Some(format!("the table has come to require `{field}`"))
    }

    /// Another engine may have taken the files for orphans while the intent waited.
    fn check_files(&self, table: &Table) -> Result<Files> {
        let (manifest, mut urls) = (&self.sealed.manifest, Vec::new());
        let place = Place::new(table, &manifest.path)?;
        match visit_files(table, manifest, |url| urls.push(url)) {
            Err(error) if error.scope() != Scope::Destination && !place.exists()? => {
                return Ok(Files::Lacks(place.url));
            }
            read => read?,
        }
        let look = |url: String| Ok((!Place::new(table, &url)?.exists()?).then_some(url));
        let found: Vec<Result<_>> = in_parallel(urls, place.at.storage.concurrency(), look);
        let missing = found.into_iter().find_map(Result::transpose).transpose()?;
        Ok(missing.map_or(Files::Present, Files::Lacks))
    }
}
