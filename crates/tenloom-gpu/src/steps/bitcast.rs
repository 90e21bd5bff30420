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
            let layout = Layout::row_major(&[count, words])?;
            let words = Operand { dtype: DType::U32, layout, ..self.dense_copy(x)? };
            let bytes = self.bitcast(&words, DType::U8, &[count, WORD * words.shape()[1]])?;
            return self.bitcast(&bytes.narrow(1, 0, x.dtype.size(), 1)?, dtype, shape);
        }
        if is_padded(dtype) {
            let (count, words) = (shape.iter().product(), word_count(dtype));
            let bytes = self.bitcast(x, DType::U8, &[count, dtype.size()])?;
            let padded = self.dense_copy(&Operand::zeros(DType::U8, &[count, WORD * words])?)?;
            kernels::copy(self, &bytes, &padded.narrow(1, 0, dtype.size(), 1)?)?;
            let layout = Layout::row_major(shape)?;
            let source = self.bitcast(&padded, DType::U32, &[count, words])?.source;
            return Ok(Operand { source, dtype, layout });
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
        let mut fused = FusedLoop::new("bitcast", &space);
        let mut result = self.scratch(dtype, shape)?;
        let (piece, number) = (fused.load(&pieces(&source, from)?), fused.index(1)?);
        let bits = functions::to_bits(&piece.to_string(), from);
        let shift = format!("(u32({number}) * {}u)", 8 * smaller);
        if from.size() >= to.size() {
            let piece =
                fused.define(to, &functions::from_bits(&format!("(({bits}) >> {shift})"), to));
            fused.store(piece, &pieces(&result, to)?);
            return fused.finish(self).map(|()| result);
        }
        let shifted = fused.define(DType::U32, &format!("({bits}) << {shift}"));
        let sums = Operand { dtype: DType::U32, ..pieces(&result, to)? };
        fused.combine(BinaryOp::Add, shifted, &sums);
        fused.finish_reducing(&[1], self)?;
        if to != DType::U32 {
            let mut fused = FusedLoop::new("bitcast", shape);
            let joined = fused.load(&Operand { dtype: DType::U32, ..result });
            let element = fused.define(to, &functions::from_bits(&joined.to_string(), to));
            result = self.scratch(dtype, shape)?;
            fused.store(element, &result);
            fused.finish(self)?;
        }
        Ok(result)
    }
}
