//! `remuda init`.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{
    exit::{Exit, Invalid},
    out,
};

const TEAM: &str = "team.yaml";
/// The team comes last, so that it exists only if all that it needs does.
const FILES: [(&str, &str); 3] = [
    ("notes/garden.txt", include_str!("../../templates/notes/garden.txt")),
    ("notes/library.txt", include_str!("../../templates/notes/library.txt")),
    (TEAM, include_str!("../../templates/team.yaml")),
];

const EXAMPLES: &str = "\
Examples:
  remuda init
  remuda init my-team";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Init {
    /// The folder to write in, which is created if need be [default: the current one]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Init {
    pub(super) fn execute(self) -> Result<Exit, Invalid> {
        let folder = self.folder.unwrap_or_default();
        let files = FILES.map(|(name, content)| (folder.join(name), content));
        if let Some((path, _)) = files.iter().rfind(|(path, _)| path.symlink_metadata().is_ok()) {
            return Err(Invalid::in_file(path, None, "already exists, so nothing was written")
                .hint("name a new folder: remuda init my-team"));
        }
        let mut said = String::new();
        for (path, content) in &files {
            create(path, content).map_err(|error| Invalid::unwritable(path, &error))?;
            said += &format!("Wrote {}\n", path.display());
        }
        let team = folder.join(TEAM).display().to_string();
        let run = format!(
            "remuda run {} \"What is due on Friday?\"",
            shlex::try_quote(&team).unwrap_or_default()
        );
        said += &format!(
            "\nRun it on the simulated model, with no key or server:\n  {run}\n\n\
             Then on a real one (add --base-url URL unless it is OpenAI's):\n  {run} --model NAME\n"
        );
        Ok(out::settle(out::print(&said), Exit::Success))
    }
}

fn create(path: &Path, content: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(content.as_bytes())
}
