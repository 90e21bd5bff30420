//! Seeded random shapes, strides and values.

use tenloom_tensor::{
    Complex64, CustomElement, DType, Element, Kind, Layout, Primitive, Scalar, Tensor, dispatch,
};

/// A caller-defined element whose size is no power of two.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Triple([u16; 3]);

impl CustomElement for Triple {
    const IDENTITY: &'static str = "test.triple";
}

/// Which values to draw.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Values {
    /// Extreme integers, NaN, infinities and both zeros too.
    Wild,
    /// As `Wild`, but complex numbers stay finite and off the axes, where the reference is exact.
    Regular,
    /// Floats are small multiples of a half, so that their sums are exact in any order.
    Summable,
    /// Floats are whole numbers from -2 to 2, and one in ten thousand is NaN or infinite.
    Whole,
    /// From a little below zero to a little past the longest short axis, and now and then extreme.
    Indices,
}

pub(crate) struct Draw {
    state: u64,
    pub dtype: DType,
    /// The number of elements that a large shape has at most.
    pub most_elements: usize,
}

impl Draw {
    pub(crate) fn new(seed: u64, dtype: DType, most_elements: usize) -> Self {
        Self { state: seed, dtype, most_elements }
    }

    /// SplitMix64.
    fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mix = |x: u64, shift: u32, factor: u64| (x ^ x >> shift).wrapping_mul(factor);
        mix(mix(mix(self.state, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
    }

    pub(crate) fn below(&mut self, end: usize) -> usize {
        (self.bits() % end as u64) as usize
    }

    pub(crate) fn between(&mut self, low: i64, high: i64) -> i64 {
        low + self.below((high - low + 1) as usize) as i64
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub(crate) fn extent(&mut self) -> usize {
        self.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5])
    }

    pub(crate) fn extents(&mut self, count: usize) -> Vec<usize> {
        (0..count).map(|_| self.extent()).collect()
    }

    /// Short axes, or long ones if the draw allows many elements.
    pub(crate) fn shape(&mut self, least_rank: usize) -> Vec<usize> {
        let rank = least_rank + self.below(4);
        let mut shape = self.extents(rank);
        for axis in self.order(rank) {
            let room = self.most_elements / shape.iter().map(|&n| n.max(1)).product::<usize>();
            let share = if self.below(2) == 0 { room } else { room.isqrt() };
            shape[axis] *= (share - self.below(share / 2 + 1)).max(1);
        }
        shape
    }

    pub(crate) fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        (1..count).for_each(|i| order.swap(i, self.below(i + 1)));
        order
    }

    /// Some of the axes below `rank`, in any order.
    pub(crate) fn axes(&mut self, rank: usize) -> Vec<usize> {
        self.order(rank)[..self.below(rank + 1)].into()
    }

    pub(crate) fn index_dtype(&mut self) -> DType {
        self.pick(&[DType::I8, DType::I32, DType::I64, DType::U16, DType::U64])
    }

    pub(crate) fn tensor(&mut self, shape: &[usize], values: Values) -> Tensor {
        self.tensor_of(self.dtype, shape, values)
    }

    /// Its axes lie in any order, with gaps, reversed or broadcast, from any offset.
    pub(crate) fn tensor_of(&mut self, dtype: DType, shape: &[usize], values: Values) -> Tensor {
        let (mut strides, mut span) = (vec![0_isize; shape.len()], 1);
        let is_plain = self.below(4) == 0;
        for axis in
            if is_plain { (0..shape.len()).rev().collect() } else { self.order(shape.len()) }
        {
            strides[axis] = span * if is_plain { 1 } else { self.pick(&[1, 1, 1, 2, -1, -1, 0]) };
            span = span.max(strides[axis].abs() * shape[axis] as isize);
        }
        let offset = Layout::strided(shape, &strides).unwrap().offset() + self.below(3);
        let layout = Layout::new(shape, &strides, offset).unwrap();
        let count = layout.span();
        dispatch!(dtype, T => Tensor::from_parts(layout, (0..count).map(|_| T::from_scalar(self.value(dtype, values))).collect()), _ => {
            assert_eq!(dtype, Triple::DTYPE);
            Tensor::from_parts(layout, (0..count).map(|_| Triple([(); 3].map(|()| self.bits() as u16))).collect())
        })
        .unwrap()
    }

    pub(crate) fn value(&mut self, dtype: DType, values: Values) -> Scalar {
        let top_bit = 1_i128 << (8 * dtype.size().min(8) - 1);
        match (dtype.kind(), values) {
            (Kind::Bool, _) => Scalar::Bool(self.below(2) == 0),
            (Kind::Float, _) => Scalar::Real(self.real(values)),
            (Kind::Complex, Values::Regular) => {
                Scalar::Complex(Complex64::new(self.smooth(), self.smooth()))
            }
            (Kind::Complex, _) => {
                Scalar::Complex(Complex64::new(self.real(values), self.real(values)))
            }
            _ if self.below(10) == 0 => Scalar::Int(self.pick(&[top_bit, top_bit - 1, -1])),
            (_, Values::Indices) => Scalar::Int(self.between(-1, 5).into()),
            _ if self.below(4) == 0 => Scalar::Int((self.bits() >> self.below(64)).into()),
            _ => Scalar::Int(self.between(-4, 9).into()),
        }
    }

    fn real(&mut self, values: Values) -> f64 {
        match self.below(8) {
            _ if values == Values::Summable => self.between(-4, 4) as f64 / 2.0,
            _ if values == Values::Whole => match self.below(10_000) {
                0 => self.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]),
                _ => self.between(-2, 2) as f64,
            },
            0 => self.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1e30, -1e-30]),
            1..4 => self.between(-6, 6) as f64 / 2.0,
            _ => self.smooth(),
        }
    }

    fn smooth(&mut self) -> f64 {
        self.pick(&[1.0, -1.0]) * (0.1 + self.below(1 << 30) as f64 / f64::from(1 << 29))
    }
}
