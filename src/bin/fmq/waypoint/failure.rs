//! Why a connection to a broker did not begin or has ended, in words for an operator.

use std::fmt::Display;
use std::io;

use fe2o3_amqp::connection::{ConnectionStopReason, OpenError};
use fe2o3_amqp::link::{
    DetachError, IllegalLinkStateError, LinkStateError, ReceiverAttachError, RecvError, SendError, SenderAttachError,
    SessionStopReason,
};
use fe2o3_amqp::types::definitions::{self, AmqpError, ErrorCondition, LinkError};
use fe2o3_amqp::types::primitives::Symbol;
use fe2o3_amqp::types::sasl::SaslCode;
use tokio_rustls::rustls;

pub struct Failure {
    pub text: String,
    /// The broker has given a cause that can lie in one message.
    pub may_blame_message: bool,
}

impl Failure {
    pub fn new(text: impl Display) -> Self {
        Self { text: text.to_string(), may_blame_message: false }
    }
}

impl From<definitions::Error> for Failure {
    fn from(definitions::Error { condition, description, .. }: definitions::Error) -> Self {
        use AmqpError::*;
        use ErrorCondition as Condition;
        let (name, advice) = match &condition {
            Condition::AmqpError(it @ (NotFound | ResourceDeleted)) => (it.into(), "; create the queue at the broker"),
            Condition::AmqpError(it) => (it.into(), ""),
            Condition::ConnectionError(it) => (it.into(), ""),
            Condition::SessionError(it) => (it.into(), ""),
            Condition::LinkError(it) => (it.into(), ""),
            Condition::Custom(name) => (name.clone(), ""),
        };
        let (name, description): (Symbol, _) = (name, fmq::text::plain(&description.unwrap_or_default()));
        Self {
            text: format!("the broker says {} {description}", fmq::text::plain(&name)).trim_end().to_owned() + advice,
            may_blame_message: matches!(
                condition,
                Condition::AmqpError(DecodeError | InvalidField | NotAllowed | PreconditionFailed | UnauthorizedAccess)
                    | Condition::LinkError(LinkError::MessageSizeExceeded)
            ),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        let advice = match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => "ca-file must vouch for this host name",
            Some(rustls::Error::AlertReceived(_)) => "check cert-file and key-file",
            Some(_) => "if this port has no TLS, use amqp://",
            None => return Self::new(format_args!("cannot connect: {cause}")),
        };
        Self::new(format_args!("TLS failed: {cause}; {advice}"))
    }
}

impl From<OpenError> for Failure {
    fn from(cause: OpenError) -> Self {
        match cause {
            OpenError::Io(cause) => cause.into(),
            OpenError::RemoteClosedWithError(error) => error.into(),
            OpenError::SaslError { code: SaslCode::Auth, .. } => Self::new("the user or the password is wrong"),
            OpenError::NotImplemented(Some(what)) => Self::new(format_args!("no way to log in is shared: {what}")),
            OpenError::ProtocolHeaderMismatch(_) | OpenError::DecodeError(_) => {
                Self::new("it does not answer in AMQP 1.0; if this port has TLS, use amqps://")
            }
            cause => Self::new(format_args!("cannot connect: {cause}")),
        }
    }
}

impl From<SessionStopReason> for Failure {
    fn from(reason: SessionStopReason) -> Self {
        match reason {
            SessionStopReason::RemoteEndedWithError(error) => error.into(),
            SessionStopReason::ConnectionStopped(ConnectionStopReason::RemoteClosedWithError(error)) => error.into(),
            _ => Self::new("the connection was lost"),
        }
    }
}

/// For the crate's errors, each of which wraps some of the causes above.
macro_rules! unwraps {
    ($($type:ident: $($variant:ident),+;)+) => {$(
        impl From<$type> for Failure {
            fn from(cause: $type) -> Self {
                match cause {
                    $($type::$variant(inner) => inner.into(),)+
                    cause => Self::new(format_args!("the link failed: {cause}")),
                }
            }
        }
    )+};
}

unwraps! {
    LinkStateError: SessionStopped, RemoteClosedWithError, RemoteDetachedWithError;
    DetachError: SessionStopped, RemoteClosedWithError, RemoteDetachedWithError;
    SenderAttachError: SessionStopped, RemoteClosedWithError;
    ReceiverAttachError: SessionStopped, RemoteClosedWithError;
    IllegalLinkStateError: SessionStopped;
    SendError: LinkStateError, Detached;
    RecvError: LinkStateError;
}
