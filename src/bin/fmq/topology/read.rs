//! From the text of a topology file to its model.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

use fmq::channel::{ChannelConfig, Key, check_name};
use fmq::directory::Location;
use fmq::error::{Context, Result, bail, error};
use fmq::text::{Lines, parse_bool, parse_choice, parse_whole};
use fmq::transport::{SocketType, TransportKind};
use toml::de::DeTable;

use super::fields::{Document, Field, Fields};
use super::model::End;
use super::template::{Template, Variables};
use super::{Device, Host, Link, Mistakes, Restart, Side, Source, Topology, suggestion, trees, waypoints};

pub const MAX_INSTANCES: usize = 10_000;
/// It is part of a ZeroMQ identity, which holds 255 bytes.
const MAX_NAME_BYTES: usize = 100;
const MAX_COMMAND_KIB: usize = 128;
const MAX_CPU: u16 = 1023;
const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// The flags that the run gives to each device, and what to write in their place.
const OWN_FLAGS: [(&str, &str); 4] = [
    ("--id", "the id is the device's name"),
    ("--session", "give `session` at the top of the file"),
    ("--shmid", "give `session` at the top of the file"),
    ("--control", "the run changes the states"),
];
/// Those that one device's command may have, and that would be overruled or spoil the links if all devices had them.
const NOT_FOR_ALL: [(&str, &str); 2] = [
    ("--transport", "give `transport` at the top of the file, or --transport to fmq run"),
    ("--mq-config", "the links give the channels"),
];

fn refuse_flags(word: &str, flags: &[(&str, &str)]) -> Result<()> {
    match flags.iter().find(|(flag, _)| word.split('=').next() == Some(flag)) {
        Some((flag, advice)) => bail!(Config, "{flag} would clash with the run's own flags; remove it: {advice}"),
        None => Ok(()),
    }
}

/// For a word that every device is to get.
pub fn check_common_flag(word: &str) -> Result<()> {
    refuse_flags(word, &OWN_FLAGS).and_then(|()| refuse_flags(word, &NOT_FOR_ALL))
}

pub fn topology(text: &str, source: &Source, mistakes: &mut Mistakes) -> Result<Topology> {
    let file = std::path::absolute(&source.file).context("find the current folder")?;
    if file.to_str().is_none() {
        bail!(Config, "the path {file:?} is not UTF-8; move the file, or rename its folder");
    }
    let document = Document { lines: Lines::of(text), mistakes: mistakes.into() };
    let root = DeTable::parse(text).map(toml::Spanned::into_inner).map_err(|cause| {
        let line = document.lines.number_at(cause.span().map_or(0, |span| span.start));
        let found = head(text.lines().nth(line - 1).unwrap_or_default());
        document.complain(line, format_args!("this is not valid TOML: {}, in {found:?}", cause.message()));
    });
    let (is_toml, root) = (root.is_ok(), root.unwrap_or_default());
    let mut fields = Fields::new(&document, &root, 1);
    let variables = variables(fields.take("variables"), source)?;
    let reader = Reader { document: &document, variables };

    let tables = fields.take("device").and_then(|field| field.table("[device.NAME]")).map(Fields::all);
    let devices = tables.into_iter().flatten().map(|table| reader.device(table));
    let devices: Vec<_> = devices.collect();
    if devices.is_empty() && is_toml {
        document.complain(1, "there is no device; add one, as in [device.NAME] with command = [\"program\"]");
    }
    let names = devices.iter().enumerate().map(|(index, device)| (device.name.as_str(), index)).collect();
    let links = fields.take("link").map(Field::items).unwrap_or_default();
    let links = links.into_iter().filter_map(|link| reader.link(link.table("[[link]]")?, &devices, &names)).collect();

    let mut topology = Topology {
        name: fields.read("name", |it| name(&it.text()?)).unwrap_or_else(|| default_name(&file)),
        folder: file.parent().unwrap_or(&file).into(),
        transport: source.transport.or(fields.read("transport", Field::parse)).unwrap_or(TransportKind::Shmem),
        session: fields.read("session", |it| name(&it.text()?)),
        directory: fields.read("directory", |it| reader.constant(it).and_then(directory)),
        start_timeout: fields.read("start-timeout", seconds).unwrap_or(START_TIMEOUT),
        stop_timeout: fields.read("stop-timeout", seconds).unwrap_or(STOP_TIMEOUT),
        flags: fields.read("flags", |it| reader.words(it, check_common_flag)).unwrap_or_default(),
        environment: reader.environment(fields.take("env")),
        devices,
        links,
    };
    fields.finish("at the top of the file");
    trees::insert(&mut topology, &document);
    waypoints::insert(&mut topology, &document);
    Ok(topology)
}

fn head(text: &str) -> String {
    text.chars().take(60).collect()
}

/// The file's name, or its folder's if it is called `topology`.
fn default_name(file: &Path) -> String {
    let stem = file.file_stem().filter(|&stem| stem != "topology");
    stem.or_else(|| file.parent()?.file_name()).map_or("topology".into(), |it| it.to_string_lossy().into())
}

fn name(text: &str) -> Result<String> {
    if text.trim().is_empty() || text.len() > MAX_NAME_BYTES || text.contains('\0') {
        bail!(Config, "{:?} cannot be a name; give 1 to {MAX_NAME_BYTES} bytes, none of them zero", head(text));
    }
    Ok(text.into())
}

fn directory(text: String) -> Result<String> {
    if text.contains("://") { Location::parse(&text).map(|_| text) } else { Ok(text) }
}

fn seconds(field: Field<'_, '_>) -> Result<Duration> {
    crate::text::parse_seconds(field.text()?.trim()).map_err(|advice| error!(Config, "{advice}"))
}

fn flag(field: Field<'_, '_>) -> Result<bool> {
    parse_bool(&field.text()?)
}

fn variables(table: Option<Field<'_, '_>>, source: &Source) -> Result<Variables> {
    let fields = table.and_then(|table| table.table("[variables]")).map(Fields::all).unwrap_or_default();
    let value = |field: Field<'_, '_>| match Template::is_reserved(field.key) {
        true => bail!(Config, "the run gives this placeholder its value; choose another name"),
        false => field.text(),
    };
    let entry = |field: Field<'_, '_>| (field.key.into(), field.read(value).unwrap_or_default().into());
    let mut variables: Variables = fields.into_iter().map(entry).collect();
    for (name, value) in &source.variables {
        if !variables.contains_key(name) {
            let advice = suggestion(name, variables.keys().map(String::as_str));
            bail!(Config, "--set: {:?} has no {name:?} under [variables]; {advice}", source.file);
        }
        variables.insert(name.clone(), value.as_str().into());
    }
    Ok(variables)
}

/// One, or several with commas between them, as a variable can hold them.
fn hosts(text: &str) -> Result<Vec<Host>> {
    let host = |text: &str| text.parse().map(Host::Number).or_else(|_| name(text).map(Host::Name));
    text.split(',').map(str::trim).map(host).collect()
}

/// As `taskset` takes them: `0-3,8`.
fn cpu_set(text: &str) -> Result<Vec<usize>> {
    let mut cpus = std::collections::BTreeSet::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let advise = |cause| error!(Config, "{cause}; write CPUs as in \"0-3,8\"");
        let first = parse_whole(first, 0..=MAX_CPU).map_err(advise)?;
        cpus.extend(usize::from(first)..=parse_whole(last, first..=MAX_CPU).map_err(advise)?.into());
    }
    Ok(cpus.into_iter().collect())
}

fn pattern(text: &str) -> Result<[SocketType; 2]> {
    use SocketType::{Rep, XSub};
    const USUAL: [&str; 5] = ["push-pull", "pub-sub", "pair", "req-rep", "dealer-router"];
    let (from, to) = text.split_once('-').unwrap_or((text, text));
    let (Ok(from), Ok(to)) = (from.parse::<SocketType>(), to.parse::<SocketType>()) else {
        bail!(Config, "unknown pattern {text:?}; {}", suggestion(text, USUAL.into_iter()));
    };
    if !from.matches(to) {
        bail!(Config, "{from} and {to} do not match; use one of {}", USUAL.join(", "));
    }
    if !from.can_send() || matches!(from, Rep | XSub) {
        bail!(Config, "{from} cannot be the \"from\" end; write \"{to}-{from}\", and swap \"from\" and \"to\"");
    }
    Ok([from, to])
}

/// The one end of a link at which a property makes sense.
fn only_side(key: Key) -> Option<Side> {
    match key {
        Key::SwapSize | Key::SwapDir | Key::SwapHighBytes | Key::SwapLowBytes => Some(Side::From),
        Key::Recording | Key::ReplayFrom => Some(Side::To),
        _ => None,
    }
}

/// Takes the channel properties out of a table.
fn properties(fields: &mut Fields<'_, '_>) -> Vec<(Key, String)> {
    let keys = Key::all().filter(|key| !matches!(key, Key::Type | Key::Method | Key::Address | Key::Transport));
    let value = |key, field: Field<'_, '_>| {
        let text = field.text()?;
        if text.contains(',') {
            bail!(Config, "{text:?} holds a comma, which a channel property cannot; leave it out");
        }
        ChannelConfig::default().parse(key, text.trim()).map(|()| (key, text))
    };
    keys.filter_map(|key| fields.read(key.name(), |field| value(key, field))).collect()
}

struct Reader<'a, 'm> {
    document: &'a Document<'m>,
    variables: Variables,
}

impl Reader<'_, '_> {
    fn template(&self, field: Field<'_, '_>) -> Result<Template> {
        Template::parse(&field.text()?, &self.variables)
    }

    /// A value that may hold variables, and no other placeholders.
    fn constant(&self, field: Field<'_, '_>) -> Result<String> {
        self.template(field)?.literal().ok_or_else(|| error!(Config, "only [variables] can stand in braces here"))
    }

    fn words(&self, field: Field<'_, '_>, check: fn(&str) -> Result<()>) -> Result<Vec<Template>> {
        if !field.value.is_array() {
            bail!(Config, "no shell splits this; give a list of words, as in [\"fairmq-sink\", \"--rate\", \"5\"]");
        }
        let word = |field: Field<'_, '_>| check(&field.text()?).and_then(|()| self.template(field));
        let words: Vec<_> = field.items().into_iter().filter_map(|item| item.read(word)).collect();
        if words.iter().map(Template::size).sum::<usize>() > MAX_COMMAND_KIB << 10 {
            bail!(Limit, "this is longer than the limit of {MAX_COMMAND_KIB} KiB");
        }
        Ok(words)
    }

    fn environment(&self, table: Option<Field<'_, '_>>) -> BTreeMap<String, Template> {
        let fields = table.and_then(|table| table.table("env = { NAME = \"value\" }")).map(Fields::all);
        let entry = |field: Field<'_, '_>| match field.key.is_empty() || field.key.contains(['=', '\0']) {
            true => bail!(Config, "this cannot name an environment variable; leave out \"=\" and zero bytes"),
            false => Ok((field.key.into(), self.template(field)?)),
        };
        fields.into_iter().flatten().filter_map(|field| field.read(entry)).collect()
    }

    /// A device with mistakes is kept, so that its links are checked too.
    fn device(&self, table: Field<'_, '_>) -> Device {
        let mut device = Device::new(table.key, table.line);
        let complain = |text: &str| self.document.complain(table.line, format_args!("{:?} {text}", table.key));
        self.document.mistakes.borrow_mut().keep(table.line, name(table.key));
        let Some(mut fields) = table.table("[device.NAME]") else { return device };

        let command = fields.take("command").filter(|command| !command.items().is_empty());
        if let Some(command) = command {
            device.command =
                command.read(|it| self.words(it, |word| refuse_flags(word, &OWN_FLAGS))).unwrap_or_default();
            device.command_line = command.line;
        }
        let count = |it| parse_whole(&self.constant(it)?, 1..=MAX_INSTANCES as u64).map(|count| count as usize);
        device.count = fields.read("count", count);
        let items = fields.take("host").map(Field::items).into_iter().flatten();
        let hosts: Vec<_> = items.filter_map(|it| it.read(|it| hosts(&self.constant(it)?))).flatten().collect();
        if hosts.len() > device.instances() {
            complain(&format!("has more hosts than instances; give count = {}, or fewer hosts", hosts.len()));
        }
        if !hosts.is_empty() {
            device.hosts = hosts;
        }
        let cpus = fields.take("cpus").map(Field::items).into_iter().flatten();
        device.cpus = cpus.filter_map(|it| it.read(|it| cpu_set(&self.constant(it)?))).collect();
        device.environment = self.environment(fields.take("env"));
        device.restart = fields.read("restart", Field::parse).unwrap_or(device.restart);
        let max_restarts = fields.read("max-restarts", |it| parse_whole(&it.text()?, 0..=u32::MAX));
        device.max_restarts = max_restarts.unwrap_or(device.max_restarts);
        device.is_optional = fields.read("optional", flag).unwrap_or_default();
        device.is_external = fields.read("external", flag).unwrap_or_default();
        device.is_supervised = fields.read("supervised", flag).unwrap_or(true);
        fields.finish(&format!("of device {:?}", device.name));

        if command.is_none() && !device.is_external {
            complain("has no command; add one, as in command = [\"fairmq-sink\"]");
        }
        if max_restarts.is_some() && device.restart == Restart::Never {
            complain("has max-restarts, and is never restarted; add restart = \"on-failure\"");
        }
        if device.is_external && !device.is_supervised {
            complain("is neither started nor supervised; remove it, and give its links an address");
        }
        device
    }

    fn link(&self, mut fields: Fields<'_, '_>, devices: &[Device], names: &HashMap<&str, usize>) -> Option<Link> {
        let line = fields.line;
        let complain = |text: &str| self.document.complain(line, text);
        let given = Side::BOTH.map(|side| fields.take(side.name()));
        let channels = given.map(|field| field?.read(|it| channel(&it.text()?, devices, names)));
        let types = fields.take("pattern").map(|field| field.read(|it| pattern(&it.text()?)));
        let binder = fields.read("bind", Field::parse);
        let transport = fields.read("transport", |it| self.constant(it)?.parse());
        let address = fields.take("address").map(|field| field.read(|it| self.template(it)));
        let sides = [("from", [true, false]), ("to", [false, true]), ("both", [true, true])];
        let sub_channels = fields.read("sub-channels", |it| parse_choice("side", &it.text()?, &sides));
        let is_pairwise = fields.read("pairwise", flag).unwrap_or_default();
        let is_feedback = fields.read("feedback", flag).unwrap_or_default();
        let route = waypoints::read(&mut fields, |it| self.constant(it));
        let tree = trees::read(&mut fields, |it| self.constant(it));
        let own = ["from-properties", "to-properties"].map(|key| {
            let mut table = fields.take(key)?.table(&format!("{key} = {{ sndBufSize = 10 }}"))?;
            let own = properties(&mut table);
            table.finish(&format!("in {key}"));
            Some(own)
        });
        let common = properties(&mut fields);
        fields.finish("of a link");

        if types.is_none() {
            complain("the link has no pattern; add one, as in pattern = \"push-pull\"");
        }
        let missing = given.iter().filter(|field| field.is_none()).count();
        if missing > usize::from(address.is_some() || route.is_some()) {
            complain(
                "a link needs \"from\" and \"to\", as in from = \"device.channel\"; or one of them and an address",
            );
            return None;
        }
        for (device, _) in channels.iter().flatten().filter(|(device, _)| devices[*device].gives_flag("--mq-config")) {
            complain(&format!(
                "{:?} would ignore this link; remove --mq-config from its command",
                devices[*device].name
            ));
        }
        let types = types??;
        let is_spoilt = |side: Side| given[side].is_some() && channels[side].is_none();
        if Side::BOTH.into_iter().any(is_spoilt) || matches!(address, Some(None)) {
            return None;
        }
        let ends = Side::BOTH.map(|side| {
            let (device, channel) = channels[side].clone()?;
            let own = own[side].clone().unwrap_or_default();
            let applies = |&key: &Key| only_side(key).is_none_or(|only| only == side);
            let inherited = common.iter().filter(|(key, _)| applies(key) && own.iter().all(|it| it.0 != *key));
            let properties = inherited.chain(&own).cloned().collect();
            let has_sub_channels = sub_channels.is_some_and(|sides| sides[side]);
            Some(End { device, channel, socket_type: types[side], has_sub_channels, properties })
        });
        let pattern = if types[0] == SocketType::Pair { "pair".into() } else { format!("{}-{}", types[0], types[1]) };
        Some(Link {
            line,
            ends,
            pattern,
            binder,
            transport,
            address: address.flatten(),
            is_pairwise,
            is_feedback,
            route,
            tree,
        })
    }
}

/// `device.channel`. Only the device's name can hold a dot.
fn channel(text: &str, devices: &[Device], names: &HashMap<&str, usize>) -> Result<(usize, String)> {
    let Some((device, channel)) = text.trim_end().rsplit_once('.').filter(|(_, channel)| !channel.is_empty()) else {
        bail!(Config, "{text:?} names no channel; write device.channel, as in \"{}.data\"", text.trim_end_matches('.'));
    };
    let Some(&index) = names.get(device).or_else(|| names.get(device.trim())) else {
        bail!(Config, "unknown device {device:?}; {}", suggestion(device, devices.iter().map(|it| it.name.as_str())));
    };
    check_name(channel).map(|()| (index, channel.into()))
}
