//! `etcd://host:port,host:port/prefix`, and `etcds://` for TLS.

use std::fmt::{self, Display};

use ureq::http::uri::Authority;

use crate::error::{Result, bail, error};
use crate::text::{parse_whole, plain};

const DEFAULT_PORT: u16 = 2379;
const DEFAULT_PREFIX: &str = "fmq";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub uses_tls: bool,
    /// Each is `host:port`. There is at least one.
    pub endpoints: Vec<String>,
    /// Starts every key, and has a `/` at each end.
    pub prefix: String,
}

impl Cluster {
    /// From what follows the scheme.
    pub fn parse(text: &str, uses_tls: bool) -> Result<Self> {
        if text.contains('@') {
            bail!(Config, "it must not hold a user or a password, which others could read; set ETCDCTL_USER");
        }
        if text.contains("://") {
            bail!(Config, "give the scheme only once, as in etcd://one:2379,two:2379");
        }
        let (endpoints, prefix) = text.split_once('/').unwrap_or((text, ""));
        let prefix = Some(prefix.trim_matches('/')).filter(|it| !it.is_empty()).unwrap_or(DEFAULT_PREFIX);
        let endpoints = endpoints.split(',').map(|it| endpoint(it.trim())).collect::<Result<_>>()?;
        Ok(Self { uses_tls, endpoints, prefix: format!("/{prefix}/") })
    }
}

fn endpoint(text: &str) -> Result<String> {
    let parsed = text.parse::<Authority>().ok().filter(|it| !it.host().is_empty());
    let parsed = parsed.ok_or_else(|| error!(Config, "{text:?} is not a host and a port, such as localhost:2379"))?;
    let port = text[parsed.host().len()..].strip_prefix(':').map(|port| parse_whole(port, 1..=u16::MAX));
    let port = port.transpose().map_err(|cause| cause.at(format_args!("the port of {text:?}")))?;
    Ok(format!("{}:{}", parsed.host(), port.unwrap_or(DEFAULT_PORT)))
}

impl Display for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.uses_tls { "etcds" } else { "etcd" };
        write!(formatter, "{scheme}://{}{}", self.endpoints.join(","), plain(self.prefix.trim_end_matches('/')))
    }
}
