//! `fmq inspect`: what a recording holds, and whether it is intact.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use fmq::error::Result;
use fmq::logging::print;
use fmq::stream::journal::{Damage, DamageKind, Folder, Found, Reader, Record, Start, VERSION, time_text};
use serde::Serialize;
use serde_json::json;

/// A listing is printed in pieces of this size.
const PIECE: usize = 64 << 10;

#[derive(clap::Args)]
#[command(after_help = "The exit status is 1 if it finds damage other than a torn tail.")]
pub struct Arguments {
    /// The folder of the recording
    recording: PathBuf,
    /// Read all of it: check each checksum, and count messages, streams and gaps
    #[arg(long)]
    verify: bool,
    /// Print a line for each message, in place of the summary: index, time, position and the sizes of its parts
    #[arg(long, conflicts_with = "verify")]
    list: bool,
    /// Where the list starts, as for `fmq replay --from`
    #[arg(long, requires = "list", value_name = "PLACE")]
    from: Option<Start>,
    /// Print JSON. A list has one object on each line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary {
    folder: String,
    version: u32,
    has_writer: bool,
    segments: usize,
    file_bytes: u64,
    first: Option<Place>,
    last: Option<Place>,
    /// Only with `--verify`.
    contents: Option<Contents>,
    damage: Vec<Flaw>,
}

#[derive(Serialize)]
struct Place {
    index: u64,
    time: String,
    position: String,
}

#[derive(Default, Serialize)]
struct Contents {
    messages: u64,
    parts: u64,
    bytes: u64,
    /// One for each epoch of each stream.
    streams: Vec<Stream>,
    #[serde(skip)]
    places: HashMap<(u64, u64), usize>,
}

#[derive(Serialize)]
struct Stream {
    stream: String,
    epoch: u64,
    first: u64,
    last: u64,
    messages: u64,
    /// Numbers that were skipped.
    missing: u64,
}

#[derive(Serialize)]
struct Flaw {
    kind: &'static str,
    file: String,
    offset: u64,
    bytes: u64,
    first_lost: Option<u64>,
    lost: u64,
    text: String,
}

impl From<Record> for Place {
    fn from(Record { index, time, position }: Record) -> Self {
        Self { index, time: time_text(time), position: position.to_string() }
    }
}

impl From<&Damage> for Flaw {
    fn from(damage @ Damage { kind, file, bytes, lost }: &Damage) -> Self {
        Self {
            kind: kind.name(),
            file: file.display().to_string(),
            offset: bytes.start,
            bytes: bytes.end - bytes.start,
            first_lost: lost.clone().next(),
            lost: lost.end - lost.start,
            text: damage.to_string(),
        }
    }
}

impl Contents {
    fn add(&mut self, Record { position, .. }: Record, sizes: &[usize]) {
        self.messages += 1;
        self.parts += sizes.len() as u64;
        self.bytes += sizes.iter().sum::<usize>() as u64;
        let at = *self.places.entry((position.stream, position.epoch)).or_insert_with(|| {
            let (stream, first) = (format!("{:016x}", position.stream), position.number);
            self.streams.push(Stream { stream, epoch: position.epoch, first, last: first, messages: 0, missing: 0 });
            self.streams.len() - 1
        });
        let stream = &mut self.streams[at];
        stream.missing += position.number.saturating_sub(stream.last).saturating_sub(1);
        (stream.last, stream.messages) = (stream.last.max(position.number), stream.messages + 1);
    }
}

impl Summary {
    /// Without `verifies`, it reads only the two ends.
    fn of(reader: &mut Reader, verifies: bool) -> Result<Self> {
        let (folder, newest) = (reader.folder().clone(), reader.newest()?);
        let segments = folder.segments()?;
        let mut summary = Self {
            folder: folder.path().display().to_string(),
            version: VERSION,
            has_writer: folder.has_writer(),
            segments: segments.len(),
            file_bytes: segments.iter().map(|&segment| folder.size_of(segment)).sum(),
            first: None,
            last: newest.map(Place::from),
            contents: verifies.then(Contents::default),
            damage: Vec::new(),
        };
        loop {
            let record = match reader.check()? {
                Found::Message(record) => record,
                Found::Damage(damage) => {
                    let flaw = Flaw::from(&*damage);
                    // Both ends of a short recording are the same place.
                    if verifies || summary.damage.iter().all(|known| known.text != flaw.text) {
                        summary.damage.push(flaw);
                    }
                    continue;
                }
                Found::End => return Ok(summary),
            };
            // It may never come to the end of a recording that grows.
            if newest.is_none_or(|newest| record.index > newest.index) {
                return Ok(summary);
            }
            summary.contents.iter_mut().for_each(|contents| contents.add(record, reader.sizes()));
            if summary.first.is_none() {
                summary.first = Some(record.into());
                if !verifies {
                    reader.seek(Start::End)?;
                }
            }
        }
    }

    fn text(&self) -> String {
        let Self { folder, version, segments, file_bytes, .. } = self;
        let state = if self.has_writer { ", being written" } else { "" };
        let mut lines = vec![format!("{folder}: version {version}, {segments} segments, {file_bytes} bytes{state}")];
        for (name, place) in [("first", &self.first), ("last", &self.last)] {
            lines.push(match place {
                Some(Place { index, time, position }) => format!("{name:<9}index {index}, {time}, position {position}"),
                None => format!("{name:<9}none"),
            });
        }
        if let Some(Contents { messages, parts, bytes, streams, .. }) = &self.contents {
            lines.push(format!("intact   {messages} messages, {parts} parts, {bytes} bytes"));
            lines.extend(streams.iter().map(|Stream { stream, epoch, first, last, missing, .. }| {
                format!("stream   {stream}:{epoch}, numbers {first} to {last}, {missing} missing")
            }));
        } else {
            lines.push("Only the ends were read. --verify checks all of it.".into());
        }
        lines.extend(self.damage.iter().map(|flaw| format!("damage   {}", flaw.text)));
        lines.join("\n")
    }
}

/// Says whether all was intact.
fn list(reader: &mut Reader, as_json: bool) -> Result<bool> {
    let (mut piece, mut is_intact) = (String::new(), true);
    loop {
        let found = reader.check().inspect_err(|_| print(&piece))?;
        let _ = match &found {
            Found::Message(record) => {
                let (Place { index, time, position }, sizes) = (Place::from(*record), reader.sizes());
                match as_json {
                    true => writeln!(
                        piece,
                        "{}",
                        json!({"index": index, "time": time, "position": position, "sizes": sizes})
                    ),
                    false => writeln!(piece, "{index} {time} {position} {sizes:?}"),
                }
            }
            Found::Damage(damage) if as_json => writeln!(piece, "{}", json!({"damage": Flaw::from(&**damage)})),
            Found::Damage(damage) => writeln!(piece, "damage: {damage}"),
            Found::End => Ok(()),
        };
        is_intact &= !matches!(&found, Found::Damage(damage) if damage.kind != DamageKind::TornTail);
        if found == Found::End {
            print(&piece);
            return Ok(is_intact);
        }
        // A reader such as `head` may have had enough.
        if piece.len() >= PIECE && !is_printed(&std::mem::take(&mut piece)) {
            return Ok(is_intact);
        }
    }
}

fn is_printed(text: &str) -> bool {
    std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).is_ok()
}

pub fn main(Arguments { recording, verify, list: lists, from, json }: Arguments) -> Result<ExitCode> {
    let mut reader = Reader::open(Folder::new(recording))?;
    let is_intact = if lists {
        from.map_or(Ok(()), |start| reader.seek_or_fail(start))?;
        list(&mut reader, json)?
    } else {
        let summary = Summary::of(&mut reader, verify)?;
        print(&(if json { format!("{:#}", json!(summary)) } else { summary.text() } + "\n"));
        summary.damage.iter().all(|flaw| flaw.kind == DamageKind::TornTail.name())
    };
    Ok(if is_intact { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
