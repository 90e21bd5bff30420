//! Seeded random programs whose results are the same in any order of summation.
//!
//! What enters a sum is a small whole number, NaN or an infinity, and a transcendental function is
//! rounded to such a number at once. So the bits of every result can be compared.

use tenloom_array::{
    Array, Index, Padding, Result, ScanOptions, concatenate, cond, einsum, keepdims, scan_with,
    select, truncate, while_loop,
};
use tenloom_ops::{Direction, ScatterOp};
use tenloom_tensor::{DType, Kind};

use crate::draw::Draw;

/// Whole numbers up to this are exact in `f32`, with room for the parts of a complex product.
const LARGEST_EXACT: f64 = (1 << 22) as f64;
const DEEPEST_NESTING: usize = 2;

#[derive(Clone)]
pub(crate) struct Known {
    pub array: Array,
    /// If finite: every finite element is a whole number of at most this magnitude.
    pub bound: f64,
}

impl Known {
    fn any(array: Array) -> Self {
        Self { array, bound: f64::INFINITY }
    }

    fn like(&self, array: Array) -> Self {
        Self { array, bound: self.bound }
    }

    /// With small whole numbers in place of the elements, unless `bound` holds already.
    fn within(self, bound: f64, generator: &Generator) -> Result<Self> {
        let rounded = |x: Array| select(&x.isfinite()?, x.clip(-1, 1)?.round()?, x);
        let array = match self.array.dtype().kind() {
            _ if self.bound <= bound || generator.is_smooth => return Ok(self),
            Kind::Float => rounded(self.array)?,
            Kind::Complex => rounded(self.array.real()?)?.complex(rounded(self.array.imag()?)?)?,
            _ => return Ok(self),
        };
        Ok(Self { array, bound: 2.0 })
    }
}

pub(crate) struct Generator {
    pub draw: Draw,
    /// Axes mostly have these, so that values meet without being cut.
    pub extents: [usize; 3],
    pub values: Vec<Known>,
    pub depth: usize,
    /// A program to differentiate rounds nothing, stays in double precision, and has no `while_loop`.
    pub is_smooth: bool,
}

impl Generator {
    /// Adds `count` values, and gives the last and some others.
    pub(crate) fn run(&mut self, count: usize) -> Result<Vec<Array>> {
        self.grow(count)?;
        let others = (0..self.draw.below(3)).map(|_| self.recent().array).collect::<Vec<_>>();
        Ok(self.values.last().map(|last| last.array.clone()).into_iter().chain(others).collect())
    }

    fn grow(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            let x = self.recent();
            let value = match self.draw.below(20) {
                0..7 => self.elementwise(x)?,
                7..9 => self.unary(x)?,
                _ if x.array.rank() == 0 => self.reshaped(x)?,
                9..11 => self.reshaped(x)?,
                11..13 => self.reduction(x)?,
                13..15 => self.normalised(x)?,
                15..17 => self.contraction(x)?,
                17 => self.indexed(x)?,
                _ if self.depth < DEEPEST_NESTING => self.control(x)?,
                _ => self.unary(x)?,
            };
            self.values.push(value);
        }
        Ok(())
    }

    fn recent(&mut self) -> Known {
        let reach = self.draw.pick(&[1, 1, 2, 4, usize::MAX]).min(self.values.len());
        self.values[self.values.len() - 1 - self.draw.below(reach)].clone()
    }

    /// Any value, made to have this shape and dtype.
    fn partner(&mut self, shape: &[usize], dtype: DType) -> Result<Known> {
        let x = self.values[self.draw.below(self.values.len())].clone();
        self.fitted(x, shape, dtype)
    }

    fn fitted(&mut self, x: Known, shape: &[usize], dtype: DType) -> Result<Known> {
        let x = converted(x, dtype)?;
        let mut array = x.array.clone();
        while array.rank() > shape.len() {
            array = self.with_extent(array, 0, 1)?.squeeze(0)?;
        }
        while array.rank() < shape.len() {
            array = array.expand_dims(self.draw.below(array.rank() + 1))?;
        }
        for (axis, &extent) in shape.iter().enumerate() {
            let own = array.shape()?;
            if let Some(other) = (axis..own.len()).find(|&other| own[other] == extent) {
                array = array.swapaxes(axis, other)?;
            } else if own[axis] != 1 {
                array = self.with_extent(array, axis, extent)?;
            }
        }
        Ok(Known { array: array.broadcast_to(shape)?, bound: x.bound.max(1.0) })
    }

    /// By slicing, padding or joining.
    fn with_extent(&mut self, x: Array, axis: usize, extent: usize) -> Result<Array> {
        let own = x.shape()?[axis];
        if own >= extent {
            let step = if extent > 0 && own >= 2 * extent { self.draw.pick(&[1, 2]) } else { 1 };
            let start = self.draw.below(own - extent * step + 1);
            return along(&x, axis, Index::from(start..start + extent * step).step(step as isize));
        }
        if 2 * own >= extent && self.draw.below(2) == 0 {
            let rest = self.with_extent(x.clone(), axis, extent - own)?;
            return concatenate([x, rest], axis);
        }
        let before = self.draw.below(extent - own + 1);
        let mut paddings = vec![Padding::new(0, 0); x.rank()];
        paddings[axis] = Padding::new(before, extent - own - before);
        x.pad(paddings, true)
    }

    fn elementwise(&mut self, x: Known) -> Result<Known> {
        let x = numeric(x)?;
        let y = self.partner(&x.array.shape()?, x.array.dtype())?;
        let (a, b, larger) = (&x.array, &y.array, x.bound.max(y.bound));
        let (array, bound) = match self.draw.below(10) {
            0 | 1 => (a + b, x.bound + y.bound),
            2 => (b - a, x.bound + y.bound),
            3 | 4 => (a * b, x.bound * y.bound),
            5 => (a.maximum(b)?, larger),
            6 => (select(&a.less(b)?, a, b)?, larger),
            7 => (a.greater_equal(b)?, 1.0),
            8 if self.is_smooth => (a / (b * b.conj()? + 1), f64::INFINITY),
            8 if a.dtype().kind() == Kind::Float => (a / b, f64::INFINITY),
            _ => (a * self.draw.between(0, 3), 3.0 * x.bound),
        };
        Ok(Known { array, bound })
    }

    fn unary(&mut self, x: Known) -> Result<Known> {
        let x = numeric(x)?;
        Ok(match (self.draw.below(6), x.array.dtype().kind()) {
            (0, _) => x.like(-&x.array),
            (2 | 4, _) if self.is_smooth => {
                let function = self.draw.pick(&[Array::exp, Array::tanh, Array::sin]);
                Known::any(function(&(&x.array / (&x.array * x.array.conj()? + 1.0)))?)
            }
            (5, _) if self.is_smooth => {
                converted(x, self.draw.pick(&[DType::F64, self.draw.dtype]))?
            }
            (1 | 2, Kind::Complex) => x.like(x.array.conj()?),
            (3, Kind::Complex) => x.like(x.array.imag()?),
            // At a zero this is a cusp, which has no derivative to check.
            (1, Kind::Float) if self.is_smooth => Known::any((x.array.pow(2)? + 1).sqrt()?),
            (1, Kind::Float) => Known::any(x.array.abs()?.sqrt()?),
            (2, Kind::Float) => {
                let function = self.draw.pick(&[Array::exp, Array::tanh, Array::sin, Array::erf]);
                let (dtype, x) = (x.array.dtype(), x.within(3.0, self)?);
                Known {
                    array: (function(&x.array.astype(DType::F64)?)? * 3).round()?.astype(dtype)?,
                    bound: 61.0,
                }
            }
            (3, _) => x.like(x.array.abs()?),
            _ => converted(
                x,
                self.draw.pick(&[DType::F32, DType::F64, DType::I32, self.draw.dtype]),
            )?,
        })
    }

    fn reshaped(&mut self, x: Known) -> Result<Known> {
        let (array, shape, rank) = (&x.array, x.array.shape()?, x.array.rank());
        let array = match self.draw.below(7) {
            0 | 1 => array.transpose(self.draw.order(rank))?,
            2 => array.flip(self.draw.axes(rank))?,
            3 => array.reshape(
                self.draw.order(rank).iter().map(|&axis| shape[axis]).collect::<Vec<_>>(),
            )?,
            4 if rank > 0 => {
                let axis = self.draw.below(rank);
                let longer = self.with_extent(array.clone(), axis, shape[axis] + 2)?;
                self.with_extent(longer, axis, shape[axis])?
            }
            _ => {
                let axes = self.draw.axes(3);
                let shape: Vec<_> = axes.iter().map(|&axis| self.extents[axis]).collect();
                return self.fitted(x.clone(), &shape, array.dtype());
            }
        };
        Ok(Known { array, bound: x.bound.max(1.0) })
    }

    fn reduction(&mut self, x: Known) -> Result<Known> {
        let (axes, shape) = (self.draw.axes(x.array.rank()), x.array.shape()?);
        let count = axes.iter().map(|&axis| shape[axis] as f64).product::<f64>();
        if count > 0.0 && self.draw.below(2) == 0 {
            return Ok(x.like(unsigned_zeros(x.array.max(axes)?)?));
        }
        let x = widened(x)?.within(LARGEST_EXACT / count, self)?;
        Ok(Known { array: unsigned_zeros(x.array.sum(axes)?)?, bound: x.bound * count.max(1.0) })
    }

    /// A reduction that goes back into what it came from, as in a softmax.
    fn normalised(&mut self, x: Known) -> Result<Known> {
        let (axis, shape) =
            (self.draw.pick(&[x.array.rank() - 1, x.array.rank() - 1, 0]), x.array.shape()?);
        let x = widened(x)?.within(LARGEST_EXACT / (shape[axis] + 1) as f64, self)?;
        let total = match self.draw.below(2) {
            0 if shape[axis] > 0 => x.array.min(keepdims(axis))?,
            _ => x.array.sum(keepdims(axis))?,
        };
        Ok(Known {
            array: &x.array - unsigned_zeros(total)?,
            bound: x.bound * (shape[axis] + 1) as f64,
        })
    }

    fn contraction(&mut self, x: Known) -> Result<Known> {
        let (x, columns) = (widened(x)?, self.draw.pick(&[1, 3, 8, 20]));
        let (shape, axis) = (x.array.shape()?, self.draw.below(x.array.rank()));
        let (left, summed) = (&"abcdef"[..shape.len()], &"abcdef"[axis..=axis]);
        let columns = if shape[axis] < 40 && self.draw.below(2) == 0 {
            shape[axis]
        } else {
            columns.min(shape[axis].max(2))
        };
        let (right, own) = match self.draw.below(2) {
            0 if axis > 0 => (format!("a{summed}z"), vec![shape[0], shape[axis], columns]),
            _ => (format!("z{summed}"), vec![columns, shape[axis]]),
        };
        let most = (LARGEST_EXACT / shape[axis] as f64).sqrt();
        let (y, x) =
            (self.partner(&own, x.array.dtype())?.within(most, self)?, x.within(most, self)?);
        let spec = format!("{left},{right}->{}", left.replace(summed, "z"));
        let array = unsigned_zeros(einsum(spec, [&x.array, &y.array])?)?;
        Ok(Known { array, bound: x.bound * y.bound * shape[axis].max(1) as f64 })
    }

    fn indexed(&mut self, x: Known) -> Result<Known> {
        let (shape, axis) = (x.array.shape()?, self.draw.below(x.array.rank()));
        if shape.contains(&0) {
            return Ok(x);
        }
        // The reference sorts and accumulates in quadratic time.
        let is_short = shape[axis] < 50;
        let count = shape[axis].min(5);
        let positions = self.partner(&[count], DType::I64)?.array.remainder(shape[axis])?;
        let starts = |positions: &Array| {
            let start = positions.slice([Index::from(0)])?;
            Ok::<_, tenloom_array::Error>(vec![start; shape.len()])
        };
        let window: Vec<_> = shape.iter().map(|extent| extent.div_ceil(2)).collect();
        Ok(match self.draw.below(7) {
            0 if is_short => x.like(x.array.sort(axis)?),
            1 if is_short => {
                let x = widened(x)?.within(1000.0, self)?;
                Known { array: unsigned_zeros(x.array.cumsum(axis)?)?, bound: 50.0 * x.bound }
            }
            2 => x.like(x.array.take(&positions, axis)?),
            3 => x.like(x.array.dynamic_slice(starts(&positions)?, window)?),
            5 => {
                let length = positions.slice([Index::from(0)])?;
                let [start] = truncate([(&x.array, axis)], &length)?;
                x.like(start.maximum(start.flip(axis)?)?.pad_to(shape[axis], axis)?)
            }
            4 => Known::any(x.array.put(ScatterOp::Set, &positions, true, axis)?),
            _ => {
                let part = self.partner(&window, x.array.dtype())?.array;
                Known::any(x.array.dynamic_update_slice(starts(&positions)?, &part)?)
            }
        })
    }

    fn control(&mut self, x: Known) -> Result<Known> {
        let (shape, dtype) = (x.array.shape()?, x.array.dtype());
        let carries = vec![x.array.clone(), self.partner(&shape, dtype)?.array];
        let mut results = match self.draw.below(3) {
            0 => {
                let condition = self.partner(&[], DType::Bool)?.array;
                let mut other = self.fork();
                cond(&condition, || self.body(&carries, None), || other.body(&carries, None))?
            }
            1 if !self.is_smooth => {
                let turns = self.draw.between(0, 3);
                // An array of the trace, so that the loop is recorded.
                let start = self.partner(&[], DType::I64)?.array.multiply(0)?;
                let step = |(turn, carries): (Array, Vec<Array>)| {
                    Ok((turn + 1, self.body(&carries, None)?))
                };
                while_loop(|(turn, _)| turn.less(turns), step, (start, carries))?.1
            }
            _ => {
                let rows = [self.draw.below(4), self.draw.pick(&self.extents)];
                let sequence = self.partner(&rows, dtype)?.array;
                let direction = self.draw.pick(&[Direction::Ascending, Direction::Descending]);
                let step = |carries: Vec<Array>, row: Array| {
                    let next = self.body(&carries, Some(row))?;
                    let source = Known::any(self.draw.pick(&[&carries[0], &next[0]]).clone());
                    Ok((next, self.fitted(source, &rows[1..], dtype)?.array))
                };
                let (mut last, stacked) = scan_with(
                    step,
                    carries,
                    sequence,
                    ScanOptions::default().direction(direction),
                )?;
                last.insert(self.draw.below(3), stacked);
                last
            }
        };
        let last = results.remove(0);
        self.values.extend(results.into_iter().map(Known::any));
        Ok(Known::any(last))
    }

    /// The next carries. Some stay, and some change places.
    fn body(&mut self, carries: &[Array], row: Option<Array>) -> Result<Vec<Array>> {
        let mut inner = self.fork();
        inner.values.extend(row.iter().chain(carries).cloned().map(Known::any));
        inner.grow(1 + self.draw.below(4))?;
        let next = |carry: &Array| match inner.draw.below(4) {
            0 => Ok(carries[inner.draw.below(carries.len())].clone()),
            _ => {
                let value = inner.recent();
                Ok(inner.fitted(value, &carry.shape()?, carry.dtype())?.array)
            }
        };
        carries.iter().map(next).collect()
    }

    fn fork(&mut self) -> Self {
        let draw = Draw::new(self.draw.below(1 << 40) as u64, self.draw.dtype, 1);
        Self { draw, values: self.values.clone(), depth: self.depth + 1, ..*self }
    }
}

fn along(x: &Array, axis: usize, index: Index) -> Result<Array> {
    x.slice([vec![Index::from(..); axis], vec![index]].concat())
}

fn converted(x: Known, dtype: DType) -> Result<Known> {
    // An infinity saturates, and a negative number wraps.
    let keeps_bound = x.array.dtype() == dtype
        || x.array.dtype() == DType::Bool
        || matches!(dtype.kind(), Kind::Float | Kind::Complex);
    let array = x.array.astype(dtype)?;
    Ok(if keeps_bound { x.like(array) } else { Known::any(array) })
}

fn numeric(x: Known) -> Result<Known> {
    if x.array.dtype() == DType::Bool { converted(x, DType::F64) } else { Ok(x) }
}

/// In a dtype whose sums are exact.
fn widened(x: Known) -> Result<Known> {
    if x.array.dtype() == DType::F16 { converted(x, DType::F32) } else { numeric(x) }
}

/// The sign of a zero total depends on the order of its terms.
fn unsigned_zeros(x: Array) -> Result<Array> {
    if x.dtype() == DType::Bool { Ok(x) } else { x.add(0) }
}
