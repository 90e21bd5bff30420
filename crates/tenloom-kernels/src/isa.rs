//! Choosing instructions at run time.

/// A family of vector instructions that kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstructionSet {
    /// Whatever the build targets. Matrix products go through the `matrixmultiply` crate.
    Portable,
    /// AVX2 with FMA, on x86-64.
    Avx2,
}

impl InstructionSet {
    /// The sets that this processor has, slowest first.
    pub fn available() -> &'static [InstructionSet] {
        if has_avx2() { &[Self::Portable, Self::Avx2] } else { &[Self::Portable] }
    }

    /// The fastest set that this processor has.
    pub fn best() -> InstructionSet {
        Self::available().last().copied().unwrap_or(Self::Portable)
    }
}

#[inline]
fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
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
