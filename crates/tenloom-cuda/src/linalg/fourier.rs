//! Fourier transforms of each row, by cuFFT.

use tenloom_ops::linalg::{FourierOp, FourierScale};
use tenloom_schedule::BufferView;
use tenloom_tensor::Scalar;

use crate::Outcome;
use crate::command::Command;
use crate::driver::Routine;
use crate::encoder::Encoder;
use crate::kernels::FusedLoop;

impl Encoder<'_> {
    pub(super) fn fourier(
        &mut self,
        op: FourierOp,
        scale: FourierScale,
        x: &BufferView,
        y: &BufferView,
    ) -> Outcome<()> {
        let (last, real) = (x.rank() - 1, x.dtype.real());
        let n = if op == FourierOp::ToReal { y.shape() } else { x.shape() }[last];
        if n == 1 || y.layout.is_empty() {
            return self.convert(x, y);
        }
        let factor = match scale {
            FourierScale::One => 1.0,
            FourierScale::OverRoot => (n as f64).sqrt().recip(),
            FourierScale::OverLength => (n as f64).recip(),
        };
        // cuFFT may overwrite its input, and needs both sides aligned as complex numbers.
        let (input, output) =
            (self.scratch(x.dtype, x.shape())?, self.scratch(y.dtype, y.shape())?);
        let factor = self.constant(real, Scalar::Real(factor))?.repeat_to(x.shape())?;
        let mut fused = FusedLoop::new(self, "scaling for a transform", x.shape());
        let (element, factor) = (fused.load(x)?, fused.load(&factor)?);
        let mut scaled = fused.define(x.dtype, &format!("{element} * {factor}"));
        if op == FourierOp::ToReal {
            // A real signal has no sine of the lowest or of the highest frequency.
            let (k, n) = (fused.index(last)?, fused.integer(n as isize));
            scaled = fused.define(
                x.dtype,
                &format!("op::complex({scaled}.re, {k} == 0 || 2 * {k} == {n} ? 0 : {scaled}.im)"),
            );
        }
        fused.store(&scaled, &input)?;
        fused.finish()?;

        let routine = Routine::Fourier { op, real, n, rows: x.layout.len() / x.shape()[last] };
        let operands = vec![(self.address(&input)?, 0), (self.address(&output)?, 0)];
        self.commands.push(Command::Call { name: "cuFFT", routine, operands, count: 1 });
        self.copy(&output, y)
    }
}
