//! Tests through the library.
