//! The Rust in the manual compiles. Each block may use `team` and `engine`.

#![expect(unused, reason = "a block is compiled and never run")]

use std::time::Duration;

use remuda::*;
use serde_json::json;

type Done = Result<(), Failure>;

include!(concat!(env!("OUT_DIR"), "/snippets.rs"));
