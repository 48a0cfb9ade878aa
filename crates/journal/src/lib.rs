//! Remuda's event log and what is read from it.
