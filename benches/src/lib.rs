//! Benchmarks of Remuda.
