//! What one commit does to a table, in the words of the REST protocol.

use serde::Serialize;
use serde_json::Value as Json;

use super::{MAIN, Properties, Snapshot, SnapshotRef, TableMetadata, id_at, numbered};

/// In [`Update::SetCurrentSchema`], the schema that the same change has added.
pub(super) const LAST_ADDED: i32 = -1;

/// Updates that are made together, and only if every requirement holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub requirements: Vec<Requirement>,
    pub updates: Vec<Update>,
}

/// What must not have changed since the table was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all_fields = "kebab-case")]
pub enum Requirement {
    #[serde(rename = "assert-table-uuid")]
    TableUuid { uuid: String },
    /// With no snapshot, the branch or tag must not exist.
    #[serde(rename = "assert-ref-snapshot-id")]
    RefSnapshotId {
        #[serde(rename = "ref")]
        name: String,
        snapshot_id: Option<i64>,
    },
    #[serde(rename = "assert-last-assigned-field-id")]
    LastAssignedFieldId { last_assigned_field_id: i32 },
    #[serde(rename = "assert-current-schema-id")]
    CurrentSchemaId { current_schema_id: i32 },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(
    tag = "action",
    rename_all = "kebab-case",
    rename_all_fields = "kebab-case"
)]
pub enum Update {
    AddSchema {
        schema: Json,
        last_column_id: i32,
    },
    SetCurrentSchema {
        schema_id: i32,
    },
    AddSnapshot {
        snapshot: Snapshot,
    },
    SetSnapshotRef {
        ref_name: String,
        #[serde(flatten)]
        reference: SnapshotRef,
    },
    RemoveSnapshots {
        snapshot_ids: Vec<i64>,
    },
    SetProperties {
        updates: Properties,
    },
}

impl Change {
    /// A change of this table, and of none that takes its name later.
    pub fn to(base: &TableMetadata) -> Self {
        let uuid = base.table_uuid.clone();
        Self {
            requirements: vec![Requirement::TableUuid { uuid }],
            updates: Vec::new(),
        }
    }

    fn requiring(mut self, requirement: Requirement) -> Self {
        if !self.requirements.contains(&requirement) {
            self.requirements.push(requirement);
        }
        self
    }

    fn requiring_ref(self, base: &TableMetadata, name: &str) -> Self {
        self.requiring(Requirement::RefSnapshotId {
            name: name.into(),
            snapshot_id: base.refs.get(name).map(|it| it.snapshot_id),
        })
    }

    fn with(mut self, update: Update) -> Self {
        self.updates.push(update);
        self
    }

    /// Makes `snapshot` the current one, unless another has become that meanwhile.
    #[must_use]
    pub fn append(self, base: &TableMetadata, mut snapshot: Snapshot) -> Self {
        // Java cannot read a table whose log runs backwards, as a slow clock would make it.
        if let Some(last) = base.snapshot_log.last() {
            snapshot.timestamp_ms = snapshot.timestamp_ms.max(last.timestamp_ms);
        }
        let snapshot_id = snapshot.snapshot_id;
        let reference = match base.refs.get(MAIN) {
            Some(main) => SnapshotRef {
                snapshot_id,
                ..main.clone()
            },
            None => SnapshotRef::branch(snapshot_id),
        };
        let ref_name = MAIN.into();
        self.requiring_ref(base, MAIN)
            .with(Update::AddSnapshot { snapshot })
            .with(Update::SetSnapshotRef {
                ref_name,
                reference,
            })
    }

    /// Makes `schema` the current one, unless someone has changed the schema meanwhile.
    #[must_use]
    pub fn set_schema(self, base: &TableMetadata, schema: Json, last_column_id: i32) -> Self {
        let ids = base.schemas.iter().filter_map(|it| id_at(it, "schema-id"));
        let id = ids.max().map_or(0, |highest| highest.saturating_add(1));
        self.requiring(Requirement::LastAssignedFieldId {
            last_assigned_field_id: base.last_column_id,
        })
        .requiring(Requirement::CurrentSchemaId {
            current_schema_id: base.current_schema_id,
        })
        .with(Update::AddSchema {
            schema: numbered(&schema, "schema-id", id),
            last_column_id,
        })
        .with(Update::SetCurrentSchema {
            schema_id: LAST_ADDED,
        })
    }

    #[must_use]
    pub fn set_properties(self, properties: impl IntoIterator<Item = (String, String)>) -> Self {
        let updates = Properties::from_iter(properties);
        if updates.is_empty() {
            return self;
        }
        self.with(Update::SetProperties { updates })
    }

    /// Expires snapshots, unless a branch or a tag has moved meanwhile.
    #[must_use]
    pub fn remove_snapshots(
        mut self,
        base: &TableMetadata,
        ids: impl IntoIterator<Item = i64>,
    ) -> Self {
        // Older servers take only one id in each update.
        let removal = |id| Update::RemoveSnapshots {
            snapshot_ids: vec![id],
        };
        let before = self.updates.len();
        self.updates.extend(ids.into_iter().map(removal));
        if self.updates.len() == before {
            return self;
        }
        (base.refs.keys()).fold(self, |change, name| change.requiring_ref(base, name))
    }

    /// Whether `metadata` has a snapshot that this change adds, which proves that it was made.
    pub fn shows_in(&self, metadata: &TableMetadata) -> bool {
        self.updates.iter().any(|update| match update {
            Update::AddSnapshot { snapshot } => metadata.snapshot(snapshot.snapshot_id).is_some(),
            _ => false,
        })
    }
}
