//! The URL of a broker's queue. It never holds a password, and no error repeats a URL that might.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use fmq::error::{Error, Result, bail, error};
use fmq::text::{named_enum, parse_bool};
use percent_encoding::percent_decode_str;
use url::Url;
use url::form_urlencoded::Serializer;

const FORM: &str = "write it as amqps://USER@HOST:PORT/QUEUE, or with amqp:// for no TLS";
const DEFAULT_VARIABLE: &str = "FMQ_AMQP_PASSWORD";

named_enum! {
    enum Parameter as "parameter" {
        PasswordEnv = "password-env",
        PasswordFile = "password-file",
        CaFile = "ca-file",
        CertFile = "cert-file",
        KeyFile = "key-file",
        Cleartext = "cleartext",
        Vhost = "vhost",
        Address = "address",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Password {
    Variable(String),
    File(PathBuf),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// With none, the system's authorities are trusted.
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    pub host: String,
    pub port: u16,
    /// As the broker knows it.
    pub address: String,
    pub vhost: Option<String>,
    pub login: Option<(String, Password)>,
    pub tls: Option<Tls>,
    /// The URL with only what tells queues apart: no user, and of the parameters `address` and `vhost`.
    pub name: String,
}

/// The URLs of a list, whose items may themselves be separated by commas or spaces.
pub fn parse_list(items: &[String]) -> Result<Vec<Queue>> {
    items.iter().try_for_each(|item| refuse_password(item))?;
    let mut queues: Vec<Queue> = Vec::new();
    for url in items.iter().flat_map(|item| split(item)) {
        let queue: Queue = url.parse()?;
        if queue.is_among(&queues) {
            bail!(Config, "{queue} is listed twice");
        }
        queues.push(queue);
    }
    Ok(queues)
}

pub fn split(urls: &str) -> impl Iterator<Item = &str> {
    urls.split([',', ' ']).filter(|url| !url.is_empty())
}

/// It goes by the text alone, since a password with a `/` or a `#` makes a URL that parses as something else.
pub fn refuse_password(text: &str) -> Result<()> {
    let has_password = |rest: &str| {
        rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
            || ["?password=", "&password="].iter().any(|key| rest.contains(key))
    };
    if text.split("://").skip(1).any(has_password) {
        bail!(
            Config,
            "a URL must not hold a password, since `ps` shows it; set {DEFAULT_VARIABLE}, or add ?password-file=PATH"
        );
    }
    Ok(())
}

impl FromStr for Queue {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        refuse_password(text)?;
        let url = Url::parse(text).map_err(|cause| error!(Config, "a queue's URL is wrong ({cause}); {FORM}"))?;
        let (Some(host), scheme @ ("amqp" | "amqps")) = (url.host_str(), url.scheme()) else {
            bail!(Config, "a queue's URL has no known scheme or no host; {FORM}");
        };
        let port = url.port().unwrap_or(if scheme == "amqps" { 5671 } else { 5672 });
        let queue = Self {
            host: host.trim_matches(['[', ']']).into(),
            port,
            address: match url.path().trim_start_matches('/') {
                "" => String::new(),
                path if path.contains('/') => format!("/{path}"),
                name => format!("/queues/{name}"),
            },
            vhost: None,
            login: None,
            tls: (scheme == "amqps").then(Tls::default),
            name: format!("{scheme}://{host}:{port}{}", url.path()),
        };
        let name = queue.name.clone();
        queue.with_parameters(&url).map_err(|cause| cause.at(name))
    }
}

impl Queue {
    /// For the frame that opens a connection.
    pub fn hostname(&self) -> String {
        self.vhost.as_ref().map_or_else(|| self.host.clone(), |vhost| format!("vhost:{vhost}"))
    }

    fn with_parameters(mut self, url: &Url) -> Result<Self> {
        let (mut password, mut allows_cleartext) = (None, false);
        for (key, value) in url.query_pairs() {
            let value = value.into_owned();
            match (key.parse()?, &mut self.tls) {
                (Parameter::PasswordEnv, _) => password = Some(Password::Variable(value)),
                (Parameter::PasswordFile, _) => password = Some(Password::File(value.into())),
                (Parameter::Cleartext, _) => allows_cleartext = parse_bool(&value)?,
                (Parameter::Vhost, _) => self.vhost = Some(value),
                (Parameter::Address, _) => self.address = value,
                (Parameter::CaFile, Some(tls)) => tls.authority = Some(value.into()),
                (Parameter::CertFile, Some(tls)) => tls.certificate = Some(value.into()),
                (Parameter::KeyFile, Some(tls)) => tls.key = Some(value.into()),
                (_, None) => bail!(Config, "{key} needs TLS; use amqps://"),
            }
        }
        let naming =
            url.query_pairs().filter(|(key, _)| matches!(key.parse(), Ok(Parameter::Address | Parameter::Vhost)));
        let naming = Serializer::new(String::new()).extend_pairs(BTreeMap::from_iter(naming)).finish();
        if !naming.is_empty() {
            self.name = format!("{}?{naming}", self.name);
        }
        if self.address.is_empty() {
            bail!(Config, "it names no queue; {FORM}");
        }
        if self.tls.as_ref().is_some_and(|tls| tls.certificate.is_some() != tls.key.is_some()) {
            bail!(Config, "give both cert-file and key-file, or neither");
        }
        match percent_decode_str(url.username()).decode_utf8_lossy() {
            user if user.is_empty() && password.is_some() => bail!(Config, "a password needs a user; {FORM}"),
            user if user.is_empty() => {}
            _ if self.tls.is_none() && !self.is_local() && !allows_cleartext => {
                bail!(Config, "the password would cross the network unencrypted; use amqps://, or add ?cleartext=true")
            }
            user => self.login = Some((user.into(), password.unwrap_or(Password::Variable(DEFAULT_VARIABLE.into())))),
        }
        Ok(self)
    }

    /// Under any user.
    pub fn is_among(&self, queues: &[Self]) -> bool {
        queues.iter().any(|other| other.name == self.name)
    }

    fn is_local(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl Display for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(url: &str) -> String {
        parse_list(&[url.into()]).expect_err("it is wrong").to_string()
    }

    #[test]
    fn a_path_names_a_queue_or_an_address() {
        let address = |url: &str| url.parse::<Queue>().unwrap().address;
        assert_eq!(address("amqp://a/orders"), "/queues/orders");
        assert_eq!(address("amqp://a/one%2Ftwo"), "/queues/one%2Ftwo");
        assert_eq!(address("amqp://a/exchanges/x/key"), "/exchanges/x/key");
        assert_eq!(address("amqp://a?address=orders"), "orders");
    }

    #[test]
    fn the_name_leaves_out_the_login() {
        let queue: Queue = "amqps://a%40b@[::1]/q?password-file=/p&vhost=v".parse().unwrap();
        assert_eq!((queue.to_string().as_str(), queue.host.as_str()), ("amqps://[::1]:5671/q?vhost=v", "::1"));
        assert_eq!(queue.login, Some(("a@b".into(), Password::File("/p".into()))));
    }

    #[test]
    fn a_password_is_refused_and_not_repeated() {
        for url in ["u:hush@a/q", "u:12/hush@a/q", "u:hush#,x y@a/q", "u@a/q?password=hush"] {
            let text = refusal(&format!("amqps://{url}"));
            assert!(text.contains("must not hold a password") && !text.contains("hush"), "{text}");
        }
        assert_eq!(parse_list(&["amqps://u@a:1/q, amqps://u@b:2/q".into()]).unwrap().len(), 2);
    }

    #[test]
    fn mistakes_are_named() {
        assert!(refusal("amqp://u@far/q").contains("unencrypted"));
        assert!(refusal("amqp://a/q?ca-file=x").contains("needs TLS"));
        assert!(refusal("amqps://a/q?ca_file=x").contains("ca-file"));
        assert!(refusal("amqps://a").contains("names no queue"));
        assert!(refusal("tcp://a/q").contains("scheme"));
        assert!(refusal("amqp://a/q,amqp://a:5672/q").contains("twice"));
    }
}
