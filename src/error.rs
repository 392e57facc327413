//! The one error type: a kind for programs to branch on, and a text for people.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The wait ran out. An ordinary result, not a fault.
    Timeout,
    /// The transport was interrupted, as on a state change. An ordinary result, not a fault.
    Interrupted,
    /// An argument is null, out of range or of the wrong type.
    Invalid,
    /// An option, a property or a configuration file is wrong.
    Config,
    /// The call is not allowed now.
    State,
    NotFound,
    NoMemory,
    AddressInUse,
    /// A stated limit was reached.
    Limit,
    /// The operating system or libzmq refused.
    System,
    /// A callback of the host reported a failure.
    Callback,
    /// Some of a recording cannot be read.
    Damaged,
    /// A fault in libfmq itself.
    Internal,
}

/// Two words, so that a `Result` comes back in registers and a timeout allocates nothing.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    #[expect(clippy::box_collection, reason = "a thin pointer")]
    text: Option<Box<String>>,
}

impl Error {
    pub const TIMEOUT: Self = Self { kind: ErrorKind::Timeout, text: None };
    pub const INTERRUPTED: Self = Self { kind: ErrorKind::Interrupted, text: None };

    #[cold]
    #[inline(never)]
    pub fn new(kind: ErrorKind, text: impl Display) -> Self {
        Self { kind, text: Some(Box::new(text.to_string())) }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn text(&self) -> &str {
        match &self.text {
            Some(text) => text,
            None if self.kind == ErrorKind::Timeout => "timed out",
            None => "interrupted",
        }
    }

    /// Puts the place of the error in front of its text.
    #[cold]
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        match self.text {
            Some(text) => Self::new(self.kind, format_args!("{place}: {text}")),
            None => self,
        }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.text())
    }
}

impl std::error::Error for Error {}

/// Turns a failed system call into an [`Error`] that says what was being done.
pub trait Context<T> {
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| {
            let cause = cause.into();
            let (kind, advice) = match cause.raw_os_error() {
                Some(libc::EADDRINUSE) => (ErrorKind::AddressInUse, ""),
                Some(libc::ENOMEM | libc::ENOSPC) => (ErrorKind::NoMemory, ""),
                Some(libc::EMFILE) => (ErrorKind::Limit, "; raise the limit with `ulimit -n`"),
                _ => (ErrorKind::System, ""),
            };
            Error::new(kind, format_args!("cannot {doing}: {cause}{advice}"))
        })
    }
}

/// Builds an [`Error`]: `error!(Invalid, "size {size} is too large")`.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($text:tt)+) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($text)+))
    };
}

/// Returns an [`Error`], with the arguments of [`error!`].
#[macro_export]
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error::error!($($arguments)+))
    };
}

pub use {bail, error};
