//! A recording, read as a channel is: part by part, with a timeout, and with damage as an error.

use super::{DamageKind, Folder, Found, Reader, Record, Start};
use crate::error::{Error, Result, bail, error};
use crate::logging::log;
use crate::message::{self, Message};
use crate::os::Deadline;

pub struct Playback {
    reader: Reader,
    /// Those of the latest message that are still to come, last first.
    parts: Vec<Message>,
    latest: Option<Record>,
}

impl Playback {
    pub fn open(folder: Folder) -> Result<Self> {
        Ok(Self { reader: Reader::open(folder)?, parts: Vec::new(), latest: None })
    }

    pub fn seek(&mut self, start: Start) -> Result<()> {
        self.reader.seek_or_fail(start).map(|()| self.parts.clear())
    }

    /// Of the part that was read last.
    pub fn record(&self) -> Result<Record> {
        self.latest.ok_or_else(|| error!(State, "nothing has been read from the recording yet"))
    }

    /// At the end it waits for more, until the deadline. A torn tail holds no message, so it is only logged.
    pub fn read(&mut self, into: &mut Message, deadline: Deadline) -> Result<()> {
        into.clear();
        loop {
            if let Some(part) = self.parts.pop() {
                *into = Message { position: self.latest.map(|record| record.position), ..part };
                return Ok(());
            }
            match self.reader.read(&mut self.parts, |into, size| message::heap_block(size, 0).map(|it| *into = it))? {
                Found::Message(record) => {
                    self.latest = Some(record);
                    self.parts.reverse();
                }
                Found::Damage(damage) if damage.kind == DamageKind::TornTail => log!(Warn, "{damage}"),
                Found::Damage(damage) => bail!(Damaged, "{damage}"),
                Found::End if deadline.has_passed() => return Err(Error::TIMEOUT),
                Found::End => self.reader.wait(deadline, None)?,
            }
        }
    }
}
