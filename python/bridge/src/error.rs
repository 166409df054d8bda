//! onstream's errors as Python's exceptions.

use onstream::ErrorKind;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    onstream,
    KernelPanic,
    PyRuntimeError,
    "A kernel panicked; the message says where."
);

/// An error of either side, so that `?` works on both.
#[derive(Debug)]
pub struct Error(PyErr);

impl From<onstream::Error> for Error {
    #[cold]
    fn from(error: onstream::Error) -> Self {
        let message = error.to_string();
        Self(match error.kind() {
            ErrorKind::Fault => KernelPanic::new_err(message),
            ErrorKind::InvalidArgument | ErrorKind::WrongDevice => PyValueError::new_err(message),
            ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
            _ => PyRuntimeError::new_err(message),
        })
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Error> for PyErr {
    fn from(Error(error): Error) -> Self {
        error
    }
}
