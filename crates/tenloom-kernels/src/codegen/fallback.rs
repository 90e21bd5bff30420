//! Calling a precompiled loop from generated code, for the lanes of one vector.
//!
//! That serves the rare arguments for which a function's fast form is not accurate, and the functions that have none.

use smallvec::SmallVec;
use tenloom_tensor::DType;

use super::assembler::{Register, Width};
use super::elements::{lane_of, part_count};
use super::frame::{Frame, Vector};
use crate::simd::loops::{Loop, MAX_INPUTS};

/// Room for the elements of one vector's lanes, in any dtype.
type Elements = [u128; 16];

/// One place in the code that calls the fallback.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub function: Loop,
    /// Each part of each argument.
    pub arguments: SmallVec<[(Register, Width); 4]>,
    pub result: (Register, Width),
    /// Which part of the function's result is wanted.
    pub part: usize,
    pub lanes: usize,
}

#[cfg(target_arch = "x86_64")]
pub(super) type Fallback = unsafe extern "sysv64" fn(*mut Frame, usize);
#[cfg(not(target_arch = "x86_64"))]
pub(super) type Fallback = unsafe extern "C" fn(*mut Frame, usize);

macro_rules! fallback {
    ($abi:literal) => {
        /// # Safety
        ///
        /// The frame must have its registers saved, and a site of this number.
        pub(super) unsafe extern $abi fn fallback(frame: *mut Frame, site: usize) {
            // SAFETY: passed on to the caller. Only the registers that a site names are read.
            unsafe { (*(*frame).sites.add(site)).run((&raw mut (*frame).registers).cast()) }
        }
    };
}
#[cfg(target_arch = "x86_64")]
fallback!("sysv64");
#[cfg(not(target_arch = "x86_64"))]
fallback!("C");

impl Site {
    /// # Safety
    ///
    /// `registers` must lead to the saved registers.
    unsafe fn run(&self, registers: *mut Vector) {
        let lane = |(register, width): (Register, Width), lane: usize| {
            registers.wrapping_add(register.into()).cast::<u8>().wrapping_add(lane * width.bytes())
        };
        let part_at = |elements: &mut Elements, dtype: DType, lane: usize, part: usize| {
            elements
                .as_mut_ptr()
                .cast::<u8>()
                .wrapping_add(lane * dtype.size() + part * dtype.real().size())
        };
        let (mut inputs, mut output) = ([[0; 16]; MAX_INPUTS], [0; 16]);
        let (mut arguments, dtype) = (self.arguments.iter(), self.function.output);
        // SAFETY: a part's bytes come first in its lane, and the elements have room for all lanes.
        unsafe {
            for (elements, &dtype) in inputs.iter_mut().zip(self.function.inputs) {
                for (part, &argument) in (0..part_count(dtype)).zip(&mut arguments) {
                    for i in 0..self.lanes {
                        lane(argument, i)
                            .copy_to(part_at(elements, dtype, i, part), dtype.real().size());
                    }
                }
            }
            (self.function.run)(
                inputs.each_ref().map(|it| it.as_ptr().cast()),
                output.as_mut_ptr().cast(),
                self.lanes,
            );
            for i in 0..self.lanes {
                let bytes = std::slice::from_raw_parts(
                    part_at(&mut output, dtype, i, self.part),
                    dtype.real().size(),
                );
                lane(self.result, i)
                    .copy_from(lane_of(bytes, dtype).to_le_bytes().as_ptr(), self.result.1.bytes());
            }
        }
    }
}
