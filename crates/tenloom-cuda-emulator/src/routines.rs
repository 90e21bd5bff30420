//! The libraries' routines, by the CPU backend. As the real ones may, they overwrite their first operand, and give their
//! vectors in another gauge and order than tenloom's.

use std::sync::atomic::Ordering::Relaxed;

use tenloom::cuda::driver::{DevicePointer, Gemm, GemmOperand, Routine, Vectors};
use tenloom::ops::linalg::{FourierOp, FourierScale, MatrixOp};
use tenloom::ops::{Op, Triangle};
use tenloom::tensor::{Buffer, Layout};
use tenloom::{Array, Complex64, DType, Tensor, default_device, s};

use crate::Emulator;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// An operand in the emulator's memory.
struct Place<'a> {
    emulator: &'a Emulator,
    address: DevicePointer,
    dtype: DType,
    layout: Layout,
}

impl Place<'_> {
    fn tensor(&self) -> Result<Tensor> {
        let mut bytes = Buffer::zeroed(self.layout.byte_span(self.dtype)?)?;
        let length = bytes.len();
        bytes.as_mut().copy_from_slice(self.emulator.memory().stretch(self.address, length)?);
        Ok(Tensor::from_bytes(self.dtype, self.layout.clone(), bytes)?)
    }

    fn get(&self) -> Result<Array> {
        Ok(self.tensor()?.into())
    }

    /// Gives the elements, and leaves NaN.
    fn take(&self) -> Result<Array> {
        let elements = self.get()?;
        self.set(&(&elements * f64::NAN)).map(|()| elements)
    }

    /// Leaves the gaps between the elements as they are.
    fn set(&self, value: &Array) -> Result {
        let mut whole = self.tensor()?;
        whole.view_mut()?.copy_from(&value.astype(self.dtype)?.to_tensor()?.view()?)?;
        let span = tenloom::runtime::Span::of(&self.layout)?;
        let write = |bytes: &[u8]| {
            self.emulator
                .memory()
                .stretch(self.address, bytes.len())
                .map(|own| own.copy_from_slice(bytes))
        };
        Ok(span.with_bytes(&whole, write)??)
    }
}

fn apply(op: impl Into<Op>, operands: &[&Array]) -> Result<Vec<Array>> {
    let operands = operands.iter().map(|x| x.to_tensor()).collect::<tenloom::Result<Vec<_>>>()?;
    Ok(default_device()
        .runtime()
        .run_op(&op.into(), &Vec::from_iter(&operands))?
        .into_iter()
        .map(Array::from)
        .collect())
}

/// A row of numbers of modulus 1, of which every other is not 1.
fn phases(dtype: DType, count: usize) -> Result<Array> {
    let turn = if dtype == DType::F64 { Complex64::new(-1.0, 0.0) } else { Complex64::I };
    Ok(Array::from_vec([1, count], (0..count).map(|j| turn.powu(j as u32 + 1)).collect())?
        .astype(dtype)?)
}

pub(crate) fn call(emulator: &Emulator, routine: &Routine, x: &[DevicePointer]) -> Result {
    let strided =
        |number: usize, dtype, layout| Place { emulator, address: x[number], dtype, layout };
    let dense = |number, dtype, shape: &[usize]| {
        Result::Ok(strided(number, dtype, Layout::column_major(shape)?))
    };
    let mut status = 0;
    match *routine {
        Routine::Gemm(Gemm { m, n, k, batch, operands, accumulates, .. }) => {
            let place = |number: usize, [rows, columns]: [usize; 2]| {
                let GemmOperand { dtype, is_transposed, leading, stride } = operands[number];
                if leading < if is_transposed { columns } else { rows } {
                    return Err("a leading dimension is too short".into());
                }
                let strides =
                    if is_transposed { [stride, leading, 1] } else { [stride, 1, leading] };
                Result::Ok(strided(
                    number,
                    dtype,
                    Layout::new(&[batch, rows, columns], &strides.map(|it| it as isize), 0)?,
                ))
            };
            let (a, b, c) = (place(0, [m, k])?.get()?, place(1, [k, n])?.get()?, place(2, [m, n])?);
            let product = a.astype(c.dtype)?.matmul(&b.astype(c.dtype)?)?;
            return c.set(&if accumulates { product + c.get()? } else { product });
        }
        Routine::Trsm { dtype, form, n, columns } => {
            let (b, a) = (dense(0, dtype, &[n, columns])?, dense(1, dtype, &[n, n])?.get()?);
            // cuBLAS divides by zero where the CPU refuses to.
            return apply(Op::TriangularSolve { form }, &[&a, &b.take()?])
                .map_or(Ok(()), |solution| b.set(&solution[0]));
        }
        Routine::Fourier { op, real, n, rows } => {
            let complex = if real == DType::F32 { DType::Complex32 } else { DType::Complex64 };
            let sides = match op {
                FourierOp::FromReal => [(real, n), (complex, n / 2 + 1)],
                FourierOp::ToReal => [(complex, n / 2 + 1), (real, n)],
                _ => [(complex, n); 2],
            };
            let place = |side: usize| {
                Result::Ok(strided(side, sides[side].0, Layout::row_major(&[rows, sides[side].1])?))
            };
            let input = place(0)?.take()?;
            if op == FourierOp::ToReal
                && input.slice(s![.., 0])?.imag()?.abs()?.max(..)?.greater(0)?.item()?
            {
                return Err("the spectrum is not that of a real signal".into());
            }
            return place(1)?.set(
                &apply(Op::Fourier { op, length: n.into(), scale: FourierScale::One }, &[&input])?
                    [0],
            );
        }
        Routine::Svd { m, n, .. } if m < n => return Err("gesvd takes no wide matrix".into()),
        Routine::Svd { dtype, m, n, vectors } => {
            let op = if vectors == Vectors::Full { MatrixOp::FullSvd } else { MatrixOp::Svd };
            let factors = apply(op, &[&dense(0, dtype, &[m, n])?.take()?])?;
            dense(1, DType::F64, &[n])?.set(&factors[1])?;
            if vectors != Vectors::None {
                let width = factors[0].shape()?[1];
                dense(2, dtype, &[m, width])?.set(&(&factors[0] * phases(dtype, width)?))?;
                dense(3, dtype, &[n, n])?
                    .set(&(&factors[2] / phases(dtype, n)?.reshape([n, 1])?))?;
            }
        }
        Routine::Eigh { dtype, n, vectors } => {
            let a = dense(0, dtype, &[n, n])?;
            let pairs = apply(MatrixOp::Eigh, &[&from_lower_triangle(&a.take()?)?])?;
            dense(1, DType::F64, &[n])?.set(&pairs[1])?;
            if vectors != Vectors::None {
                a.set(&(&pairs[0] * phases(dtype, n)?))?;
            }
        }
        Routine::Eig { dtype, n } => {
            let pairs = apply(MatrixOp::Eig, &[&dense(0, dtype, &[n, n])?.take()?])?;
            let (mut values, mut columns) = (Vec::new(), Vec::new());
            for (j, value) in pairs[1].to_vec::<Complex64>()?.into_iter().enumerate().rev() {
                let vector = pairs[0].slice(s![.., j as isize])? * -1.0;
                if dtype != DType::F64 || value.im == 0.0 {
                    values.push(value);
                    columns.push(vector);
                } else if value.im > 0.0 {
                    values.extend([value, value.conj()]);
                    columns.extend([vector.real()?, vector.imag()?]);
                }
            }
            dense(1, DType::Complex64, &[n])?.set(&Array::from_vec([n], values)?)?;
            let spoils = emulator
                .spoilt_eigenvectors
                .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
            let error = if spoils.is_ok() { 1e-6 } else { 0.0 };
            dense(2, dtype, &[n, n])?.set(&(tenloom::stack(columns, 1)? + error))?;
        }
        Routine::Qr { dtype, m, n } => {
            let (a, k) = (dense(0, dtype, &[m, n])?, m.min(n));
            let (factors, turns) = (apply(MatrixOp::Qr, &[&a.take()?])?, phases(dtype, k)?);
            dense(1, dtype, &[m, k])?.set(&(&factors[0] * &turns))?;
            let upper = Layout::new(&[k, n], &[1, m as isize], 0)?;
            let r = &factors[1] / turns.reshape([k, 1])?
                + triangle(&factors[1].add(7)?, Triangle::Lower, -1)?;
            strided(0, dtype, upper).set(&r)?;
        }
        Routine::Lu { dtype, m, n } => {
            let (a, k) = (dense(0, dtype, &[m, n])?, m.min(n));
            let factors = apply(MatrixOp::Lu, &[&a.take()?])?;
            let strict = triangle(&factors[0], Triangle::Lower, -1)?;
            let corner = |rows: usize, columns: usize| {
                Array::from(Tensor::zeros(dtype, &[rows, columns]).expect("it is small"))
            };
            a.set(
                &(tenloom::concatenate([strict, corner(m, n - k)], 1)?
                    + tenloom::concatenate([factors[1].clone(), corner(m - k, n)], 0)?),
            )?;
            let (mut rows, mut swaps) = (Vec::from_iter(0..m as i64), Vec::new());
            for (step, wanted) in factors[2].to_vec::<i64>()?.into_iter().take(k).enumerate() {
                let place = rows.iter().position(|&row| row == wanted).unwrap_or(step);
                rows.swap(step, place);
                swaps.push(place as i64 + 1);
            }
            dense(1, DType::I64, &[k])?.set(&Array::from_vec([k], swaps)?)?;
        }
        Routine::Cholesky { dtype, n } => {
            let a = dense(0, dtype, &[n, n])?;
            let given = a.get()?;
            match apply(MatrixOp::Cholesky, &[&from_lower_triangle(&given)?]) {
                Ok(l) => a.set(&(&l[0] + triangle(&given, Triangle::Upper, 1)?))?,
                Err(_) => status = 1,
            }
        }
    }
    dense(x.len() - 1, DType::I32, &[])?.set(&Array::scalar(status)?)
}

fn triangle(a: &Array, keep: Triangle, shift: i64) -> Result<Array> {
    Ok(apply(Op::Triangle { keep, shift }, &[a])?.swap_remove(0))
}

/// The Hermitian matrix that has this lower triangle.
fn from_lower_triangle(a: &Array) -> Result<Array> {
    Ok(triangle(a, Triangle::Lower, 0)?
        + triangle(a, Triangle::Lower, -1)?.transpose([1, 0])?.conj()?)
}
