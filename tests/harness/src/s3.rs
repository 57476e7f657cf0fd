//! Real S3 servers, which curl and pyarrow look into.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Once};

use serde_json::{Value, json};

use crate::kafka::store;
use crate::proxy::Verdict;
use crate::{Process, Scratch, cache_dir, free_port, pyarrow, root};

pub const ACCESS_KEY: &str = "flumewasm-id";
pub const SECRET_KEY: &str = "flumewasm-secret";
pub const REGION: &str = "us-east-1";

/// More ids and secrets that SeaweedFS takes.
pub const OTHER_KEYS: [(&str, &str); 3] = [
    ("lent-id-1", "lent-secret-1"),
    ("lent-id-2", "lent-secret-2"),
    ("lent-id-3", "lent-secret-3"),
];

/// Becomes the command in its arguments. When its input closes, as it does once the test's process
/// has ended in any way, it kills that command and removes the working directory.
const TETHER: &str =
    r#"exec 3<&0; { read -r <&3; kill -9 $$; sleep 0.2; rm -rf "$0"; } & exec "$@""#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    SeaweedFs,
    /// It refuses to complete an upload twice, and lists none by their directory.
    MinIo,
    /// MinIO behind `https`, with the `host` [stores](store).
    SecureMinIo,
}

pub struct S3 {
    pub port: u16,
    endpoint: String,
    process: Process,
    _home: Scratch,
    buckets: AtomicU32,
}

/// The value of a sink's `s3`, for the server or a proxy.
pub fn settings(endpoint: &str) -> String {
    let keys = format!(r#"access-key-id = "{ACCESS_KEY}", secret-access-key = "{SECRET_KEY}""#);
    format!(r#"{{ endpoint = "{endpoint}", region = "{REGION}", {keys} }}"#)
}

/// What a [proxy](crate::proxy) answers to play a store that refuses.
pub fn refusal(status: u16, code: &str) -> Verdict {
    Verdict::Answer(status, format!("<Error><Code>{code}</Code></Error>"))
}

fn install() {
    let script = root().join(".ci/install/lake.sh");
    let output = Command::new("bash").arg(script).output().expect("run bash");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "no S3 servers:\n{said}");
}

fn seaweed(command: &mut Command, home: &Scratch, port: u16) {
    let identity = |(id, secret): (&str, &str)| {
        let actions = ["Admin", "Read", "Write", "List", "Tagging"];
        let credentials = [json!({"accessKey": id, "secretKey": secret})];
        json!({"name": id, "credentials": credentials, "actions": actions})
    };
    let keys = OTHER_KEYS.into_iter().chain([(ACCESS_KEY, SECRET_KEY)]);
    let identities: Vec<Value> = keys.map(identity).collect();
    home.write("s3.json", json!({"identities": identities}).to_string());
    command.arg(cache_dir("s3").join("bin/weed"));
    command.args(["server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=."]);
    command.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=256"]);
    command.args([
        "-master.peers=none",
        "-volume.max=1000",
        "-volume.minFreeSpace=0",
    ]);
    command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
    command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
    command.arg(format!("-s3.port={port}"));
    command.arg(format!("-s3.port.grpc={}", free_port()));
    for part in ["master", "volume", "filer"] {
        command.arg(format!("-{part}.port={}", free_port()));
        command.arg(format!("-{part}.port.grpc={}", free_port()));
    }
    // Each bucket would take seven volumes.
    command.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
    command.env("TMPDIR", home.dir());
}

fn minio(command: &mut Command, port: u16) {
    command.arg(cache_dir("s3").join("bin/minio"));
    command.args(["server", "data", "--certs-dir", "certs", "--address"]);
    command.arg(format!("127.0.0.1:{port}"));
    for name in ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"] {
        command.env(name, "off");
    }
    command.env("MINIO_ROOT_USER", ACCESS_KEY);
    command.env("MINIO_ROOT_PASSWORD", SECRET_KEY);
}

impl S3 {
    /// One SeaweedFS for all the tests of a suite. Each takes a [bucket](Self::bucket) of its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<S3> = LazyLock::new(|| S3::start(Server::SeaweedFs));
        &SHARED
    }

    pub fn start(server: Server) -> Self {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(install);
        let (home, port) = (Scratch::new(), free_port());
        let mut command = Command::new("bash");
        command.args(["-c", TETHER]).arg(home.dir());
        command.current_dir(home.dir()).stdin(Stdio::piped());
        let mut endpoint = format!("http://127.0.0.1:{port}");
        match server {
            Server::SeaweedFs => seaweed(&mut command, &home, port),
            Server::MinIo => minio(&mut command, port),
            Server::SecureMinIo => {
                for (name, own) in [("public.crt", "host.pem"), ("private.key", "host-key.pem")] {
                    home.write(
                        format!("certs/{name}"),
                        std::fs::read(store(own)).expect("a store"),
                    );
                }
                endpoint = endpoint.replace("http", "https");
                minio(&mut command, port);
            }
        }
        let mut process = Process::spawn(&mut command, &home.path("server.log"));
        // SeaweedFS takes one file, and then makes others wait until it is 15 seconds old.
        process.wait_until("the S3 server takes files", || {
            let _ = curl(&endpoint, "PUT", "first", "");
            (0..2).all(|_| curl(&endpoint, "PUT", "first/file", "bytes").is_ok())
        });
        Self {
            port,
            endpoint,
            process,
            _home: home,
            buckets: AtomicU32::new(0),
        }
    }

    pub fn endpoint(&self) -> String {
        self.endpoint.clone()
    }

    /// The answer to a signed request with no body. A query's names must be in order.
    #[track_caller]
    pub fn ask(&self, method: &str, target: &str) -> String {
        curl(&self.endpoint, method, target, "").unwrap_or_else(|said| {
            let log = self.process.end_of_log();
            panic!("{method} {target} failed: {said}\n{log}")
        })
    }

    /// Makes a new bucket, and returns its name.
    pub fn bucket(&self) -> String {
        let name = format!("bucket-{}", self.buckets.fetch_add(1, Ordering::Relaxed));
        self.ask("PUT", &name);
        name
    }

    /// The first thousand keys that a reader sees.
    pub fn keys(&self, bucket: &str) -> Vec<String> {
        keys_in(&self.ask("GET", &format!("{bucket}?list-type=2")))
    }

    /// The keys of the unfinished uploads.
    pub fn uploads(&self, bucket: &str) -> Vec<String> {
        let list = |query: &str| keys_in(&self.ask("GET", &format!("{bucket}?{query}uploads=")));
        // MinIO mixes in those of other buckets, unless it is asked about one key.
        let mut keys = list("");
        keys.retain(|key| {
            let prefix = key
                .replace('%', "%25")
                .replace('/', "%2F")
                .replace('=', "%3D");
            list(&format!("prefix={prefix}&")).contains(key)
        });
        keys
    }

    /// Has pyarrow copy the whole bucket, in place of what is in `directory`.
    pub fn download(&self, bucket: &str, directory: &Path) {
        let _ = std::fs::remove_dir_all(directory);
        let mut command = pyarrow::script("tests/lake/download.py");
        command.args([&self.endpoint(), REGION, ACCESS_KEY, SECRET_KEY, bucket]);
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        pyarrow::output(command.arg(directory));
    }
}

fn keys_in(listing: &str) -> Vec<String> {
    let texts = listing.split("<Key>").skip(1);
    let mut keys = Vec::from_iter(texts.filter_map(|it| Some(it.split_once('<')?.0.to_owned())));
    keys.sort();
    keys
}

fn curl(endpoint: &str, method: &str, target: &str, body: &str) -> Result<String, String> {
    let mut command = Command::new("curl");
    command.args(["--silent", "--fail-with-body", "--noproxy", "*"]);
    command.args(["--max-time", "60", "--request", method]);
    command.args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3")]);
    command.args(["--user", &format!("{ACCESS_KEY}:{SECRET_KEY}")]);
    command.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    command.args(["--header", "Content-Type: text/plain", "--data", body]);
    command.arg("--cacert").arg(store("ca.pem"));
    command.arg(format!("{endpoint}/{target}"));
    let output = command.output().expect("this suite needs curl");
    let body = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(body);
    }
    Err(body)
}
