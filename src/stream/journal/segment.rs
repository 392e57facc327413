//! Reading one segment: finding its batches, past any damage, and checking them.
//!
//! The file is read, not mapped, so that a truncation or a failing disk is an error and never a signal.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::folder::{self, Folder};
use super::format::{self, BATCH_HEADER, BATCH_MAGIC, Batch, Checksum, SEGMENT_HEADER, VERSION};
use crate::error::{Context, Result, bail};

/// What is read at once. It is still in the processor's cache when its checksum is taken.
const CHUNK: usize = 256 << 10;
/// What is read ahead where much of the file is skipped, or goes straight to a message.
const GLANCE: usize = 512;

/// What lies at an offset.
pub enum Step {
    /// All of it is in the file, and its header is intact.
    Batch(Batch),
    /// Damage, up to this intact header.
    Damage(Batch),
    /// No whole batch, from here to the end of the file.
    Tail,
}

pub struct Segment {
    pub name: u64,
    pub path: PathBuf,
    file: File,
    /// As last seen.
    length: u64,
    /// The first `filled` bytes are those of the file from `window_offset` on.
    window: Vec<u8>,
    window_offset: u64,
    filled: usize,
    read_ahead: usize,
}

impl Segment {
    /// `None` if there is no such file.
    pub fn open(folder: &Folder, name: u64) -> Result<Option<Self>> {
        let path = folder.segment_path(name);
        let file = match folder::open_to_read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.context(format_args!("open {}", path.display()))?,
        };
        let window = Vec::new();
        Ok(Some(Self { name, path, file, length: 0, window, window_offset: 0, filled: 0, read_ahead: GLANCE }))
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn is_deleted(&self) -> bool {
        folder::is_deleted(&self.file)
    }

    /// Forgets what has been read. A writer may have cut off a torn tail, and written something else there.
    pub fn refresh(&mut self) -> Result<()> {
        self.filled = 0;
        self.length = self.file.metadata().context(format_args!("read {}", self.path.display()))?.len();
        Ok(())
    }

    /// Whether the file's header is intact, or `None` if it is not all there. Another version is an error.
    pub fn has_sound_header(&mut self) -> Result<Option<bool>> {
        self.refresh()?;
        let Some(header) = self.load(0, SEGMENT_HEADER)?.map(format::read_segment_header) else { return Ok(None) };
        if let Some((_, version)) = header.filter(|&(_, version)| version != VERSION) {
            let path = self.path.display();
            bail!(Invalid, "{path} has version {version} of the format, and this libfmq reads {VERSION}; upgrade it");
        }
        Ok(Some(header.is_some_and(|(first_index, _)| first_index == self.name)))
    }

    /// Looks for a batch whose indices start at `next_index` or later.
    pub fn step(&mut self, offset: u64, next_index: u64) -> Result<Step> {
        if let Some(batch) = self.whole_batch_at(offset)?.filter(|batch| batch.first_index >= next_index) {
            return Ok(Step::Batch(batch));
        }
        self.refresh()?;
        Ok(match self.header_at(offset, next_index)? {
            Some(batch) if batch.end() <= self.length => Step::Batch(batch),
            Some(_) => Step::Tail,
            None => self.search(offset + 1, next_index)?.map_or(Step::Tail, Step::Damage),
        })
    }

    pub fn whole_batch_at(&mut self, offset: u64) -> Result<Option<Batch>> {
        Ok(self.header_at(offset, self.name)?.filter(|batch| batch.end() <= self.length))
    }

    fn header_at(&mut self, offset: u64, next_index: u64) -> Result<Option<Batch>> {
        let batch = self.load(offset, BATCH_HEADER)?.and_then(|bytes| Batch::parse(bytes, offset));
        Ok(batch.filter(|batch| batch.first_index >= next_index))
    }

    fn search(&mut self, mut offset: u64, next_index: u64) -> Result<Option<Batch>> {
        while offset + BATCH_HEADER as u64 <= self.length {
            let size = (self.length - offset).min(CHUNK as u64) as usize;
            let Some(bytes) = self.load(offset, size)? else { break };
            let candidates = bytes.windows(BATCH_HEADER).zip(offset..).filter(|(it, _)| it[0] == BATCH_MAGIC[0]);
            let mut headers = candidates.filter_map(|(bytes, offset)| Batch::parse(bytes, offset));
            if let Some(batch) = headers.find(|batch| batch.first_index >= next_index) {
                return Ok(Some(batch));
            }
            offset += (size + 1 - BATCH_HEADER) as u64;
        }
        Ok(None)
    }

    /// Loads a batch's table, and its data if asked. Says whether they are intact.
    pub fn load_batch(&mut self, batch: &Batch, with_data: bool) -> Result<bool> {
        let table_size = batch.table_size as usize;
        let size = table_size + if with_data { batch.data_size as usize } else { 0 };
        // Reading far ahead pays only among small batches.
        self.read_ahead = if batch.data_size < CHUNK as u64 / 16 { CHUNK } else { GLANCE };
        let Some(bytes) = self.load(batch.table_offset(), size)? else { return Ok(false) };
        let (table, data) = bytes.split_at(table_size);
        Ok(format::checksum(table) == batch.table_checksum
            && (!with_data || format::checksum(data) == batch.data_checksum))
    }

    /// Bytes of the batch that was loaded last.
    #[inline(always)]
    pub fn loaded(&self, offset: u64, size: usize) -> &[u8] {
        &self.window[(offset - self.window_offset) as usize..][..size]
    }

    /// Reads a batch's data into these buffers, which add up to its size. Says whether it is intact.
    pub fn read_data<'a>(&self, batch: &Batch, buffers: impl Iterator<Item = &'a mut [u8]>) -> Result<bool> {
        let (mut offset, mut sum) = (batch.data_offset(), Checksum::new());
        for chunk in buffers.flat_map(|buffer| buffer.chunks_mut(CHUNK)) {
            if self.read_at(chunk, offset, chunk.len())? < chunk.len() {
                return Ok(false);
            }
            sum.add(chunk);
            offset += chunk.len() as u64;
        }
        Ok(sum.value() == batch.data_checksum)
    }

    /// Says whether a batch's data is intact, in little memory. It unloads the batch.
    pub fn check_data(&mut self, batch: &Batch) -> Result<bool> {
        let mut sum = Checksum::new();
        for offset in (batch.data_offset()..batch.end()).step_by(CHUNK) {
            let size = (batch.end() - offset).min(CHUNK as u64) as usize;
            let Some(bytes) = self.load(offset, size)? else { return Ok(false) };
            sum.add(bytes);
        }
        Ok(sum.value() == batch.data_checksum)
    }

    /// `None` if the file ends before that.
    fn load(&mut self, offset: u64, size: usize) -> Result<Option<&[u8]>> {
        let Some(end) = offset.checked_add(size as u64).filter(|&end| end <= self.length) else { return Ok(None) };
        if offset < self.window_offset || end > self.window_offset + self.filled as u64 {
            let wanted = size + (self.length - end).min(self.read_ahead as u64) as usize;
            let mut window = std::mem::take(&mut self.window);
            window.resize(window.len().max(wanted), 0);
            self.filled = 0;
            self.filled = self.read_at(&mut window[..wanted], offset, size)?;
            (self.window, self.window_offset) = (window, offset);
            if self.filled < size {
                return Ok(None);
            }
        }
        Ok(Some(self.loaded(offset, size)))
    }

    /// Reads at least `needed` bytes, unless the file ends first.
    fn read_at(&self, buffer: &mut [u8], offset: u64, needed: usize) -> Result<usize> {
        let mut filled = 0;
        while filled < needed {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                read => filled += read.context(format_args!("read {} at offset {offset}", self.path.display()))?,
            }
        }
        Ok(filled)
    }
}
