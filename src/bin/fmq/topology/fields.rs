//! Reading TOML tables key by key. Unlike a derived parser, it goes on after a mistake, and knows each key's line.

use std::cell::RefCell;
use std::fmt::Display;
use std::str::FromStr;

use fmq::error::{Error, Result, bail};
use fmq::text::Lines;
use toml::de::{DeTable, DeValue};

use super::{Mistakes, suggestion};

pub struct Document<'a> {
    pub lines: Lines,
    pub mistakes: RefCell<&'a mut Mistakes>,
}

impl Document<'_> {
    pub fn complain(&self, line: usize, text: impl Display) {
        self.mistakes.borrow_mut().add(line, text);
    }
}

/// A key with its value.
#[derive(Clone, Copy)]
pub struct Field<'a, 'm> {
    document: &'a Document<'m>,
    pub key: &'a str,
    pub line: usize,
    pub value: &'a DeValue<'a>,
}

impl<'a, 'm> Field<'a, 'm> {
    /// The converted value, or else `None` and a mistake that names the key.
    pub fn read<T>(self, convert: impl FnOnce(Self) -> Result<T>) -> Option<T> {
        convert(self).map_err(|cause| self.document.complain(self.line, cause.at(self.key))).ok()
    }

    /// A string, or a number or boolean as it was written.
    pub fn text(self) -> Result<String> {
        Ok(match self.value {
            DeValue::String(text) if text.contains('\0') => bail!(Config, "{text:?} holds a zero byte; remove it"),
            DeValue::String(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                bail!(Config, "{text:?} is not in UTF-8; save the file in that encoding")
            }
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => match i128::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) => number.to_string(),
                Err(_) => number.to_string(),
            },
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Boolean(flag) => flag.to_string(),
            DeValue::Datetime(_) => bail!(Config, "a date is not expected here; put it in quotes"),
            DeValue::Array(_) => bail!(Config, "a list is not expected here; give one value"),
            DeValue::Table(_) => bail!(Config, "a table is not expected here; give one value"),
        })
    }

    pub fn parse<T: FromStr<Err = Error>>(self) -> Result<T> {
        self.text()?.parse()
    }

    /// The items of a list, or else the one value.
    pub fn items(self) -> Vec<Self> {
        let Some(list) = self.value.as_array() else { return vec![self] };
        let line_of = |start| self.document.lines.number_at(start);
        list.iter().map(|item| Self { line: line_of(item.span().start), value: item.get_ref(), ..self }).collect()
    }

    /// `example` shows how it is written.
    pub fn table(self, example: &str) -> Option<Fields<'a, 'm>> {
        self.read(|_| match self.value.as_table() {
            Some(table) => Ok(Fields::new(self.document, table, self.line)),
            None => bail!(Config, "this must be a table, as in {example}"),
        })
    }
}

pub struct Fields<'a, 'm> {
    document: &'a Document<'m>,
    pub line: usize,
    /// Those that nobody has asked for, in the order of the file.
    left: Vec<Field<'a, 'm>>,
    asked: Vec<&'static str>,
}

impl<'a, 'm> Fields<'a, 'm> {
    pub fn new(document: &'a Document<'m>, table: &'a DeTable<'a>, line: usize) -> Self {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let left = entries.into_iter().map(|(key, value)| Field {
            document,
            key: key.get_ref(),
            line: document.lines.number_at(key.span().start),
            value: value.get_ref(),
        });
        Self { document, line, left: left.collect(), asked: Vec::new() }
    }

    pub fn take(&mut self, key: &'static str) -> Option<Field<'a, 'm>> {
        self.asked.push(key);
        let found = self.left.iter().position(|field| field.key.trim().eq_ignore_ascii_case(key))?;
        Some(self.left.remove(found))
    }

    pub fn read<T>(&mut self, key: &'static str, convert: impl FnOnce(Field<'a, 'm>) -> Result<T>) -> Option<T> {
        self.take(key)?.read(convert)
    }

    /// For a table whose keys are the user's own names.
    pub fn all(self) -> Vec<Field<'a, 'm>> {
        self.left
    }

    /// Each key that nobody has asked for is a mistake. `place` completes "unknown key ...".
    pub fn finish(self, place: &str) {
        for Field { key, line, .. } in self.left {
            match self.asked.iter().any(|known| key.trim().eq_ignore_ascii_case(known)) {
                true => self.document.complain(line, format_args!("{key:?} is given twice {place}; remove one")),
                false => {
                    let advice = suggestion(key, self.asked.iter().copied());
                    self.document.complain(line, format_args!("unknown key {key:?} {place}; {advice}"));
                }
            }
        }
    }
}
