//! A plugin of the plain-record world that uses WASI, as language runtimes do. Each body names
//! what to do with it.
#![cfg(target_family = "wasm")]

use exports::flumewasm::plugin::events::{self, Changes, Event, Verdict};
use exports::flumewasm::plugin::lifecycle::{self, Description};
use flumewasm::plugin::host;
use probe::wasi::sockets::network::IpAddressFamily;
use probe::wasi::{cli, clocks, filesystem, sockets};

wit_bindgen::generate!({ world: "interceptor", path: "../../../wit" });

mod probe {
    wit_bindgen::generate!({ world: "probe", path: "src/probe.wit", generate_all });
}

struct Plain;

export!(Plain);

impl lifecycle::Guest for Plain {
    fn describe() -> Description {
        Description {
            name: "plain".into(),
            version: "1.0".into(),
            settings: Vec::new(),
            capabilities: Vec::new(),
        }
    }

    fn configure(_: Vec<(String, String)>) -> Result<(), String> {
        Ok(())
    }
}

impl events::Guest for Plain {
    fn intercept(batch: Vec<Event>) -> Vec<Verdict> {
        batch.into_iter().filter_map(verdict).collect()
    }
}

fn verdict(event: Event) -> Option<Verdict> {
    Some(match &*event.body {
        b"skip" => return None,
        b"drop" => Verdict::Drop,
        b"reject" => Verdict::Reject("not wanted".into()),
        b"none" => Verdict::Replace(Vec::new()),
        b"twice" => Verdict::Replace(vec![event.clone(), event]),
        b"set" => edit(&[], &[("a", "first"), ("a", "last")], None),
        b"remove" => edit(&["a", "c"], &[("c", "set")], None),
        b"rewrite" => edit(&["b"], &[], Some("rewritten".into())),
        b"probe" => {
            let found = format!(
                "variables={} arguments={} directories={} socket={}",
                cli::environment::get_environment().len(),
                cli::environment::get_arguments().len(),
                filesystem::preopens::get_directories().len(),
                sockets::tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).is_ok(),
            );
            edit(&[], &[], Some(found))
        }
        b"imports" => {
            let found = format!(
                "{} {} {}",
                host::now(),
                host::zone_at("Asia/Shanghai", host::now()).unwrap().offset,
                host::random(16) != host::random(16),
            );
            edit(&[], &[], Some(found))
        }
        b"sleep" => {
            clocks::monotonic_clock::subscribe_duration(u64::MAX / 2).block();
            Verdict::Keep
        }
        b"raise" => {
            let traceback = b"Traceback (most recent call last):\nKeyError: 'ts'\n";
            let _ = cli::stderr::get_stderr().blocking_write_and_flush(traceback);
            std::process::abort()
        }
        _ => Verdict::Keep,
    })
}

fn edit(remove: &[&str], set: &[(&str, &str)], body: Option<String>) -> Verdict {
    Verdict::Edit(Changes {
        remove_headers: remove.iter().map(|&name| name.into()).collect(),
        set_headers: set.iter().map(|&(k, v)| (k.into(), v.into())).collect(),
        body: body.map(String::into_bytes),
    })
}
