//! Drawings of a Remuda team.
