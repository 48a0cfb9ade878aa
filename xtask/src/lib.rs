//! Development tasks of Remuda.
