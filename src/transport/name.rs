//! `name://NAME`: an address that stands for another, which may change while a socket is connected.
//!
//! The directory points a name at its target. The transports ask for that each time they dial, so their queues stay.

use std::fmt::{self, Display};
use std::sync::{Arc, Mutex};

use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::Address;
use crate::error::{Result, bail, error};
use crate::os::lock;

const MAX_BYTES: usize = 1024;

/// Clones share their target. Two names are equal if their texts are.
#[derive(Clone, Debug)]
pub struct Name(Arc<(String, Mutex<Option<Target>>)>);

/// Where a name points.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// A resolved `tcp://` or `ipc://` address.
    pub address: Address,
    /// A channel has said that it is there. Otherwise an administrator has, and it may be any ZeroMQ socket.
    pub is_registered: bool,
}

impl Name {
    /// Any text is a name. It points nowhere yet.
    pub fn new(text: &str) -> Result<Self> {
        if !(1..=MAX_BYTES).contains(&text.len()) {
            bail!(Config, "a name must have 1 to {MAX_BYTES} bytes, not {}", text.len());
        }
        Ok(Self(Arc::new((text.into(), Mutex::default()))))
    }

    /// The reverse of `Display`.
    pub fn unescape(written: &str) -> Result<Self> {
        let text = percent_decode_str(written).decode_utf8();
        Self::new(&text.map_err(|_| error!(Config, "its escapes do not make UTF-8; write % as %25"))?)
    }

    pub fn text(&self) -> &str {
        &self.0.0
    }

    /// Stands for the name in a handshake, and in a file name.
    pub fn digest(&self) -> String {
        Sha256::digest(self.text())[..12].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn target(&self) -> Option<Target> {
        lock(&self.0.1).clone()
    }

    /// With no target, links stay and no new one is made. A move must be followed by [`super::leave_old_targets`].
    pub fn point_at(&self, target: Option<Target>) {
        *lock(&self.0.1) = target;
    }

    /// Whether a link that was made to `old` is to be given up.
    ///
    /// A registration also lapses when the directory is cut off, so only another one replaces it.
    pub fn has_left(&self, old: &Target) -> bool {
        self.target().is_some_and(|new| new.address != old.address && (new.is_registered || !old.is_registered))
    }

    /// Why the peer at `target`, which has bound the names with these digests, is not the one that was meant.
    pub fn objection(&self, target: &Target, digests: &[String]) -> Option<String> {
        let is_meant = digests.contains(&self.digest()) || (digests.is_empty() && !target.is_registered);
        (!is_meant).then(|| format!("it is not the channel that has bound name://{self}, so that is waited for"))
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Name {}

/// Escapes, as in a URL, what a list of endpoints, `--channel-config` or a terminal would act on.
impl Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().chars().try_for_each(|letter| {
            if letter.is_alphanumeric() || (letter.is_ascii_graphic() && !"%,;=\"'\\".contains(letter)) {
                return letter.fmt(formatter);
            }
            letter.encode_utf8(&mut [0; 4]).bytes().try_for_each(|byte| write!(formatter, "%{byte:02X}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn any_name_survives_being_written(text in "(?s).{1,40}|[%,; =a2C]{1,8}") {
            let address = Address::Name(Name::new(&text).unwrap());
            let written = address.to_string();
            assert!(!written.contains(|it: char| it.is_control() || it.is_whitespace() || ",;=".contains(it)));
            assert_eq!(written.parse::<Address>().unwrap(), address);
        }
    }
}
