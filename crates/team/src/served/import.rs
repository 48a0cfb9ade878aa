//! Reads the files in which other programs keep their MCP servers. No message quotes a value, since
//! such files hold secrets.

use std::{fs::File, io::Read, path::Path, sync::Arc};

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::{
    Imported, SandboxSpec, TeamSpec,
    problem::quoted,
    report::{At, Report},
};

const FILE_BYTES: u64 = 16 << 20;
/// Where Claude and Cursor, VS Code's `mcp.json`, and its `settings.json` have the servers.
const PLACES: [&str; 4] = ["/mcpServers", "/servers", "/mcp/servers", "/mcp.servers"];

/// Adds the servers of `spec.import_servers`, and makes its paths absolute.
pub(crate) fn servers(spec: &mut TeamSpec, folder: &Path, report: &mut Report) {
    if spec.import_servers.is_empty() {
        return;
    }
    let mut found = IndexMap::<String, Imported>::new();
    let section = At::top("import_servers");
    let folder = crate::resolve(&Path::new(".").join(folder));
    for (index, path) in spec.import_servers.iter_mut().enumerate() {
        let (at, shown) = (section.index(index), quoted(&path.to_string_lossy()));
        *path = SandboxSpec::locate(path, &folder);
        let entries = read(path).unwrap_or_else(|why| {
            report.error(&at, format!("cannot import {shown}: {why}"));
            // Whatever names one of its servers is not to blame.
            report.doubt(&super::SERVERS);
            Map::new()
        });
        for (name, entry) in entries {
            // The first `.` of a grant ends the server's name.
            let name = name.replace(['.', '*'], "_");
            let server = server(&entry, path).unwrap_or_else(|fault| Imported {
                file: path.clone(),
                fault: Some(fault),
                ..Imported::default()
            });
            if found.get(&name).is_some_and(|first| first.file == *path) {
                report
                    .error(&at, format!("two servers of {shown} would be named {}", quoted(&name)));
            }
            // As a project's file comes before the user's.
            found.entry(name).or_insert(server);
        }
    }
    for (name, imported) in found {
        let server = spec.servers.entry(name).or_default();
        if server.command.is_none() && server.url.is_none() {
            server.imported = Some(Arc::new(imported));
        }
    }
}

fn read(path: &Path) -> Result<Map<String, Value>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > FILE_BYTES {
        return Err(format!("it is over the limit of {} MiB", FILE_BYTES >> 20));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        return Err("it is not UTF-8; save it as UTF-8".into());
    }
    let mut root: Value = serde_json_lenient::from_str(&text)
        .map_err(|error| format!("it is not valid JSON: {error}"))?;
    match PLACES.iter().find_map(|place| root.pointer_mut(place).map(Value::take)) {
        Some(Value::Object(servers)) => Ok(servers),
        Some(_) => Err("its servers must be an object, with a key for each".into()),
        None => Err("it has no `mcpServers` or `servers`".into()),
    }
}

/// What other programs say of approving tools, as in `autoApprove`, is passed over.
fn server(entry: &Value, file: &Path) -> Result<Imported, String> {
    let text = |key: &str| match &entry[key] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.trim().is_empty())),
        _ => Err(format!("its `{key}` must be text")),
    };
    let is = |key: &str, value: &str| {
        word(&entry[key]).is_some_and(|own| own.eq_ignore_ascii_case(value))
    };
    if is("disabled", "true") || is("enabled", "false") {
        return Err("it is disabled there".into());
    }
    if is("type", "sse") || is("transport", "sse") || is("transportType", "sse") {
        return Err(
            "it uses the deprecated HTTP+SSE transport; give its streamable HTTP URL".into()
        );
    }
    if text("envFile")?.is_some() {
        return Err("it has an `envFile`; export those variables and name them in `env`".into());
    }
    let arguments = list(entry, "args")?.unwrap_or_default();
    let command = text("command")?.map(|line| [program(line), arguments].concat());
    let url = text("url")?.or(text("serverUrl")?).or(text("httpUrl")?);
    if command.is_some() == url.is_some() {
        return Err("it must have either a `command` or a `url`".into());
    }
    let (env, headers) = (pairs(entry, "env")?, pairs(entry, "headers")?);
    let excluded = [list(entry, "disabledTools")?, list(entry, "excludeTools")?];
    Ok(Imported {
        file: file.into(),
        command,
        cwd: text("cwd")?.map(from_home),
        url,
        env,
        headers,
        excluded: excluded.into_iter().flatten().flatten().collect(),
        included: list(entry, "includeTools")?,
        fault: None,
    })
}

/// Cursor takes a whole command line for a `command`, but a program's own path may have spaces too.
fn program(line: String) -> Vec<String> {
    let starts_with_program = |words: &Vec<String>| {
        words.first().is_some_and(|first| !first.contains('/') || Path::new(first).is_file())
    };
    let words = Some(&line).filter(|line| !line.contains('\\')).and_then(|line| shlex::split(line));
    words.filter(starts_with_program).unwrap_or(vec![line]).into_iter().map(from_home).collect()
}

fn from_home(path: String) -> String {
    path.strip_prefix("~/").map(|rest| format!("${{userHome}}/{rest}")).unwrap_or(path)
}

fn list(entry: &Value, key: &str) -> Result<Option<Vec<String>>, String> {
    let words = entry[key].as_array().and_then(|list| list.iter().map(word).collect());
    match words {
        None if !entry[key].is_null() => Err(format!("its `{key}` must be a list of texts")),
        words => Ok(words),
    }
}

fn pairs(entry: &Value, key: &str) -> Result<Vec<(String, String)>, String> {
    let pairs = match &entry[key] {
        Value::Null => Some(Vec::new()),
        map => map.as_object().and_then(|map| {
            let set = map.iter().filter(|(_, value)| !value.is_null());
            set.map(|(name, value)| Some((name.clone(), word(value)?))).collect()
        }),
    };
    pairs.ok_or_else(|| format!("its `{key}` must be an object of texts"))
}

/// People write ports and switches without quotes.
fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
