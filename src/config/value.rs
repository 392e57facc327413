//! The value of a property. Any value can be read as another type whose form its text has.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::HostParser;
use crate::channel::Setting;
use crate::error::{Result, error};
use crate::text::{parse_bool, parse_bytes, parse_whole};

/// A value of a type that only the host knows.
pub trait HostValue: Any + Debug + Display + Send + Sync {}

impl PartialEq for dyn HostValue {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Uint(u64),
    Float(f64),
    Text(String),
    List(Vec<String>),
    Host(Arc<dyn HostValue>),
}

impl Value {
    pub fn to_bool(&self) -> Result<bool> {
        parse_bool(&self.to_string())
    }

    pub fn to_whole<T: Copy + Display + Into<i128> + TryFrom<i128>>(&self, range: RangeInclusive<T>) -> Result<T> {
        parse_whole(&self.to_string(), range)
    }

    pub fn to_bytes(&self) -> Result<u64> {
        parse_bytes(&self.to_string())
    }

    pub fn to_float(&self) -> Result<f64> {
        let text = self.to_string();
        let number = text.trim().parse().ok().filter(|number: &f64| !number.is_nan());
        number.ok_or_else(|| error!(Config, "{text:?} is not a number, such as 100 or 0.5"))
    }

    /// Reads a text as a value of this one's type. The items of a list are parted by commas.
    pub fn parse_like(&self, text: &str, host_parser: Option<&HostParser>) -> Result<Self> {
        let given = Self::Text(text.into());
        Ok(match self {
            Self::Bool(_) => Self::Bool(given.to_bool()?),
            // C++ reads it as an `int` only while it fits one.
            Self::Int(now) if i32::try_from(*now).is_ok() => Self::Int(given.to_whole(i32::MIN..=i32::MAX)?.into()),
            Self::Int(_) => Self::Int(given.to_whole(i64::MIN..=i64::MAX)?),
            Self::Uint(_) => Self::Uint(given.to_whole(0..=u64::MAX).or_else(|it| given.to_bytes().or(Err(it)))?),
            Self::Float(_) => Self::Float(given.to_float()?),
            Self::Text(_) => given,
            Self::List(_) => Self::List(text.split_terminator(',').map(|item| item.trim().into()).collect()),
            Self::Host(like) => host_parser
                .and_then(|parse| parse(&**like, text))
                .ok_or_else(|| error!(Config, "{text:?} cannot be read as the type of its value, which is {like}"))?,
        })
    }

    /// Anything but a list is a list of one.
    pub fn to_list(&self) -> Vec<String> {
        if let Self::List(items) = self { items.clone() } else { vec![self.to_string()] }
    }
}

impl From<Setting> for Value {
    fn from(setting: Setting) -> Self {
        match setting {
            Setting::Text(text) => Self::Text(text),
            Setting::Int(number) => Self::Int(number.into()),
            Setting::Bool(flag) => Self::Bool(flag),
        }
    }
}

impl Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => Display::fmt(flag, formatter),
            Self::Int(number) => Display::fmt(number, formatter),
            Self::Uint(number) => Display::fmt(number, formatter),
            Self::Float(number) => Display::fmt(number, formatter),
            Self::Text(text) => formatter.pad(text),
            Self::List(items) => formatter.pad(&items.join(", ")),
            Self::Host(value) => Display::fmt(value, formatter),
        }
    }
}
