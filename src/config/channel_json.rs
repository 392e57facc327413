//! The JSON file of `--mq-config`. Comments, trailing commas, a byte-order mark and repeated keys are allowed.

use std::collections::HashMap;
use std::fmt::Display;

use jsonc_parser::ast::{Object, ObjectProp, Value as Json};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::description::{Collector, Description, Keep, Settings};
use super::{Config, Properties, channels};
use crate::channel::ChannelConfig;
use crate::error::{Error, Result, error};
use crate::text::{self, Lines, Mistake, closest};

pub const MAX_JSON_MIB: usize = 16;
const MAX_IDS_SHOWN: usize = 20;

/// The channels of the device whose `key`, or else whose `id`, is `wanted`.
pub fn read_json(path: &str, wanted: &str) -> Result<Properties> {
    channels_of(&text::read_file(path.as_ref(), MAX_JSON_MIB)?, path, wanted)
}

/// Like [`read_json`], from memory. `origin` stands for the file in messages.
pub fn parse_json(bytes: &[u8], origin: &str, wanted: &str) -> Result<Properties> {
    channels_of(&text::decode(bytes, origin, MAX_JSON_MIB)?, origin, wanted)
}

/// What all the devices of a file would make of it.
#[derive(Default)]
pub struct JsonSurvey {
    pub devices: usize,
    /// Those with no mistake.
    pub channels: Vec<JsonChannel>,
    /// The first of each channel.
    pub mistakes: Vec<Mistake>,
}

pub struct JsonChannel {
    pub device: String,
    pub name: String,
    pub line: usize,
    pub sub_channels: Vec<ChannelConfig>,
}

/// Fails only if the text is no JSON at all.
pub fn survey_json(text: &str, origin: &str) -> Result<JsonSurvey> {
    let (source, root) = (Source { origin, lines: Lines::of(text) }, parse(text, origin)?);
    let mut survey = JsonSurvey::default();
    let devices = source.devices(&root).map_err(|mistake| survey.mistakes.push(mistake)).unwrap_or_default();
    if devices.is_empty() && survey.mistakes.is_empty() {
        survey.mistakes.push(source.mistake(&root, source.no_such_device(&[], "")));
    }
    let mut collectors = HashMap::new();
    for device in devices {
        let id = id_of(device);
        if id.is_empty() {
            survey
                .mistakes
                .push(source.mistake(device, error!(Config, "the device has no \"id\" or \"key\"; add one")));
        }
        let collector = collectors.entry(id).or_default();
        for channel in source.entries(device, "channels").map_err(|it| survey.mistakes.push(it)).unwrap_or_default() {
            match source.open(id, channel, collector) {
                Ok(channel) => survey.channels.push(channel),
                Err(mistake) => survey.mistakes.push(mistake),
            }
        }
    }
    Ok(JsonSurvey { devices: collectors.len(), ..survey })
}

fn parse<'t>(text: &'t str, origin: &str) -> Result<Json<'t>> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options);
    parsed.map_err(|cause| malformed(origin, &cause))?.value.ok_or_else(|| error!(Config, "{origin} is empty"))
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

fn channels_of(text: &str, origin: &str, wanted: &str) -> Result<Properties> {
    let (source, root) = (Source { origin, lines: Lines::of(text) }, parse(text, origin)?);
    let placed = |Mistake { line, cause }| cause.at(format_args!("{origin}:{line}"));
    let devices = source.devices(&root).map_err(placed)?;
    if !devices.iter().any(|device| id_of(device) == wanted) {
        return Err(source.no_such_device(&devices, wanted));
    }
    let mut collector = Collector::default();
    for device in devices.iter().filter(|device| id_of(device) == wanted) {
        for channel in source.entries(device, "channels").map_err(placed)? {
            source.collect(channel, &mut collector).map_err(placed)?;
        }
    }
    Ok(collector.properties)
}

struct Source<'a> {
    origin: &'a str,
    lines: Lines,
}

type Found<T> = Result<T, Mistake>;

impl Source<'_> {
    fn devices<'j, 't>(&self, root: &'j Json<'t>) -> Found<Vec<&'j Object<'t>>> {
        let mut devices = Vec::new();
        for options in self.members(self.object(root, "the file")?, "fairMQOptions")? {
            devices.extend(self.entries(self.object(&options.value, "\"fairMQOptions\"")?, "devices")?);
        }
        Ok(devices)
    }

    fn collect(&self, channel: &Object<'_>, collector: &mut Collector) -> Found<()> {
        collector.add(&self.describe(channel)?).map_err(|cause| self.mistake(channel, cause))
    }

    /// Takes a channel as far as its device does before it binds.
    fn open(&self, device: &str, channel: &Object<'_>, collector: &mut Collector) -> Found<JsonChannel> {
        self.collect(channel, collector)?;
        let config = Config::from(std::mem::take(&mut collector.properties));
        let (name, count) = channels::counts(&config).pop_first().unwrap_or_default();
        let sub_channels = (0..count).map(|index| channels::read(&config, &name, index)).collect::<Result<_>>();
        let sub_channels = sub_channels.map_err(|cause| self.mistake(channel, cause.at(&name)))?;
        Ok(JsonChannel { device: device.into(), name, line: self.lines.number_at(channel.start()), sub_channels })
    }

    fn describe(&self, object: &Object<'_>) -> Found<Description> {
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
    ) -> Found<()> {
        object.properties.iter().filter(|member| member.value.as_null_keyword().is_none()).try_for_each(|member| {
            let place = format!("{}:{}", self.origin, self.lines.number_at(member.start()));
            if scalar(&member.value).is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER))
                && is_called(member, "address")
            {
                let cause = error!(Config, "the address has bytes that are not UTF-8; save the file as UTF-8");
                return Err(self.mistake(member, cause));
            }
            set(member.name.as_str().trim(), scalar(&member.value), &place).map_err(|cause| self.mistake(member, cause))
        })
    }

    /// The members called `name`. If there is none, one that looks like a slip for it is an error.
    fn members<'j, 't>(&self, object: &'j Object<'t>, name: &str) -> Found<Vec<&'j ObjectProp<'t>>> {
        let found: Vec<_> = object.properties.iter().filter(|member| is_called(member, name)).collect();
        if found.is_empty()
            && let Some(slip) = object.properties.iter().find(|member| closest(member.name.as_str(), [name]).is_some())
        {
            let cause = error!(Config, "unknown key {:?}; did you mean {name:?}?", slip.name.as_str());
            return Err(self.mistake(slip, cause));
        }
        Ok(found)
    }

    /// The objects in the lists called `name`.
    fn entries<'j, 't>(&self, object: &'j Object<'t>, name: &str) -> Found<Vec<&'j Object<'t>>> {
        let mut entries = Vec::new();
        for member in self.members(object, name)? {
            let Some(list) = member.value.as_array() else {
                return Err(self.mistake(member, error!(Config, "{name:?} must be a list: [{{...}}, {{...}}]")));
            };
            for entry in &list.elements {
                entries.push(self.object(entry, format_args!("each entry of {name:?}"))?);
            }
        }
        Ok(entries)
    }

    fn object<'j, 't>(&self, value: &'j Json<'t>, what: impl Display) -> Found<&'j Object<'t>> {
        value.as_object().ok_or_else(|| self.mistake(value, error!(Config, "{what} must be an object: {{...}}")))
    }

    fn mistake(&self, node: &impl Ranged, cause: Error) -> Mistake {
        Mistake { line: self.lines.number_at(node.start()), cause }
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
