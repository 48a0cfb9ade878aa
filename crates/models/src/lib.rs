//! Remuda's model providers and simulated model.
