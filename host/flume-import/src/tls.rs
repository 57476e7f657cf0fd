//! TLS keys, and the JVM-wide stores that they fall back on. A store's type is read from its file.

use serde_json::Map;

use crate::scope::Scope;
use crate::setting::Setting;

/// Gives the component an empty `tls` if the switch is on. Returns whether it is.
fn enable(switch: Setting<bool>) -> bool {
    let table = switch.filter(|&on| on).map(|_| Map::new());
    table.put("tls").is_some()
}

pub(crate) fn server(source: &Scope) {
    if !enable(source.read_first(&["ssl", "enableSSL"]).flag()) {
        return;
    }
    let password = source.read_first(&["keystore-password", "keystorePassword"]);
    match keystore(source, source.read("keystore"), password) {
        Some(_) => protocols(source),
        None => source.refuse(
            "TLS needs a `keystore`",
            "set it, or give -Djavax.net.ssl.keyStore",
        ),
    }
    source.ignore(&["keystore-type"]);
}

pub(crate) fn avro_client(sink: &Scope) {
    if !enable(sink.read("ssl").flag()) {
        return;
    }
    // Flume never compares the certificate with the host's name.
    let trusts_all = sink.read("trust-all-certs").flag().or(false);
    trusts_all
        .map(|all| if all { "none" } else { "chain" })
        .put("tls.verify");
    truststore(
        sink,
        sink.read("truststore"),
        sink.read("truststore-password"),
    );
    protocols(sink);
    sink.ignore(&["truststore-type"]);
}

/// Returns the store's path.
pub(crate) fn keystore(
    scope: &Scope,
    path: Setting<String>,
    password: Setting<String>,
) -> Option<String> {
    let global = scope.global(
        "javax.net.ssl.keyStorePassword",
        "FLUME_SSL_KEYSTORE_PASSWORD",
    );
    password.or_maybe(global).put("tls.keystore-password");
    let global = scope.global("javax.net.ssl.keyStore", "FLUME_SSL_KEYSTORE_PATH");
    path.text().or_maybe(global).put("tls.keystore")
}

pub(crate) fn truststore(scope: &Scope, path: Setting<String>, password: Setting<String>) {
    let global = scope.global(
        "javax.net.ssl.trustStorePassword",
        "FLUME_SSL_TRUSTSTORE_PASSWORD",
    );
    password.or_maybe(global).put("tls.truststore-password");
    let global = scope.global("javax.net.ssl.trustStore", "FLUME_SSL_TRUSTSTORE_PATH");
    path.text().or_maybe(global).put("tls.truststore");
}

/// Nothing older than TLS 1.2 is ever spoken, so the lists can only rule that version out.
fn protocols(scope: &Scope) {
    let lists_old = |list: Setting<String>| {
        Some(
            list.word()
                .names()
                .value?
                .iter()
                .any(|name| name == "TLSv1.2"),
        )
    };
    let included = lists_old(scope.read("include-protocols"));
    let excluded = lists_old(scope.read_first(&["exclude-protocols", "excludeProtocols"]));
    if included == Some(false) || excluded == Some(true) {
        scope.put("tls.min-version", "1.3");
    }
    for name in ["include-cipher-suites", "exclude-cipher-suites"] {
        ciphers(scope.read(name));
    }
}

pub(crate) fn ciphers(list: Setting<String>) {
    if list.is_set() {
        list.warn(
            "Java's cipher suite lists are not applied; OpenSSL's defaults are",
            "to narrow them, convert this file to TOML and set `tls.ciphers`",
        );
    }
}
