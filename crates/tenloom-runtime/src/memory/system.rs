//! How much memory the system lets this process have.

use std::sync::LazyLock;

/// Where the system does not tell.
const ASSUMED_BYTES: u64 = 1 << 40;

pub(super) static SYSTEM_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let least = limits().into_iter().flatten().min().unwrap_or(ASSUMED_BYTES);
    least.try_into().unwrap_or(usize::MAX)
});

/// The machine's memory, the limit of the process's cgroup and its ancestors, and that of its address space.
#[cfg(target_os = "linux")]
fn limits() -> [Option<u64>; 3] {
    use sysinfo::{MemoryRefreshKind, Pid, ProcessRefreshKind, ProcessesToUpdate, System};

    let Ok(mut system) = System::new() else { return [None, None, address_space()] };
    let own = Pid::from_u32(std::process::id());
    let details = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, details);
    // `System` reads only the root of the hierarchy. That serves a container that hides the process's path.
    let cgroup = system.process(own).and_then(|process| process.cgroup_limits());
    let cgroup = cgroup.or_else(|| system.cgroup_limits());
    let machine = Some(system.total_memory()).filter(|&bytes| bytes > 0);
    [machine, cgroup.map(|limits| limits.total_memory), address_space()]
}

#[cfg(not(target_os = "linux"))]
fn limits() -> [Option<u64>; 0] {
    []
}

/// The soft limit that `ulimit -v` sets.
#[cfg(target_os = "linux")]
fn address_space() -> Option<u64> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max address space"))?;
    line.split_whitespace().next()?.parse().ok()
}
