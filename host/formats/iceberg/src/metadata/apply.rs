//! Makes a table's next version, for a catalog that only points at metadata files.

use std::collections::HashSet;

use super::change::LAST_ADDED;
use super::{
    Change, FORMAT_VERSION, MAIN, MetadataLogEntry, Requirement, SnapshotLogEntry, SnapshotRef,
    TableMetadata, Update, id_at,
};

/// The default of `write.metadata.previous-versions-max`.
const PREVIOUS_VERSIONS: i64 = 100;

/// Why a change cannot be made.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// It was made for another version of the table.
    #[error("{0} has changed")]
    Stale(String),
    #[error("{0}")]
    Invalid(String),
}

use Rejection::{Invalid, Stale};

impl TableMetadata {
    /// The version after this one, which is stored at `file`.
    pub fn changed(&self, change: &Change, file: &str, now_ms: i64) -> Result<Self, Rejection> {
        if self.format_version != FORMAT_VERSION {
            let version = self.format_version;
            return Err(Invalid(format!("it has format version {version}")));
        }
        (change.requirements.iter()).try_for_each(|requirement| self.meets(requirement))?;

        let mut next = self.clone();
        next.last_updated_ms = self.last_updated_ms.max(now_ms);
        let mut expired = HashSet::new();
        for update in &change.updates {
            next.update(update, &mut expired)?;
        }
        next.expire(&expired)?;
        next.log_previous(MetadataLogEntry {
            timestamp_ms: self.last_updated_ms,
            metadata_file: file.into(),
        });
        next.check().map_err(Invalid)?;
        Ok(next)
    }

    fn meets(&self, requirement: &Requirement) -> Result<(), Rejection> {
        let (holds, what) = match requirement {
            Requirement::TableUuid { uuid } => (
                self.table_uuid.eq_ignore_ascii_case(uuid),
                "the table's UUID".into(),
            ),
            Requirement::RefSnapshotId { name, snapshot_id } => (
                self.refs.get(name).map(|it| it.snapshot_id) == *snapshot_id,
                format!("the snapshot of {name:?}"),
            ),
            Requirement::LastAssignedFieldId {
                last_assigned_field_id: id,
            } => (self.last_column_id == *id, "the last field id".into()),
            Requirement::CurrentSchemaId {
                current_schema_id: id,
            } => (self.current_schema_id == *id, "the schema".into()),
        };
        holds.then_some(()).ok_or(Stale(what))
    }

    /// Snapshots to remove are only noted in `expired`, so that thousands take one pass.
    fn update(&mut self, update: &Update, expired: &mut HashSet<i64>) -> Result<(), Rejection> {
        match update {
            Update::AddSchema {
                schema,
                last_column_id,
            } => {
                let id = id_at(schema, "schema-id");
                if id.is_none_or(|id| self.schema(id).is_some()) {
                    return Err(Stale("the list of schemas".into()));
                }
                self.schemas.push(schema.clone());
                self.last_column_id = self.last_column_id.max(*last_column_id);
            }
            Update::SetCurrentSchema { schema_id } => {
                let last = self.schemas.last().and_then(|it| id_at(it, "schema-id"));
                let last = last.filter(|_| *schema_id == LAST_ADDED);
                self.current_schema_id = last.unwrap_or(*schema_id);
            }
            Update::AddSnapshot { snapshot } => {
                let is_taken = self.snapshot(snapshot.snapshot_id).is_some();
                if is_taken || snapshot.sequence_number <= self.last_sequence_number {
                    return Err(Stale("the list of snapshots".into()));
                }
                self.last_sequence_number = snapshot.sequence_number;
                self.last_updated_ms = self.last_updated_ms.max(snapshot.timestamp_ms);
                self.snapshots.push(snapshot.clone());
            }
            Update::SetSnapshotRef {
                ref_name,
                reference,
            } => self.set_ref(ref_name, reference)?,
            Update::RemoveSnapshots { snapshot_ids } => expired.extend(snapshot_ids),
            Update::SetProperties { updates } => self.properties.extend(updates.clone()),
        }
        Ok(())
    }

    fn set_ref(&mut self, name: &str, reference: &SnapshotRef) -> Result<(), Rejection> {
        let snapshot_id = reference.snapshot_id;
        let snapshot = self.snapshot(snapshot_id);
        let snapshot = snapshot.ok_or(Invalid(format!("it has no snapshot {snapshot_id}")))?;
        if name == MAIN {
            let logged = self.snapshot_log.last().map_or(0, |it| it.timestamp_ms);
            self.snapshot_log.push(SnapshotLogEntry {
                timestamp_ms: snapshot.timestamp_ms.max(logged),
                snapshot_id,
            });
            self.current_snapshot_id = Some(snapshot_id);
        }
        self.refs.insert(name.into(), reference.clone());
        Ok(())
    }

    fn expire(&mut self, expired: &HashSet<i64>) -> Result<(), Rejection> {
        let mut refs = self.refs.iter();
        if let Some((name, _)) = refs.find(|(_, it)| expired.contains(&it.snapshot_id)) {
            return Err(Stale(format!("the snapshot of {name:?}")));
        }
        (self.snapshots).retain(|it| !expired.contains(&it.snapshot_id));
        // With a gap in the log, a query of a past time would be given the wrong snapshot.
        let mut log = self.snapshot_log.iter();
        if let Some(gap) = log.rposition(|it| expired.contains(&it.snapshot_id)) {
            self.snapshot_log.drain(..=gap);
        }
        for key in ["statistics", "partition-statistics"] {
            if let Some(files) = self.other.get_mut(key).and_then(|it| it.as_array_mut()) {
                files.retain(|file| {
                    let snapshot = file["snapshot-id"].as_i64();
                    snapshot.is_none_or(|id| !expired.contains(&id))
                });
            }
        }
        Ok(())
    }

    fn log_previous(&mut self, entry: MetadataLogEntry) {
        let limit = self.property_as("write.metadata.previous-versions-max");
        let limit = limit.unwrap_or(PREVIOUS_VERSIONS).max(1) as usize;
        self.metadata_log.push(entry);
        let excess = self.metadata_log.len().saturating_sub(limit);
        self.metadata_log.drain(..excess);
    }
}
