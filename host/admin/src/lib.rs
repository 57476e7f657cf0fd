//! Read-only HTTP for monitoring. Anyone who reaches the port may look, so nothing here changes the
//! agent or shows free text: a fault's message can quote an event, and a setting can be a secret.

mod flume;
mod page;
mod prometheus;
mod server;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::Context;
use flumewasm_agent::Agent;
use hyper::StatusCode;

use crate::server::Answer;

/// Which routes a port has.
#[derive(Clone, Copy)]
pub enum Routes {
    /// `/`, `/metrics` for Prometheus, `/healthz` and `/readyz`.
    Admin,
    /// `/metrics` in Flume's JSON.
    Flume,
}

/// A port that is bound before the agent starts, so that a clash stops the start.
pub struct Port {
    listener: TcpListener,
    routes: Routes,
}

impl Port {
    pub fn bind(address: SocketAddr, routes: Routes) -> anyhow::Result<Self> {
        let listener = TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address} for monitoring; choose another address")
        })?;
        Ok(Self { listener, routes })
    }

    /// Answers for as long as the process lives, and returns the address.
    pub fn serve(self, agent: Arc<Agent>) -> anyhow::Result<SocketAddr> {
        let address = self.listener.local_addr()?;
        server::spawn(self.listener, move |path| self.routes.answer(path, &agent))?;
        Ok(address)
    }
}

impl Routes {
    fn answer(self, path: &str, agent: &Agent) -> Answer {
        let unready = |why| Answer::text(StatusCode::SERVICE_UNAVAILABLE, why);
        match (self, path.to_ascii_lowercase().as_str()) {
            (Self::Admin, "/") => Answer::html(page::render(&agent.status())),
            (Self::Admin, "/metrics") => Answer::ok(
                "text/plain; version=0.0.4; charset=utf-8",
                prometheus::render(&agent.status()),
            ),
            (Self::Admin, "/healthz") => Answer::text(StatusCode::OK, "alive"),
            (Self::Admin, "/readyz") if agent.is_stopping() => unready("stopping"),
            (Self::Admin, "/readyz") if agent.status().stuck.is_some() => {
                unready("stuck; `flumewasm status` says where and why")
            }
            (Self::Admin, "/readyz") => Answer::text(StatusCode::OK, "ready"),
            (Self::Flume, "/") => Answer::html(r#"<a href="/metrics">metrics</a>"#.into()),
            (Self::Flume, "/metrics") => Answer::ok(
                "application/json;charset=utf-8",
                flume::render(&agent.status()).to_string(),
            ),
            _ => Answer::text(StatusCode::NOT_FOUND, "no such page"),
        }
    }
}
