//! Apache Flume 1.11.

use std::net::TcpStream;
use std::path::{Path, PathBuf};

pub use crate::hdfs::{Record, read_back};
use crate::java::{Classpath, QUICK_START};
use crate::{Process, Scratch};

/// How to start an agent.
#[derive(Clone, Debug)]
pub struct Flume {
    /// The JVM's options. The default is a small heap and a quick start, which suits no benchmark.
    pub jvm_options: Vec<String>,
    /// Jars and directories to put after Flume's, such as a Hadoop configuration.
    pub extra_classpath: Vec<PathBuf>,
}

impl Default for Flume {
    fn default() -> Self {
        let options = QUICK_START.into_iter().chain(["-Xmx512m"]);
        Self {
            jvm_options: options.map(String::from).collect(),
            extra_classpath: Vec::new(),
        }
    }
}

impl Flume {
    /// Runs the agent of a configuration file, with `scratch` as its working and home directory.
    ///
    /// Returns once its components are being started. Stop it with [`Process::terminate`], since a
    /// JVM does not exit with 0 on a signal.
    #[track_caller]
    pub fn start(&self, scratch: &Scratch, config: impl AsRef<Path>, agent: &str) -> Process {
        let mut classpath = Classpath::of("flume");
        for entry in &self.extra_classpath {
            classpath.0 += &format!(":{}", entry.display());
        }
        let home = format!("-Duser.home={}", scratch.dir().display());
        let options = self.jvm_options.iter().chain([&home]);
        let options: Vec<&str> = options.map(String::as_str).collect();
        let mut command = classpath.java(&options, "org.apache.flume.node.Application");
        command.args(["--no-reload-conf", "--name", agent, "--conf-file"]);
        command.arg(scratch.path(config)).current_dir(scratch.dir());
        let mut flume = scratch.spawn(&mut command);
        flume.wait_for_log("Starting Channel");
        // Flume runs on without a component that it could not configure.
        assert!(
            !flume.log().contains("has been removed"),
            "Flume left out a component"
        );
        flume
    }
}

/// Waits until a source of `agent` listens on a loopback port.
#[track_caller]
pub fn wait_for_port(agent: &mut Process, port: u16) {
    let open = || TcpStream::connect(("127.0.0.1", port)).is_ok();
    agent.wait_until(&format!("port {port} is open"), open);
}
