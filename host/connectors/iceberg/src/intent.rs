//! What is recorded of one table's sealed files.

use std::collections::BTreeMap;

use flumewasm_event::Result;
use flumewasm_iceberg_catalog::TableName;
use flumewasm_iceberg_format::ManifestFile;
use flumewasm_iceberg_format::metadata::{Properties, TableMetadata};
use serde::{Deserialize, Serialize};

use crate::claim::FileSet;
use crate::counters::{Count, Standing};
use crate::layout::FilledFields;

#[derive(Serialize, Deserialize)]
#[serde(tag = "version")]
pub enum Intent {
    #[serde(rename = "iceberg/1")]
    First(SealedFiles),
}

/// It names no agent, channel or credentials, so any sink with the same catalog can publish it.
#[derive(Serialize, Deserialize)]
pub struct SealedFiles {
    pub table: TableName,
    pub uuid: String,
    /// The intent's number by each counter that records it.
    pub counters: BTreeMap<String, u64>,
    pub files: FileSet,
    /// It is durable, and lists the files with their partitions and metrics.
    pub manifest: ManifestFile,
    /// Of all the data files.
    pub bytes: i64,
    pub filled: FilledFields,
}

impl SealedFiles {
    /// What the table says of the files. One counter that is behind proves that they are not
    /// published, since a commit raises all of them. What the counters have forgotten, the
    /// snapshots may still tell.
    pub fn standing(&self, metadata: &TableMetadata) -> Result<Standing> {
        let mut standing = Standing::Forgotten;
        for (counter, &number) in &self.counters {
            let count = Count::read(metadata, counter)?;
            standing = standing.min(count.standing(number, &self.files.token));
        }
        Ok(match standing {
            Standing::Forgotten if self.files.has_snapshot(metadata) => Standing::Published,
            Standing::Forgotten if self.files.is_proved_uncommitted(metadata) => {
                Standing::Overtaken
            }
            known => known,
        })
    }

    /// The properties to commit with the files.
    pub fn raised_counters(&self, metadata: &TableMetadata) -> Result<Properties> {
        let raised = |(counter, &number): (&String, _)| {
            let count = Count::read(metadata, counter)?;
            Ok((counter.clone(), count.raised(number, &self.files.token)))
        };
        self.counters.iter().map(raised).collect()
    }
}
