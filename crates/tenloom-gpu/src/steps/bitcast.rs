//! Reading the bytes of elements as those of another dtype, although narrow elements each fill a word.

use tenloom_ops::BinaryOp;
use tenloom_tensor::{DType, Kind, Layout};

use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::{self, FusedLoop};
use crate::operand::Operand;
use crate::shader::{WORD, functions, word_count};

/// Whether it is a caller's type that does not fill its last word.
fn is_padded(dtype: DType) -> bool {
    dtype.kind() == Kind::Custom && !dtype.size().is_multiple_of(WORD)
}

impl Encoder<'_> {
    pub(super) fn bitcast(
        &mut self,
        x: &Operand,
        dtype: DType,
        shape: &[usize],
    ) -> Outcome<Operand> {
        if is_padded(x.dtype) {
            let (count, words) = (x.layout.len(), word_count(x.dtype));
            let words = Operand {
                dtype: DType::U32,
                layout: Layout::row_major(&[count, words])?,
                ..self.dense_copy(x)?
            };
            let bytes = self.bitcast(&words, DType::U8, &[count, WORD * words.shape()[1]])?;
            return self.bitcast(&bytes.narrow(1, 0, x.dtype.size(), 1)?, dtype, shape);
        }
        if is_padded(dtype) {
            let (count, words) = (shape.iter().product(), word_count(dtype));
            let bytes = self.bitcast(x, DType::U8, &[count, dtype.size()])?;
            let padded = self.dense_copy(&Operand::zeros(DType::U8, &[count, WORD * words])?)?;
            kernels::copy(self, &bytes, &padded.narrow(1, 0, dtype.size(), 1)?)?;
            return Ok(Operand {
                dtype,
                layout: Layout::row_major(shape)?,
                ..self.bitcast(&padded, DType::U32, &[count, words])?
            });
        }
        // A piece is what one word holds: a narrow element, or part of a wide one.
        let [from, to] =
            [x.dtype, dtype].map(|dtype| if dtype.size() < WORD { dtype } else { DType::U32 });
        let (larger, smaller) = (from.size().max(to.size()), from.size().min(to.size()));
        let space = [x.layout.len() * x.dtype.size() / larger, larger / smaller];
        let pieces = |whole: &Operand, piece: DType| {
            let layout =
                Layout::row_major(&[space[0], larger / piece.size()])?.broadcast(&space)?;
            Outcome::Ok(Operand { source: whole.source, dtype: piece, layout })
        };
        let source = self.dense_copy(x)?;
        if from == DType::U32 && to == DType::U32 {
            return Ok(Operand { source: source.source, dtype, layout: Layout::row_major(shape)? });
        }
        let (mut fused, mut result) =
            (FusedLoop::new("bitcast", &space), self.scratch(dtype, shape)?);
        let (piece, number) = (fused.load(&pieces(&source, from)?), fused.index(1)?);
        let (bits, shift) = (
            functions::to_bits(&piece.to_string(), from),
            format!("(u32({number}) * {}u)", 8 * smaller),
        );
        if from.size() >= to.size() {
            let piece =
                fused.define(to, &functions::from_bits(&format!("(({bits}) >> {shift})"), to));
            fused.store(piece, &pieces(&result, to)?);
            return fused.finish(self).map(|()| result);
        }
        let shifted = fused.define(DType::U32, &format!("({bits}) << {shift}"));
        fused.combine(
            BinaryOp::Add,
            shifted,
            &Operand { dtype: DType::U32, ..pieces(&result, to)? },
        );
        fused.finish_reducing(&[1], self)?;
        if to != DType::U32 {
            let mut fused = FusedLoop::new("bitcast", shape);
            let (joined, narrow) =
                (fused.load(&Operand { dtype: DType::U32, ..result }), self.scratch(dtype, shape)?);
            let element = fused.define(to, &functions::from_bits(&joined.to_string(), to));
            fused.store(element, &narrow);
            fused.finish(self)?;
            result = narrow;
        }
        Ok(result)
    }
}
