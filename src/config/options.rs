//! The table of command-line options: FairMQ's common ones, and those that a program adds.

use std::borrow::Cow;

use super::{Config, Properties, Property, Value};
use crate::error::{Result, bail};
use crate::text::named_enum;

named_enum! {
    /// What an option takes. The names are those that `--print-options` shows.
    pub enum Kind as "option type" {
        Flag = "flag",
        Bool = "bool",
        Int32 = "int",
        Int64 = "int64_t",
        Uint16 = "uint16_t",
        Uint64 = "uint64_t",
        Bytes = "size_t",
        Float = "float",
        Text = "string",
        List = "vector<string>",
    }
}

impl Kind {
    pub fn parse(self, text: &str) -> Result<Value> {
        let value = Value::Text(text.into());
        Ok(match self {
            Self::Flag | Self::Bool => Value::Bool(value.to_bool()?),
            Self::Int32 => Value::Int(value.to_whole(i32::MIN..=i32::MAX)?.into()),
            Self::Int64 => Value::Int(value.to_whole(i64::MIN..=i64::MAX)?),
            Self::Uint16 => Value::Uint(value.to_whole(0..=u16::MAX)?.into()),
            Self::Uint64 => Value::Uint(value.to_whole(0..=u64::MAX)?),
            Self::Bytes => Value::Uint(value.to_bytes()?),
            Self::Float => Value::Float(value.to_float()?),
            Self::Text => value,
            Self::List => Value::List(value.to_list()),
        })
    }

    fn placeholder(self) -> &'static str {
        match self {
            Self::Flag => "",
            Self::Bool => " BOOL",
            Self::Int32 | Self::Int64 | Self::Uint16 | Self::Uint64 => " N",
            Self::Bytes => " BYTES",
            Self::Float => " NUMBER",
            Self::Text => " TEXT",
            Self::List => " TEXT...",
        }
    }
}

#[derive(Clone, Debug)]
pub struct OptionSpec {
    /// Without the dashes. It is also the key of the property.
    pub name: Cow<'static, str>,
    pub kind: Kind,
    /// With none, the property exists only if the option is given.
    pub default: Option<Cow<'static, str>>,
    pub help: Cow<'static, str>,
}

/// The fields of an [`OptionSpec`], as a row of a table.
pub type OptionRow = (&'static str, Kind, Option<&'static str>, &'static str);

impl From<&OptionRow> for OptionSpec {
    fn from(&(name, kind, default, help): &OptionRow) -> Self {
        Self { name: name.into(), kind, default: default.map(Cow::from), help: help.into() }
    }
}

impl OptionSpec {
    pub fn default_property(&self) -> Option<(String, Property)> {
        let value = self.kind.parse(self.default.as_ref()?).ok()?;
        Some((self.name.to_string(), Property { value, is_given: false }))
    }

    /// Its line in `--help`.
    pub fn help_line(&self) -> String {
        let default = self.default.as_ref().filter(|it| !it.is_empty()).map(|it| format!(" [{it}]"));
        let usage = format!("--{}{}", self.name, self.kind.placeholder());
        format!("  {usage:<37} {}{}\n", self.help, default.unwrap_or_default())
    }
}

pub const DIRECTORY: &str = "directory";
pub const PEER_TIMEOUT: &str = "peer-timeout";
/// FairMQ has no such options, so a program may have its own. The common one then makes way, under another name.
const YIELDING: [&str; 2] = [DIRECTORY, PEER_TIMEOUT];

fn displaced(name: &str) -> String {
    format!("fmq-{name}")
}

/// The property of a common option that may have made way for the program's own.
pub fn key_of_yielding(name: &str, config: &Config) -> String {
    Some(displaced(name)).filter(|key| config.get(key).is_some()).unwrap_or_else(|| name.into())
}

#[rustfmt::skip]
const COMMON: &[OptionRow] = &[
    ("help", Kind::Flag, None, "Show this text and exit. Also -h."),
    ("version", Kind::Flag, None, "Show the versions and exit. Also -v."),
    ("print-options", Kind::Flag, None, "List the options as name:value:type:help and exit."),
    ("print-channels", Kind::Flag, None, "List the program's channels as name:min:max and exit."),
    ("id", Kind::Text, Some(""), "The name of this device."),
    ("transport", Kind::Text, Some("zeromq"), "zeromq or shmem, for channels that name none."),
    ("session", Kind::Text, Some("default"), "Devices share memory only within one session."),
    ("channel-config", Kind::List, None, "Channels, each as name=data,type=push,method=bind,address=..."),
    ("mq-config", Kind::Text, None, "A JSON file that describes the channels."),
    ("config-key", Kind::Text, None, "The entry to take from that file, if not the one for --id."),
    ("control", Kind::Text, Some("dynamic"), "static, interactive (also dynamic, external), gui or none."),
    ("catch-signals", Kind::Int32, Some("1"), "0 leaves SIGINT and SIGTERM to the program."),
    ("rate", Kind::Float, Some("0"), "Conditional-run calls a second, or 0 for no limit."),
    ("init-timeout", Kind::Int32, Some("120"), "Seconds that a connecting channel waits for its address."),
    ("network-interface", Kind::Text, Some("default"), "Where a channel with no address, or a name, binds."),
    (DIRECTORY, Kind::Text, Some(""), "Where name:// is looked up: a folder, etcd://HOST:PORT,... or etcds://..."),
    ("io-threads", Kind::Int32, Some("1"), "Threads that move zeromq's data."),
    (PEER_TIMEOUT, Kind::Int32, Some("10"), "Seconds of silence after which zeromq takes a host for dead."),
    ("severity", Kind::Text, Some(""), "The least severe console line: trace, debug, info, warn, error, nolog..."),
    ("file-severity", Kind::Text, Some("debug"), "The least severe line in the log file."),
    ("verbosity", Kind::Text, Some("medium"), "How much precedes a line: verylow, low, medium, high or veryhigh."),
    ("color", Kind::Bool, Some("true"), "Colour the log. Unless given, only on a terminal."),
    ("log-to-file", Kind::Text, Some(""), "Log to TEXT_<date>_<time>.log and not to the console."),
    ("shm-segment-size", Kind::Bytes, Some("2147483648"), "The size of a new segment, such as 64MiB."),
    ("shm-segment-id", Kind::Uint16, Some("0"), "The segment that this device allocates from."),
    ("shmid", Kind::Uint64, None, "A number that identifies the shared memory, in place of the session."),
    ("shm-mlock-segment", Kind::Bool, Some("false"), "Keep the segment in RAM."),
    ("shm-mlock-segment-on-creation", Kind::Bool, Some("false"), "The same, if this device creates it."),
    ("shm-zero-segment", Kind::Bool, Some("false"), "Fill the segment's free memory with zeros."),
    ("shm-zero-segment-on-creation", Kind::Bool, Some("false"), "The same, if this device creates it."),
    ("shm-no-cleanup", Kind::Bool, Some("false"), "Leave segments and regions behind after the last device."),
    ("shm-throw-bad-alloc", Kind::Bool, Some("true"), "If given: in a full segment, true fails and false waits."),
    ("bad-alloc-max-attempts", Kind::Int32, None, "In a full segment, fail after N tries. -1 never fails."),
    ("bad-alloc-attempt-interval", Kind::Int32, Some("50"), "Milliseconds that each further try stands for."),
    ("shm-allocation", Kind::Text, Some("rbtree_best_fit"), "Accepted for FairMQ's scripts; no effect."),
    ("shm-metadata-msg-size", Kind::Bytes, Some("0"), "Accepted for FairMQ's scripts; no effect."),
    ("shm-monitor", Kind::Bool, Some("false"), "Accepted for FairMQ's scripts; no effect."),
];

/// The common options, followed by the program's own.
#[derive(Clone, Debug)]
pub struct Options(Vec<OptionSpec>);

impl Default for Options {
    fn default() -> Self {
        Self(COMMON.iter().map(OptionSpec::from).collect())
    }
}

impl Options {
    pub fn all(&self) -> &[OptionSpec] {
        &self.0
    }

    pub fn find(&self, name: &str) -> Option<&OptionSpec> {
        self.0.iter().find(|option| option.name == name)
    }

    pub fn add(&mut self, option: OptionSpec) -> Result<()> {
        let name = &option.name;
        if name.is_empty() || name.starts_with('-') || name.contains(['=', ' ']) {
            bail!(Invalid, "{name:?} cannot name an option; write it as in \"max-events\", with no dashes in front");
        }
        if let Some(common) = self.0[..COMMON.len()].iter_mut().find(|it| it.name == *name)
            && YIELDING.contains(&name.as_ref())
        {
            common.name = displaced(name).into();
        }
        if self.find(name).is_some() {
            bail!(Invalid, "there is an option --{name} already");
        }
        if let Some(default) = &option.default {
            option.kind.parse(default).map_err(|cause| cause.at(format_args!("the default of --{name}")))?;
        }
        self.0.push(option);
        Ok(())
    }

    pub fn defaults(&self) -> Properties {
        self.0.iter().filter_map(OptionSpec::default_property).collect()
    }

    /// The text of `--help`.
    pub fn help(&self, program: &str) -> String {
        let (common, own) = self.0.split_at(COMMON.len());
        let mut text = format!("Usage: {program} [OPTION]...\n");
        for (title, options) in [("Options of this program", own), ("Options of every device", common)] {
            if !options.is_empty() {
                text += &format!("\n{title}:\n");
            }
            text.extend(options.iter().map(OptionSpec::help_line));
        }
        text
    }

    /// The text of `--print-options`.
    pub fn listing(&self, config: &Config) -> String {
        let line = |OptionSpec { name, kind, help, .. }: &OptionSpec| {
            format!("{name}:{}:{kind}:{}\n", config.text(name).unwrap_or_default(), help.replace('\n', " "))
        };
        self.0.iter().map(line).collect()
    }
}
