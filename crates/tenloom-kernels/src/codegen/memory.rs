//! Loading and storing lanes at any stride. No byte is touched that is not an element's.

use smallvec::SmallVec;
use tenloom_tensor::DType;

use super::assembler::{Address, Half, Op, Transfer, Width};
use super::block::{Block, Value};
use super::conversions::signedness;

/// Numbers of a dtype that is not complex, one for each lane.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub first: Address,
    pub stride: isize,
    pub dtype: DType,
}

/// How many lanes a vector has, and how many of those hold elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lanes {
    pub all: usize,
    pub used: usize,
}

impl Lanes {
    pub(super) const ONE: Self = Self { all: 1, used: 1 };
}

/// Where each piece of a vector is, for pieces of one size.
type Offsets = SmallVec<[isize; 16]>;

fn offsets(count: usize, stride: isize) -> Offsets {
    (0..count as isize).map(|i| i * stride).collect()
}

/// Whether pieces of this size lie as one that can be moved at once.
fn is_one_piece(offsets: &[isize], size: usize) -> bool {
    offsets.len().is_power_of_two()
        && offsets.windows(2).all(|pair| pair[1] - pair[0] == size as isize)
}

/// Joins pieces that fill up to 16 bytes into as few as the machine can move. Gives each one's position in the
/// vector, its size and its offset.
fn joined(offsets: &[isize], size: usize) -> impl Iterator<Item = (usize, usize, isize)> {
    let mut done = 0_usize;
    std::iter::from_fn(move || {
        let (start, rest) = (done, offsets.get(done..).filter(|rest| !rest.is_empty())?);
        let fits = |&count: &usize| {
            count * size <= 8
                && start.is_multiple_of(count)
                && rest.get(..count).is_some_and(|it| is_one_piece(it, size))
        };
        let count = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
        done += count;
        Some((start * size, count * size, rest[0]))
    })
}

impl Block {
    /// A run with no stride fills every lane.
    pub(super) fn load(&mut self, Run { first, stride, dtype }: Run, lanes: Lanes) -> Value {
        let size = dtype.size();
        let packed = match stride == 0 || lanes.used == 1 {
            true => self.transfer(Transfer::Broadcast(size), first, &[]),
            false => self.gather(first, &offsets(lanes.used, stride), size),
        };
        match size {
            1 | 2 => self.apply(
                Op::Extend(size as u8, signedness(dtype)),
                Width::Single,
                4 * lanes.all,
                &[packed],
            ),
            _ => packed,
        }
    }

    pub(super) fn store(&mut self, Run { first, stride, dtype }: Run, lanes: Lanes, value: Value) {
        let size = dtype.size();
        let is_packed = size >= 4 || lanes.used == 1;
        let packed =
            if is_packed { value } else { self.truncate(value, Width::Single, lanes.all, size) };
        self.scatter(first, &offsets(lanes.used, stride), size, packed);
    }

    /// Loads `count` runs that alternate with no gaps, such as the parts of complex numbers. This one is the first.
    ///
    /// Each 16 bytes of the vectors are loaded from their own stretch of memory, so no shuffle has to cross them.
    pub(super) fn load_interleaved(&mut self, run: Run, count: usize, lanes: Lanes) -> Vec<Value> {
        let (size, bytes) = (run.dtype.size(), lanes.all * run.dtype.size());
        let member = |member: usize| Run { first: run.first.plus((member * size) as isize), ..run };
        if !can_shuffle(run, count, lanes) {
            return (0..count).map(|number| self.load(member(number), lanes)).collect();
        }
        let stretches = offsets(bytes / 16, 16 * count as isize);
        let mixed = Vec::from_iter(
            (0..count).map(|i| self.gather(run.first.plus(16 * i as isize), &stretches, 16)),
        );
        let unmixed = |member| match count {
            2 => self.apply(
                Op::Unzip([Half::Low, Half::High][member]),
                Width::of(size),
                bytes,
                &mixed,
            ),
            _ => self.pick(&mixed, bytes, size, |lane| lane * count + member),
        };
        (0..count).map(unmixed).collect()
    }

    /// The inverse of [`Self::load_interleaved`].
    pub(super) fn store_interleaved(&mut self, run: Run, lanes: Lanes, values: &[Value]) {
        let (count, size, bytes) = (values.len(), run.dtype.size(), lanes.all * run.dtype.size());
        for (number, &value) in values.iter().enumerate() {
            if !can_shuffle(run, count, lanes) {
                self.store(
                    Run { first: run.first.plus((number * size) as isize), ..run },
                    lanes,
                    value,
                );
                continue;
            }
            let position = |lane: usize| number * 16 / size + lane;
            let mixed = match count {
                2 => self.apply(
                    Op::Zip([Half::Low, Half::High][number]),
                    Width::of(size),
                    bytes,
                    values,
                ),
                _ => self.pick(values, bytes, size, |lane| {
                    position(lane) % count * 16 / size + position(lane) / count
                }),
            };
            self.scatter(
                run.first.plus(16 * number as isize),
                &offsets(bytes / 16, 16 * count as isize),
                16,
                mixed,
            );
        }
    }

    /// Within each 16 bytes, lane `i` is lane `source(i)` of the values' lanes there, counted through all values.
    fn pick(
        &mut self,
        values: &[Value],
        bytes: usize,
        size: usize,
        source: impl Fn(usize) -> usize,
    ) -> Value {
        let source_byte = |byte: usize| source(byte / size) * size + byte % size;
        let mut picked = None;
        for (number, &value) in values.iter().enumerate() {
            let own = |byte| (source_byte(byte) / 16 == number).then(|| source_byte(byte) % 16);
            if (0..16).any(|byte| own(byte).is_some()) {
                let part = self.shuffle(value, bytes, own);
                picked =
                    Some(picked.map_or(part, |rest| {
                        self.apply(Op::Or, Width::Single, bytes, &[rest, part])
                    }));
            }
        }
        picked.expect("every lane has a source")
    }

    fn gather(&mut self, first: Address, offsets: &[isize], size: usize) -> Value {
        let (bytes, half) = (offsets.len() * size, offsets.len().next_power_of_two() / 2);
        if bytes >= 4 && is_one_piece(offsets, size) {
            return self.transfer(Transfer::Load(bytes), first.plus(offsets[0]), &[]);
        } else if bytes > 16 {
            let halves =
                [&offsets[..half], &offsets[half..]].map(|half| self.gather(first, half, size));
            return self.apply(Op::Concatenate, Width::Single, 2 * half * size, &halves);
        }
        let zero = self.constant([0; 16]);
        joined(offsets, size).fold(zero, |loaded, (at, size, offset)| match (at, size) {
            (0, 4..) => self.transfer(Transfer::Load(size), first.plus(offset), &[]),
            _ => self.transfer(
                Transfer::Insert { size, at, source: 0 },
                first.plus(offset),
                &[loaded],
            ),
        })
    }

    fn scatter(&mut self, first: Address, offsets: &[isize], size: usize, value: Value) {
        let (bytes, half) = (offsets.len() * size, offsets.len().next_power_of_two() / 2);
        if is_one_piece(offsets, size) {
            self.transfer(Transfer::Store { size: bytes, at: 0 }, first.plus(offsets[0]), &[value]);
        } else if bytes > 16 {
            self.scatter(first, &offsets[..half], size, value);
            let upper = self.upper_half(value, 2 * half * size);
            self.scatter(first, &offsets[half..], size, upper);
        } else {
            for (at, size, offset) in joined(offsets, size) {
                self.transfer(Transfer::Store { size, at }, first.plus(offset), &[value]);
            }
        }
    }
}

fn can_shuffle(run: Run, count: usize, lanes: Lanes) -> bool {
    count > 1
        && run.dtype.size() >= 4
        && lanes.used == lanes.all
        && lanes.all * run.dtype.size() >= 16
}
