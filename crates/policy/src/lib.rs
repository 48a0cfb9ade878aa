//! Remuda's policy core: contracts, run state and decisions.
