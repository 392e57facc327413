//! The JSON file of `--mq-config`. Comments, trailing commas, a byte-order mark and repeated keys are allowed.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;

use jsonc_parser::ast::{Object, ObjectProp, Value as Json};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::Properties;
use super::description::{Collector, Description, Keep, Settings};
use crate::error::{Error, Result, bail, error};
use crate::text::closest;

const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_IDS_SHOWN: usize = 20;

/// The channels of the device whose `key`, or else whose `id`, is `wanted`.
pub fn read_json(path: &str, wanted: &str) -> Result<Properties> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| error!(Config, "cannot read {path:?}: {cause}"))?;
    parse_json(&bytes, path, wanted)
}

/// Like [`read_json`], from memory. `origin` stands for the file in messages.
pub fn parse_json(bytes: &[u8], origin: &str, wanted: &str) -> Result<Properties> {
    if bytes.len() > MAX_FILE_BYTES {
        bail!(Limit, "{origin} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    }
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(&text, &CollectOptions::default(), &options);
    let Some(root) = parsed.map_err(|cause| malformed(origin, &cause))?.value else {
        bail!(Config, "{origin} is empty");
    };
    Source { origin, newlines: text.match_indices('\n').map(|(at, _)| at).collect() }.channels(&root, wanted)
}

fn malformed(origin: &str, cause: &ParseError) -> Error {
    match cause.kind() {
        // The limit is the parser's.
        ParseErrorKind::NestingDepthExceeded => {
            error!(Limit, "{origin}:{}: lists and objects are nested over 512 levels deep", cause.line_display())
        }
        _ => error!(Config, "{origin}: {cause}"),
    }
}

struct Source<'a> {
    origin: &'a str,
    newlines: Vec<usize>,
}

/// `file:line`.
struct Place<'a>(&'a Source<'a>, usize);

impl Display for Place<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.0.origin, 1 + self.0.newlines.partition_point(|&newline| newline < self.1))
    }
}

impl Source<'_> {
    fn channels(&self, root: &Json<'_>, wanted: &str) -> Result<Properties> {
        let mut devices = Vec::new();
        for options in self.members(self.object(root, "the file")?, "fairMQOptions")? {
            devices.extend(self.entries(self.object(&options.value, "\"fairMQOptions\"")?, "devices")?);
        }
        if !devices.iter().any(|device| id_of(device) == wanted) {
            return Err(self.no_such_device(&devices, wanted));
        }
        let mut collector = Collector::default();
        for device in devices.iter().filter(|device| id_of(device) == wanted) {
            for channel in self.entries(device, "channels")? {
                collector.add(&self.describe(channel)?).map_err(|cause| cause.at(self.place(channel)))?;
            }
        }
        Ok(collector.properties)
    }

    fn describe(&self, object: &Object<'_>) -> Result<Description> {
        let mut channel = Description::default();
        self.assign(object, |key, value, place| match key.eq_ignore_ascii_case("sockets") {
            true => Ok(()),
            false => channel.set(key, value, Keep::First, place),
        })?;
        for socket in self.entries(object, "sockets")? {
            let mut settings = Settings::default();
            self.assign(socket, |key, value, place| settings.set(key, value, Keep::First, place))?;
            channel.sockets.push(settings);
        }
        Ok(channel)
    }

    /// Hands over each member that is not null.
    fn assign(
        &self,
        object: &Object<'_>,
        mut set: impl FnMut(&str, Option<&str>, &dyn Display) -> Result<()>,
    ) -> Result<()> {
        object.properties.iter().filter(|member| member.value.as_null_keyword().is_none()).try_for_each(|member| {
            let place = self.place(member);
            if scalar(&member.value).is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER))
                && is_called(member, "address")
            {
                bail!(Config, "{place}: the address has bytes that are not UTF-8; save the file as UTF-8");
            }
            set(member.name.as_str().trim(), scalar(&member.value), &place).map_err(|cause| cause.at(&place))
        })
    }

    /// The members called `name`. If there is none, one that looks like a slip for it is an error.
    fn members<'j, 't>(&self, object: &'j Object<'t>, name: &str) -> Result<Vec<&'j ObjectProp<'t>>> {
        let found: Vec<_> = object.properties.iter().filter(|member| is_called(member, name)).collect();
        if found.is_empty()
            && let Some(slip) = object.properties.iter().find(|member| closest(member.name.as_str(), [name]).is_some())
        {
            bail!(Config, "{}: unknown key {:?}; did you mean {name:?}?", self.place(slip), slip.name.as_str());
        }
        Ok(found)
    }

    /// The objects in the lists called `name`.
    fn entries<'j, 't>(&self, object: &'j Object<'t>, name: &str) -> Result<Vec<&'j Object<'t>>> {
        let mut entries = Vec::new();
        for member in self.members(object, name)? {
            let Some(list) = member.value.as_array() else {
                bail!(Config, "{}: {name:?} must be a list: [{{...}}, {{...}}]", self.place(member));
            };
            for entry in &list.elements {
                entries.push(self.object(entry, format_args!("each entry of {name:?}"))?);
            }
        }
        Ok(entries)
    }

    fn object<'j, 't>(&self, value: &'j Json<'t>, what: impl Display) -> Result<&'j Object<'t>> {
        value.as_object().ok_or_else(|| error!(Config, "{}: {what} must be an object: {{...}}", self.place(value)))
    }

    fn place(&self, node: &impl Ranged) -> Place<'_> {
        Place(self, node.start())
    }

    fn no_such_device(&self, devices: &[&Object<'_>], wanted: &str) -> Error {
        if devices.is_empty() {
            return error!(Config, "{} lists no devices under \"fairMQOptions\" and \"devices\"", self.origin);
        }
        let ids: Vec<_> = devices.iter().take(MAX_IDS_SHOWN).map(|device| format!("{:?}", id_of(device))).collect();
        let (ids, more) = (ids.join(", "), if devices.len() > MAX_IDS_SHOWN { ", ..." } else { "" });
        error!(Config, "{} has no device {wanted:?}; give --id or --config-key one of {ids}{more}", self.origin)
    }
}

fn is_called(member: &ObjectProp<'_>, name: &str) -> bool {
    member.name.as_str().trim().eq_ignore_ascii_case(name)
}

fn id_of<'j>(device: &'j Object<'_>) -> &'j str {
    let text_of = |name| scalar(&device.properties.iter().find(|member| is_called(member, name))?.value);
    text_of("key").or_else(|| text_of("id")).unwrap_or_default().trim()
}

fn scalar<'j>(value: &'j Json<'_>) -> Option<&'j str> {
    match value {
        Json::StringLit(text) => Some(&text.value),
        // Scripts write 50 as 50.0.
        Json::NumberLit(number) => Some(number.value.strip_suffix(".0").unwrap_or(number.value)),
        Json::BooleanLit(flag) => Some(if flag.value { "true" } else { "false" }),
        _ => None,
    }
}
