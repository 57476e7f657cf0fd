//! Silence is measured by the metastore's clock, so these tests bring a metastore whose clock leaps.

use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};

use thrift::protocol::{TMessageIdentifier, TMessageType};

use super::*;
use crate::Metastore;
use crate::idl::TApplicationExceptionType::UNKNOWN_METHOD;
use crate::idl::{LockResponse, LockState, SUCCESS, TApplicationException};
use crate::wire::{self, Field};

const DEAD: i64 = 1;
const FOREIGN: i64 = 2;
const LIVE: i64 = 3;
const OWN: i64 = 4;

const JUST_BEFORE_MS: i64 = 89_999;
const DUE_MS: i64 = 90_000;

/// A metastore with three locks besides the client's: a dead agent's and another program's, both last
/// heard at 0, and a live agent's. It grants the client's lock once the dead agent's is gone.
struct Server {
    is_hive_4: bool,
    dead_agent: String,
    /// It stands just before the time limit until the client has had its second look.
    now_ms: i64,
    first_listed: Option<Instant>,
    /// How often the locks have been listed since that look was due.
    late_listings: u32,
    /// Each with the time of its removal.
    removed: Vec<(i64, i64)>,
}

impl Server {
    fn serve(&mut self, mut stream: &TcpStream) {
        let mut requests = BufReader::new(stream);
        while let Ok((call, arguments)) = wire::decode(&mut requests, &|_| true) {
            let (kind, body) = match self.answer(&call.name, &arguments) {
                Some(it) => (TMessageType::Reply, Struct::default().with(SUCCESS, it)),
                None => (
                    TMessageType::Exception,
                    Struct::default().with(TApplicationException::r#type, UNKNOWN_METHOD),
                ),
            };
            let header = TMessageIdentifier::new(call.name, kind, call.sequence_number);
            let reply = wire::encode(&header, &body).unwrap();
            stream.write_all(&reply).unwrap();
        }
    }

    fn answer(&mut self, method: &str, arguments: &Struct) -> Option<Struct> {
        let nothing = Struct::default();
        match method {
            "set_ugi" => Some(nothing),
            "get_dataconnectors" => self.is_hive_4.then_some(nothing),
            "lock" | "check_lock" => {
                let is_free = self.removed.iter().any(|it| it.0 == DEAD);
                let state = LockState::ACQUIRED + i32::from(!is_free);
                let response = nothing.with(LockResponse::lockid, OWN);
                Some(response.with(LockResponse::state, state))
            }
            "show_locks" => Some(nothing.with(ShowLocksResponse::locks, self.list())),
            "unlock" => {
                let id = arguments.child(Field(1))?.i64(UnlockRequest::lockid)?;
                self.removed.push((id, self.now_ms));
                Some(nothing)
            }
            _ => None,
        }
    }

    fn list(&mut self) -> Value {
        let first_listed = self.first_listed.get_or_insert_with(Instant::now);
        self.late_listings += u32::from(first_listed.elapsed() > SECOND_LOOK * 3 / 2);
        if self.late_listings > 1 {
            self.now_ms = DUE_MS;
        }
        let locks = [
            (DEAD, &*self.dead_agent, 0),
            (FOREIGN, "spark", 0),
            (LIVE, "flumewasm-guarded-live", self.now_ms - 1000),
            (OWN, "flumewasm-own", self.now_ms),
        ];
        let listed = locks.map(|(id, agent, heartbeat_ms)| {
            let lock = Struct::default().with(Listed::lockid, id);
            let lock = lock.with(Listed::agentInfo, agent);
            lock.with(Listed::lastheartbeat, heartbeat_ms).into()
        });
        Value::List(TType::Struct, listed.into())
    }
}

/// The locks that a client removes on its way to the table, each with the metastore's time then.
fn removed_by_a_waiter(is_hive_4: bool, mark: &str) -> Vec<(i64, i64)> {
    let mut server = Server {
        is_hive_4,
        dead_agent: format!("{mark}dead"),
        now_ms: JUST_BEFORE_MS,
        first_listed: None,
        late_listings: 0,
        removed: Vec::new(),
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = Metastore::new(vec![listener.local_addr().unwrap().to_string()]);
    thread::scope(|scope| {
        scope.spawn(|| server.serve(&listener.accept().unwrap().0));
        let mut client = Client::new(&settings, None, None);
        let lock = client.lock_table(&TableName::new("ods", "t"), None);
        assert_eq!(lock.unwrap().0, OWN);
    });
    server.removed
}

#[test]
fn before_hive_4_only_a_dead_agents_lock_is_removed_and_only_after_90_seconds() {
    assert_eq!(removed_by_a_waiter(false, GUARDED_MARK), [(DEAD, DUE_MS)]);
}

#[test]
fn on_hive_4_a_lock_whose_alterations_have_no_guard_is_given_90_seconds_too() {
    assert_eq!(removed_by_a_waiter(true, MARK), [(DEAD, DUE_MS)]);
}

#[test]
fn on_hive_4_a_guarded_lock_is_removed_sooner() {
    let removed = removed_by_a_waiter(true, GUARDED_MARK);
    assert_eq!(removed, [(DEAD, JUST_BEFORE_MS)]);
}
