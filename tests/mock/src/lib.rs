//! A strict OpenAI-compatible server for Remuda's tests and benchmarks.
