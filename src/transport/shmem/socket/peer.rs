//! This end of one link: putting messages into its outgoing lane, and taking them from its incoming one.

use std::collections::{BTreeSet, VecDeque};

use crate::error::{ErrorKind, Result};
use crate::message::{Message, Payload, Position};
use crate::os;
use crate::transport::shmem::crash::crash_point;
use crate::transport::shmem::layout::{CHUNK_WORDS, Holder, PORTS};
use crate::transport::shmem::link::{Bell, LinkChunks, PortId};
use crate::transport::shmem::memory::{Allocator, block};
use crate::transport::shmem::record::{self, BLOCK_WORDS, Part, Reader, Records, Reference, Writer};
use crate::transport::shmem::session::Member;
use crate::transport::{SocketType, stamp};

/// Up to this size, copying a payload into the ring and out again costs less than passing its cache lines around.
const TINY: usize = 128;
pub const STAMP_WORDS: usize = 1 + stamp::SIZE / 8;
/// How many messages ahead of the reader blocks are fetched.
const SCOUT_LEAD: u32 = 16;
/// How far ahead, in words, the reader fetches the ring itself.
const RING_LEAD: u32 = 160;

pub struct Peer {
    pub link: u32,
    /// The link's serial number.
    pub serial: u32,
    pub writer: Option<Writer>,
    pub reader: Option<Reader>,
    /// Runs ahead of the reader by so many messages, and fetches what they point to.
    scout: Option<(Records, u32)>,
    /// `None` while the link is pending, and after the other end has left.
    pub remote: Option<(PortId, Bell)>,
    pub remote_type: Option<SocketType>,
    /// Nothing more will be written to the incoming lane.
    pub is_ending: bool,
    /// Its messages are older than those of a link that replaced it.
    pub goes_first: bool,
    /// It is in the queue of peers with input.
    pub is_listed: bool,
    /// For a router.
    pub identity: Vec<u8>,
    /// For a publisher.
    pub topics: BTreeSet<Vec<u8>>,
    /// It missed the last message for want of room.
    pub is_stalled: bool,
    /// It has room reserved for the message that is being published.
    pub is_due: bool,
    pub bytes_written: u64,
    /// As last seen.
    pub bytes_read: u64,
}

/// Whether the payload can be sent as it is.
#[inline(always)]
pub fn is_sendable(member: &Member, payload: &Payload) -> bool {
    block::reference_in(member, payload).is_some() || !payload.has_backing()
}

/// The reference to pass on, unless the bytes themselves go.
#[inline(always)]
pub fn reference_to_pass(member: &Member, payload: &Payload) -> Option<Reference> {
    let moves =
        |reference: Reference| payload.size() <= TINY && reference.may_move() && block::is_sole(member, reference);
    block::reference_in(member, payload).filter(|&reference| !moves(reference))
}

/// The most words that the parts can take in a ring.
#[inline(always)]
pub fn words_for(parts: &[Message]) -> usize {
    let words = |size| if size <= TINY { record::words_for_bytes(size).max(BLOCK_WORDS) } else { BLOCK_WORDS };
    parts.iter().map(|part| words(part.payload.size()) as usize).sum()
}

impl Peer {
    pub fn new(link: u32, serial: u32) -> Self {
        Self {
            link,
            serial,
            writer: None,
            reader: None,
            scout: None,
            remote: None,
            remote_type: None,
            is_ending: false,
            goes_first: false,
            is_listed: false,
            identity: Vec::new(),
            topics: BTreeSet::new(),
            is_stalled: false,
            is_due: false,
            bytes_written: 0,
            bytes_read: 0,
        }
    }

    pub fn read_from(&mut self, reader: Reader) {
        (self.reader, self.scout) = (Some(reader), None);
    }

    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        self.writer.as_mut().is_some_and(|writer| writer.known_room() > 0 || writer.look() > 0)
    }

    /// Starts a message of at most that many words, if there is room for it.
    #[inline(always)]
    pub fn begin<'a>(&'a mut self, member: &'a Member, words: usize) -> Result<Option<Outgoing<'a>>> {
        if self.has_room() { self.begin_regardless(member, words) } else { Ok(None) }
    }

    /// Like `begin`, whatever the lane's capacity.
    #[inline(always)]
    pub fn begin_regardless<'a>(&'a mut self, member: &'a Member, words: usize) -> Result<Option<Outgoing<'a>>> {
        let Some(writer) = &mut self.writer else { return Ok(None) };
        match writer.reserve(words, &mut LinkChunks(member, self.link)) {
            Ok(()) => Ok(self.resume(member)),
            // Reading will give the lane its own chunks back.
            Err(cause) if cause.kind() != ErrorKind::Timeout && writer.throttle() => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// The message that `begin` has made room for.
    #[inline(always)]
    pub fn resume<'a>(&'a mut self, member: &'a Member) -> Option<Outgoing<'a>> {
        Some(Outgoing { member, writer: self.writer.as_mut()?, link: self.link, remote: &self.remote })
    }

    /// Messages that are surely there to take.
    #[inline(always)]
    pub fn known_input(&self) -> u32 {
        self.reader.as_ref().map_or(0, Reader::known)
    }

    #[inline(always)]
    pub fn look_for_input(&mut self) -> u32 {
        let Some(reader) = &mut self.reader else { return 0 };
        // Fetched beside the count, so that a lone message costs one trip between the cores and not two.
        prefetch_two_lines(reader.records.ahead(0), os::prefetch);
        reader.look()
    }

    /// Takes a message that is known to be there: its first part into `first`, and the others into `rest`.
    ///
    /// A stamp counts among the bytes read, as it does when a message is discarded.
    #[inline(always)]
    pub fn take<const STAMPED: bool>(
        &mut self,
        allocator: &Allocator,
        first: &mut Message,
        rest: &mut VecDeque<Message>,
    ) -> Result<()> {
        let member = &*allocator.member;
        let reader = self.reader.as_mut().expect("a message is there");
        let mut records = reader.records.clone();
        if STAMPED {
            let (position, is_mark) = read_stamp(&mut records);
            (first.position, first.is_mark) = (Some(position), is_mark);
        }
        let start = records.clone();
        let (part, more) =
            if STAMPED && first.is_mark { (Part::Bytes(&[]), false) } else { record::read(&mut records) };
        let is_block = matches!(part, Part::Block { .. });
        first.payload.clear();
        let bytes = if more {
            let mut records = start;
            let bytes = take_parts(allocator, &mut records, &mut first.payload, rest, self.serial)?;
            reader.records.move_to(&records);
            bytes
        } else {
            materialise(allocator, part, &mut first.payload)?;
            reader.records.move_to(&records);
            first.payload.size()
        };
        (first.more, first.source) = (more, self.serial);
        commit(member, reader, &self.remote, 1, bytes + if STAMPED { stamp::SIZE } else { 0 });
        if is_block || more {
            scout_ahead(member, reader, &mut self.scout);
        } else {
            self.scout = None;
        }
        Ok(())
    }

    /// Copies known messages to the buffer, for as long as they lie in the ring and have that size. Returns how many.
    #[inline(always)]
    pub fn take_copies(&mut self, member: &Member, buffer: &mut [u8], size: usize) -> u32 {
        let reader = self.reader.as_mut().expect("a message is there");
        let (mut records, known) = (reader.records.clone(), reader.known());
        // Fetching what is not yet written would only take it from the writer.
        let far_from_end = known.saturating_sub(RING_LEAD / record::words_for_bytes(size));
        let mut taken = 0;
        for place in buffer.chunks_exact_mut(size).take(known as usize) {
            if !record::read_copy(&mut records, place) {
                break;
            }
            taken += 1;
            if taken < far_from_end {
                prefetch_two_lines(records.ahead(RING_LEAD), os::prefetch);
            }
        }
        if taken > 0 {
            reader.records.move_to(&records);
            commit(member, reader, &self.remote, taken, taken as usize * size);
            self.scout = None;
        }
        taken
    }
}

/// The position, and whether it is that of a mark.
#[inline(always)]
pub fn read_stamp(records: &mut Records) -> (Position, bool) {
    let (Part::Bytes(bytes), more) = record::read(records) else { unreachable!("a stamp is bytes") };
    stamp::read(bytes, more).expect("the greeting has shown a sequenced peer")
}

/// Ends messages whose records were all taken.
#[inline(always)]
fn commit(member: &Member, reader: &mut Reader, remote: &Option<(PortId, Bell)>, messages: u32, bytes: usize) {
    reader.commit(messages, bytes as u64);
    crash_point!("receive.committed");
    if let Some((port, bell)) = remote {
        let ring = || reader.has_made_room() && bell.ring();
        member.control.at(&PORTS, port.index).room.notify(port.serial, ring);
    }
    if reader.known() > SCOUT_LEAD {
        prefetch_two_lines(reader.records.ahead(RING_LEAD), os::prefetch);
    }
}

#[inline(always)]
fn materialise(allocator: &Allocator, part: Part<'_>, into: &mut Payload) -> Result<()> {
    let member = &*allocator.member;
    match part {
        Part::Bytes(bytes) => allocator.copy_into(into, bytes),
        Part::Block { reference, offset, size } => {
            let data = member.base_of(reference.space())?.wrapping_add(offset as usize);
            member.control.slot(reference.slot()).set_holder(member.as_holder());
            crash_point!("receive.claimed");
            // SAFETY: the link held the reference, and has passed it to this member.
            into.put(unsafe { block::payload(member, reference, data, size) });
        }
    }
    Ok(())
}

/// Takes all parts of a multipart message or none, and returns their size.
#[inline(never)]
fn take_parts(
    allocator: &Allocator,
    records: &mut Records,
    first: &mut Payload,
    rest: &mut VecDeque<Message>,
    source: u32,
) -> Result<usize> {
    let mut mapped = Ok(());
    record::references(&mut records.clone(), |reference| {
        if let Err(cause) = allocator.member.base_of(reference.space()) {
            mapped = Err(cause);
        }
    });
    mapped?;
    let (part, mut more) = record::read(records);
    materialise(allocator, part, first)?;
    let mut bytes = first.size();
    while more {
        let part;
        (part, more) = record::read(records);
        rest.push_back(Message { more, source, ..Message::default() });
        let payload = &mut rest.back_mut().expect("it was just pushed").payload;
        materialise(allocator, part, payload)?;
        bytes += payload.size();
    }
    Ok(bytes)
}

/// As many as a record of tiny bytes takes.
#[inline(always)]
fn prefetch_two_lines<T>(address: *const T, prefetch: fn(*const T)) {
    prefetch(address);
    prefetch(address.wrapping_byte_add(64));
}

/// The slots and the first bytes of blocks were last written on the sender's core, and take long to fetch.
#[inline(always)]
fn scout_ahead(member: &Member, reader: &Reader, scout: &mut Option<(Records, u32)>) {
    let (records, lead) = match scout {
        Some((records, lead)) if *lead > 0 => {
            *lead -= 1;
            (records, lead)
        }
        _ => {
            let (records, lead) = scout.insert((reader.records.clone(), 0));
            (records, lead)
        }
    };
    while *lead < reader.known().min(SCOUT_LEAD) {
        let (part, more) = record::read(records);
        if let Part::Block { reference, offset, .. } = part {
            os::prefetch_for_write(member.control.slot(reference.slot()));
            os::prefetch(member.views.base(reference.space()).wrapping_add(offset as usize));
        }
        *lead += u32::from(!more);
    }
}

/// A message that is being written.
pub struct Outgoing<'a> {
    member: &'a Member,
    writer: &'a mut Writer,
    link: u32,
    remote: &'a Option<(PortId, Bell)>,
}

impl Outgoing<'_> {
    #[inline(always)]
    pub fn put_bytes(&mut self, bytes: &[u8], more: bool) {
        record::write(self.writer, Part::Bytes(bytes), more);
    }

    /// Empties a payload that `is_sendable`.
    #[inline(always)]
    pub fn put(&mut self, payload: &mut Payload, more: bool) {
        let control = &self.member.control;
        match reference_to_pass(self.member, payload) {
            Some(reference) => {
                let offset = payload.address().addr() - self.member.views.base(reference.space()).addr();
                record::write(
                    self.writer,
                    Part::Block { reference, offset: offset as u64, size: payload.size() },
                    more,
                );
                control.slot(reference.slot()).set_holder(Holder::Link(self.link));
                crash_point!("send.handed-over");
            }
            None => {
                self.put_bytes(payload.bytes(), more);
                if let Some(reference) = block::reference_in(self.member, payload) {
                    control.slot(reference.slot()).set_holder(Holder::Free);
                }
            }
        }
        payload.forget();
    }

    /// Ends the message with these parts, and publishes it.
    #[inline(always)]
    pub fn finish(mut self, parts: &mut [Message]) {
        let count = parts.len();
        for (index, part) in parts.iter_mut().enumerate() {
            self.put(&mut part.payload, index + 1 < count);
        }
        self.commit();
    }

    /// In place of the one message that was begun, publishes one for each `size` bytes, while they surely fit.
    #[inline(always)]
    pub fn finish_copies(self, bytes: &[u8], size: usize) -> u32 {
        let words = record::words_for_bytes(size);
        let room = (self.writer.words_left() / words).min(self.writer.known_room()).max(1);
        let count = (bytes.len() / size).min(room as usize);
        record::write_each(self.writer, &bytes[..count * size], size);
        self.commit_many(count as u32);
        count as u32
    }

    #[inline(always)]
    pub fn commit(self) {
        self.commit_many(1);
    }

    #[inline(always)]
    fn commit_many(self, messages: u32) {
        self.writer.commit(messages);
        crash_point!("send.committed");
        prefetch_two_lines(self.writer.ahead(CHUNK_WORDS), os::prefetch_for_write);
        if let Some((port, bell)) = self.remote {
            self.member.control.at(&PORTS, port.index).input.notify(port.serial, || bell.ring());
        }
    }
}
