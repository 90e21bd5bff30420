//! Choosing instructions at run time.

/// A family of vector instructions that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstructionSet {
    /// The tiling for AVX-512 on plain arrays. It is slow, and lets any processor test that tiling.
    /// It is available with the `emulation` feature.
    EmulatedAvx512,
    /// Whatever the build targets. Matrix products go through the `matrixmultiply` crate.
    Portable,
    /// AVX2 with FMA, on x86-64.
    Avx2,
    /// AVX-512F, on x86-64.
    Avx512,
    /// NEON, on AArch64.
    Neon,
}

impl InstructionSet {
    /// The sets that this processor has, slowest first.
    pub fn available() -> &'static [InstructionSet] {
        #[cfg(target_arch = "x86_64")]
        let (all, lacking) = (
            &[Self::EmulatedAvx512, Self::Portable, Self::Avx2, Self::Avx512],
            if has_avx2() { usize::from(!is_x86_feature_detected!("avx512f")) } else { 2 },
        );
        #[cfg(not(target_arch = "x86_64"))]
        let (all, lacking) = (
            &[Self::EmulatedAvx512, Self::Portable, Self::Neon],
            usize::from(!cfg!(target_arch = "aarch64")),
        );
        &all[usize::from(!cfg!(feature = "emulation"))..all.len() - lacking]
    }

    /// The fastest set that this processor has.
    pub fn best() -> InstructionSet {
        Self::available().last().copied().unwrap_or(Self::Portable)
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// The most that loops over tiles may use.
#[cfg(target_arch = "x86_64")]
#[inline]
fn loop_instructions() -> InstructionSet {
    static BEST: std::sync::LazyLock<InstructionSet> =
        std::sync::LazyLock::new(|| match InstructionSet::best() {
            InstructionSet::Avx512 if !has_all_of_avx512() => InstructionSet::Avx2,
            best => best,
        });
    *BEST
}

/// Whether the processor has the parts of AVX-512 that loops use, and not only those that products do.
pub(crate) fn has_all_of_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether the processor has F16C. A virtual machine can hide it beside AVX2.
pub(crate) fn converts_halves() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("f16c");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Gives a closure to [`vectorized`], [`widest`] or the like. Only a closure that is inlined there gets compiled for
/// the wider instructions, so this marks it.
macro_rules! run_inlined {
    ($dispatch:path, $($closure:tt)+) => { $dispatch(#[inline(always)] $($closure)+) };
}
pub(crate) use run_inlined;

/// Runs `work`, which the compiler inlines, with AVX2 if the processor has it.
#[inline(always)]
pub(crate) fn vectorized(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if loop_instructions() != InstructionSet::Portable {
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(work) };
    }
    work();
}

/// As [`vectorized`], with AVX-512 too. That is one more copy to compile, so it is for hot loops.
#[inline(always)]
pub(crate) fn widest(work: impl FnOnce()) {
    if let Err(work) = with_fma(work) {
        work();
    }
}

/// As [`widest`], but gives `work` back where a fused multiply-add would be a library call.
#[inline(always)]
pub(crate) fn with_fma<F: FnOnce()>(work: F) -> Result<(), F> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the processor has these features.
    unsafe {
        match loop_instructions() {
            InstructionSet::Avx512 => with_avx512(work),
            InstructionSet::Avx2 => with_avx2(work),
            _ => return Err(work),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    if cfg!(target_arch = "aarch64") {
        work();
    } else {
        return Err(work);
    }
    Ok(())
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn with_avx2(work: impl FnOnce()) {
    work();
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
fn with_avx512(work: impl FnOnce()) {
    work();
}
