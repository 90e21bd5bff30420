//! Finding the first NaN, or else the first extreme, in each lane of floats. Vectors compare the floats themselves.

use std::ops::Range;
use std::slice::from_raw_parts;

use tenloom_ops::Extreme;
use tenloom_schedule::BufferView;
use tenloom_tensor::DType;

use crate::Result;
use crate::executor::parallel::{chunks, for_each_range, threads_for};
use crate::executor::scratch::Scratch;
use crate::executor::{Addresses, OpKernel};
use crate::simd::isa::{run_inlined, vectorized};
use crate::simd::loops::widened;
use crate::simd::math::value::{Integer, Real};
use crate::strides::fastest_first;
use crate::strides::lanes::Lanes;
use crate::strides::tiles::{Reader, TILE, TILE_BYTES, Writer};

/// So many elements are compared at once, and so many lanes side by side are compared as vectors.
const WIDTH: usize = 16;

#[derive(Debug)]
pub(crate) struct FloatExtremes {
    lanes: Lanes,
    reader: Reader,
    /// The input's stride along the axis and a writer of positions, if tiles lie across the lanes.
    across: Option<(isize, Writer)>,
    is_single: bool,
    /// Whether the least is wanted, which is the greatest once all signs are changed.
    negates: bool,
}

impl FloatExtremes {
    /// The views are those of a verified step, with floats as the input and `i64` as the output.
    pub(crate) fn new(
        extreme: Extreme,
        input: &BufferView,
        axis: usize,
        output: &BufferView,
    ) -> Result<Self> {
        let (lanes, dtype) =
            (Lanes::new(std::slice::from_ref(input), axis, output), widened(input.dtype));
        let others = fastest_first(input, (0..input.rank()).filter(|&other| other != axis));
        let is_across = lanes.suit_vectors_across(input, axis, &others, WIDTH);
        let in_output =
            Vec::from_iter(others.iter().map(|&other| other - usize::from(other > axis)));
        let across = is_across.then(|| Writer::new(output, &in_output, DType::I64)).transpose()?;
        Ok(Self {
            lanes,
            reader: Reader::new(
                input,
                if is_across { &others } else { std::slice::from_ref(&axis) },
                dtype,
            )?,
            across: across.map(|writer| (input.byte_stride(axis), writer)),
            is_single: dtype == DType::F32,
            negates: extreme == Extreme::Min,
        })
    }

    /// Each element as the search for the greatest sees it.
    #[inline(always)]
    fn signed<T: Real>(&self) -> impl Fn(T) -> T + Copy + use<T> {
        let sign = if self.negates { T::sign_bit() } else { Integer::of(0) };
        move |x: T| T::from_bits(x.to_bits() ^ sign)
    }

    /// # Safety
    ///
    /// The addresses must be bound, these lanes no other task's, and `T` the widened dtype of the input.
    unsafe fn along<T: Real<Mask = bool>>(
        &self,
        addresses: Addresses<'_>,
        lanes: Range<usize>,
    ) -> Result<()> {
        let ((_scratch, staging), signed) = (Scratch::carve([TILE_BYTES; 2])?, self.signed::<T>());
        // SAFETY: passed on to the caller. A tile is read before the next takes its place.
        run_inlined!(vectorized, || unsafe {
            for lane in lanes {
                let first = addresses.input(0).offset(self.lanes.input_offset(0, lane));
                let read = |tile: Range<usize>| {
                    from_raw_parts(
                        self.reader.read(first, tile.clone(), staging).cast::<T>(),
                        tile.len(),
                    )
                };
                let (mut best, mut best_tile) =
                    (T::of(f64::NEG_INFINITY), 0..self.lanes.length.min(TILE));
                for tile in chunks(0..self.lanes.length, TILE) {
                    let greatest = greatest(read(tile.clone()), signed);
                    if beats(greatest, best) {
                        (best, best_tile) = (greatest, tile);
                    }
                }
                let is_best = |&x: &T| signed(x).equal(best) | !x.equal(x);
                let groups = read(best_tile.clone()).chunks(WIDTH).zip(best_tile.step_by(WIDTH));
                let mut groups =
                    groups.filter(|(group, _)| group.iter().fold(false, |any, x| any | is_best(x)));
                let position = groups
                    .next()
                    .and_then(|(group, start)| Some(start + group.iter().position(is_best)?));
                addresses
                    .output()
                    .offset(self.lanes.output_offset(lane))
                    .cast::<i64>()
                    .write(position.unwrap_or(0) as i64);
            }
        });
        Ok(())
    }

    /// As [`Self::along`], for at most a tile of lanes.
    unsafe fn across<T: Real<Mask = bool>>(
        &self,
        addresses: Addresses<'_>,
        lanes: Range<usize>,
        (stride, writer): &(isize, Writer),
    ) -> Result<()> {
        let ((_scratch, staging), signed) = (Scratch::carve([TILE_BYTES; 2])?, self.signed::<T>());
        let (mut best, mut positions) = ([T::of(f64::NEG_INFINITY); TILE], [0_i64; TILE]);
        // SAFETY: passed on to the caller.
        unsafe {
            run_inlined!(vectorized, || {
                for position in 0..self.lanes.length as i64 {
                    let tile = self.reader.read(
                        addresses.input(0).offset(position as isize * stride),
                        lanes.clone(),
                        staging,
                    );
                    for ((&x, best), at) in from_raw_parts(tile.cast::<T>(), lanes.len())
                        .iter()
                        .zip(&mut best)
                        .zip(&mut positions)
                    {
                        let is_better = beats(signed(x), *best);
                        (*best, *at) = (
                            if is_better { signed(x) } else { *best },
                            if is_better { position } else { *at },
                        );
                    }
                }
            });
            writer.write(addresses.output(), lanes, positions.as_ptr().cast(), staging);
        }
        Ok(())
    }
}

/// A NaN beats every number, and nothing beats a NaN.
#[inline(always)]
fn beats<T: Real<Mask = bool>>(x: T, best: T) -> bool {
    !x.less_equal(best) & best.equal(best)
}

/// NaN if there is one.
#[inline(always)]
fn greatest<T: Real<Mask = bool>>(tile: &[T], signed: impl Fn(T) -> T) -> T {
    let (groups, rest) = tile.as_chunks::<WIDTH>();
    let (mut lanes, mut unordered) = ([T::of(f64::NEG_INFINITY); WIDTH], [<T::Bits>::of(0); WIDTH]);
    for group in groups {
        for lane in 0..WIDTH {
            lanes[lane] = lanes[lane].at_least(signed(group[lane]));
            unordered[lane] =
                unordered[lane] | Integer::of(-i64::from(!group[lane].equal(group[lane])));
        }
    }
    // Seen through, what follows would make the compiler narrow the loop above.
    let lanes: [T; WIDTH] = std::hint::black_box(std::array::from_fn(|lane| {
        T::from_bits(lanes[lane].to_bits() | unordered[lane])
    }));
    let all = lanes.into_iter().chain(rest.iter().map(|&x| signed(x)));
    let (greatest, has_nan) =
        all.fold((lanes[0], false), |(most, has_nan), x| (most.at_least(x), has_nan | !x.equal(x)));
    if has_nan { T::of(f64::NAN) } else { greatest }
}

impl OpKernel for FloatExtremes {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let (count, work) = (self.lanes.count(), self.work());
        let Some(across) = &self.across else {
            let along = if self.is_single { Self::along::<f32> } else { Self::along::<f64> };
            // SAFETY: passed on to the caller, and each task has lanes of its own.
            return for_each_range(count, work, &|lanes| unsafe { along(self, addresses, lanes) });
        };
        let width = count.div_ceil(threads_for(work)).next_multiple_of(WIDTH).clamp(WIDTH, TILE);
        let run = if self.is_single { Self::across::<f32> } else { Self::across::<f64> };
        for_each_range(count.div_ceil(width), work, &|tiles| {
            // SAFETY: as above.
            chunks(tiles.start * width..count.min(tiles.end * width), width)
                .try_for_each(|lanes| unsafe { run(self, addresses, lanes, across) })
        })
    }

    fn work(&self) -> usize {
        self.lanes.count() * self.lanes.length
    }
}
