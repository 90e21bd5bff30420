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

/// Runs `work`, which the compiler inlines, with the widest vectors that the processor has.
#[inline(always)]
pub(crate) fn vectorized(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has these features.
        return unsafe { with_avx2(work) };
    }
    work();
}
