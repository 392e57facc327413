//! Text with placeholders, such as `out-{index}.dat`. No shell is involved, and a value is never expanded again.
//!
//! Only a word in braces is a placeholder, so JSON and `${NAME}` pass unchanged. `{{word}}` stands for `{word}`.

use std::collections::BTreeMap;
use std::rc::Rc;

use fmq::error::{Result, bail};
use fmq::text::named_enum;

use super::suggestion;

/// What Linux lets one argument hold.
const MAX_BYTES: usize = 128 << 10;

pub type Variables = BTreeMap<String, Rc<str>>;

named_enum! {
    enum Placeholder as "placeholder" {
        Id = "id",
        Index = "index",
        Count = "count",
        Host = "host",
        Run = "run",
        Session = "session",
        Transport = "transport",
    }
}

#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub id: &'a str,
    pub index: usize,
    pub count: usize,
    pub host: &'a str,
    pub run: &'a str,
    pub session: &'a str,
    pub transport: &'a str,
}

#[derive(Clone)]
enum Piece {
    Text(Rc<str>),
    /// With what is added to the index.
    Placeholder(Placeholder, u32),
}

#[derive(Clone)]
pub struct Template(Vec<Piece>);

impl Template {
    pub fn is_reserved(name: &str) -> bool {
        Placeholder::NAMED.iter().any(|&(known, _)| known == name)
    }

    pub fn parse(text: &str, variables: &Variables) -> Result<Self> {
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some((before, word, after)) = next_word(rest) {
            rest = after;
            if let Some((before, after)) = before.strip_suffix('{').zip(after.strip_prefix('}')) {
                pieces.push(Piece::Text(format!("{before}{{{word}}}").into()));
                rest = after;
            } else {
                pieces.extend([Piece::Text(before.into()), look_up(word, variables)?]);
            }
        }
        pieces.push(Piece::Text(rest.into()));
        let template = Self(pieces);
        if template.size() >= MAX_BYTES {
            bail!(Limit, "the text is longer than the limit of {} KiB", MAX_BYTES >> 10);
        }
        Ok(template)
    }

    /// In bytes, without the placeholders.
    pub fn size(&self) -> usize {
        self.0.iter().map(|piece| if let Piece::Text(text) = piece { text.len() } else { 0 }).sum()
    }

    /// The text, if it is the same for all instances and runs.
    pub fn literal(&self) -> Option<String> {
        self.0.iter().map(|piece| if let Piece::Text(text) = piece { Some(&**text) } else { None }).collect()
    }

    pub fn expand(&self, values: &Values<'_>) -> String {
        let text_of = |piece: &Piece| match *piece {
            Piece::Text(ref text) => text.to_string(),
            Piece::Placeholder(Placeholder::Index, offset) => (values.index + offset as usize).to_string(),
            Piece::Placeholder(Placeholder::Count, _) => values.count.to_string(),
            Piece::Placeholder(Placeholder::Id, _) => values.id.into(),
            Piece::Placeholder(Placeholder::Host, _) => values.host.into(),
            Piece::Placeholder(Placeholder::Run, _) => values.run.into(),
            Piece::Placeholder(Placeholder::Session, _) => values.session.into(),
            Piece::Placeholder(Placeholder::Transport, _) => values.transport.into(),
        };
        self.0.iter().map(text_of).collect()
    }
}

impl From<&str> for Template {
    fn from(text: &str) -> Self {
        Self(vec![Piece::Text(text.into())])
    }
}

/// Splits at the first `{word}`.
fn next_word(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(at, _)| {
        let (before, inside) = (&text[..at], &text[at + 1..]);
        let length = inside.find(|it: char| !it.is_ascii_alphanumeric() && !"_-+".contains(it))?;
        let after = inside[length..].strip_prefix('}')?;
        let is_word = inside.starts_with(|it: char| it.is_ascii_alphabetic()) && !before.ends_with('$');
        is_word.then_some((before, &inside[..length], after))
    })
}

fn look_up(word: &str, variables: &Variables) -> Result<Piece> {
    if let Some(offset) = word.strip_prefix("index+").and_then(|offset| offset.parse().ok()) {
        return Ok(Piece::Placeholder(Placeholder::Index, offset));
    }
    if let Some(&(_, placeholder)) = Placeholder::NAMED.iter().find(|&&(name, _)| name == word) {
        return Ok(Piece::Placeholder(placeholder, 0));
    }
    let Some(value) = variables.get(word) else {
        let known = Placeholder::NAMED.iter().map(|&(name, _)| name).chain(variables.keys().map(String::as_str));
        let advice = suggestion(word, known);
        bail!(Config, "unknown placeholder {{{word}}} (for the text itself, write {{{{{word}}}}}); {advice}");
    };
    Ok(Piece::Text(value.clone()))
}
