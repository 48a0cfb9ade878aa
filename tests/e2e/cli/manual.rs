//! The README and `docs/`: their commands run, their YAML is read, and their links lead somewhere.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{ECHO, Folder, Ran, assert_holds, teams::shipped};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let all = docs.chain([root().join("README.md")]);
    all.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Each fenced block: what follows its opening fence, and its text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

fn commands(block: &str) -> Vec<String> {
    block.replace("\\\n", " ").lines().map(Into::into).collect()
}

/// The arguments of a line that runs `remuda`, up to any redirection.
fn arguments(line: &str) -> Option<String> {
    let words = shlex::split(line)?;
    let mut words = words.iter().map(String::as_str).skip_while(|word| word.contains('='));
    words.next().filter(|program| *program == "remuda")?;
    shlex::try_join(words.take_while(|word| !["<", ">", "|", "&"].contains(word))).ok()
}

#[test]
fn the_tutorial_works_as_it_is_written() {
    let (folder, programs) = (Folder::empty(), Folder::empty());
    std::os::unix::fs::symlink(folder.command("").get_program(), programs.path("remuda")).unwrap();
    let path = format!("{}:{}", programs.path("").display(), env::var("PATH").unwrap());
    let (mut shown, mut outputs) = (String::new(), 0);
    for (kind, text) in blocks(&fs::read_to_string(root().join("docs/tutorial.md")).unwrap()) {
        match kind {
            "sh" => {
                shown.clear();
                for line in commands(text) {
                    let code = line.split_once("# exits with ").map_or("0", |(_, code)| code);
                    let mut shell = Command::new("sh");
                    shell.args(["-c", &line]).current_dir(folder.path("")).env("PATH", &path);
                    let ran = Ran::of(shell.env("REMUDA_STATE", folder.path("state")));
                    let Ran { stdout, stderr, .. } = ran.exits(code.parse().unwrap());
                    shown += &(stdout + &stderr);
                }
            }
            "text" => {
                assert_holds(&shown, &[text]);
                outputs += 1;
            }
            file => folder.write(file.strip_prefix("yaml file=").unwrap(), text),
        }
    }
    assert!(outputs >= 5 && !folder.path("output/answer.txt").exists());
}

#[test]
fn every_command_is_understood_and_those_on_shipped_teams_run() {
    let mut lines = Vec::new();
    for (_, page) in pages() {
        let shell = blocks(&page).filter(|(kind, _)| *kind == "sh");
        for (_, text) in shell {
            let needs_nats = text.to_lowercase().contains("nats");
            lines.extend(commands(text).iter().filter_map(|it| Some((arguments(it)?, needs_nats))));
        }
    }
    let (folder, mut ran) = (shipped(), 0);
    for (line, needs_nats) in &lines {
        let is_shipped = line.contains("topologies/") || line.contains("demo");
        let needs_more = *needs_nats || line.contains("serve ") || line.contains("://");
        if is_shipped && !needs_more {
            // A day of faults stops some of its tasks.
            let code = if line.contains("bad-day") { 3 } else { 0 };
            folder.remuda(&line.replace("topologies/", "")).exits(code);
            ran += 1;
        } else {
            folder.remuda(&format!("{line} --help")).exits(0);
        }
    }
    assert!(ran >= 8, "{lines:#?}");
}

#[test]
fn every_whole_team_is_valid_and_no_part_of_a_file_has_an_unknown_key() {
    let folder = Folder::with(ECHO);
    folder.write("docs/a.txt", "");
    folder.write("notes/a.txt", "");
    let (mut teams, mut parts) = (0, 0);
    for (path, page) in pages() {
        for (_, text) in blocks(&page).filter(|(kind, _)| kind.starts_with("yaml")) {
            let has = |key: &str| text.lines().any(|line| line.starts_with(key));
            if has("entry:") {
                folder.write("shown.yaml", text);
                folder.remuda("check shown.yaml").exits(0);
                teams += 1;
                continue;
            }
            let command = match () {
                () if has("tenants:") => "serve team.yaml --listen 0 --access",
                () if has("cases:") => "eval team.yaml --cases",
                () if has("thresholds:") => "load team.yaml --scenario",
                () => "check",
            };
            let read_beneath = |keys: &str| {
                folder.write("shown.yaml", keys.to_owned() + &text.replace('\n', "\n    "));
                folder.remuda(&format!("{command} shown.yaml")).stderr
            };
            let faults = ["unknown key", "invalid YAML"];
            let is_read = |said: &String| !faults.iter().any(|fault| said.contains(fault));
            let places = ["    ", "tools:\n    ", "tools:\n  a:\n    ", "models:\n  a:\n    "];
            let mut said = places.iter().map(|keys| read_beneath(keys));
            assert!(said.any(|it| is_read(&it)), "{}: {}", path.display(), read_beneath(places[0]));
            parts += 1;
        }
    }
    assert!(teams >= 3 && parts >= 30, "{teams} and {parts}");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let (readme, mut broken) = (fs::read_to_string(root().join("README.md")).unwrap(), Vec::new());
    for (path, page) in pages() {
        let name = path.strip_prefix(root()).unwrap().display().to_string();
        assert!(name == "README.md" || readme.contains(&format!("]({name}) |")), "{name}");
        let links = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://") && !link.contains(' ')) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_part = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == part)
            };
            if !target.exists() || !part.is_empty() && !has_part() {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
