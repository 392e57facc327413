//! The command line, and the two ways to describe channels. Lines of the input stand for the words of a command.

use fmq::channel::Key;
use fmq::config::{self, Arguments, Config, Options, Properties, channels};
use fmq::error::Result;
use serde_json::{Map, json};

use crate::expect_refusal;

const DEVICE: &str = "sink";

pub fn check_command_line(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let (options, words) = (Options::default(), text.split('\n').collect::<Vec<_>>());
    let Ok(parsed) = Arguments::parse(&options, &words).inspect_err(expect_refusal) else { return };
    let spell = |(name, property): (&String, &config::Property)| {
        property.value.to_list().iter().map(|item| format!("--{name}={item}")).collect::<Vec<_>>()
    };
    let spelt: Vec<String> = parsed.given.iter().flat_map(spell).collect();
    let again = Arguments::parse(&options, &spelt.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
    assert_eq!((&again.given, again.warnings), (&parsed.given, Vec::new()));
    let _ = config::transport_options(&Config::from(parsed.given)).inspect_err(expect_refusal);
}

pub fn check_list(input: &[u8]) {
    if let Ok(text) = str::from_utf8(input)
        && !multiplies(text)
    {
        check_channels(config::parse_channel_list(&text.split('\n').collect::<Vec<_>>()));
    }
}

pub fn check_json(input: &[u8]) {
    let (text, parse) = (String::from_utf8_lossy(input), |bytes: &[u8]| config::parse_json(bytes, "input", DEVICE));
    if multiplies(&text) {
        return;
    }
    let outcome = parse(input);
    // As other editors would save it.
    if let Ok(properties) = &outcome
        && input.is_ascii()
        && input.starts_with(b"{")
        && serde_json::from_slice::<serde_json::Value>(input).is_ok()
    {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(&parse(windows.as_bytes()).unwrap(), properties);
        let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(&parse(&wide).unwrap(), properties);
    }
    check_channels(outcome);
}

/// Whether it may ask for ten or more sub-channels at once. That is work in proportion to the number, not the input.
fn multiplies(text: &str) -> bool {
    let is_large = |rest: &str| {
        let number = rest.trim_start_matches(|letter| !matches!(letter, '1'..='9'));
        number.as_bytes().get(1).is_some_and(u8::is_ascii_digit)
    };
    text.to_ascii_lowercase().replace('\0', "").split("numsockets").skip(1).any(is_large)
}

/// Whatever was accepted is whole, and means the same when it is written out in full, as JSON.
fn check_channels(outcome: Result<Properties>) {
    let Ok(properties) = outcome.inspect_err(expect_refusal) else { return };
    let config = Config::from(properties.clone());
    let counts = channels::counts(&config);
    assert!(properties.len() <= counts.values().sum::<usize>() * Key::all().count());

    let socket = |name: &str, index: usize| {
        let _ = channels::read(&config, name, index).inspect_err(expect_refusal);
        let given = |key| properties.get(&channels::key_of(name, index, key)).filter(|it| it.is_given);
        let entry = |key: Key| Some((key.to_string(), json!(given(key)?.value.to_string())));
        Key::all().filter_map(entry).collect::<Map<_, _>>()
    };
    let channel = |(name, &count): (&String, &usize)| json!({"name": name, "sockets": (0..count).map(|index| socket(name, index)).collect::<Vec<_>>()});
    let device = json!({"id": DEVICE, "channels": counts.iter().map(channel).collect::<Vec<_>>()});
    let file = json!({"fairMQOptions": {"devices": [device]}}).to_string();
    assert_eq!(config::parse_json(file.as_bytes(), "copy", DEVICE).unwrap(), properties);
}
