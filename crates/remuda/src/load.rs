//! Load tests: a team under load through the real router, budget and gate, with its models, tools and
//! approver simulated.
//!
//! ```
//! use remuda::{Team, load::{LoadTest, Scenario, Shape}};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let team = Team::from_yaml(
//!     "{version: 1, entry: desk, models: {default: {model: m}}, agents: {desk: {prompt: Help., replicas: 10}}}",
//!     ".",
//! )?;
//! let test = LoadTest {
//!     scenario: Scenario::from_yaml("models: {default: {latency: 1m}}")?,
//!     shape: Shape { tasks: Some(600), ..Shape::default() },
//!     thresholds: vec!["p95(task) < 30s".parse()?],
//!     ..LoadTest::default()
//! };
//! let report = team.load_test(test).await?;
//! assert_eq!((report.seconds, report.passed()), (3600.0, false));
//! assert_eq!(report.bottleneck.unwrap().key, "agents.desk.replicas");
//! # Ok(())
//! # }
//! ```

pub use remuda_sim::*;

use crate::Team;

impl Team {
    /// Runs `test` on this team. What the test does not name as real needs no key, server or
    /// program, and nothing is journalled or exported. Agents written in Rust run as they are.
    pub async fn load_test(self, mut test: LoadTest) -> Result<Report, Error> {
        let outline = self.draft.clone().check()?;
        let served = |name| outline.spec().tools.get(name)?.served.as_ref();
        test.real
            .servers
            .extend(test.real.tools.iter().filter_map(served).map(|it| it.server.clone()));
        let servers = test.real.servers.clone();
        self.with_servers(&servers, |team, setup| test.run(team, setup)).await
    }

    /// Does `work` on the checked team while the `needed` servers run.
    #[cfg(feature = "mcp")]
    pub(crate) async fn with_servers<T, F: Future<Output = Result<T, Error>>>(
        mut self,
        needed: &[String],
        work: impl FnOnce(remuda_team::Team, remuda_engine::Setup) -> F,
    ) -> Result<T, Error> {
        let servers = self.connect(|server| needed.iter().any(|name| name == server)).await?;
        let done = async {
            let team = self.draft.check()?;
            crate::servers::complete(&team, Some(servers.handlers(&team)), &mut self.setup)?;
            work(team, self.setup).await
        };
        let done = done.await;
        servers.stop().await;
        done
    }

    #[cfg(not(feature = "mcp"))]
    pub(crate) async fn with_servers<T, F: Future<Output = Result<T, Error>>>(
        self,
        _: &[String],
        work: impl FnOnce(remuda_team::Team, remuda_engine::Setup) -> F,
    ) -> Result<T, Error> {
        work(self.draft.check()?, self.setup).await
    }
}
