//! How a server is reached, once the environment has been read.

use std::{
    collections::HashMap,
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use remuda_team::{Imported, ServerSpec, Team, printable};
use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
};

use super::{http::Endpoint, secrets::Secrets};
use crate::process::{Program, Unfit};

pub(super) enum Way {
    Stdio(Program),
    Http(Endpoint),
}

pub(super) struct Launch {
    pub(super) name: String,
    pub(super) way: Way,
    pub(super) secrets: Secrets,
    pub(super) legacy: bool,
    pub(super) start_timeout: Duration,
    pub(super) concurrency: usize,
    pub(super) max_message_bytes: usize,
}

impl Launch {
    pub(super) fn new(
        team: &Team,
        name: &str,
        spec: &ServerSpec,
        protected: &[PathBuf],
    ) -> Result<Self, String> {
        let imported = spec.imported.as_deref();
        if let Some(fault) = imported.and_then(|imported| imported.fault.clone()) {
            return Err(format!("cannot be used: {fault}"));
        }
        let mut reader = Reader { imported, secrets: Secrets::default() };
        let way = match spec.words() {
            Some(_) => Way::Stdio(reader.program(team, spec, protected)?),
            None => Way::Http(reader.endpoint(spec)?),
        };
        Ok(Self {
            name: name.into(),
            way,
            secrets: reader.secrets,
            legacy: spec.legacy,
            start_timeout: spec.start_timeout(),
            concurrency: spec.concurrency() as usize,
            max_message_bytes: usize::try_from(spec.max_message_bytes()).unwrap_or(usize::MAX),
        })
    }
}

struct Reader<'a> {
    imported: Option<&'a Imported>,
    secrets: Secrets,
}

impl Reader<'_> {
    fn program(
        &mut self,
        team: &Team,
        spec: &ServerSpec,
        protected: &[PathBuf],
    ) -> Result<Program, String> {
        let words = spec.words().unwrap_or_default().iter().map(|word| self.fill(word));
        let mut words = words.collect::<Result<Vec<_>, _>>()?;
        self.secrets.note_arguments(&words);
        for (name, value) in spec.env.iter().filter_map(|name| Some((name, env::var(name).ok()?))) {
            self.secrets.note(name, &value);
        }
        let mut variables = self.pairs(|imported| &imported.env)?;
        // The team's word outranks the imported file's.
        variables.retain(|(name, _)| !spec.env.contains(name) || env::var_os(name).is_none());
        variables.extend(spec.set_env.clone());
        let cwd = self.imported.and_then(|imported| imported.cwd.as_ref());
        let folder =
            team.folder().join(cwd.map(|cwd| self.fill(cwd)).transpose()?.unwrap_or_default());
        if cwd.is_some() && !folder.is_dir() {
            let shown = printable(&folder.to_string_lossy());
            return Err(format!("cannot start: its `cwd`, {shown}, is not a folder"));
        }

        // A server with a `PATH` or a folder of its own expects its program to be found by those.
        let path = variables.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path);
        if let Some(program) = words.first_mut().filter(|_| cwd.is_some() || path.is_some())
            && let Ok(found) = which::which_in(&*program, path, &folder)
        {
            *program = found.to_string_lossy().into();
        }
        let found = Program::new(team, &words, &spec.env, spec.sandbox.as_deref(), protected);
        let mut program = found.map_err(|unfit| match unfit {
            Unfit::Missing { program, place } => format!(
                "cannot start: its program `{}` was not found {place}, or is not executable",
                printable(&program)
            ),
            Unfit::Sandbox(why) => format!("cannot start: {why}"),
        })?;
        program.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        program.folder = folder;
        Ok(program)
    }

    fn endpoint(&mut self, spec: &ServerSpec) -> Result<Endpoint, String> {
        let url = self.fill(spec.address().unwrap_or_default())?;
        self.secrets.note_url(&url);
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("has a `url` that is not an http or https URL")?;

        let mut headers = self.pairs(|imported| &imported.headers)?;
        headers.extend(spec.headers.clone());
        let token = spec.token_env.iter().map(|name| ("Authorization", "Bearer ", name));
        let others = spec.headers_env.iter().map(|(header, name)| (header.as_str(), "", name));
        for (header, scheme, name) in token.chain(others) {
            let value = variable(name)?;
            self.secrets.credential(&value);
            headers.push((header.into(), format!("{scheme}{}", value.trim())));
        }
        let parse = |(name, value): (String, String)| {
            let parsed =
                name.parse::<HeaderName>().ok().zip(value.trim().parse::<HeaderValue>().ok());
            let (name, mut value) = parsed.ok_or_else(|| {
                format!("has a header `{}` with a character that none may have", printable(&name))
            })?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        Endpoint::new(
            url,
            headers.into_iter().map(parse).collect::<Result<HashMap<_, _>, String>>()?,
        )
    }

    fn pairs(
        &mut self,
        of: impl Fn(&Imported) -> &Vec<(String, String)>,
    ) -> Result<Vec<(String, String)>, String> {
        let pairs = self.imported.map(of).into_iter().flatten();
        let filled = pairs.map(|(name, value)| {
            let value = self.fill(value)?;
            self.secrets.note(name, &value);
            Ok((name.clone(), value))
        });
        filled.collect()
    }

    /// Fills in the placeholders of an imported file, as the program that owns it would.
    fn fill(&mut self, mut text: &str) -> Result<String, String> {
        let Some(imported) = self.imported else { return Ok(text.into()) };
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            filled += before;
            filled += &self.placeholder(name, &imported.file)?;
            text = after;
        }
        Ok(filled + text)
    }

    fn placeholder(&mut self, name: &str, file: &Path) -> Result<String, String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let (name, default) = name.split_once(":-").map_or((name, None), |(a, b)| (a, Some(b)));
        let name = match name.split_once(':') {
            None if matches!(name, "workspaceFolder" | "workspaceRoot") => {
                return Ok(text(&workspace(file)));
            }
            None if name == "workspaceFolderBasename" => {
                return Ok(text(workspace(file).file_name().unwrap_or_default().as_ref()));
            }
            None if name == "userHome" => return Ok(text(&env::home_dir().unwrap_or_default())),
            None if matches!(name, "pathSeparator" | "/") => {
                return Ok(std::path::MAIN_SEPARATOR.into());
            }
            Some(("env", name)) => name.into(),
            // An editor would ask for it.
            Some(("input", id)) => {
                id.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            }
            _ => name.into(),
        };
        let value = variable(&name).or_else(|unset| default.map(String::from).ok_or(unset))?;
        self.secrets.note(&name, &value);
        Ok(value)
    }
}

/// The project that a file such as `.vscode/mcp.json` belongs to.
fn workspace(file: &Path) -> PathBuf {
    let folder = file.parent().unwrap_or(file);
    let is_settings = [".vscode", ".cursor"].iter().any(|name| folder.ends_with(name));
    folder.parent().filter(|_| is_settings).unwrap_or(folder).into()
}

fn variable(name: &str) -> Result<String, String> {
    let value = env::var(name).ok().filter(|value| !value.trim().is_empty());
    value.ok_or_else(|| {
        format!("needs the environment variable {}, which is not set or is empty", printable(name))
    })
}
