//! Makes one table's closed files ready for an intent.

use flumewasm_event::{Error, Result, Scope, SinkContext};
use flumewasm_iceberg_catalog::{Catalog, Table};
use flumewasm_iceberg_format::ManifestWriter;

use crate::claim::manifest_name;
use crate::counters::Count;
use crate::intent::SealedFiles;
use crate::layout::check_appendable;
use crate::staged::StagedFiles;

/// So many take about 7 MB in each metadata file.
const MANY_SNAPSHOTS: usize = 10_000;

pub struct Prepared {
    /// Its counters are yet to be filled in.
    pub sealed: SealedFiles,
    /// Where the sink's counter stands.
    pub published: u64,
}

/// Checks the files against the table as it is now, and writes their manifest. Returns that table too.
pub fn prepare(
    catalog: &dyn Catalog,
    staged: &StagedFiles,
    counter: &str,
) -> Result<(Prepared, Table)> {
    let (claim, target) = (&staged.claim, &staged.claim.target);
    let layout = &target.layout;
    let table = suited_table(catalog, staged).inspect_err(|_| staged.handle.mark_outdated())?;
    let published = Count::read(&table.metadata, counter)?.number;
    let place = target.metadata.join(&manifest_name(&claim.files.token));
    let (schema, partitioning) = (&layout.schema_json, &layout.partitioning);
    let mut writer = ManifestWriter::new(place.url.clone(), schema, partitioning);
    for file in &staged.files {
        writer.add(file);
    }
    let (manifest, bytes) = writer.finish();
    place.write(&bytes)?;
    claim.give_up(&staged.files)?;
    let sealed = SealedFiles {
        table: staged.handle.name.clone(),
        uuid: layout.uuid.clone(),
        counters: Default::default(),
        files: claim.files.clone(),
        manifest,
        bytes: staged.files.iter().map(|file| file.bytes).sum(),
        filled: layout.filled.clone(),
    };
    Ok((Prepared { sealed, published }, table))
}

fn suited_table(catalog: &dyn Catalog, staged: &StagedFiles) -> Result<Table> {
    let again = |why: &str| {
        let why = format!("{why}, so the uncommitted rows are written again");
        Error::retryable(Scope::Table, why)
    };
    let layout = &staged.claim.target.layout;
    let table = catalog.load(&staged.handle.name)?;
    let table = table.filter(|table| table.metadata.table_uuid == layout.uuid);
    let table = table.ok_or_else(|| again("it has been dropped or replaced"))?;
    let metadata = &*table.metadata;
    check_appendable(metadata).map_err(|why| Error::permanent(Scope::Table, why))?;
    let has_new_schema = *metadata.current_schema() != layout.schema_json;
    // The values that were left out may have a column by now.
    if has_new_schema && (staged.omits_values || layout.filled.first_lacking(metadata).is_some()) {
        return Err(again("its columns have changed"));
    }
    if has_new_schema || metadata.default_spec_id != layout.partitioning.spec_id {
        staged.handle.mark_outdated();
    }
    Ok(table)
}

/// Removes what dead writers have left in the table, and warns if its retention keeps too much. A
/// failure holds nothing up.
pub fn look_after(staged: &StagedFiles, table: &Table, context: &dyn SinkContext) {
    let (name, snapshots) = (&table.name, table.metadata.snapshots.len());
    if snapshots > MANY_SNAPSHOTS {
        tracing::warn!(
            "table {name} keeps {snapshots} snapshots, which slows every commit and query; lower its \
             `history.expire.max-snapshot-age-ms`, or raise `commit.interval`"
        );
    }
    match staged.claim.sweep_others(table) {
        Ok(0) => {}
        Ok(count) => tracing::info!("swept {count} unfinished commits from table {}", table.name),
        Err(error) => {
            context.report(&staged.explain(error.context("cannot remove unfinished files")));
        }
    }
}
