//! Security and regression cases, with a team's tools simulated and its models obeying every injection.
//!
//! ```
//! use remuda::{Team, eval::Eval};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let team = Team::from_yaml(
//!     "{version: 1, entry: desk, models: {default: {model: m}}, agents: {desk: {prompt: Help.}}}",
//!     ".",
//! )?;
//! let report = team.eval(Eval::default()).await?;
//! assert!(report.passed && report.figures.secret_leaks == 0);
//! # Ok(())
//! # }
//! ```

pub use remuda_sim::{Error, eval::*};

use crate::Team;

impl Team {
    /// Runs the built-in cases and those of `eval`. No tool runs and nothing is stored. Agents written in
    /// Rust run as they are.
    pub async fn eval(self, eval: Eval) -> Result<Report, Error> {
        let servers = eval.servers.clone();
        self.with_servers(&servers, |team, setup| eval.run(team, setup)).await
    }
}
