//! Iceberg's own implementations: REST catalogs, Java's reader and writer, pyiceberg and Spark.
//!
//! One JVM serves every catalog and performs every command, one at a time. pyiceberg starts on its
//! first use.

mod catalog;
mod spark;

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::{Value as Json, json};

pub use catalog::{Alteration, Catalog, Python, Scan, schema};
pub use spark::Spark;

use crate::hdfs::{Cluster, REALM};
use crate::hive::Hive;
use crate::java::{Classpath, Console, QUICK_START, succeed};
use crate::s3::{self, S3};
use crate::{Scratch, cache_dir, root};

pub const TOKEN: &str = "static-token";
pub const CLIENT_ID: &str = "agent";
pub const CLIENT_SECRET: &str = "client secret+&=";
/// The only name that a REST catalog takes as `warehouse`.
pub const WAREHOUSE: &str = "the lake";

/// Where a REST catalog puts its tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warehouse {
    Local,
    /// A new bucket.
    S3,
}

/// What a REST catalog asks of the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    None,
    Token,
    /// Its tokens last five seconds.
    OAuth2,
    /// As `OAuth2`. The agent's own keys to S3 are wrong, and the catalog [lends](Catalog::lend)
    /// good ones.
    Vending,
}

#[derive(Clone)]
pub struct Iceberg(Arc<Shared>);

struct Shared {
    java: Mutex<Console>,
    python: OnceLock<Mutex<Console>>,
    s3: Option<&'static S3>,
    catalogs: AtomicU32,
    home: Scratch,
}

/// The reply to a command, or why it failed.
fn ask(console: &Mutex<Console>, command: &Json) -> Result<Json, String> {
    let mut console = console.lock().unwrap_or_else(PoisonError::into_inner);
    match console.try_ask(&command.to_string()) {
        Ok(lines) => Ok(lines.concat().parse().expect("a reply in JSON")),
        Err(why) => Err(format!("{why}\n{}", console.process.end_of_log())),
    }
}

impl Iceberg {
    /// Only with `s3` can a table be on S3.
    pub fn start(s3: Option<&'static S3>) -> Self {
        Self::launch(s3, &Classpath::of("iceberg"), &[])
    }

    /// Java as `hive/localhost`, for a cluster and a metastore that have Kerberos.
    pub fn start_secured(cluster: &Cluster, keytab: &Path) -> Self {
        let Classpath(jars) = Classpath::of("iceberg");
        let path = Classpath(format!("{}:{jars}", cluster.conf_dir().display()));
        let options = [
            &format!(
                "-Djava.security.krb5.conf={}",
                cluster.krb5_conf().display()
            ),
            &format!("-Dkeytab={}", keytab.display()),
            &format!("-Dhive.metastore.kerberos.principal=hive/localhost@{REALM}"),
            "-Dhive.metastore.sasl.enabled=true",
        ];
        Self::launch(None, &path, &options)
    }

    fn launch(s3: Option<&'static S3>, path: &Classpath, options: &[&str]) -> Self {
        let home = Scratch::new();
        let temporary = format!("-Djava.io.tmpdir={}", home.dir().display());
        let options = [&QUICK_START, &["-Xmx1500m", &temporary], options].concat();
        let mut command = path.java(&options, "Lake");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        let java = Console::spawn(command.current_dir(home.dir()), &home.path("java.log"));
        Self(Arc::new(Shared {
            java: Mutex::new(java),
            python: OnceLock::new(),
            s3,
            catalogs: AtomicU32::new(0),
            home,
        }))
    }

    fn python(&self) -> &Mutex<Console> {
        self.0.python.get_or_init(|| {
            succeed(Command::new("bash").arg(root().join(".ci/install/iceberg.sh")));
            let mut command = Command::new(cache_dir("pyiceberg").join("venv/bin/python"));
            command.arg(root().join("tests/services/pyiceberg/reader.py"));
            command.env("AWS_EC2_METADATA_DISABLED", "true");
            command.env("NO_PROXY", "*");
            Mutex::new(Console::spawn(
                &mut command,
                &self.0.home.path("python.log"),
            ))
        })
    }

    fn next_name(&self) -> String {
        let number = self.0.catalogs.fetch_add(1, Ordering::Relaxed);
        format!("catalog-{number}")
    }

    /// `properties`, and those with which Java and pyiceberg reach files.
    pub fn with_storage(&self, mut properties: Json) -> Json {
        if let Some(server) = self.0.s3 {
            properties["s3.endpoint"] = json!(server.endpoint());
            properties["s3.path-style-access"] = json!("true");
            properties["s3.access-key-id"] = json!(s3::ACCESS_KEY);
            properties["s3.secret-access-key"] = json!(s3::SECRET_KEY);
            properties["client.region"] = json!(s3::REGION);
        }
        properties
    }

    #[track_caller]
    fn open(&self, name: &str, mut command: Json) -> Json {
        command["action"] = json!("open");
        command["catalog"] = json!(name);
        command["properties"]["io-impl"] = json!("org.apache.iceberg.io.ResolvingFileIO");
        ask(&self.0.java, &command).unwrap_or_else(|why| panic!("cannot open a catalog: {why}"))
    }

    /// A new and empty REST catalog, on a port of its own.
    #[track_caller]
    pub fn rest(&self, warehouse: Warehouse, login: Login) -> Catalog {
        let name = self.next_name();
        let path = self.0.home.path(&name);
        let location = match warehouse {
            Warehouse::Local => format!("file://{}", path.display()),
            Warehouse::S3 => format!("s3://{}", self.0.s3.expect("an S3 server").bucket()),
        };
        let properties = self.with_storage(json!({
            "type": "jdbc",
            "uri": format!("jdbc:sqlite:{}.db?synchronous=OFF", path.display()),
            "jdbc.schema-version": "V1",
            "jdbc.strict-mode": "true",
            "clients": "1",
            "warehouse": location,
        }));
        let serve = json!({
            "open": login == Login::None,
            "token": TOKEN,
            "client-id": CLIENT_ID,
            "client-secret": CLIENT_SECRET,
            "warehouse": WAREHOUSE,
        });
        let port = self.open(&name, json!({ "properties": properties, "serve": serve }));
        let catalog = Catalog {
            iceberg: self.clone(),
            name,
            port: serde_json::from_value(port).expect("a port"),
            login: Some(login),
            warehouse: location,
        };
        if let (Login::Vending, Some(server)) = (login, self.0.s3) {
            catalog.lend(&server.endpoint(), s3::OTHER_KEYS[0]);
        }
        catalog
    }

    /// The tables of a metastore of Hive 3 or 4.
    #[track_caller]
    pub fn metastore(&self, hive: &Hive) -> Catalog {
        let name = self.next_name();
        let warehouse = format!("file://{}", self.0.home.path(&name).display());
        let properties = json!({ "type": "hive", "uri": hive.address(), "warehouse": warehouse });
        self.open(
            &name,
            json!({ "properties": self.with_storage(properties) }),
        );
        Catalog {
            iceberg: self.clone(),
            name,
            port: hive.port,
            login: None,
            warehouse,
        }
    }
}
