//! The stated limits on a team and its file.

use std::time::Duration;

pub(crate) const FILE_BYTES: usize = 64 << 20;
/// Levels of maps and lists, once aliases are expanded.
pub(crate) const NESTING: usize = 64;
/// Keys and values, once aliases are expanded.
pub(crate) const VALUES: usize = 2_000_000;
/// Text, once aliases are expanded. Variables may add as much again.
pub(crate) const TEXT_BYTES: usize = 256 << 20;

pub(crate) const AGENTS: usize = 500_000;
pub(crate) const EDGES: usize = 1_000_000;
pub(crate) const TOOLS: usize = 4_096;
pub(crate) const MODELS: usize = 4_096;
/// Each is a process or a connection.
pub(crate) const SERVERS: usize = 256;
/// Different patterns with `*` in grants and denials, each of which is tried on every tool.
pub(crate) const PATTERNS: usize = 1_024;
pub(crate) const NAME_CHARS: usize = 256;

/// Replicas, turns, slots and the like.
pub(crate) const MANY: u32 = 1_000_000_000;
/// A result, or a file that a tool handles: each is held in memory.
pub(crate) const TOOL_BYTES: u64 = 1 << 30;
pub(crate) const COUNT: u64 = 1_000_000_000_000_000;
pub(crate) const DOLLARS: u64 = 1_000_000_000;
/// A year, as `1y` is read.
pub(crate) const DURATION: Duration = Duration::from_secs(31_557_600);

/// Errors, or warnings, in one report.
pub(crate) const PROBLEMS: usize = 100;
