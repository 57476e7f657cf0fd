//! Tells the metastore about directories that another sink fills.

use flumewasm_config::model::hive::{Metastore, is_hive_name};
use flumewasm_config::model::storage::Kerberos;

use crate::metastore::{Client, Fault, TableName};
use crate::partition::PartitionName;

/// Why a directory is not a partition yet.
#[derive(Debug, thiserror::Error)]
pub enum RegisterError {
    /// The table is missing, is forbidden or does not suit the directory. Others may fare better.
    #[error("{0}")]
    Refused(String),
    /// The metastore is out of reach, or makes no sense.
    #[error(transparent)]
    Passing(anyhow::Error),
}

impl From<Fault> for RegisterError {
    fn from(fault: Fault) -> Self {
        match matches!(fault, Fault::Refused { .. }) {
            true => Self::Refused(fault.to_string()),
            false => Self::Passing(fault.into()),
        }
    }
}

/// Adds directories to tables as partitions. It connects on first use.
pub struct Registrar(Client);

impl Registrar {
    pub fn new(metastore: &Metastore, kerberos: Option<&Kerberos>, proxy: Option<&str>) -> Self {
        Self(Client::new(metastore, kerberos, proxy))
    }

    /// Checks that the metastore answers.
    pub fn probe(&mut self) -> anyhow::Result<()> {
        self.0.check_keytab()?;
        Ok(self.0.reach()?)
    }

    /// Makes the directory at the URI `location` a partition, unless it already is one. With no
    /// `values`, they are taken from the `column=value` names in the location.
    pub fn register(
        &mut self,
        database: &str,
        table: &str,
        values: &[String],
        location: &str,
    ) -> Result<(), RegisterError> {
        if let Some(bad) = [database, table].into_iter().find(|n| !is_hive_name(n)) {
            let why = format!("{bad:?} cannot be the name of a Hive database or table");
            return Err(RegisterError::Refused(why));
        }
        let name = TableName::new(database, table);
        let refused = |why: &str| RegisterError::Refused(format!("table {name}: {why}"));
        let table = (self.0.table(&name)?).ok_or_else(|| refused("it does not exist"))?;
        let columns = &table.partition_columns;
        if columns.is_empty() {
            return Err(refused("it has no partition columns"));
        }
        if table.is_transactional() {
            return Err(refused("it is transactional: fill it with a `hive` sink"));
        }
        let values: Vec<&str> = values.iter().map(String::as_str).collect();
        let partition = match values.is_empty() {
            true => PartitionName::from_location(columns, location),
            false => PartitionName::new(columns, &values),
        };
        let PartitionName { escaped, values } = partition.map_err(|why| refused(&why))?;

        let existing = match self.0.partition(&name, &values)? {
            Some(existing) => existing,
            None => match self.0.add_partition(&table, &values, location) {
                // Another agent may have come first.
                Err(fault @ Fault::Refused { .. }) => {
                    self.0.partition(&name, &values)?.ok_or(fault)?
                }
                added => return Ok(added?),
            },
        };
        let elsewhere = existing.descriptor.location;
        if !is_within(location, &elsewhere) {
            let why = format!("its partition {escaped} is at {elsewhere:?}, not {location:?}");
            return Err(refused(&why));
        }
        Ok(self.0.outdate_statistics(&name, &values)?)
    }

    pub fn disconnect(&mut self) {
        self.0.disconnect();
    }
}

/// Compares paths only, since one cluster goes by several names.
fn is_within(directory: &str, partition: &str) -> bool {
    fn path(uri: &str) -> &std::path::Path {
        let rest = uri.split_once(':').map_or(uri, |(_, rest)| rest);
        let after_host = |rest: &'_ str| rest.find('/').unwrap_or(rest.len());
        let path = (rest.strip_prefix("//")).map_or(rest, |rest| &rest[after_host(rest)..]);
        path.as_ref()
    }
    path(directory).starts_with(path(partition))
}

#[cfg(test)]
mod tests {
    use super::is_within;

    #[test]
    fn a_partition_is_recognised_under_any_name_of_its_file_system() {
        assert!(is_within("hdfs://ns1/t/d=1/", "hdfs://nn:8020/t/d=1"));
        assert!(is_within("file:///t/d=1/10", "file:/t/d=1"));
        assert!(!is_within("hdfs://ns1/t/d=10", "hdfs://ns1/t/d=1"));
    }
}
