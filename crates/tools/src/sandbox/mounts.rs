//! A view, as bubblewrap's arguments.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::fd::{OwnedFd, RawFd},
    path::Path,
};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::view::{Mount, View};

/// The arguments, and the descriptors that they name, counted from `first`.
pub(super) fn arguments(
    view: &View,
    scratch_bytes: u64,
    first: RawFd,
) -> io::Result<(Vec<OsString>, Vec<OwnedFd>)> {
    let (mut words, mut descriptors) = (Vec::new(), Vec::new());
    let mut add = |options: &[&OsStr], path: &Path| {
        words.extend(options.iter().map(OsString::from).chain([path.into()]));
    };
    let (size, word) = (scratch_bytes.to_string(), OsStr::new::<str>);
    let mut sealed = ["/", "/dev", "/proc"].map(Path::new).to_vec();
    add(&[word("--dev")], Path::new("/dev"));
    add(&[word("--proc")], Path::new("/proc"));
    for (path, mount) in &view.mounts {
        match mount {
            Mount::System => add(&[word("--ro-bind-try"), path.as_os_str()], path),
            Mount::Link(target) => add(&[word("--symlink"), target.as_os_str()], path),
            Mount::Scratch => add(&[word("--size"), word(&size), word("--tmpfs")], path),
            Mount::Covered if fs::symlink_metadata(path).is_err() => {}
            Mount::Covered if !path.is_dir() => add(&[word("--ro-bind"), word("/dev/null")], path),
            Mount::Covered | Mount::Empty => {
                add(&[word("--tmpfs")], path);
                sealed.push(path);
            }
            Mount::Declared { writable } => {
                let Some(descriptor) = open(path)? else { continue };
                let number = (first + descriptors.len() as RawFd).to_string();
                add(
                    &[word(if *writable { "--bind-fd" } else { "--ro-bind-fd" }), word(&number)],
                    path,
                );
                descriptors.push(descriptor);
            }
        }
    }
    for path in sealed {
        add(&[word("--remount-ro")], path);
    }
    Ok((words, descriptors))
}

/// Another sandbox may have put a link on the way since the team started, and may do so at any moment.
/// So this follows none, and bubblewrap gets what was opened and not its name.
fn open(path: &Path) -> io::Result<Option<OwnedFd>> {
    match openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    ) {
        Ok(descriptor) => Ok(Some(descriptor)),
        Err(rustix::io::Errno::NOENT) => Ok(None),
        Err(rustix::io::Errno::LOOP) => {
            Err(io::Error::other("a folder of the sandbox has been replaced by a link"))
        }
        Err(error) => Err(error.into()),
    }
}
