//! Which directory is meant: the value of `--directory`.

use std::fmt::{self, Display};
use std::path::{self, PathBuf};

use super::etcd::{Cluster, Etcd};
use super::folder::Folder;
use super::store::Store;
use crate::error::{Context, Result, bail};
use crate::os::user_folder;
use crate::text::plain;

const VARIABLE: &str = "FMQ_DIRECTORY";
/// The folders of runs lie beside it, and have no dot in their names.
const DEFAULT_FOLDER: &str = "names.d";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The default, inside this user's own folder.
    Private(PathBuf),
    /// Absolute, since the host may change its folder.
    Folder(PathBuf),
    Etcd(Cluster),
}

impl Location {
    /// The one given, else that of `FMQ_DIRECTORY`, else the default.
    pub fn choose(given: Option<&str>) -> Result<Self> {
        if let Some(text) = given.filter(|it| !it.is_empty()) {
            return Self::parse(text).map_err(|cause| cause.at("--directory"));
        }
        match std::env::var_os(VARIABLE).filter(|it| !it.is_empty()).map(|it| it.into_string()) {
            Some(Ok(text)) => Self::parse(&text).map_err(|cause| cause.at(VARIABLE)),
            Some(Err(_)) => bail!(Config, "{VARIABLE} is not UTF-8"),
            None => Ok(Self::Private(user_folder::path().join(DEFAULT_FOLDER))),
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once("://") {
            Some(("etcd", rest)) => Cluster::parse(rest, false).map(Self::Etcd),
            Some(("etcds", rest)) => Cluster::parse(rest, true).map(Self::Etcd),
            // The rest is left out, since it may hold a password.
            Some((scheme, _)) => bail!(Config, "unknown scheme {scheme:?}; give a folder, etcd://... or etcds://..."),
            None => path::absolute(text).map(Self::Folder).context(format_args!("find the folder {text:?}")),
        }
    }

    pub(super) fn store(&self) -> Box<dyn Store> {
        match self {
            Self::Private(path) => Box::new(Folder::private(path.clone())),
            Self::Folder(path) => Box::new(Folder::new(path.clone())),
            Self::Etcd(cluster) => Box::new(Etcd::new(cluster)),
        }
    }
}

/// The place of an error.
impl Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Private(path) | Self::Folder(path) => {
                write!(formatter, "directory {}", plain(&path.to_string_lossy()))
            }
            Self::Etcd(cluster) => write!(formatter, "directory {cluster}"),
        }
    }
}
