//! The one error type of fuselift.

use std::fmt;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed: a kind for programs, and a message for people.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A model, an argument or an option is wrong.
    InvalidInput,
    /// The input is right, but fuselift or this machine cannot handle it.
    Unsupported,
    /// A model cannot be imported without knowing more of the inputs that it will get.
    NeedsInputs,
    /// The input is beyond a documented limit, or memory ran out.
    OverLimit,
    /// A callback of the host's failed or panicked.
    Callback,
    /// The caller stopped the run.
    Cancelled,
    /// A bug in fuselift.
    Internal,
}

impl Error {
    /// An error of this kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, message: message.into() }))
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, and where.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The same error with `place` and a colon before its message.
    #[must_use]
    pub fn context(self, place: impl fmt::Display) -> Error {
        Error::new(self.kind(), format!("{place}: {self}"))
    }
}

/// Shows the message as it is, so that `unwrap` and a failing `main` keep its lines and carets.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::new($crate::ErrorKind::InvalidInput, format!($($message)*)) };
}

macro_rules! over_limit {
    ($($message:tt)*) => { $crate::Error::new($crate::ErrorKind::OverLimit, format!($($message)*)) };
}

/// Returns an invalid-input error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::invalid!($($message)*)),
        }
    };
}

pub(crate) use {ensure, invalid, over_limit};
