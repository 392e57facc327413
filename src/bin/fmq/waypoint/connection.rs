//! Connections to one broker, made again and again with growing pauses. Each has one session and one link.

use std::rc::Rc;
use std::time::Duration;

use fe2o3_amqp::connection::{ConnectionHandle, OpenError};
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::{Session, SessionHandle};
use fmq::logging::{Throttle, log};
use tokio::io::DuplexStream;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::context::{Context, Share};
use super::credentials::Credentials;
use super::failure::Failure;
use super::queue::Queue;
use super::wire::{Inbox, Outbox, Wire};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const CONNECT_LIMIT: Duration = Duration::from_secs(20);
const CLOSE_LIMIT: Duration = Duration::from_secs(2);
/// A broker that sends nothing for this long, not even a heartbeat, or takes no bytes, is taken to be gone.
const SILENCE_MS: u32 = 30_000;

#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    /// Each pause is twice the last, less up to a quarter, so that waypoints do not all come back at once.
    pub async fn pause(&mut self) {
        self.0 = (self.0 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        sleep(self.0 - self.0 * (fmq::os::random() % 256) as u32 / 1024).await;
    }
}

/// The stream leads to the broker. Nothing has been said on it yet.
pub async fn open_wire(queue: &Queue) -> Result<(Wire, DuplexStream, SaslProfile), Failure> {
    let credentials = Credentials::read(queue).map_err(Failure::new)?;
    let stream = TcpStream::connect((queue.host.as_str(), queue.port)).await?;
    stream.set_nodelay(true)?;
    // The crate's own timer does not run while it waits to write.
    rustix::net::sockopt::set_tcp_user_timeout(&stream, SILENCE_MS).map_err(std::io::Error::from)?;
    let (wire, stream) = match credentials.tls {
        Some(tls) => Wire::new(tls.connect(queue.host.clone().try_into().map_err(Failure::new)?, stream).await?),
        None => Wire::new(stream),
    };
    Ok((wire, stream, credentials.sasl))
}

struct Connection {
    session: SessionHandle<()>,
    handle: ConnectionHandle<()>,
    wire: Wire,
}

impl Connection {
    async fn open(queue: &Queue, container: &str) -> Result<Self, Failure> {
        let ((wire, stream, login), hostname) = (open_wire(queue).await?, queue.hostname());
        let builder = fe2o3_amqp::Connection::builder()
            .container_id(container)
            .hostname(hostname.as_str())
            .idle_time_out(SILENCE_MS)
            .sasl_profile(login);
        let mut handle = match builder.open_with_stream(stream).await {
            Ok(handle) => handle,
            Err(cause @ (OpenError::Io(_) | OpenError::TransportError(_))) => {
                return Err(wire.into_error().await.map_or(cause, OpenError::Io).into());
            }
            Err(cause) => return Err(cause.into()),
        };
        let session = Session::begin(&mut handle).await.map_err(Failure::new)?;
        Ok(Self { session, handle, wire })
    }
}

pub struct Dialer {
    pub queue: Queue,
    context: Rc<Context>,
    current: Option<(Connection, Instant)>,
    /// `None` until the first failure.
    backoff: Option<Backoff>,
    complaints: Throttle,
    /// Its part in the count of brokers that are down.
    is_down: Share,
}

impl Dialer {
    pub fn new(queue: Queue, context: &Rc<Context>) -> Self {
        let is_down = Share::new(&context.figures.brokers_down, 1);
        Self { queue, context: context.clone(), current: None, backoff: None, complaints: Throttle::default(), is_down }
    }

    /// Tries until there is a link.
    pub async fn dial<L>(&mut self, attach: impl AsyncFn(&mut SessionHandle<()>, &str) -> Result<L, Failure>) -> L {
        loop {
            if let Some(backoff) = &mut self.backoff {
                backoff.pause().await;
            }
            let mut silent = "no answer came";
            let attempt = async {
                let container = format!("fmq-{}-{:016x}", self.context.id, fmq::os::random());
                let mut connection = Connection::open(&self.queue, &container).await?;
                silent = "the broker is up, but the queue, which may have no leader, gave no answer";
                let link = attach(&mut connection.session, &self.queue.address).await?;
                Ok((connection, link))
            };
            let outcome = timeout(CONNECT_LIMIT, attempt).await;
            match outcome.unwrap_or_else(|_| Err(Failure::new(format_args!("{silent} within {CONNECT_LIMIT:?}")))) {
                Ok((connection, link)) => {
                    log!(Info, "{}: connected", self.queue);
                    self.current = Some((connection, Instant::now()));
                    self.is_down.set(0);
                    return link;
                }
                Err(failure) => self.fail(&failure),
            }
        }
    }

    /// That of the current connection.
    pub fn inbox(&self) -> Inbox {
        self.current.as_ref().map(|(connection, _)| connection.wire.inbox.clone()).unwrap_or_default()
    }

    pub fn outbox(&self) -> Outbox {
        self.current.as_ref().map(|(connection, _)| connection.wire.outbox.clone()).unwrap_or_default()
    }

    /// Drops the connection, which gives the broker back all that was not settled.
    pub fn fail(&mut self, failure: &Failure) {
        let has_lasted = self.current.take().is_some_and(|(_, since)| since.elapsed() > LONGEST_PAUSE);
        if has_lasted || self.backoff.is_none() {
            self.backoff = Some(Backoff::default());
        }
        self.is_down.set(1);
        self.context.figures.count_failure();
        if self.complaints.allows(&failure.text) {
            log!(Error, "{}: {}; trying again", self.queue, failure.text);
        }
    }

    /// The link goes first, so that what it has settled gets through.
    pub async fn close<T>(&mut self, close_link: impl Future<Output = T>) {
        let Some((mut connection, _)) = self.current.take() else { return };
        self.backoff = None;
        let close = async {
            close_link.await;
            (connection.session.end().await, connection.handle.close().await)
        };
        // A failure can only make the broker repeat some messages.
        let _ = timeout(CLOSE_LIMIT, close).await;
    }
}
