//! cuFFT.

use std::ptr::null_mut;

use cudarc::cufft::sys::{self, cufftResult_t as Status, cufftType_t as Kind};
use tenloom_ops::linalg::FourierOp;
use tenloom_tensor::DType;

use super::context::Context;
use super::{need, pointer};
use crate::driver::{DevicePointer, Library, Workspace};
use crate::{Error, Outcome};

const MOST_PLANS: usize = 16;
/// The signs of the exponent.
const FORWARD: i32 = -1;
const INVERSE: i32 = 1;

fn check(call: &'static str, status: Status) -> Result<(), Error> {
    match status {
        Status::CUFFT_SUCCESS => Ok(()),
        Status::CUFFT_ALLOC_FAILED => Err(Error::OutOfMemory),
        _ => Err(Error::Call { call, message: format!("{status:?}") }),
    }
}

/// The fields of a [`Routine::Fourier`](crate::driver::Routine::Fourier).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape {
    pub op: FourierOp,
    pub real: DType,
    pub n: usize,
    pub rows: usize,
}

impl Shape {
    fn kind(self) -> Kind {
        let [single, double] = match self.op {
            FourierOp::FromReal => [Kind::CUFFT_R2C, Kind::CUFFT_D2Z],
            FourierOp::ToReal => [Kind::CUFFT_C2R, Kind::CUFFT_Z2D],
            _ => [Kind::CUFFT_C2C, Kind::CUFFT_Z2Z],
        };
        if self.real == DType::F32 { single } else { double }
    }
}

#[derive(Debug)]
struct Plan {
    shape: Shape,
    handle: sys::cufftHandle,
    work_bytes: usize,
}

impl Plan {
    fn new(context: &Context, shape: Shape) -> Result<Self, Error> {
        need(Library::Fft)?;
        let (mut handle, mut points, dense) = (0, shape.n as i64, null_mut());
        // SAFETY: the library is there, each call writes to one local, and the stream outlives the plan. Without
        // a description of the layout, the rows are dense and the strides are ignored.
        unsafe {
            check("cufftCreate", sys::cufftCreate(&mut handle))?;
            let mut plan = Self { shape, handle, work_bytes: 0 };
            check("cufftSetAutoAllocation", sys::cufftSetAutoAllocation(handle, 0))?;
            let (kind, rows, bytes) = (shape.kind(), shape.rows as i64, &mut plan.work_bytes);
            check(
                "cufftMakePlanMany64",
                sys::cufftMakePlanMany64(
                    handle,
                    1,
                    &mut points,
                    dense,
                    1,
                    1,
                    dense,
                    1,
                    1,
                    kind,
                    rows,
                    bytes,
                ),
            )?;
            check("cufftSetStream", sys::cufftSetStream(handle, context.stream.cast()))
                .map(|()| plan)
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: it was created, and its owner has waited for its work.
        unsafe { sys::cufftDestroy(self.handle) };
    }
}

/// The most recently used comes last.
#[derive(Debug, Default)]
pub(super) struct Plans(Vec<Plan>);

impl Plans {
    /// # Safety
    ///
    /// As for [`Driver::call`](crate::driver::Driver::call). The context must be current.
    pub(super) unsafe fn transform(
        &mut self,
        context: &Context,
        shape: Shape,
        x: &[DevicePointer],
        workspace: Workspace<'_>,
    ) -> Outcome<()> {
        if let Some(position) = self.0.iter().position(|plan| plan.shape == shape) {
            self.0[position..].rotate_left(1);
        } else {
            if self.0.len() == MOST_PLANS {
                context.wait()?;
                self.0.remove(0);
            }
            self.0.push(Plan::new(context, shape)?);
        }
        let Plan { handle, work_bytes, .. } = self.0[self.0.len() - 1];
        let sign = if shape.op == FourierOp::Inverse { INVERSE } else { FORWARD };
        // SAFETY: the caller's promise, and the plan gets the room that it has asked for.
        unsafe {
            check(
                "cufftSetWorkArea",
                sys::cufftSetWorkArea(handle, pointer(workspace(work_bytes)?)),
            )?;
            let status = match shape.kind() {
                Kind::CUFFT_C2C => sys::cufftExecC2C(handle, pointer(x[0]), pointer(x[1]), sign),
                Kind::CUFFT_Z2Z => sys::cufftExecZ2Z(handle, pointer(x[0]), pointer(x[1]), sign),
                Kind::CUFFT_R2C => sys::cufftExecR2C(handle, pointer(x[0]), pointer(x[1])),
                Kind::CUFFT_D2Z => sys::cufftExecD2Z(handle, pointer(x[0]), pointer(x[1])),
                Kind::CUFFT_C2R => sys::cufftExecC2R(handle, pointer(x[0]), pointer(x[1])),
                Kind::CUFFT_Z2D => sys::cufftExecZ2D(handle, pointer(x[0]), pointer(x[1])),
            };
            Ok(check("cufftExec", status)?)
        }
    }
}
