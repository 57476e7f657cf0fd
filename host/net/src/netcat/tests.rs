use std::io::Read;
use std::net::UdpSocket;

use flumewasm_config::model::Span;
use flumewasm_config::model::net::PeerRule;
use flumewasm_event::Misconfigured;

use super::*;
use crate::testing::{Running, answer, until};

fn netcat(change: impl Fn(&mut NetcatSource)) -> Running {
    Running::new(|port| {
        let mut settings = NetcatSource {
            port,
            ..NetcatSource::default()
        };
        change(&mut settings);
        Netcat::new(&settings)
    })
}

#[test]
fn pipelined_lines_share_a_batch_and_are_each_answered() {
    let source = netcat(|_| {});
    assert_eq!(source.exchange("\u{feff}a\r\n\nb\ntorn"), "OK\nOK\nOK\n");
    assert_eq!(source.events(3), ["a", "", "b"]);
    let record = source.agent.record();
    assert_eq!(record.batches[0].len(), 3);
    assert_eq!(record.letters[0].body, b"torn");
}

#[test]
fn the_length_limit_counts_characters_and_ends_the_connection() {
    let source = netcat(|settings| {
        settings.max_line_length = 3;
        settings.charset = Some("GBK".into());
    });
    let refusal = "FAILED: Event exceeds the maximum length (3 chars, including newline)\n";
    let answer = source.exchange(b"\xd6\xd0\xce\xc4\nabc\nd\n");
    assert_eq!(answer, format!("OK\n{refusal}"));
    assert_eq!(source.exchange("x".repeat(300_000)), refusal);
    assert_eq!(source.events(1), ["中文"]);
}

#[test]
fn a_line_larger_than_the_inbox_arrives_whole() {
    let source = netcat(|_| {});
    let line = "x".repeat(700_000);
    assert_eq!(source.exchange(format!("{line}\ny\n")), "OK\nOK\n");
    assert!(source.events(2) == [&line, "y"]);
}

#[test]
fn a_line_that_finds_no_room_before_the_stop_is_not_acknowledged() {
    let source = netcat(|_| {});
    let (mut tcp, idle) = (source.connect(), source.connect());
    source.agent.record().full = true;
    tcp.write_all(b"a\n").unwrap();
    until(|| source.agent.record().counters.get("connections") == Some(&2));
    drop(source);
    assert!(!tcp.read(&mut [0; 3]).is_ok_and(|count| count > 0));
    assert_eq!(answer(idle), "");
}

#[test]
fn surplus_denied_and_idle_connections_are_closed() {
    let source = netcat(|settings| settings.limits.connections = 1);
    let _first = source.connect();
    assert_eq!(answer(source.connect()), "");
    source.await_refusal("`limits.connections` is 1");

    let source = netcat(|settings| settings.peers = vec![PeerRule::Deny("127.*".into())]);
    assert_eq!(answer(source.connect()), "");
    source.await_refusal("denies it");

    let source = netcat(|settings| settings.limits.idle_timeout = Span::millis(20));
    assert_eq!(answer(source.connect()), "");
}

#[test]
fn a_port_in_use_stops_the_start() {
    let source = netcat(|_| {});
    let settings = NetcatSource {
        port: source.port,
        ..NetcatSource::default()
    };
    let error = Netcat::new(&settings).unwrap().bind().unwrap_err();
    assert!(error.is::<Misconfigured>() && error.to_string().contains(&source.port.to_string()));
}

#[test]
fn a_datagram_is_one_event_up_to_its_line_feed() {
    let source = Running::new(|port| {
        NetcatUdp::new(&NetcatUdpSource {
            port,
            remote_address_header: Some("from".into()),
            ..NetcatUdpSource::default()
        })
    });
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.send_to(b"a\nb", ("127.0.0.1", source.port)).unwrap();
    let sender = socket.local_addr().unwrap();
    assert_eq!(source.events(1), [format!("from=/{sender} a")]);
}
