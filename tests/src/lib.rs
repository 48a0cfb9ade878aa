//! End-to-end tests of Remuda.
