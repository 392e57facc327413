//! What a shmem address makes of a client's bytes. The first byte of the input says how TCP splits the rest.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use fmq::os::fork::Private;
use fmq::transport::shmem::{Greeting, Hello, LAYOUT_VERSION, Progress};

const MAGIC: &[u8] = b"FMQSHMEM";
const GREETING_SIZE: usize = MAGIC.len() + 1024;

fn own() -> Hello {
    let text = format!("{LAYOUT_VERSION}\n7\n0\n1\n0\npull\nfalse\n0000002a\ndefault\nhost\nsink: data[0]\n\n");
    Hello::decode(text.as_bytes()).unwrap()
}

/// The peer's hello or why it was refused, and what was sent to it.
fn greet<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> (Result<Hello, String>, Vec<u8>) {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    let mut greeting = Greeting::new(Private::open(|| Ok::<_, ()>(OwnedFd::from(ours))).unwrap());
    let mut progress = pieces.map(|piece| {
        theirs.write_all(piece).unwrap();
        greeting.advance(own)
    });
    let verdict = match progress.find(|progress| !matches!(progress, Progress::Waiting)) {
        Some(Progress::Greeted(hello)) => Ok(hello),
        Some(Progress::Refused(cause)) => Err(cause),
        _ => panic!("a whole greeting got no verdict"),
    };
    let mut answer = vec![0; 2 * GREETING_SIZE];
    let count = theirs.read(&mut answer).unwrap();
    answer.truncate(count);
    (verdict, answer)
}

pub fn check(input: &[u8]) {
    let Some((&split, rest)) = input.split_first() else { return };
    // `@` stands for the layout version, so that the seeds outlast it.
    let mut bytes = match rest.strip_prefix(b"FMQSHMEM@") {
        Some(rest) => [MAGIC, LAYOUT_VERSION.to_string().as_bytes(), rest].concat(),
        None => rest.to_vec(),
    };
    bytes.resize(GREETING_SIZE, 0);
    let (verdict, answer) = greet([&bytes[..]].into_iter());
    let (start, end) = bytes.split_at(4 * (1 + usize::from(split)));
    assert_eq!(greet(start.chunks(1 + usize::from(split)).chain([end])), (verdict.clone(), answer.clone()));

    // A stranger must get too few bytes to take them for a message.
    assert_eq!(answer.len(), if bytes.starts_with(MAGIC) { GREETING_SIZE } else { MAGIC.len() });
    if let Ok(hello) = &verdict {
        // Bytes that are not UTF-8 grow, and may then leave no room.
        let encoded = hello.encode();
        assert!(!encoded.ends_with(&[0]) || Hello::decode(&encoded).as_ref() == Ok(hello));
        assert_eq!(own().check(hello).is_ok(), hello.check(&own()).is_ok());
    }
    if let Err(line) = verdict.and_then(|hello| own().check(&hello)) {
        assert!(line.len() < 4096 && line == fmq::text::plain(&line), "unfit for the log: {line:?}");
    }
}
