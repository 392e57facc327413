//! Requests to etcd's JSON gateway: failing over between endpoints, logging in, and explaining what went wrong.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use ureq::unversioned::transport::{Connector, RustlsConnector};
use ureq::{Agent, BodyReader};

use super::Cluster;
use super::credentials::Credentials;
use super::wire::Wires;
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::os::{self, Deadline, Latch};
use crate::text::plain;

/// An endpoint that takes longer is left for the next.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPLY: u64 = 256 << 20;
const MAX_QUOTED_CHARS: usize = 300;

// gRPC's status codes.
const INVALID_ARGUMENT: u64 = 3;
const NOT_FOUND: u64 = 5;
const PERMISSION_DENIED: u64 = 7;
const FAILED_PRECONDITION: u64 = 9;
const UNAUTHENTICATED: u64 = 16;

pub struct Gateway {
    cluster: Cluster,
    credentials: Credentials,
    wires: Wires,
    agent: Option<Agent>,
    /// Empty if none is needed.
    token: Option<String>,
    /// Grows with each failure, and chooses the endpoint.
    turn: usize,
}

/// The body of a response: lines of JSON.
pub struct Replies {
    reader: BufReader<BodyReader<'static>>,
    line: Vec<u8>,
    wires: Wires,
    turn: usize,
}

impl Gateway {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            credentials: Credentials::from_environment(),
            wires: Wires::new(),
            agent: None,
            token: None,
            // Spreads the processes over the members.
            turn: os::random() as usize % cluster.endpoints.len(),
        }
    }

    /// A request may be carried out twice, if an endpoint fails before it has answered.
    pub fn call(&mut self, path: &str, request: &Value) -> Result<Value> {
        let (reply, rest) = self.open(path, request)?;
        // Read to its end, the connection can be used again.
        let _ = io::copy(&mut rest.reader.take(MAX_REPLY), &mut io::sink());
        Ok(reply)
    }

    /// Tries each endpoint once. Returns the first reply, and those that follow it.
    pub fn open(&mut self, path: &str, request: &Value) -> Result<(Value, Replies)> {
        let mut failures = Vec::new();
        while failures.len() < self.cluster.endpoints.len() {
            match self.post_as_user(path, request) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => failures.push(cause),
                outcome => return outcome,
            }
            (self.turn, self.agent) = (self.turn + 1, None);
        }
        let texts: Vec<&str> = failures.iter().map(Error::text).collect();
        let unreached = error!(System, "no endpoint answers ({})", texts.join("; "));
        Err(failures.into_iter().find(|cause| cause.kind() == ErrorKind::Config).unwrap_or(unreached))
    }

    /// Whether the endpoint that these come from has never failed since.
    pub fn still_trusts(&self, replies: &Replies) -> bool {
        replies.turn == self.turn
    }

    /// A token ends when it has been idle, when its member restarts, and when users or roles change.
    fn post_as_user(&mut self, path: &str, request: &Value) -> Result<(Value, Replies)> {
        if self.token.is_some() {
            match self.post(path, request) {
                Err(cause) if cause.kind() == ErrorKind::Config => self.token = None,
                outcome => return outcome,
            }
        }
        let login = self.credentials.login()?.map(|login| self.post("auth/authenticate", &login));
        self.token = Some(match login.transpose() {
            Ok(reply) => reply.and_then(|(it, _)| it["token"].as_str().map(String::from)).unwrap_or_default(),
            // etcd's own client goes on too.
            Err(cause) if cause.text().contains("authentication is not enabled") => String::new(),
            Err(cause) => return Err(cause),
        });
        self.post(path, request)
    }

    fn post(&mut self, path: &str, request: &Value) -> Result<(Value, Replies)> {
        let agent = self.agent.take().map_or_else(|| self.new_agent(), Ok)?;
        let endpoint = &self.cluster.endpoints[self.turn % self.cluster.endpoints.len()];
        let scheme = if self.cluster.uses_tls { "https" } else { "http" };
        // A member that is cut off from the leader then says so, and ends its watches.
        let mut post = agent.post(format!("{scheme}://{endpoint}/v3/{path}")).header("Grpc-Metadata-Hasleader", "true");
        if let Some(token) = self.token.as_ref().filter(|it| !it.is_empty()) {
            post = post.header("Authorization", token);
        }
        self.agent = Some(agent);
        let deadline = Deadline::after(CALL_TIMEOUT);
        self.wires.limit(deadline, None);
        let exchange = || {
            let response = post.send(request.to_string()).map_err(|cause| explain(cause, self.cluster.uses_tls))?;
            let status = response.status();
            let reader = BufReader::new(response.into_body().into_reader());
            let mut replies = Replies { reader, line: Vec::new(), wires: self.wires.clone(), turn: self.turn };
            match replies.next(deadline, None) {
                Ok(Some(first)) if status.is_success() => Ok((first, replies)),
                Ok(None) => bail!(System, "timed out"),
                Err(cause) if status.as_u16() != 404 || cause.kind() == ErrorKind::NotFound => Err(cause),
                _ => bail!(Config, "it has no JSON gateway (HTTP {status}); it takes etcd 3.4 or later"),
            }
        };
        exchange().map_err(|cause| cause.at(endpoint))
    }

    /// It takes no proxy and follows no redirect, so that a password goes only to the endpoints that were named.
    fn new_agent(&self) -> Result<Agent> {
        let mut config = Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        if self.cluster.uses_tls {
            config = config.tls_config(self.credentials.tls()?);
        }
        let connector = self.wires.clone().chain(RustlsConnector::default());
        Ok(Agent::with_parts(config.build(), connector, self.wires.clone()))
    }
}

impl Replies {
    /// `None` at the deadline, or once `wake` is raised.
    pub fn next(&mut self, deadline: Deadline, wake: Option<&Arc<Latch>>) -> Result<Option<Value>> {
        self.wires.limit(deadline, wake);
        match self.reader.by_ref().take(MAX_REPLY).read_until(b'\n', &mut self.line) {
            Err(cause) if cause.kind() == io::ErrorKind::TimedOut && cause.raw_os_error().is_none() => Ok(None),
            Err(cause) => bail!(System, "{cause}"),
            Ok(_) if self.line.is_empty() => bail!(System, "it closed the connection"),
            Ok(_) => unwrap(&std::mem::take(&mut self.line)).map(Some),
        }
    }
}

/// A stream wraps each reply in `result` or `error`, and a single reply is bare.
fn unwrap(line: &[u8]) -> Result<Value> {
    let mut reply = match serde_json::from_slice(line) {
        Ok(reply @ Value::Object(_)) => reply,
        _ => return Err(refusal(None, String::from_utf8_lossy(line).trim())),
    };
    let status = if reply["error"].is_object() { &reply["error"] } else { &reply };
    if let Some(message) = status["message"].as_str().or(status["error"].as_str()) {
        return Err(refusal(status["code"].as_u64().or(status["grpc_code"].as_u64()), message));
    }
    Ok(if reply["result"].is_object() { reply["result"].take() } else { reply })
}

fn refusal(code: Option<u64>, message: &str) -> Error {
    let says = |words| message.contains(words);
    let (kind, advice) = match code {
        _ if says("CommonName") => (ErrorKind::Config, "; use a certificate with no CN, and set ETCDCTL_USER"),
        _ if says("user name is empty") => (ErrorKind::Config, "; set ETCDCTL_USER"),
        _ if says("authentication failed") => (ErrorKind::Config, "; check ETCDCTL_USER and its password"),
        _ if says("HTTPS server") => (ErrorKind::Config, "; use etcds://"),
        Some(PERMISSION_DENIED) => (ErrorKind::Config, "; the user needs a role for the directory's prefix"),
        // Some releases give no code for a token that is older than the roles.
        _ if says("auth: ") => (ErrorKind::Config, ""),
        Some(INVALID_ARGUMENT | FAILED_PRECONDITION | UNAUTHENTICATED) => (ErrorKind::Config, ""),
        Some(NOT_FOUND) if says("lease") => (ErrorKind::NotFound, ""),
        _ => (ErrorKind::System, ""),
    };
    let quoted: String = message.chars().take(MAX_QUOTED_CHARS).collect();
    Error::new(kind, format_args!("{}{advice}", plain(&quoted)))
}

fn explain(cause: ureq::Error, uses_tls: bool) -> Error {
    use io::ErrorKind::{ConnectionReset, UnexpectedEof};
    let cause = cause.into_io();
    let advice = match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => "ETCDCTL_CACERT must vouch for this host",
        Some(rustls::Error::AlertReceived(_)) => "check ETCDCTL_CERT and ETCDCTL_KEY",
        Some(_) => "if it has no TLS, use etcd://",
        None if matches!(cause.kind(), UnexpectedEof | ConnectionReset) => {
            let guess = if uses_tls { "if it has no TLS, use etcd://" } else { "if it has TLS, use etcds://" };
            return error!(System, "it closed the connection; {guess}");
        }
        None => return error!(System, "{cause}"),
    };
    error!(Config, "TLS failed: {cause}; {advice}")
}
