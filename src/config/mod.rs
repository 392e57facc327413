//! Properties, and the ways to fill them: the command line, `--channel-config` and JSON files.
//!
//! No code of the host runs under the store's lock: not a subscriber, and not the functions of a host value.

mod arguments;
mod channel_json;
mod channel_list;
pub mod channels;
mod description;
mod options;
mod settings;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex};

pub use arguments::{Arguments, unknown_option};
pub use channel_json::{JsonChannel, JsonSurvey, MAX_JSON_MIB, parse_json, read_json, survey_json};
pub use channel_list::parse_channel_list;
pub use options::{Kind, OptionRow, OptionSpec, Options};
pub use settings::{follow_log_options, init_timeout, region_options, transport_options};
pub use value::{HostValue, Value};

use crate::error::{Result, bail, error};
use crate::os::lock;
use crate::subscribers::Subscribers;
use crate::text::closest;

#[derive(Clone, Debug, PartialEq)]
pub struct Property {
    pub value: Value,
    /// It was written by the user or a plugin, and not filled in as a default.
    pub is_given: bool,
}

impl Property {
    pub fn given(value: Value) -> Self {
        Self { value, is_given: true }
    }
}

pub type Properties = BTreeMap<String, Property>;
pub type Subscriber = dyn Fn(&str, &Property) + Send + Sync;
/// Reads a text as a value of the type that another has.
pub type HostParser = dyn Fn(&dyn HostValue, &str) -> Option<Value> + Send + Sync;

#[derive(Default)]
pub struct Config {
    properties: Mutex<Properties>,
    subscribers: Subscribers<Subscriber>,
    host_parser: Mutex<Option<Arc<HostParser>>>,
}

impl From<Properties> for Config {
    fn from(properties: Properties) -> Self {
        Self { properties: Mutex::new(properties), ..Self::default() }
    }
}

impl Config {
    pub fn get(&self, key: &str) -> Option<Property> {
        lock(&self.properties).get(key).cloned()
    }

    pub fn is_given(&self, key: &str) -> bool {
        lock(&self.properties).get(key).is_some_and(|property| property.is_given)
    }

    /// The value, converted. Errors name the key.
    pub fn read<T>(&self, key: &str, convert: impl FnOnce(&Value) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(|property| convert(&property.value).map_err(|cause| cause.at(key))).transpose()
    }

    pub fn require<T>(&self, key: &str, convert: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
        self.read(key, convert)?.ok_or_else(|| error!(NotFound, "there is no property {key:?}"))
    }

    /// The value's text, unless it is missing or empty.
    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).map(|property| property.value.to_string()).filter(|text| !text.is_empty())
    }

    pub fn with_prefix(&self, prefix: &str) -> Properties {
        let mut found = Vec::new();
        self.for_each_with_prefix(prefix, |key, property| found.push((key.to_owned(), property.clone())));
        found.into_iter().collect()
    }

    /// `visit` runs under the lock.
    fn for_each_with_prefix(&self, prefix: &str, mut visit: impl FnMut(&str, &Property)) {
        let properties = lock(&self.properties);
        let from_prefix = properties.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.take_while(|(key, _)| key.starts_with(prefix)).for_each(|(key, it)| visit(key, it));
    }

    pub fn set(&self, key: &str, value: Value) {
        self.merge(&Properties::from([(key.into(), Property::given(value))]));
    }

    /// Sets all, and then tells the subscribers of each.
    pub fn merge(&self, changes: &Properties) {
        let replaced = insert_all(&mut lock(&self.properties), changes);
        drop(replaced);
        self.announce(changes);
    }

    /// Like [`Config::merge`], but changes nothing unless each key exists.
    pub fn update(&self, changes: &Properties) -> Result<()> {
        let mut properties = lock(&self.properties);
        if let Some(key) = changes.keys().find(|&key| !properties.contains_key(key)) {
            bail!(NotFound, "there is no property {key:?} to update");
        }
        let replaced = insert_all(&mut properties, changes);
        drop(properties);
        drop(replaced);
        self.announce(changes);
        Ok(())
    }

    /// Reads each text as the type that its property has, and sets all or none. Only a channel's property may be new.
    pub fn set_from_texts(&self, texts: &BTreeMap<String, String>) -> Result<()> {
        let host_parser = lock(&self.host_parser).clone();
        let read = |key: &str, text: &str| match self.get(key) {
            Some(Property { value, .. }) => value.parse_like(text, host_parser.as_deref()).map_err(|it| it.at(key)),
            None if key.starts_with(channels::PREFIX) => Ok(Value::Text(text.into())),
            None => match closest(key, lock(&self.properties).keys().map(String::as_str)) {
                Some(meant) => bail!(NotFound, "there is no property {key:?}; did you mean {meant:?}?"),
                None => bail!(NotFound, "there is no property {key:?}"),
            },
        };
        let changes = texts.iter().map(|(key, text)| Ok((key.clone(), Property::given(read(key, text)?))));
        changes.collect::<Result<_>>().map(|changes| self.merge(&changes))
    }

    pub fn set_host_parser(&self, parser: Arc<HostParser>) {
        *lock(&self.host_parser) = Some(parser);
    }

    pub fn mark_default(&self, key: &str) -> Result<()> {
        let marked = lock(&self.properties).get_mut(key).map(|property| property.is_given = false);
        marked.ok_or_else(|| error!(NotFound, "there is no property {key:?} to mark"))
    }

    pub fn delete(&self, key: &str) {
        let removed = lock(&self.properties).remove(key);
        drop(removed);
    }

    /// They hear of each property that is set, on the thread that sets it.
    pub fn subscribers(&self) -> &Subscribers<Subscriber> {
        &self.subscribers
    }

    fn announce(&self, changes: &Properties) {
        for (key, property) in changes {
            self.subscribers.for_each(|subscriber| subscriber(key, property));
        }
    }
}

/// Returns what was replaced, for the caller to drop outside the lock.
fn insert_all(properties: &mut Properties, changes: &Properties) -> Vec<Property> {
    changes.iter().filter_map(|(key, property)| properties.insert(key.clone(), property.clone())).collect()
}
