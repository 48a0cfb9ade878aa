//! Tests through the `remuda` command.
