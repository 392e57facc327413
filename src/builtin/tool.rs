//! The command line of a tool. Unlike a device, a tool refuses what it does not know, since it may remove data.

use lexopt::{Arg, Parser, ValueExt};

use crate::config::{Config, Kind, OptionRow, OptionSpec, Properties, Value};
use crate::error::{Error, Result, bail, error};
use crate::logging;
use crate::text::{closest, parse_bool};

/// The exit status of FairMQ's tools.
const FAILURE: i32 = 2;
const HELP: OptionRow = ("help", Kind::Flag, None, "Show this text and exit.");

pub struct Tool {
    /// The start of `--help`.
    pub usage: &'static str,
    pub options: &'static [OptionRow],
    /// The short forms of options.
    pub letters: &'static [(char, &'static str)],
    pub run: fn(&Config) -> Result<()>,
}

impl Tool {
    /// Returns the exit status. A failure goes to standard error, where `$(...)` does not take it for the answer.
    pub fn main(&self, words: &[&str]) -> i32 {
        let Err(cause) = self.parse_and_run(words) else { return libc::EXIT_SUCCESS };
        let name = words.first().and_then(|path| path.rsplit('/').next()).unwrap_or("error");
        let _ = rustix::io::write(rustix::stdio::stderr(), format!("{name}: {cause}\n").as_bytes());
        FAILURE
    }

    fn parse_and_run(&self, words: &[&str]) -> Result<()> {
        let config = self.parse(Parser::from_iter(words))?;
        if is_set(&config, "help") {
            logging::print(&self.help());
            return Ok(());
        }
        (self.run)(&config)
    }

    fn all_options(&self) -> impl Iterator<Item = &'static OptionRow> {
        self.options.iter().chain([&HELP])
    }

    fn parse(&self, mut parser: Parser) -> Result<Config> {
        let defaults = self.options.iter().filter_map(|row| OptionSpec::from(row).default_property());
        let config = Config::from(defaults.collect::<Properties>());
        while let Some(argument) = parser.next().map_err(refusal)? {
            let is_long = matches!(argument, Arg::Long(_));
            let &(name, kind, ..) = self.find(argument)?;
            let text = match kind {
                Kind::Flag => switch_value(&mut parser, is_long).unwrap_or("true".into()),
                _ => parser.value().map_err(refusal)?,
            };
            let value = kind.parse(&text.string().map_err(refusal)?);
            config.set(name, value.map_err(|cause| cause.at(format_args!("--{name}")))?);
        }
        Ok(config)
    }

    /// As in FairMQ, the start of a name will do if no other starts so.
    fn find(&self, argument: Arg<'_>) -> Result<&'static OptionRow> {
        let typed = match argument {
            Arg::Long(name) => Some(name),
            Arg::Short(letter) => self.letters.iter().find(|&&(known, _)| known == letter).map(|&(_, name)| name),
            Arg::Value(_) => None,
        };
        let typed = typed.ok_or_else(|| refusal(argument.unexpected()))?;
        let begun: Vec<_> = self.all_options().filter(|(name, ..)| name.starts_with(typed)).collect();
        match (begun.iter().find(|(name, ..)| *name == typed), &begun[..]) {
            (Some(option), _) | (None, [option]) => Ok(option),
            (None, [first, second, ..]) => bail!(Config, "--{typed} may be --{} or --{}", first.0, second.0),
            (None, []) => match closest(typed, self.all_options().map(|&(name, ..)| name)) {
                Some(meant) => bail!(Config, "unknown option --{typed}; did you mean --{meant}?"),
                None => bail!(Config, "unknown option --{typed}; --help lists the options"),
            },
        }
    }

    fn help(&self) -> String {
        let line = |row: &OptionRow| {
            let letter = self.letters.iter().find(|&&(_, name)| name == row.0);
            let letter = letter.map(|(letter, _)| format!("-{letter}")).unwrap_or_default();
            format!("{letter:>4}{}", OptionSpec::from(row).help_line())
        };
        format!("Usage: {}\n\n{}", self.usage, self.all_options().map(line).collect::<String>())
    }
}

/// A switch may have a value, as in `--cleanup=false` or `-c true`.
fn switch_value(parser: &mut Parser, is_long: bool) -> Option<std::ffi::OsString> {
    let attached = if is_long { parser.optional_value() } else { None };
    attached.or_else(|| parser.try_raw_args()?.next_if(|word| parse_bool(&word.to_string_lossy()).is_ok()))
}

fn refusal(cause: lexopt::Error) -> Error {
    error!(Config, "{cause}; --help lists the options")
}

pub fn is_set(config: &Config, switch: &str) -> bool {
    matches!(config.read(switch, Value::to_bool), Ok(Some(true)))
}
