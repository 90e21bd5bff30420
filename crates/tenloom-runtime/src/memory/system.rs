//! How much memory the system lets this process have.

use std::fs::read_to_string;
use std::sync::LazyLock;

/// Where the system does not tell.
const ASSUMED_BYTES: u64 = 1 << 40;

/// A file of Linux's, the start of the line that has the number, and the number's unit.
const LIMITS: [(&str, &str, u64); 4] = [
    ("/proc/meminfo", "MemTotal:", 1024),
    ("/proc/self/limits", "Max address space", 1),
    ("/sys/fs/cgroup/memory.max", "", 1),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", 1),
];

pub(super) static SYSTEM_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let limit = |(file, start, unit): (&str, &str, u64)| {
        let text = read_to_string(file).ok()?;
        let number =
            text.lines().find_map(|line| line.strip_prefix(start))?.split_whitespace().next()?;
        number.parse::<u64>().ok()?.checked_mul(unit)
    };
    let least = LIMITS.into_iter().filter_map(limit).min().unwrap_or(ASSUMED_BYTES);
    least.try_into().unwrap_or(usize::MAX)
});
