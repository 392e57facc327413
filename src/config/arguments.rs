//! Reading a command line the way FairMQ's start scripts rely on.
//!
//! An option takes the next word whatever it looks like, and unknown options and stray words only warn. The usual
//! argument parsers refuse both.

use super::{Kind, Options, Properties, Property, Value};
use crate::error::{Result, error};
use crate::text::closest;

#[derive(Debug, Default)]
pub struct Arguments {
    pub given: Properties,
    /// For the caller to log, once the log options are in force.
    pub warnings: Vec<String>,
}

impl Arguments {
    /// `words` does not include the program's name.
    pub fn parse(options: &Options, words: &[&str]) -> Result<Self> {
        let mut parsed = Self::default();
        let mut words = words.iter().copied().peekable();
        let is_value = |word: &&str| !word.starts_with('-');
        while let Some(word) = words.next() {
            let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let name = match flag {
                "-h" => Some("help"),
                "-v" => Some("version"),
                _ => flag.strip_prefix("--"),
            };
            let Some(option) = name.and_then(|name| options.find(name)) else {
                if is_value(&word) {
                    parsed.warnings.push(format!("ignoring {word:?}, which belongs to no option"));
                } else {
                    parsed.warnings.push(unknown_option(flag, options.all().iter().map(|option| &*option.name)));
                    while words.next_if(is_value).is_some() {}
                }
                continue;
            };
            let text = attached.or_else(|| if option.kind == Kind::Flag { Some("true") } else { words.next() });
            let text = text.ok_or_else(|| error!(Config, "{flag} needs a value"))?;
            let mut value = option.kind.parse(text).map_err(|cause| cause.at(flag))?;
            if let Value::List(items) = &mut value {
                items.extend(std::iter::from_fn(|| words.next_if(is_value)).map(String::from));
            }
            parsed.record(&option.name, value);
        }
        Ok(parsed)
    }

    fn record(&mut self, name: &str, value: Value) {
        match (self.given.get_mut(name).map(|earlier| &mut earlier.value), value) {
            (Some(Value::List(items)), Value::List(more)) => items.extend(more),
            (earlier, value) => {
                if let Some(earlier) = earlier.filter(|earlier| **earlier != value) {
                    self.warnings.push(format!("--{name} is given twice; using {value} and not {earlier}"));
                }
                self.given.insert(name.into(), Property::given(value));
            }
        }
    }
}

/// The warning for a flag that is none of the `known` names.
pub fn unknown_option<'a>(flag: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match closest(flag.trim_start_matches('-'), known).filter(|_| flag.len() > "-x".len()) {
        Some(meant) => format!("ignoring unknown option {flag}; did you mean --{meant}?"),
        None => format!("ignoring unknown option {flag}"),
    }
}
