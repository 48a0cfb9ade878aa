//! The system calls that would reach past the namespaces.

use std::{collections::BTreeMap, env::consts::ARCH};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// It has this number on every architecture.
const FCHMODAT2: i64 = 452;

const REFUSED: &[i64] = &[
    // The user's keyrings are in no namespace.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Control of the first process would cut its tie to Remuda's life.
    libc::SYS_ptrace,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    // These do what the calls below do, where a filter cannot see it.
    libc::SYS_io_uring_setup,
    libc::SYS_openat2,
    // Memory that belongs to no process is not counted.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_msgget,
    libc::SYS_shmget,
    // Much of the kernel, for little use.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
    libc::SYS_userfaultfd,
];

/// The calls that give a file its mode: the argument that holds it, and that of any flags.
const MODES: &[(i64, u8, Option<u8>)] = &[
    (libc::SYS_fchmod, 1, None),
    (libc::SYS_fchmodat, 2, None),
    (FCHMODAT2, 2, None),
    (libc::SYS_mknodat, 2, None),
    (libc::SYS_openat, 3, Some(2)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2, Some(1)),
];

/// The filter, in the form that bubblewrap reads. A refused call fails as if the kernel lacked it,
/// which is what programs have fallbacks for.
pub(super) fn compile() -> Result<Vec<u8>, BackendError> {
    let when = |argument, test, value: i32| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value.cast_unsigned().into())
    };
    let has = |argument, bits: i32| {
        when(argument, SeccompCmpOp::MaskedEq(bits.cast_unsigned().into()), bits)
    };
    let mut rules: BTreeMap<_, _> = REFUSED.iter().map(|&call| (call, Vec::new())).collect();

    // A Unix socket reaches a server through any folder that is shown, even read-only. So does one of a
    // pair, if it is for datagrams.
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let others = families.into_iter().map(|family| when(0, SeccompCmpOp::Ne, family));
    rules.insert(libc::SYS_socket, vec![SeccompRule::new(others.collect::<Result<_, _>>()?)?]);
    rules.insert(libc::SYS_socketpair, vec![SeccompRule::new(vec![has(1, libc::SOCK_DGRAM)?])?]);

    // Outside, such a file would give any user the rights of Remuda's.
    for &(call, mode, flags) in MODES {
        let set_user = has(mode, libc::S_ISUID.cast_signed())?;
        let rule = match flags {
            None => vec![SeccompRule::new(vec![set_user])?],
            Some(flags) => vec![
                SeccompRule::new(vec![set_user.clone(), has(flags, libc::O_CREAT)?])?,
                SeccompRule::new(vec![set_user, has(flags, libc::O_TMPFILE)?])?,
            ],
        };
        rules.insert(call, rule);
    }

    // The x32 interface has each call again under another number, two of them renumbered.
    if cfg!(target_arch = "x86_64") {
        let again: Vec<_> = rules.keys().copied().chain([521, 540]).collect();
        rules.extend(again.into_iter().map(|call| (call | 0x4000_0000, Vec::new())));
    }
    let refuse = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, ARCH.try_into()?)?;
    let steps = BpfProgram::try_from(filter)?.into_iter();
    Ok(steps
        .flat_map(|step| {
            [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat()
        })
        .collect())
}
