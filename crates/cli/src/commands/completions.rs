//! `remuda completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, exit::Exit, out};

const EXAMPLES: &str = "\
Examples:
  remuda completions bash > ~/.local/share/bash-completion/completions/remuda
  remuda completions zsh > ~/.zfunc/_remuda
  remuda completions fish > ~/.config/fish/completions/remuda.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self) -> Exit {
        // Into memory, since the generator panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "remuda", &mut script);
        out::settle(out::print(&String::from_utf8_lossy(&script)), Exit::Success)
    }
}
