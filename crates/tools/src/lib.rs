//! Remuda's built-in tools and command tools.
