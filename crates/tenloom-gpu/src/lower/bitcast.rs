//! Reading the bytes of elements as those of another dtype, although narrow elements each fill a word.

use tenloom_ops::BinaryOp;
use tenloom_tensor::{DType, Kind, Layout};

use super::zeros;
use crate::Outcome;
use crate::builder::Builder;
use crate::kernels::Pass;
use crate::place::Place;
use crate::shader::{WORD, functions, word_count};

/// Whether it is a caller's type that does not fill its last word.
fn is_padded(dtype: DType) -> bool {
    dtype.kind() == Kind::Custom && !dtype.size().is_multiple_of(WORD)
}

impl Builder<'_> {
    pub(super) fn bitcast(&mut self, x: &Place, dtype: DType, shape: &[usize]) -> Outcome<Place> {
        if is_padded(x.dtype) {
            let (count, words) = (x.layout.len(), word_count(x.dtype));
            let words = Place {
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
            let bytes = self.pad(
                &bytes,
                &zeros(DType::U8, &[])?,
                &[0; 2],
                &[0; 2],
                &[count, WORD * words],
            )?;
            return Ok(Place {
                dtype,
                layout: Layout::row_major(shape)?,
                ..self.bitcast(&bytes, DType::U32, &[count, words])?
            });
        }
        // A piece is what one word holds: a narrow element, or part of a wide one.
        let [from, to] =
            [x.dtype, dtype].map(|dtype| if dtype.size() < WORD { dtype } else { DType::U32 });
        let (larger, smaller) = (from.size().max(to.size()), from.size().min(to.size()));
        let space = [x.layout.len() * x.dtype.size() / larger, larger / smaller];
        let pieces = |place: &Place, piece: DType| {
            let layout =
                Layout::row_major(&[space[0], larger / piece.size()])?.broadcast(&space)?;
            Outcome::Ok(Place { source: place.source, dtype: piece, layout })
        };
        let source = self.dense_copy(x)?;
        if from == DType::U32 && to == DType::U32 {
            return Ok(Place { source: source.source, dtype, layout: Layout::row_major(shape)? });
        }
        let (mut pass, mut result) = (Pass::new("bitcast", &space), self.scratch(dtype, shape)?);
        let (piece, number) = (pass.load(&pieces(&source, from)?), pass.index(1)?);
        let (bits, place) = (
            functions::to_bits(&piece.to_string(), from),
            format!("(u32({number}) * {}u)", 8 * smaller),
        );
        if from.size() >= to.size() {
            let piece =
                pass.define(to, &functions::from_bits(&format!("(({bits}) >> {place})"), to));
            pass.store(piece, &pieces(&result, to)?);
            return pass.finish(self).map(|()| result);
        }
        let shifted = pass.define(DType::U32, &format!("({bits}) << {place}"));
        pass.fold(BinaryOp::Add, shifted, &Place { dtype: DType::U32, ..pieces(&result, to)? });
        pass.finish_folding(&[1], self)?;
        if to != DType::U32 {
            let mut pass = Pass::new("bitcast", shape);
            let (joined, narrow) =
                (pass.load(&Place { dtype: DType::U32, ..result }), self.scratch(dtype, shape)?);
            let element = pass.define(to, &functions::from_bits(&joined.to_string(), to));
            pass.store(element, &narrow);
            pass.finish(self)?;
            result = narrow;
        }
        Ok(result)
    }
}
