//! This machine's names, each looked up once and only when it is first needed.

use std::sync::LazyLock;

use dns_lookup::{AddrInfo, AddrInfoHints};

static NAME: LazyLock<String> = LazyLock::new(|| {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().into_owned()
});

static RESOLVED: LazyLock<Vec<AddrInfo>> = LazyLock::new(|| {
    let hints = AddrInfoHints {
        flags: libc::AI_CANONNAME,
        ..AddrInfoHints::default()
    };
    let found = dns_lookup::getaddrinfo(Some(name()), None, Some(hints));
    found.into_iter().flatten().flatten().collect()
});

/// The host name.
pub fn name() -> &'static str {
    &NAME
}

/// The fully qualified name, or the host name if the resolver knows no other.
pub fn canonical_name() -> &'static str {
    let canonical = RESOLVED.iter().find_map(|info| info.canonname.as_deref());
    canonical.unwrap_or(name())
}

/// The address of the host name, IPv4 first as in Java. Loopback if it has none.
pub fn address() -> String {
    let addresses = RESOLVED.iter().map(|info| info.sockaddr.ip());
    let preferred = addresses.min_by_key(|address| address.is_ipv6());
    preferred.map_or_else(|| "127.0.0.1".into(), |address| address.to_string())
}
