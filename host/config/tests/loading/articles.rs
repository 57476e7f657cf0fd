//! The Flume files in `conf/flume`, each beside the TOML that it means.

use std::fs;

use flumewasm_config::{convert, load};

use crate::{environment, root, toml, warnings};

#[test]
fn each_shipped_flume_file_gives_the_expected_model_before_and_after_conversion() {
    let mut checked = 0;
    for entry in fs::read_dir(root().join("conf/flume")).unwrap() {
        let path = entry.unwrap().path();
        let loaded = load(std::slice::from_ref(&path), &environment(&[])).unwrap();
        assert_eq!(warnings(&loaded), [""; 0], "{}", path.display());

        let expected = root()
            .join("host/config/tests/expected")
            .join(path.file_name().unwrap());
        let expected = fs::read_to_string(expected.with_extension("toml")).unwrap();
        assert_eq!(
            loaded.config,
            toml(&expected).unwrap().config,
            "{}",
            path.display()
        );
        assert_eq!(loaded.config, toml(&convert(&loaded).toml).unwrap().config);
        checked += 1;
    }
    assert_eq!(checked, 7);
}
