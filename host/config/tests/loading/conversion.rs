use flumewasm_config::convert;

use crate::{environment, flume, flume_with, load_files, with_source};

#[test]
fn the_toml_is_tidy_and_leaves_defaults_out() {
    let text = with_source(
        "type = netcat\nbind = 127.0.0.1\nport = 4444\nack-every-event = true
         interceptors = i\ninterceptors.i.type = static\ninterceptors.i.key = a.b",
    );
    let expected = r#"[sources.r]
type = "netcat"
port = 4444
max-line-length = 512
keep-carriage-return = true
channels = ["c"]
interceptors = [{ plugin = "static", settings = { key = "a.b" } }]

[channels.c]
type = "file"
capacity = 1000000
min-free-space = "500MiB"

[sinks.k]
type = "null"
channel = "c"
"#;
    assert_eq!(convert(&flume(&text).unwrap()).toml, expected);
}

#[test]
fn secrets_become_variables_and_variables_stay_variables() {
    let text = with_source(
        "type = avro\nbind = ${env:HOST}\nport = ${env:PORT}\nssl = true\nkeystore = k\nkeystore-password = hunter2
         interceptors = i\ninterceptors.i.type = x\ninterceptors.i.apiToken = hunter3\ninterceptors.i.text = $${env:HOST}",
    );
    let mut variables = vec![("HOST", "127.0.0.1"), ("PORT", "4141")];
    let loaded = flume_with(&text, &environment(&variables)).unwrap();
    let converted = convert(&loaded);
    for hidden in ["hunter", "127.0.0.1", "4141"] {
        assert!(!converted.toml.contains(hidden), "{}", converted.toml);
    }
    assert!(converted.toml.contains("bind = \"${env:HOST}\""));
    let secrets = [
        "SOURCES_R_INTERCEPTORS_0_SETTINGS_APITOKEN",
        "SOURCES_R_TLS_KEYSTORE_PASSWORD",
    ];
    assert_eq!(converted.secrets, secrets);

    variables.extend(secrets.into_iter().zip(["hunter3", "hunter2"]));
    let again = load_files(
        &[("a.toml", converted.toml.as_bytes())],
        &environment(&variables),
    );
    assert_eq!(again.unwrap().config, loaded.config);
}
