//! The plugins that are built for tests, from `plugins/testing/`.

use std::fs;
use std::path::Path;

use crate::{Process, Scratch, root};

/// The component `tests/plugins/NAME.wasm`.
pub fn built(name: &str) -> Vec<u8> {
    fs::read(root().join(format!("tests/plugins/{name}.wasm"))).expect("a test plugin")
}

/// A version of the `rogue` plugin. `edition` is its version and then its rules, as in
/// `v2 poison=trap =mark`.
pub fn rogue(edition: &str) -> Vec<u8> {
    const MARK: &[u8] = b"EDITION:";
    const ROOM: usize = 56;
    let mut file = built("rogue");
    let mark = file.windows(MARK.len()).position(|bytes| bytes == MARK);
    let start = mark.expect("the edition's mark") + MARK.len();
    file[start..start + ROOM].copy_from_slice(format!("{edition:ROOM$}").as_bytes());
    file
}

/// Replaces `DIR/NAME.wasm` in one step.
pub fn install(dir: &Path, name: &str, file: &[u8]) {
    fs::create_dir_all(dir).expect("create the plugins directory");
    let temporary = dir.join(".installing");
    fs::write(&temporary, file).expect("write the plugin");
    fs::rename(temporary, dir.join(format!("{name}.wasm"))).expect("rename the plugin");
}

/// An interceptor that keeps every event, for tests that swap a plugin during a fault.
pub const STEP: &str = "{ plugin = 'step' }";

impl Scratch {
    /// Installs a version of [`STEP`].
    pub fn install_step(&self, version: &str) {
        install(&self.path("plugins"), "step", &rogue(version));
    }

    /// Swaps [`STEP`] and reloads, and waits until the new version serves.
    #[track_caller]
    pub fn swap_step(&self, agent: &mut Process, version: &str) {
        self.install_step(version);
        agent.hang_up();
        agent.wait_until("the plugin is swapped", || {
            let plugins = self.status()["plugins"].take();
            let mut plugins = plugins.as_array().into_iter().flatten();
            plugins.any(|plugin| plugin["name"] == "step" && plugin["version"] == version)
        });
    }
}
