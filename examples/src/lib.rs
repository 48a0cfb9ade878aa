//! Examples of the Remuda library.
