//! `remuda graph`.

use crate::{
    exit::{Exit, Invalid},
    out,
    team_file::TeamFile,
};

const EXAMPLES: &str = "\
Examples:
  remuda graph team.yaml
  remuda graph team.yaml --format dot | dot -Tsvg > team.svg";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Graph {
    #[command(flatten)]
    team: TeamFile,
    /// The kind of drawing
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Mermaid,
    Dot,
}

impl Graph {
    pub(super) fn execute(self) -> Result<Exit, Invalid> {
        let (team, _) = self.team.inspect()?;
        let drawing = match self.format {
            Format::Text => remuda_views::terminal(&team),
            Format::Mermaid => remuda_views::mermaid(&team),
            Format::Dot => remuda_views::dot(&team),
        };
        Ok(out::settle(out::print(&drawing), Exit::Success))
    }
}
