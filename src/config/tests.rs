//! The parsers and the option readers, on examples and on generated input.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::transport::{When, WhenFull};

const CLEAN: &str = "name=adc,type=pull,method=bind,address=tcp://127.0.0.1:7001,rcvBufSize=8,autoBind=false";

fn list(argument: &str) -> Result<Properties> {
    parse_channel_list(&[argument])
}

fn json(channels: &str) -> Result<Properties> {
    let text = format!("{{\"fairMQOptions\": {{\"devices\": [\n{{\"id\": \"dev\", \"channels\": [{channels}]}}]}}}}");
    parse_json(text.as_bytes(), "t.json", "dev")
}

fn addresses(properties: &Properties) -> Vec<String> {
    properties.iter().filter(|(key, _)| key.ends_with(".address")).map(|(_, it)| it.value.to_string()).collect()
}

fn arguments(line: &str) -> Result<Arguments> {
    Arguments::parse(&Options::default(), &line.split_whitespace().collect::<Vec<_>>())
}

fn config_of(line: &str) -> Config {
    let config = Config::from(Options::default().defaults());
    config.merge(&arguments(line).unwrap().given);
    config
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, part: &str) {
    let cause = outcome.unwrap_err();
    assert!(cause.text().contains(part), "{cause}");
}

#[test]
fn a_channel_gets_typed_properties_that_remember_what_was_given() {
    let properties = list(CLEAN).unwrap();
    assert_eq!(properties["chans.adc.0.rcvBufSize"], Property::given(Value::Int(8)));
    assert_eq!(properties["chans.adc.0.autoBind"], Property::given(Value::Bool(false)));
    assert_eq!(properties["chans.adc.0.linger"], Property { value: Value::Int(500), is_given: false });
    let channel = channels::read(&Config::from(properties), "adc", 0).unwrap();
    assert_eq!((channel.linger_ms, channel.auto_bind, channel.buffers.receive_queue), (None, Some(false), 8));
}

#[test]
fn other_spellings_give_the_same_channel() {
    for spelling in [
        "adc:type=pull,method=bind,address=tcp://127.0.0.1:7001,rcvBufSize=8,autoBind=0",
        "Name=adc, type=PULL, method=Bind, address=tcp://127.0.0.1:7001, rcvbufsize=8, autoBind=No,",
        "name=adc,type=pull,method=bind,address=tcp://127.0.0.1:7001,rcvBufSize=1,rcvBufSize=8,autoBind=off,crate=4",
    ] {
        assert_eq!(list(spelling).unwrap(), list(CLEAN).unwrap(), "{spelling}");
    }
    let commented = r#"{"name": "adc", "type": "pull", "rcvBufSize": 99.0, "linger": null, // the socket's size counts
        "sockets": [{"method": "bind", "address": "tcp://127.0.0.1:7001", "rcvBufSize": "8", "autoBind": false,},],}"#;
    assert_eq!(json(commented).unwrap(), list(CLEAN).unwrap());
}

#[test]
fn addresses_and_num_sockets_make_sub_channels() {
    assert_eq!(addresses(&list("a:address=ipc://1,address=ipc://2").unwrap()), ["ipc://1", "ipc://2"]);
    assert_eq!(addresses(&list("a:address=@ipc://1,+ipc://2").unwrap()), ["@ipc://1,+ipc://2"]);
    assert_eq!(addresses(&list("a:numSockets=2,address=ipc://1").unwrap()), ["ipc://1", "unspecified"]);
    assert_eq!(addresses(&json(r#"{"name": "a", "numSockets": 2, "address": "ipc://1"}"#).unwrap()), ["ipc://1"; 2]);
    let repeated =
        r#"{"name": "a", "sockets": [{"address": "ipc://1", "address": "ipc://2"}, {"address": "ipc://3"}]}"#;
    assert_eq!(addresses(&json(repeated).unwrap()), ["ipc://1", "ipc://2", "ipc://3"]);
}

#[test]
fn mistakes_in_a_channel_list_are_named() {
    assert_refused(list("a:adress=ipc://1"), "a:adress=ipc://1: unknown key \"adress\"; did you mean \"address\"?");
    assert_refused(list("a:rcvBufSize=10k"), "rcvBufSize: \"10k\" is not a whole number");
    assert_refused(list("name,type=pull"), "name needs a value");
    assert_refused(list("type=pull"), "has no name");
    assert_refused(list("a.b:type=pull"), "holds '.'");
    assert_refused(list("a:type"), "type needs one value");
    assert_refused(list("a:numSockets=1,address=ipc://1,address=ipc://2"), "numSockets is 1, but 2 are listed");
    assert_refused(list("a:numSockets=70000"), "outside the range");
    assert_refused(parse_channel_list(&["a:type=pull", "a:type=push"]), "\"a\" is described twice");
}

#[test]
fn mistakes_in_json_are_named_with_their_line() {
    assert_refused(json("{\"name\": \"a\",\n\"metod\": \"bind\"}"), "t.json:3: unknown key \"metod\"");
    assert_refused(json(r#"{"name": "a", "socket": {}}"#), "did you mean \"sockets\"?");
    assert_refused(json(r#"{"name": "a", "sockets": {}}"#), "t.json:2: \"sockets\" must be a list");
    assert_refused(json(r#"{"name": "a", "type": ["pull"]}"#), "type needs one value");
    assert_refused(json(r#"{"name": "a" "type": "pull"}"#), "line 2");
    assert_refused(parse_json(b"", "t.json", "dev"), "t.json is empty");
    assert_refused(parse_json(&[b'['; 100_000], "t.json", "dev"), "nested over 512");
    assert_refused(parse_json(&vec![b' '; (16 << 20) + 1], "t.json", "dev"), "limit of 16 MiB");
    let two = br#"{"fairMQOptions": {"devices": [{"id": "a"}, {"id": "b", "key": "k"}]}}"#;
    assert_refused(parse_json(two, "t.json", "b"), "no device \"b\"; give --id or --config-key one of \"a\", \"k\"");
}

#[test]
fn json_may_be_saved_with_a_byte_order_mark_or_as_utf16() {
    let text = "\u{feff}{\"fairMQOptions\": {\"devices\": [{\"id\": 7,\r\n\"channels\": [{\"name\": \"a\"}]}]}}";
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &wide] {
        assert_eq!(parse_json(bytes, "t.json", "7").unwrap(), list("name=a").unwrap());
    }
}

#[test]
fn an_option_takes_the_next_word_and_strays_only_warn() {
    let parsed = arguments("--session --transport shmem --sesion x y --rate=2.5 --init-timeout -1 -P dds").unwrap();
    assert_eq!(parsed.given["session"].value, Value::Text("--transport".into()));
    assert_eq!(
        (&parsed.given["rate"].value, &parsed.given["init-timeout"].value),
        (&Value::Float(2.5), &Value::Int(-1))
    );
    assert_eq!(
        parsed.warnings,
        [
            "ignoring \"shmem\", which belongs to no option",
            "ignoring unknown option --sesion; did you mean --session?",
            "ignoring unknown option -P"
        ]
    );
    let lists = arguments("--channel-config a:x=1 b:y=2 --id me --channel-config=c:z=3").unwrap();
    assert_eq!(lists.given["channel-config"].value.to_list(), ["a:x=1", "b:y=2", "c:z=3"]);
    assert_refused(arguments("--id"), "--id needs a value");
    assert_refused(arguments("--shm-segment-id 65536"), "--shm-segment-id: 65536 is outside the range");
}

#[test]
fn every_common_default_parses() {
    let options = Options::default();
    assert_eq!(options.defaults().len(), options.all().iter().filter(|option| option.default.is_some()).count());
}

#[test]
fn transport_options_tell_given_values_from_defaults() {
    let options = |line| transport_options(&config_of(line)).unwrap();
    assert_eq!((options("").segment_size, options("").when_full), (None, WhenFull::WaitForOthers));
    assert_eq!(options("--shm-segment-size 2GiB").segment_size, Some(2 << 30));
    assert_eq!(options("--shm-throw-bad-alloc true").when_full, WhenFull::FailAfter(Duration::ZERO));
    assert_eq!(options("--shm-throw-bad-alloc false --bad-alloc-max-attempts 2").when_full, WhenFull::WaitForEver);
    assert_eq!(options("--bad-alloc-max-attempts -1").when_full, WhenFull::WaitForEver);
    assert_eq!(options("--bad-alloc-max-attempts 5").when_full, WhenFull::FailAfter(Duration::from_millis(200)));
    let pinned = options("--shm-mlock-segment 1 --shm-zero-segment-on-creation 1 --shmid 9 --session s --id me");
    assert_eq!((pinned.lock_segment, pinned.zero_segment, pinned.shmid), (When::Always, When::OnCreation, Some(9)));
    assert_eq!((pinned.session.as_str(), pinned.id.as_str()), ("s", "me"));
}

fn settings() -> impl Strategy<Value = Vec<(&'static str, String)>> {
    let counts = ["sndBufSize", "rcvBufSize", "sndKernelSize", "rcvTimeoutMs", "linger", "rateLogging"];
    let counts = prop::collection::btree_map(prop::sample::select(counts.to_vec()), 0..=i32::MAX, 0..6);
    (counts, prop::collection::vec("ipc://[a-z]{1,8}", 0..4), "(?i-u)push|pull|pair").prop_map(
        |(counts, addresses, kind)| {
            let counts = counts.into_iter().map(|(key, count)| (key, count.to_string()));
            counts.chain(addresses.into_iter().map(|it| ("address", it))).chain([("type", kind)]).collect()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn both_formats_agree_and_keep_every_value(name in "[a-zA-Z0-9_-]{1,9}", settings in settings()) {
        let pairs: Vec<_> = settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let members: Vec<_> = settings.iter().map(|(key, value)| format!("{key:?}: {value:?}")).collect();
        let listed = list(&format!("name={name},{}", pairs.join(","))).unwrap();
        prop_assert_eq!(&listed, &json(&format!("{{\"name\": {name:?}, {}}}", members.join(","))).unwrap());
        let mut index = 0;
        for (key, value) in settings {
            let at = if key == "address" { index += 1; index - 1 } else { 0 };
            prop_assert_eq!(listed[&format!("chans.{name}.{at}.{key}")].value.to_string(), value.to_lowercase());
        }
    }

    #[test]
    fn any_channel_list_gives_whole_sub_channels_or_names_the_flag(
        argument in "(name|type|address|numSockets|linger|pull|ipc://|[=,: 3é-]){0,12}"
    ) {
        match list(&argument) {
            Ok(properties) => prop_assert_eq!(properties.len(), addresses(&properties).len() * 15),
            Err(cause) => prop_assert!(cause.text().starts_with("--channel-config ")),
        }
    }

    #[test]
    fn damaged_json_is_read_or_names_the_file(cut in 0..70usize, length in 0..6usize, noise in r#"[\[\]{}:,"\\/*é0a]{0,3}"#) {
        let mut text = String::from(r#"{"name": "a", "linger": 5, "sockets": [{"type": "pull", "address": "ipc://x"}]}"#);
        text.replace_range(cut..cut + length, &noise);
        if let Err(cause) = json(&text) {
            prop_assert!(cause.text().starts_with("t.json"), "{}", cause);
        }
    }

    #[test]
    fn any_command_line_sets_only_known_options(
        words in prop::collection::vec("--?(id|rate|channel-config|color|help|h|é)?(=1)?|[1aé=]{0,2}", 0..8)
    ) {
        let options = Options::default();
        match Arguments::parse(&options, &words.iter().map(String::as_str).collect::<Vec<_>>()) {
            Ok(parsed) => prop_assert!(parsed.given.keys().all(|key| options.find(key).is_some())),
            Err(cause) => prop_assert!(cause.text().starts_with('-'), "{}", cause),
        }
    }
}

#[test]
fn many_copies_of_a_long_text_are_refused() {
    let long = "x".repeat(1 << 20);
    for channel in [format!(r#""name": "{long}""#), format!(r#""name": "a", "address": "inproc://{long}""#)] {
        let device = format!(r#"{{"id": "dev", "channels": [{{"numSockets": 65535, {channel}}}]}}"#);
        let file = format!(r#"{{"fairMQOptions": {{"devices": [{device}]}}}}"#);
        assert_refused(parse_json(file.as_bytes(), "t.json", "dev"), "over 64 MiB");
    }
}

#[test]
fn a_program_keeps_its_own_directory_option() {
    let mut options = Options::default();
    options.add(OptionSpec::from(&("directory", Kind::Text, Some("output"), "Where the files go."))).unwrap();
    let config = Config::default();
    config.merge(&options.defaults());
    assert_eq!(transport_options(&config).unwrap().directory.location, None);
    config.set("fmq-directory", Value::Text("names".into()));
    assert_eq!(transport_options(&config).unwrap().directory.location.as_deref(), Some("names"));
}

#[test]
fn a_program_keeps_its_own_peer_timeout_option() {
    let mut options = Options::default();
    options.add(OptionSpec::from(&("peer-timeout", Kind::Text, Some("500ms"), "For a reply."))).unwrap();
    let config = Config::default();
    config.merge(&options.defaults());
    assert_eq!(transport_options(&config).unwrap().peer_timeout.as_secs(), 10);
    config.set("fmq-peer-timeout", Value::Int(4));
    assert_eq!(transport_options(&config).unwrap().peer_timeout.as_secs(), 4);
}
