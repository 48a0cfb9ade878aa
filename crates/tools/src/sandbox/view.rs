//! What a sandbox shows of the file system. It is worked out once, when the team starts.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use remuda_policy::{FileScope, Pattern};
use remuda_team::{SandboxSpec, resolve};

use super::programs;
use crate::process::search_path;

const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];
const STANDARD_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
/// What ordinary programs need of `/etc`, the rest of which may hold secrets.
#[rustfmt::skip]
const SETTINGS: [&str; 25] = [
    "alternatives", "ca-certificates", "crypto-policies", "debian_version", "fonts", "group", "hosts", "java*",
    "ld-musl*", "ld.so.*", "localtime", "mime.types", "nsswitch.conf", "os-release", "passwd", "perl",
    "pki/ca-trust", "pki/tls/certs", "protocols", "python3*", "resolv.conf", "services", "ssl/cert.pem",
    "ssl/certs", "ssl/openssl.cnf",
];
/// How many names deep secrets are looked for.
const SECRET_DEPTH: usize = 3;
const MAX_SECRETS: usize = 200;

/// What stands at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Mount {
    /// The system's own, read-only.
    System,
    /// One of the team's folders or files, which a model may have had a hand in.
    Declared {
        writable: bool,
    },
    Link(PathBuf),
    /// An empty folder in memory.
    Scratch,
    /// A read-only folder that holds only what is mounted in it.
    Empty,
    /// If something is there, it cannot be opened.
    Covered,
}

pub(super) struct View {
    /// In this order, a folder comes before what is in it.
    pub(super) mounts: BTreeMap<PathBuf, Mount>,
    pub(super) scratch: Vec<PathBuf>,
    pub(super) home: PathBuf,
    pub(super) path: Vec<PathBuf>,
}

impl View {
    pub(super) fn new(
        spec: &SandboxSpec,
        folder: &Path,
        protected: &[PathBuf],
    ) -> Result<Self, String> {
        // Toolchains look for themselves in the home folder, so an empty one stands at its real path.
        let home = env::home_dir().map(|home| resolve(&home));
        let home = home.filter(|home| home.is_dir() && home.parent().is_some());
        let home = home.unwrap_or_else(|| "/tmp".into());
        let mut view = Self { mounts: system(), scratch: Vec::new(), home, path: Vec::new() };
        // A team may lie in `/usr/src`.
        if folder.parent().is_some() {
            view.mounts.entry(folder.into()).or_insert(Mount::Empty);
        }
        for path in ["/tmp".into(), "/dev/shm".into(), view.home.clone()] {
            view.mounts.insert(path, Mount::Scratch);
        }
        let places = |paths: &[PathBuf]| -> Vec<_> {
            paths.iter().map(|path| SandboxSpec::locate(path, folder)).collect()
        };
        let (write, read) = (places(&spec.write), places(&spec.read));
        for (paths, writable) in [(&write, true), (&places(&spec.toolchain), false), (&read, false)]
        {
            paths.iter().try_for_each(|path| view.declare(path, writable, protected))?;
        }
        let scratch = view.mounts.iter().filter(|(_, mount)| **mount == Mount::Scratch);
        view.scratch = scratch.map(|(path, _)| path.clone()).collect();

        let scope = FileScope::new(&[], &spec.allow_secrets, u32::MAX, false)?;
        for root in write.iter().chain(&read).map(|path| resolve(path)) {
            for secret in secrets(&root, &scope)? {
                // To declare the very path is to allow it.
                if !view.mounts.contains_key(&secret) {
                    view.fix(secret, Mount::Covered);
                }
            }
            // Git runs what these say, and the user runs git outside.
            let git = root.join(".git");
            for path in
                if git.is_dir() { vec![git.join("config"), git.join("hooks")] } else { vec![git] }
            {
                if path.exists() && resolve(&path) == path && !view.mounts.contains_key(&path) {
                    view.fix(path, Mount::Declared { writable: false });
                }
            }
        }
        for path in protected {
            view.fix(path.clone(), Mount::Covered);
        }

        for entry in search_path().chain(STANDARD_PATH.map(PathBuf::from)) {
            if view.shows(&resolve(&entry)) && !view.path.contains(&entry) {
                view.path.push(entry);
            }
        }
        programs::limit(&mut view, spec);
        for path in view.mounts.keys().cloned().collect::<Vec<_>>() {
            view.pin(&path);
        }
        Ok(view)
    }

    /// Whether the file at this path, which has no links in it, is there as it is outside.
    pub(super) fn shows(&self, path: &Path) -> bool {
        matches!(self.holder(path), Some((_, Mount::System | Mount::Declared { .. })))
    }

    pub(super) fn is_writable(&self, path: &Path) -> bool {
        matches!(self.holder(path), Some((_, Mount::Declared { writable: true })))
    }

    fn holder(&self, path: &Path) -> Option<(&PathBuf, &Mount)> {
        path.ancestors().find_map(|above| self.mounts.get_key_value(above))
    }

    fn declare(
        &mut self,
        given: &Path,
        writable: bool,
        protected: &[PathBuf],
    ) -> Result<(), String> {
        let path = resolve(given);
        let refusal = |why| Err(format!("`{}` {why}", path.display()));
        if protected.iter().any(|protected| path.starts_with(protected)) {
            return refusal("belongs to the team's own files, which no tool may reach");
        }
        if path.parent().is_none()
            || ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top))
        {
            return refusal("would open the whole machine; name narrower folders");
        }
        if writable && let Err(error) = fs::create_dir_all(&path) {
            return refusal(&format!("cannot be made: {error}"));
        }
        if self.mounts.get(&path) == Some(&Mount::Declared { writable: true }) {
            return Ok(());
        }
        self.mounts.retain(|within, mount| {
            !within.starts_with(&path)
                || matches!(mount, Mount::Declared { .. })
                || within == "/dev/shm"
        });
        if let Some(link) =
            given.parent().zip(given.file_name()).map(|(above, name)| resolve(above).join(name))
            && link != path
            && !self.shows(&link)
        {
            self.mounts.insert(link, Mount::Link(path.clone()));
        }
        self.mounts.insert(path, Mount::Declared { writable });
        Ok(())
    }

    /// Narrows what is shown at a path, for good.
    pub(super) fn fix(&mut self, path: PathBuf, mount: Mount) {
        if self.shows(&path) {
            self.mounts.retain(|within, _| !within.starts_with(&path));
            self.mounts.insert(path, mount);
        }
    }

    /// A mount point cannot be renamed. Were a folder above `path` renamed, the next sandbox would find
    /// the file under another name, with no cover.
    fn pin(&mut self, path: &Path) {
        let loose = path.ancestors().skip(1).take_while(|above| !self.mounts.contains_key(*above));
        let loose: Vec<_> = loose.filter(|above| self.is_writable(above)).collect();
        for folder in loose {
            self.mounts.insert(folder.into(), Mount::Declared { writable: true });
        }
    }
}

fn system() -> BTreeMap<PathBuf, Mount> {
    let mut mounts = BTreeMap::new();
    for path in SYSTEM.map(PathBuf::from).into_iter().filter(|path| path.exists()) {
        let mount = fs::read_link(&path).map_or(Mount::System, Mount::Link);
        mounts.insert(path, mount);
    }
    let listed: Vec<_> = names(Path::new("/etc")).collect();
    for setting in SETTINGS {
        let pattern = Pattern::new(setting);
        let names = listed.iter().map(String::as_str).filter(|name| pattern.matches(name));
        let paths = names.chain([setting]).map(|name| Path::new("/etc").join(name));
        mounts.extend(paths.filter(|path| path.exists()).map(|path| (path, Mount::System)));
    }
    mounts
}

pub(super) fn names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// What a file tool would refuse as a secret, near the top of `root`.
fn secrets(root: &Path, scope: &FileScope) -> Result<Vec<PathBuf>, String> {
    let (mut found, mut folders) = (Vec::new(), vec![(String::from("."), 1)]);
    while let Some((folder, depth)) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else {
                continue;
            };
            let path = format!("{folder}/{name}");
            if kind.is_symlink() || name == ".git" {
                continue;
            } else if scope.hides(&path[2..].to_lowercase()) {
                found.push(root.join(&path[2..]));
            } else if kind.is_dir() && depth < SECRET_DEPTH {
                folders.push((path, depth + 1));
            }
        }
        if found.len() > MAX_SECRETS {
            return Err(format!(
                "`{}` has more than {MAX_SECRETS} files that look like secrets; name a narrower folder, or \
                 list them in `allow_secrets`",
                root.display()
            ));
        }
    }
    Ok(found)
}
