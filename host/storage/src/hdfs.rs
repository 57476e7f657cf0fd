//! HDFS and ViewFS, through hdfs-native.
//!
//! The NameNode journals each change before it answers, so directories need no sync. DataNodes
//! sync each block as it ends. Removing a file also ends its lease, so none is ever recovered.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use hdfs_native::file::FileWriter;
use hdfs_native::{ClientBuilder, WriteOptions};
use parking_lot::Mutex;

use crate::conf::{HadoopConf, has_port};
use crate::session::{Peers, Session};
use crate::{Access, NewFile, Status, Storage, lineage, or_absent};

/// A writer keeps its last piece in memory until the next write, so pieces are about a packet.
const PIECE_BYTES: usize = 64 << 10;

pub(crate) struct Hdfs {
    root: String,
    conf: HadoopConf,
    access: Access,
    /// The clusters behind the root: one, unless it is a ViewFS.
    authorities: Vec<String>,
    /// The only paths there are, for a ViewFS with no fallback.
    mounts: Option<Vec<String>>,
    /// The session in use, and how many there have been.
    current: Mutex<(Option<Arc<Session>>, usize)>,
}

impl Hdfs {
    pub(crate) fn new(root: &str, mut conf: HadoopConf, access: Access) -> anyhow::Result<Self> {
        let (authorities, mounts) = match root.strip_prefix("viewfs://") {
            Some(table) => read_mount_table(table, &mut conf)?,
            None => (vec![root.trim_start_matches("hdfs://").to_owned()], None),
        };
        for authority in authorities.iter().filter(|authority| has_port(authority)) {
            let port = authority.rsplit(':').next().unwrap_or("");
            ensure!(port.parse::<u16>().is_ok(), "{port:?} is not a port");
        }
        if access.kerberos.is_some() {
            conf.set("hadoop.security.authentication", "kerberos");
        }
        // The caller retries, and meanwhile reports the cause. The library would wait minutes.
        conf.set("dfs.client.failover.max.attempts", "5");
        conf.set("dfs.client.failover.sleep.base.millis", "50");
        conf.set("dfs.client.failover.sleep.max.millis", "300");
        // It wants a replacement for every lost DataNode, where Hadoop's client goes on with two
        // of three. A small cluster has none to give.
        let best_effort = "dfs.client.block.write.replace-datanode-on-failure.best-effort";
        if conf.get(best_effort).is_none() {
            conf.set(best_effort, "true");
        }
        Ok(Self {
            root: root.to_owned(),
            conf,
            access,
            authorities,
            mounts,
            current: Mutex::default(),
        })
    }

    fn session(&self, path: &str) -> io::Result<Arc<Session>> {
        if let Some(mounts) = &self.mounts
            && !lineage(path).any(|above| mounts.iter().any(|mount| mount == above))
        {
            let message = format!("{path} is not in the mount table of {}", self.root);
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        let (current, count) = &mut *self.current.lock();
        if let Some(session) = current.as_ref().filter(|session| !session.is_spoiled()) {
            return Ok(session.clone());
        }
        let session = Arc::new(self.start_session(*count)?);
        *count += 1;
        Ok(current.insert(session).clone())
    }

    fn start_session(&self, earlier: usize) -> io::Result<Session> {
        let mut conf = self.conf.clone();
        let mut servers = Vec::new();
        for authority in &self.authorities {
            let mut addresses = self.conf.name_nodes(authority);
            servers.extend_from_slice(&addresses);
            // The library never fails over from a frozen NameNode: begin with another one.
            let first = earlier % addresses.len();
            addresses.rotate_left(first);
            // It takes every host without a port for a name service with several NameNodes.
            let ids: Vec<String> = (0..addresses.len()).map(|id| id.to_string()).collect();
            conf.set(format!("dfs.ha.namenodes.{authority}"), ids.join(","));
            for (id, address) in ids.iter().zip(addresses) {
                conf.set(
                    format!("dfs.namenode.rpc-address.{authority}.{id}"),
                    address,
                );
            }
        }
        // No directory, so that it reads no files of its own.
        let builder = ClientBuilder::new().with_config_dir("/dev/null");
        let mut builder = builder.with_url(&self.root).with_config(conf.values);
        if let Some(user) = &self.access.proxy_user {
            builder = builder.with_user(user);
        }
        if let Some(kerberos) = &self.access.kerberos {
            let keytab = kerberos.keytab.to_string_lossy();
            if let Err(error) = std::fs::File::open(&kerberos.keytab) {
                let message = format!("cannot read the keytab {keytab}: {error}");
                return Err(io::Error::new(ErrorKind::NotConnected, message));
            }
            builder = builder
                .with_kerberos_principal(kerberos.resolved_principal())
                .with_kerberos_keytab(keytab);
        }
        let servers = format!("NameNode {}", servers.join(" or "));
        Session::start(builder, self.access.timeout, servers)
    }

    fn delete(&self, path: &str, recursive: bool) -> io::Result<()> {
        let session = self.session(path)?;
        let work = session.client.delete(path, recursive);
        let action = format_args!("remove {}{path}", self.root);
        or_absent(session.call(Peers::NameNode, action, work).map(drop))
    }
}

/// The clusters that a ViewFS mounts and, if it has no fallback, its mount points.
fn read_mount_table(
    table: &str,
    conf: &mut HadoopConf,
) -> anyhow::Result<(Vec<String>, Option<Vec<String>>)> {
    let prefix = format!("fs.viewfs.mounttable.{table}.link");
    let fallback = format!("{prefix}Fallback");
    // The library refuses the whole table over one link to another kind of file system.
    conf.values
        .retain(|name, target| !name.starts_with(&prefix) || target.starts_with("hdfs://"));
    let (mut authorities, mut mounts) = (Vec::new(), Vec::new());
    for (name, target) in &conf.values {
        if let Some(link) = name.strip_prefix(&prefix) {
            let authority = target["hdfs://".len()..].split('/').next();
            authorities.extend(authority.map(str::to_owned));
            let mount = link.strip_prefix('.');
            mounts.extend(mount.map(|mount| mount.trim_end_matches('/').to_owned()));
        }
    }
    authorities.sort();
    authorities.dedup();
    let any = authorities.first();
    let any = any.context("Hadoop's configuration has no mount table of that name")?;
    if conf.get(&fallback).is_some() {
        return Ok((authorities, None));
    }
    // It also insists on a fallback, which `mounts` keeps every call away from.
    conf.set(fallback, format!("hdfs://{any}/"));
    Ok((authorities, Some(mounts)))
}

impl Storage for Hdfs {
    fn root(&self) -> &str {
        &self.root
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        let options = WriteOptions {
            block_size: self.conf.size("dfs.blocksize"),
            replication: self.conf.size("dfs.replication").map(|count| count as u32),
            permission: 0o666 & !self.conf.umask(),
            overwrite: false,
            create_parent: true,
        };
        let (session, url) = (self.session(path)?, format!("{}{path}", self.root));
        let work = session.client.create(path, options);
        let writer = session.call(Peers::NameNode, format_args!("create {url}"), work)?;
        Ok(Box::new(HdfsFile {
            writer: Some(writer),
            session,
            url,
        }))
    }

    fn make_directory(&self, path: &str) -> io::Result<()> {
        let session = self.session(path)?;
        let work = session
            .client
            .mkdirs(path, 0o777 & !self.conf.umask(), true);
        let action = format_args!("create {}{path}", self.root);
        session.call(Peers::NameNode, action, work)
    }

    fn sync_directory(&self, _path: &str) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let session = self.session(from).and(self.session(to))?;
        let work = session.client.rename(from, to, false);
        let action = format_args!("rename {}{from} to {to}", self.root);
        session.call(Peers::NameNode, action, work)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.delete(path, false)
    }

    fn remove_tree(&self, path: &str) -> io::Result<()> {
        self.delete(path, true)
    }

    fn status(&self, path: &str) -> io::Result<Option<Status>> {
        let session = self.session(path)?;
        let work = session.client.get_file_info(path);
        let action = format_args!("look at {}{path}", self.root);
        let found = or_absent(session.call(Peers::NameNode, action, work).map(Some))?;
        Ok(found.map(|status| Status {
            is_directory: status.isdir,
            length: status.length as u64,
        }))
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let session = self.session(path)?;
        let work = session.client.list_status(path, false);
        let action = format_args!("list {}{path}", self.root);
        let entries = or_absent(session.call(Peers::NameNode, action, work))?;
        // The listing of a file is that file.
        let below = entries.iter().filter(|entry| entry.path != path);
        let names = below.filter_map(|entry| entry.path.rsplit('/').next());
        Ok(names.map(str::to_owned).collect())
    }

    fn read(&self, path: &str, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let session = self.session(path)?;
        let work = async {
            let file = session.client.read(path).await?;
            match length.min(file.file_length().saturating_sub(offset as usize)) {
                0 => Ok(Vec::new()),
                length => Ok(file.read_range(offset as usize, length).await?.into()),
            }
        };
        let action = format_args!("read {}{path}", self.root);
        session.call(Peers::AlsoDataNodes, action, work)
    }

    fn concurrency(&self) -> usize {
        16
    }
}

struct HdfsFile {
    /// Gone after an error, since the library would go on past the bytes that it lost.
    writer: Option<FileWriter>,
    session: Arc<Session>,
    url: String,
}

impl HdfsFile {
    fn take_writer(&mut self) -> io::Result<FileWriter> {
        let failed = || io::Error::other(format!("{} has already failed", self.url));
        self.writer.take().ok_or_else(failed)
    }
}

impl Write for HdfsFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut writer = self.take_writer()?;
        let bytes = &bytes[..bytes.len().min(16 * PIECE_BYTES)];
        let work = async {
            for piece in bytes.chunks(PIECE_BYTES) {
                writer.write_bytes(Bytes::copy_from_slice(piece)).await?;
            }
            Ok(())
        };
        let action = format_args!("write {}", self.url);
        self.session.call(Peers::AlsoDataNodes, action, work)?;
        self.writer = Some(writer);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile for HdfsFile {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        let mut writer = self.take_writer()?;
        let action = format_args!("close {}", self.url);
        self.session
            .call(Peers::AlsoDataNodes, action, writer.close())
    }
}

impl Drop for HdfsFile {
    /// A writer that is merely dropped holds its DataNodes' threads with heartbeats for ever.
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer.take() {
            self.session
                .detach(async move { drop(writer.close().await) });
        }
    }
}
