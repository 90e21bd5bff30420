//! This test looks at the process's memory and then restricts it, so it has the process to itself.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![allow(unsafe_code)]

use tenloom_array::{Array, Result, jit, scan};
use tenloom_kernels::InstructionSet;

/// The permissions of each executable mapping that is not a file's.
fn generated_pages() -> Vec<String> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let fields = maps.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    fields
        .filter(|fields| fields.len() == 5 && fields[1].contains('x'))
        .map(|fields| fields[1].into())
        .collect()
}

/// Those of a fused loop and of a scalar loop. `inspect` runs while their code is in use.
fn results(inspect: impl FnOnce()) -> Result<Vec<Vec<f32>>> {
    let x = Array::from_vec([200_003], (0..200_003).map(|i| i as f32 / 1e5).collect())?;
    let step = |mean: Array, x: Array| Ok((0.9 * &mean + x, mean));
    let compiled =
        jit(|x: Array| Ok([(&x * &x).exp()?.sin()?, scan(step, Array::scalar(0_f32)?, x)?.1]));
    let results = compiled.call(x)?.iter().map(Array::to_vec).collect();
    inspect();
    results
}

#[test]
fn code_is_never_writable_and_is_done_without_if_refused() -> Result<()> {
    let has_code = [InstructionSet::Avx2, InstructionSet::Neon]
        .iter()
        .any(|set| InstructionSet::available().contains(set));
    let expected = results(|| {
        let pages = generated_pages();
        assert!(
            pages.is_empty() != has_code && pages.iter().all(|permissions| permissions == "r-xp"),
            "{pages:?}"
        );
    })?;
    tenloom_array::default_device().runtime().clear_cache();
    assert_eq!(generated_pages(), [""; 0]);

    // From here on, no page can become executable. Linux has offered that since 6.3.
    // SAFETY: the call takes no pointers.
    if unsafe {
        libc::prctl(
            libc::PR_SET_MDWE,
            libc::c_ulong::from(libc::PR_MDWE_REFUSE_EXEC_GAIN),
            0_usize,
            0_usize,
            0_usize,
        )
    } != 0
    {
        eprintln!("skipped: this kernel cannot refuse executable memory");
        return Ok(());
    }
    assert_eq!(results(|| assert_eq!(generated_pages(), [""; 0]))?, expected);
    Ok(())
}
