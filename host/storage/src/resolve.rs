//! From a URL to a path on a file system.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use flumewasm_config::model::storage::Kerberos;
use flumewasm_event::Misconfigured;

use crate::conf::HadoopConf;
use crate::hdfs::Hdfs;
use crate::{LocalDisk, Location, Storage};

/// As whom, and with what patience, to call HDFS.
#[derive(Clone, Debug)]
pub struct Access {
    pub kerberos: Option<Kerberos>,
    pub proxy_user: Option<String>,
    /// The limit on one call.
    pub timeout: Duration,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            kerberos: None,
            proxy_user: None,
            timeout: Duration::from_secs(90),
        }
    }
}

/// Finds the place that a URL names, without calling it.
pub trait Resolve: Send {
    fn resolve(&mut self, url: &str) -> Result<Location, Misconfigured>;
}

/// The real file systems, each connected once.
///
/// - `file:///a` and `file:/a` are absolute; `file://a` and `file:a` are in the working directory.
/// - `hdfs://host/a` is a name service if one is configured, else port 8020.
/// - `/a` is on Hadoop's default file system, and `a` is in the user's home there. With no
///   default they are errors: a warehouse path must never land on local disk by accident.
pub struct FileSystems {
    access: Access,
    conf: Option<HadoopConf>,
    clusters: HashMap<String, Arc<dyn Storage>>,
}

impl Resolve for FileSystems {
    fn resolve(&mut self, url: &str) -> Result<Location, Misconfigured> {
        let found = self.locate(url);
        found.map_err(|error| Misconfigured(format!("{url}: {error:#}")))
    }
}

impl FileSystems {
    pub fn new(access: Access) -> Self {
        Self {
            access,
            conf: None,
            clusters: HashMap::new(),
        }
    }

    fn conf(&mut self) -> anyhow::Result<&HadoopConf> {
        let conf = self.conf.take().map_or_else(HadoopConf::find, Ok)?;
        Ok(self.conf.insert(conf))
    }

    fn locate(&mut self, url: &str) -> anyhow::Result<Location> {
        let (scheme, rest) = split_scheme(url);
        if scheme.as_deref() == Some("file") {
            let rest = rest.strip_prefix("//").unwrap_or(rest);
            let absolute = rest
                .strip_prefix("localhost")
                .filter(|p| p.starts_with('/'));
            return local(absolute.unwrap_or(rest));
        }
        match (scheme.as_deref(), split_authority(rest)) {
            (None, _) => self.on_default(None, rest),
            (Some(scheme @ ("hdfs" | "viewfs")), ("", path)) => self.on_default(Some(scheme), path),
            (Some(scheme @ ("hdfs" | "viewfs")), (authority, path)) => {
                self.on_cluster(scheme, authority, path)
            }
            (Some(other), _) => {
                bail!("{other}: is not supported: use hdfs://, viewfs:// or file://")
            }
        }
    }

    fn on_default(&mut self, wanted: Option<&str>, path: &str) -> anyhow::Result<Location> {
        let default = self.conf()?.default_file_system().unwrap_or("").to_owned();
        let (scheme, rest) = split_scheme(&default);
        let scheme = scheme.filter(|scheme| wanted.is_none_or(|wanted| wanted == scheme));
        match (scheme.as_deref(), split_authority(rest).0) {
            (Some("file"), _) => local(path),
            (Some("viewfs"), "") => self.on_cluster("viewfs", "default", path),
            (Some(scheme @ ("hdfs" | "viewfs")), authority) if !authority.is_empty() => {
                self.on_cluster(scheme, authority, path)
            }
            _ if !default.is_empty() => {
                bail!("it cannot be on Hadoop's default file system, {default}: give a full URL")
            }
            _ => bail!(
                "this is on Hadoop's default file system, and none is configured: set \
                 HADOOP_CONF_DIR, or write hdfs://NAMENODE/…, or file://… for local disk"
            ),
        }
    }

    fn on_cluster(
        &mut self,
        scheme: &str,
        authority: &str,
        path: &str,
    ) -> anyhow::Result<Location> {
        ensure!(!path.contains(':'), "HDFS allows no `:` in a path");
        let path = match path.starts_with('/') || path.is_empty() {
            true => normalise(path),
            false => normalise(&format!("{}/{path}", self.home()?)),
        };
        let root = format!("{scheme}://{authority}");
        if !self.clusters.contains_key(&root) {
            let conf = self.conf()?.clone();
            let cluster = Hdfs::new(&root, conf, self.access.clone())?;
            self.clusters.insert(root.clone(), Arc::new(cluster));
        }
        let storage = self.clusters[&root].clone();
        Ok(Location { storage, path })
    }

    fn home(&mut self) -> anyhow::Result<String> {
        let kerberos = self.access.kerberos.as_ref();
        let principal = kerberos.and_then(|k| k.principal.split(['/', '@']).next());
        let user = self.access.proxy_user.as_deref().or(principal);
        let user = user.map(str::to_owned);
        let user = user.or_else(|| std::env::var("HADOOP_USER_NAME").ok());
        let user = user.map_or_else(whoami::username, Ok);
        let user = user.context("a relative path needs a user name: begin it with `/`")?;
        let homes = self.conf()?.get("dfs.user.home.dir.prefix");
        Ok(format!("{}/{user}", homes.unwrap_or("/user")))
    }
}

fn local(path: &str) -> anyhow::Result<Location> {
    let absolute = std::path::absolute(if path.is_empty() { "." } else { path })?;
    let absolute = absolute.to_str().context("the path is not UTF-8")?;
    Ok(Location {
        storage: Arc::new(LocalDisk),
        path: normalise(absolute),
    })
}

/// The scheme in lower case, and what follows its colon.
fn split_scheme(url: &str) -> (Option<String>, &str) {
    let is_scheme = |text: &str| !text.is_empty() && text.chars().all(char::is_alphanumeric);
    match url.split_once(':') {
        Some((scheme, rest)) if is_scheme(scheme) => (Some(scheme.to_lowercase()), rest),
        _ => (None, url),
    }
}

fn split_authority(text: &str) -> (&str, &str) {
    match text.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", text),
    }
}

/// Drops empty names, `.` and `..`, as Hadoop's `Path` does.
fn normalise(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(default: Option<&str>, url: &str) -> Result<String, String> {
        let mut conf = HadoopConf::default();
        default.inspect(|default| conf.set("fs.defaultFS", *default));
        let mut systems = FileSystems::new(Access {
            proxy_user: Some("ann".into()),
            ..Access::default()
        });
        systems.conf = Some(conf);
        let found = systems.resolve(url);
        found.map(|at| at.url()).map_err(|error| error.0)
    }

    #[test]
    fn a_url_names_the_same_place_as_in_hadoop() {
        let here = format!("file://{}/a/b", std::env::current_dir().unwrap().display());
        for (url, expected) in [
            ("/a//b/", "hdfs://ns/a/b"),
            ("a/./b/../c", "hdfs://ns/user/ann/a/c"),
            ("hdfs:///a", "hdfs://ns/a"),
            ("HDFS://other:9000", "hdfs://other:9000/"),
            ("hdfs://other/k=%3A", "hdfs://other/k=%3A"),
            ("file:/a", "file:///a"),
            ("file://localhost/a", "file:///a"),
            ("file://a/b", &here),
            ("file:a/b/", &here),
        ] {
            assert_eq!(resolve(Some("hdfs://ns/"), url).as_deref(), Ok(expected));
        }
        assert_eq!(resolve(Some("file:///"), "/a").as_deref(), Ok("file:///a"));
    }

    #[test]
    fn a_path_never_falls_back_to_local_disk() {
        for (default, url, advice) in [
            (None, "/warehouse", "file://"),
            (None, "hdfs:///warehouse", "HADOOP_CONF_DIR"),
            (Some("file:///"), "hdfs:///warehouse", "full URL"),
            (Some("s3a://bucket"), "/warehouse", "s3a://bucket"),
            (None, "s3a://bucket/a", "not supported"),
            (None, "hdfs://nn:port/a", "port"),
            (None, "viewfs://cluster/a", "mount table"),
        ] {
            let message = resolve(default, url).unwrap_err();
            assert!(message.contains(advice), "{message}");
        }
    }
}
