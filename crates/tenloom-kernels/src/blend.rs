//! Combining scaled tensors of one shape: the part that α and β play in every form.

use std::ops::Range;

use smallvec::SmallVec;
use tenloom_tensor::{Complex64, DType, Kind, Primitive, Scalar};

use crate::loops::{Loop, bytes_of};
use crate::parallel::{chunks, for_each_range};
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::stream::{Reader, TILE, TILE_BYTES, Writer};
use crate::walk::copy_run;
use crate::{Descriptor, Error, Fold, Function, Result};

/// A factor in the compute type.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scale {
    Zero,
    One,
    /// The value's bytes come first.
    Other([u64; 2]),
}

impl Scale {
    #[inline]
    pub(crate) fn new(value: Scalar, dtype: DType) -> Result<Self> {
        if matches!(value, Scalar::Real(1.0) | Scalar::Int(1)) {
            Ok(Self::One)
        } else {
            Self::of_any(value, dtype)
        }
    }

    fn of_any(value: Scalar, dtype: DType) -> Result<Self> {
        let exact = Complex64::from_scalar(value);
        let value = match dtype.kind() {
            _ if exact == Complex64::ZERO => return Ok(Self::Zero),
            _ if exact == Complex64::ONE => return Ok(Self::One),
            Kind::Complex => value,
            Kind::Float if exact.im == 0.0 => value,
            _ if matches!(value, Scalar::Int(_)) => value,
            // As an integer, it wraps like the arithmetic that it is part of.
            _ if exact.im == 0.0 && exact.re.fract() == 0.0 && exact.re.abs() < 2_f64.powi(63) => {
                Scalar::Int(exact.re as i128)
            }
            _ => return Err(Error::Scale { value, dtype }),
        };
        bytes_of(value, dtype).map(Self::Other).ok_or(Error::Scale { value, dtype })
    }

    /// Where the value is, unless it is 0 or 1.
    pub(crate) fn address(&self) -> Option<*const u8> {
        if let Self::Other(bytes) = self { Some(bytes.as_ptr().cast()) } else { None }
    }
}

/// One of the tensors that a blend was planned for, as a run takes it. One scaled by 0 is not read.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub source: usize,
    pub first: *const u8,
    pub scale: Scale,
}

/// Computes `((p₀ ∘₀ p₁) ∘₁ p₂)` at each index, for up to three parts.
#[derive(Clone, Debug)]
pub(crate) struct Blend {
    sources: Vec<Reader>,
    folds: Vec<(Fold, Loop)>,
    multiply: Loop,
    writer: Writer,
    len: usize,
}

const TILES: usize = 17;

impl Blend {
    pub(crate) const SCRATCH_BYTES: usize = TILES * TILE_BYTES;

    /// The sources have the output's shape. One may be the output itself.
    pub(crate) fn new(
        name: &'static str,
        sources: &[Descriptor],
        folds: &[Fold],
        output: &Descriptor,
        compute: DType,
    ) -> Result<Self> {
        let (signature, order) =
            (Signature::new(name, sources, output), output.fastest_first(0..output.shape().len()));
        let compile = |function: Function| {
            function
                .loop_for(compute)
                .filter(|body| body.output == compute)
                .ok_or_else(|| signature.unsupported(compute))
        };
        Ok(Self {
            sources: sources
                .iter()
                .map(|source| Reader::new(&signature, source, &order, compute))
                .collect::<Result<_>>()?,
            folds: folds
                .iter()
                .map(|&fold| Ok((fold, compile(fold.function())?)))
                .collect::<Result<_>>()?,
            multiply: compile(Function::MUL)?,
            writer: Writer::new(&signature, &order, compute)?,
            len: output.layout().len(),
        })
    }

    /// The parts' and the output's first elements must be those of bound tensors, except that a
    /// part may be the output.
    pub(crate) fn run_bound(&self, parts: &[Part], output: *mut u8) -> Result<()> {
        let bound = &Bound { inputs: parts.iter().map(|part| part.first).collect(), output };
        let roles: SmallVec<[_; 3]> = parts.iter().map(|part| (part.source, part.scale)).collect();
        for_each_range(self.len, self.len, &|elements| self.compute(bound, &roles, elements))
    }

    fn compute(
        &self,
        bound: &Bound,
        roles: &[(usize, Scale)],
        elements: Range<usize>,
    ) -> Result<()> {
        let (_scratch, [tiles @ .., spare, last]) = Scratch::carve([TILE_BYTES; TILES])?;
        let (tiles, size) = (tiles.as_chunks::<5>().0, self.multiply.output.size());
        for ((_, scale), &[factor, ..]) in roles.iter().zip(tiles) {
            let value = scale.address().unwrap_or(const { &[0_u64; 2] }.as_ptr().cast());
            // SAFETY: the value has the compute type, and the tile has room.
            unsafe {
                copy_run(size, (value, 0), (factor, size as isize), TILE.min(elements.len()))
            };
        }
        for range in chunks(elements, TILE) {
            let (len, mut total) = (range.len(), None);
            // SAFETY: the tensors are bound, and no other task has this range. Every loop writes to a
            // tile of its own, and the output is written only when all parts have been read.
            unsafe {
                for (i, (&(source, scale), &[factor, scaled, combined, a, b])) in
                    roles.iter().zip(tiles).enumerate()
                {
                    let fold = self.folds.get(i.saturating_sub(1));
                    let read = || self.sources[source].read(bound.inputs[i], range.clone(), [a, b]);
                    let value = match scale {
                        Scale::Zero if fold.is_none_or(|(fold, _)| *fold == Fold::Sum) => continue,
                        Scale::Zero => factor,
                        Scale::One => read(),
                        Scale::Other(_) => {
                            (self.multiply.run)([factor, read(), factor], scaled, len);
                            scaled
                        }
                    };
                    total = match (total, fold) {
                        (None, Some((Fold::Sum, _)) | None) => Some(value),
                        (None, _) if i == 0 => Some(value),
                        // Earlier parts that were left out are zeros, and so is the first factor then.
                        (total, fold) => fold.map(|(_, body)| {
                            (body.run)([total.unwrap_or(tiles[0][0]), value, value], combined, len);
                            combined.cast_const()
                        }),
                    };
                }
                let mut total = total.unwrap_or(tiles[0][0]);
                if bound.inputs.contains(&bound.output.cast_const())
                    && !tiles.as_flattened().contains(&total.cast_mut())
                {
                    total.copy_to_nonoverlapping(last, len * size);
                    total = last;
                }
                self.writer.write(bound.output, range, total, [last, spare]);
            }
        }
        Ok(())
    }
}
