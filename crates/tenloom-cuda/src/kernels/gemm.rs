//! Recognising the contractions that are plain matrix products, for cuBLAS.

use tenloom_schedule::{Walk, WalkAxis};
use tenloom_tensor::DType;

use super::product::{ENOUGH_TILES, LONGEST_SUM, Matrices, RESULT};
use crate::Outcome;
use crate::command::{Address, Command};
use crate::driver::{Gemm, GemmOperand, Routine};
use crate::encoder::{Encoder, Source};

/// Below this many multiply-adds, a launch that can be part of a graph is worth more than cuBLAS's kernels.
const LEAST_WORK: usize = 1 << 24;

impl Matrices {
    /// Gives false, and adds nothing, unless cuBLAS can do this product and is worth it.
    pub(super) fn call_blas(&self, encoder: &mut Encoder<'_>) -> Outcome<bool> {
        let Some((gemm, order)) = self.gemm(encoder) else { return Ok(false) };
        let views = [&self.factors[order[0]].view, &self.factors[order[1]].view, &self.result];
        let sources =
            [encoder.source(views[0])?, encoder.source(views[1])?, encoder.source(views[2])?];
        let [Source::Memory(a), Source::Memory(b), Source::Memory(c)] = sources else {
            return Ok(false);
        };
        let (abilities, dtype) = (encoder.abilities, gemm.operands[0].dtype);
        // Older GPUs have no arithmetic in `bf16`.
        if dtype == DType::BF16 && !(abilities.has_tensor_cores)(dtype) || !(abilities.has_blas)() {
            return Ok(false);
        }
        for start in (0..gemm.k).step_by(LONGEST_SUM) {
            let skipped = |side: usize, address: Address| {
                let elements = start * self.depth.0[0].strides[order[side]] as usize;
                Address { offset: address.offset + elements * views[side].dtype.size(), ..address }
            };
            let part = Gemm { k: LONGEST_SUM.min(gemm.k - start), accumulates: start > 0, ..gemm };
            let operands = vec![(skipped(0, a), 0), (skipped(1, b), 0), (c, 0)];
            let routine = Routine::Gemm(part);
            encoder.commands.push(Command::Call {
                name: "cuBLAS gemm",
                routine,
                operands,
                count: 1,
            });
        }
        Ok(true)
    }

    /// Also gives the order in which cuBLAS takes the factors, since its result is column-major.
    fn gemm(&self, encoder: &Encoder<'_>) -> Option<(Gemm, [usize; 2])> {
        let alone = WalkAxis { extent: 1, strides: [0; 3][..].into() };
        let only = |walk: &Walk| match &walk.0[..] {
            [] => Some(alone.clone()),
            [axis] => i32::try_from(axis.extent).ok().map(|_| axis.clone()),
            _ => None,
        };
        let (batch, depth) = (only(&self.batch)?, only(&self.depth)?);
        let (mut sides, mut order) = ([only(&self.rows)?, only(&self.columns)?], [0, 1]);
        if sides[0].strides[RESULT] != 1 {
            (sides, order) = ([sides[1].clone(), sides[0].clone()], [1, 0]);
        }
        let operand = |view: usize, dtype, [down, across]: [&WalkAxis; 2]| {
            let is_transposed = down.strides[view] != 1;
            let [fast, slow] = if is_transposed { [across, down] } else { [down, across] };
            let leading = i32::try_from(slow.strides[view]).ok()?.try_into().ok()?;
            let stride = batch.strides[view].try_into().ok()?;
            (fast.strides[view] == 1 && leading >= fast.extent).then_some(GemmOperand {
                dtype,
                is_transposed,
                leading,
                stride,
            })
        };
        let (dtype, [rows, columns]) = (self.factor_dtype(), &sides);
        let operands = [
            operand(order[0], dtype, [rows, &depth])?,
            operand(order[1], dtype, [&depth, columns])?,
            operand(RESULT, self.result.dtype, [rows, columns]).filter(|it| !it.is_transposed)?,
        ];
        let (m, n, k) = (rows.extent, columns.extent, depth.extent);
        let is_plain =
            self.factors.iter().all(|it| it.prologue.is_none() && it.view.dtype == dtype);
        // A long sum for a small result would take many small calls.
        let is_worth_it = m * n * k * batch.extent >= LEAST_WORK
            && (k <= LONGEST_SUM || self.tiles(64, 64) >= ENOUGH_TILES);
        let gemm = Gemm {
            m,
            n,
            k,
            batch: batch.extent,
            operands,
            accumulates: false,
            single: encoder.abilities.single,
        };
        (dtype.is_inexact() && is_plain && is_worth_it).then_some((gemm, order))
    }
}
