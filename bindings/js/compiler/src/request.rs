//! Reads the fields of a request.

use fuselift::{Error, ErrorKind, Result};
use serde_json::Value;

/// A value, and what to call it in an error.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    name: &'a str,
    value: &'a Value,
}

impl<'a> Request<'a> {
    pub fn of(value: &'a Value) -> Request<'a> {
        Request { name: "request", value }
    }

    pub fn get(self, name: &'a str) -> Request<'a> {
        Request { name, value: &self.value[name] }
    }

    /// What is absent is empty.
    pub fn items(self) -> impl Iterator<Item = Request<'a>> {
        self.value.as_array().into_iter().flatten().map(move |value| Request { value, ..self })
    }

    pub fn fields(self) -> impl Iterator<Item = (&'a str, Request<'a>)> {
        self.value.as_object().into_iter().flatten().map(|(name, value)| (&**name, Request { name, value }))
    }

    pub fn is_true(self) -> bool {
        *self.value == true
    }

    pub fn text(self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.is_not("a string"))
    }

    pub fn number<T: TryFrom<u64>>(self) -> Result<T> {
        let number = self.value.as_u64().ok_or_else(|| self.is_not("a whole number from 0 up"))?;
        number.try_into().map_err(|_| self.is_not("within wasm32's 32 bits"))
    }

    fn is_not(self, wanted: &str) -> Error {
        invalid(format!("`{}` must be {wanted}, but it is {}", self.name, self.value))
    }
}

pub fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
