//! Values as people type them.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::error::{Error, Result, bail, error};

/// Reads a file that a person wrote. See [`decode`].
pub fn read_file(path: &Path, max_mib: usize) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(((max_mib as u64) << 20) + 1).read_to_end(&mut bytes))
        .map_err(|cause| error!(Config, "cannot read {path:?}: {cause}"))?;
    decode(&bytes, &path.to_string_lossy(), max_mib)
}

/// From UTF-8, UTF-16 or UTF-32. `origin` stands for the file in messages.
pub fn decode(bytes: &[u8], origin: &str, max_mib: usize) -> Result<String> {
    if bytes.len() > max_mib << 20 {
        bail!(Limit, "{origin} is larger than the limit of {max_mib} MiB");
    }
    let utf_32 = |code: fn([u8; 4]) -> u32| {
        bytes.as_chunks().0.iter().map(|&it| char::from_u32(code(it)).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    };
    // With no byte-order mark, the zeroes in the first character tell the encoding.
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [_, 0, 0, 0, ..] => utf_32(u32::from_le_bytes),
        [0, 0, ..] => utf_32(u32::from_be_bytes),
        [_, 0, ..] => encoding_rs::UTF_16LE.decode(bytes).0,
        [0, ..] => encoding_rs::UTF_16BE.decode(bytes).0,
        _ => encoding_rs::UTF_8.decode(bytes).0,
    };
    // Windows's `copy` ends a text with Ctrl-Z.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Where the lines of a text end.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at).collect())
    }

    /// Of the line that holds this byte, from 1.
    pub fn number_at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&end| end < offset)
    }
}

/// What is wrong on one line of a file.
#[derive(Debug)]
pub struct Mistake {
    pub line: usize,
    pub cause: Error,
}

pub fn parse_bool(text: &str) -> Result<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => bail!(Config, "{text:?} is neither true nor false"),
    }
}

pub fn parse_whole<T: Copy + Display + Into<i128> + TryFrom<i128>>(text: &str, range: RangeInclusive<T>) -> Result<T> {
    let value: i128 = text.trim().parse().map_err(|_| error!(Config, "{text:?} is not a whole number"))?;
    match T::try_from(value) {
        Ok(fitting) if ((*range.start()).into()..=(*range.end()).into()).contains(&value) => Ok(fitting),
        _ => bail!(Config, "{value} is outside the range {} to {}", range.start(), range.end()),
    }
}

/// A size in bytes, with an optional unit such as `MB` or `GiB`.
pub fn parse_bytes(text: &str) -> Result<u64> {
    parse_size::parse_size(text.trim())
        .map_err(|_| error!(Config, "{text:?} is not a size in bytes, such as 1000000, 64MB or 2GiB"))
}

/// Looks a word up without regard to case. The error lists the choices.
pub fn parse_choice<T: Copy>(what: &str, text: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        error!(Config, "unknown {what} {text:?}; use one of {}", names.join(", "))
    })
}

/// The known word that `typed` is most likely a slip for, or short for. Case, `-` and `_` do not count.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |word: &str| word.to_ascii_lowercase().replace(['-', '_'], "");
    let typed = letters(typed);
    let slips_allowed = match typed.len() {
        ..=5 => 1,
        6..=11 => 2,
        _ => 3,
    };
    let slips = |word: &str| {
        let is_short_for = typed.len() >= 4.max(word.len().div_ceil(2)) && word.starts_with(&typed);
        let is_near = word.len().abs_diff(typed.len()) <= slips_allowed;
        let slips = (is_short_for || is_near).then(|| strsim::osa_distance(&typed, word))?;
        (is_short_for || slips <= slips_allowed).then_some(slips)
    };
    known.into_iter().filter_map(|word| Some((slips(&letters(word))?, word))).min().map(|(_, word)| word)
}

/// Whether a terminal would act on it, or reorder the line for it.
pub fn acts(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A name that is safe to print: each letter that [`acts`] is escaped.
pub fn plain(name: &str) -> String {
    name.chars().map(|it| if acts(it) { it.escape_default().to_string() } else { it.to_string() }).collect()
}

/// Declares an enum whose values have names, with `FromStr` (any case), `Display`, `name`, `c_name` and `from_index`.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $visibility:vis enum $type:ident as $what:literal { $($variant:ident = $name:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $visibility enum $type {
            $($variant,)+
        }

        impl $type {
            const NAMED: &[(&str, Self)] = &[$(($name, Self::$variant),)+];

            pub fn name(self) -> &'static str {
                Self::NAMED[self as usize].0
            }

            pub fn c_name(self) -> *const std::ffi::c_char {
                [$(concat!($name, "\0"),)+][self as usize].as_ptr().cast()
            }

            pub fn from_index(index: usize) -> Option<Self> {
                Self::NAMED.get(index).map(|&(_, value)| value)
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::error::Error;

            fn from_str(text: &str) -> $crate::error::Result<Self> {
                $crate::text::parse_choice($what, text, Self::NAMED)
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(self.name())
            }
        }
    };
}

pub use named_enum;
