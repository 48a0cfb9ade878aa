//! The limits on memory and processes.
//!
//! The kernel limits the memory of each process, and the number of processes of any user but root. Sums,
//! and root, would need a control group, which few users may make, so those are measured from outside.

use std::{io, path::PathBuf};

use cap_std::{ambient_authority, fs::Dir};
use rustix::{
    fs::fstatvfs,
    process::{Pid, Resource, Rlimit, getrlimit, prlimit},
};

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) memory_bytes: u64,
    pub(super) processes: u64,
}

impl Limits {
    /// Sets them on the sandbox's first process, from which the others inherit them.
    pub(super) fn impose(self, init: Pid) -> io::Result<()> {
        // Unlike the limit on address space, that on data lets runtimes reserve what they never touch.
        for (resource, most) in [
            (Resource::Data, self.memory_bytes),
            (Resource::Nproc, self.processes + 1),
            (Resource::Core, 0),
        ] {
            let most = Some(getrlimit(resource).maximum.map_or(most, |ours| ours.min(most)));
            prlimit(Some(init), resource, Rlimit { current: most, maximum: most })?;
        }
        Ok(())
    }
}

pub(super) struct Watch {
    /// The sandbox's own `/proc`, which lists its processes and no others.
    processes: Dir,
    /// Its file systems that live in memory.
    scratch: Vec<Dir>,
    limits: Limits,
}

impl Watch {
    pub(super) fn new(init: Pid, scratch: &[PathBuf], limits: Limits) -> io::Result<Self> {
        let root = Dir::open_ambient_dir(format!("/proc/{init}/root"), ambient_authority())?;
        let scratch =
            scratch.iter().map(|path| root.open_dir(path.strip_prefix("/").unwrap_or(path)));
        Ok(Self {
            processes: root.open_dir("proc")?,
            scratch: scratch.collect::<Result<_, _>>()?,
            limits,
        })
    }

    /// The limit that the sandbox is over, if any, in words for a model.
    pub(super) fn excess(&self) -> Option<String> {
        let Limits { memory_bytes, processes } = self.limits;
        let stored = self.scratch.iter().filter_map(|folder| fstatvfs(folder).ok());
        let stored: u64 = stored.map(|size| (size.f_blocks - size.f_bfree) * size.f_frsize).sum();
        let Ok(entries) = self.processes.entries() else {
            return Some("could not be held to its limits".into());
        };
        let (mut threads, mut resident) = (0, Vec::new());
        for id in entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()) {
            if !id.parse::<u32>().is_ok_and(|id| id > 1) {
                continue;
            }
            let Some((thread, status)) = self.status(&id) else { continue };
            threads += sum(&status, &["Threads:"]).unwrap_or(1);
            if threads > processes {
                return Some(format!("had more than {processes} processes and threads"));
            }
            resident
                .push((thread, sum(&status, &["RssAnon:", "RssShmem:", "VmSwap:"]).unwrap_or(0)));
        }
        let over = |kib: u64| stored + (kib << 10) > memory_bytes;
        // That count has a page once for each process that shares it. The fair one is slow to take.
        let fair = |(thread, kib): &(String, u64)| {
            let shares = self.read(&format!("{thread}/smaps_rollup"));
            shares
                .and_then(|shares| sum(&shares, &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]))
                .unwrap_or(*kib)
        };
        (over(resident.iter().map(|(_, kib)| kib).sum()) && over(resident.iter().map(fair).sum()))
            .then(|| format!("used more than {} MiB of memory", memory_bytes >> 20))
    }

    /// A live thread of a process, and its status. The first may have exited, and then shows no memory.
    fn status(&self, id: &str) -> Option<(String, String)> {
        let first = self.read(&format!("{id}/status"))?;
        let is_live = |status: &String| field(status, "RssAnon:").is_some();
        let other = || {
            self.processes.read_dir(format!("{id}/task")).ok()?.flatten().find_map(|entry| {
                let thread = format!("{id}/task/{}", entry.file_name().display());
                self.read(&format!("{thread}/status"))
                    .filter(is_live)
                    .map(|status| (thread, status))
            })
        };
        (!is_live(&first)).then(other).flatten().or(Some((id.into(), first)))
    }

    /// A process chooses its own name, which need not be UTF-8.
    fn read(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.processes.read(path).ok()?).into_owned())
    }
}

/// The first word after `name`, in a file of `/proc`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next())
}

fn sum(text: &str, names: &[&str]) -> Option<u64> {
    names.iter().map(|name| field(text, name)?.parse::<u64>().ok()).sum()
}
