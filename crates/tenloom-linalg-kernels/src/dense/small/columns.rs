//! Matrices whose columns are padded with zeros to whole vectors, so that no loop has a remainder.

use std::ops::Range;

use faer::{Mat, MatRef};

use crate::dense::Field;
use crate::dense::lanes::vectorized;
use crate::dense::reflections::Householder;

const LANES: usize = 4;

pub(super) struct Columns<T> {
    elements: Vec<T>,
    /// The position in `elements` of the first vector, which is aligned.
    start: usize,
    /// The vectors in each column.
    height: usize,
}

/// `I − weight · v · vᴴ`, where `v` is zero before position `first`.
pub(super) struct Reflection<T> {
    first: usize,
    len: usize,
    /// From the vector that has position `first` on.
    v: Vec<[T; LANES]>,
    weight: T,
}

impl<T: Field> Reflection<T> {
    /// The reflection whose adjoint takes `x[first..]` to a real multiple of its first axis, and that multiple.
    pub(super) fn onto_axis(x: &[T], first: usize) -> (Self, f64) {
        let mut v = vec![[T::from(0.0); LANES]; x.len().div_ceil(LANES) - first / LANES];
        let own = &mut v.as_flattened_mut()[first % LANES..][..x.len() - first];
        own.copy_from_slice(&x[first..]);
        let Householder { weight, image, .. } = Householder::in_place(own);
        (Self { first, len: x.len(), v, weight }, image)
    }
}

impl<T: Field> Columns<T> {
    fn zeros(rows: usize, columns: usize) -> Self {
        let height = rows.div_ceil(LANES);
        let elements = vec![T::from(0.0); (height * columns + 1) * LANES];
        let start = elements.as_ptr().align_offset(size_of::<[T; LANES]>()) % LANES;
        Self { elements, start, height }
    }

    #[inline(always)]
    fn vectors(&mut self) -> &mut [[T; LANES]] {
        self.elements[self.start..].as_chunks_mut().0
    }

    pub(super) fn of(a: MatRef<'_, T>) -> Self {
        let mut all = Self::zeros(a.nrows(), a.ncols());
        for (j, column) in a.col_iter().enumerate() {
            all.column(j).iter_mut().zip(column.iter()).for_each(|(to, &from)| *to = from);
        }
        all
    }

    /// The first `width` columns of a product of reflections.
    pub(super) fn product_of(reflections: &[Reflection<T>], rows: usize, width: usize) -> Self {
        let mut q = Self::zeros(rows, width);
        (0..width).for_each(|j| q.column(j)[j] = 1.0.into());
        for reflection in reflections.iter().rev() {
            q.reflect(reflection, reflection.weight, reflection.first.min(width)..width);
        }
        q
    }

    pub(super) fn matrix(mut self, rows: usize, columns: impl Iterator<Item = usize>) -> Mat<T> {
        let columns = Vec::from_iter(columns);
        let mut matrix = Mat::zeros(rows, columns.len());
        for (to, from) in columns.into_iter().enumerate() {
            matrix.col_as_slice_mut(to).copy_from_slice(&self.column(from)[..rows]);
        }
        matrix
    }

    pub(super) fn column(&mut self, j: usize) -> &mut [T] {
        self.from(0, j).as_flattened_mut()
    }

    /// A column from one of its vectors on.
    #[inline(always)]
    fn from(&mut self, vector: usize, j: usize) -> &mut [[T; LANES]] {
        let height = self.height;
        &mut self.vectors()[j * height + vector..(j + 1) * height]
    }

    /// Multiplies some columns by the adjoint of a reflection.
    pub(super) fn reflect_columns(&mut self, reflection: &Reflection<T>, columns: Range<usize>) {
        self.reflect(reflection, reflection.weight.conjugate(), columns);
    }

    fn reflect(&mut self, reflection: &Reflection<T>, weight: T, columns: Range<usize>) {
        let Reflection { first, v, .. } = reflection;
        vectorized(
            #[inline(always)]
            || {
                // Several sums at once hide each other's latency.
                let (height, top) = (self.height, first / LANES);
                let mut groups = self.vectors()[columns.start * height..columns.end * height]
                    .chunks_exact_mut(4 * height);
                for group in &mut groups {
                    let (front, back) = group.split_at_mut(2 * height);
                    let ((a, b), (c, d)) = (front.split_at_mut(height), back.split_at_mut(height));
                    let four = [&mut a[top..], &mut b[top..], &mut c[top..], &mut d[top..]];
                    reflect(four, v, weight);
                }
                for column in groups.into_remainder().chunks_exact_mut(height) {
                    reflect([&mut column[top..]], v, weight);
                }
            },
        );
    }

    /// Multiplies by a reflection from the right. Rows before its first are no longer needed.
    pub(super) fn reflect_rows(&mut self, Reflection { first, len, v, weight }: &Reflection<T>) {
        let (top, v) = (first / LANES, &v.as_flattened()[first % LANES..]);
        let mut image = vec![[T::from(0.0); LANES]; self.height - top];
        vectorized(
            #[inline(always)]
            || {
                for (j, &v) in (*first..*len).zip(v) {
                    add_multiple(&mut image, self.from(top, j), v);
                }
                for (j, &v) in (*first..*len).zip(v) {
                    add_multiple(self.from(top, j), &image, -*weight * v.conjugate());
                }
            },
        );
    }

    /// Rotates two columns into each other, if there are any.
    #[inline(always)]
    pub(super) fn rotate(&mut self, [i, j]: [usize; 2], [cos, sin]: [f64; 2]) {
        let ranges = [i, j].map(|column| column * self.height..(column + 1) * self.height);
        if let Ok([x, y]) = self.vectors().get_disjoint_mut(ranges) {
            for (first, second) in x.iter_mut().zip(y) {
                let (x, y) = (*first, *second);
                *first = lanes(|i| x[i] * cos + y[i] * sin);
                *second = lanes(|i| y[i] * cos - x[i] * sin);
                keep_lanes();
            }
        }
    }
}

#[inline(always)]
fn reflect<T: Field, const N: usize>(columns: [&mut [[T; LANES]]; N], v: &[[T; LANES]], weight: T) {
    let (mut sums, mut factors) = ([[T::from(0.0); LANES]; N], [weight; N]);
    for (k, v) in v.iter().enumerate() {
        for j in 0..N {
            let (sum, x) = (sums[j], columns[j][k]);
            sums[j] = lanes(|i| sum[i] + v[i].conjugate() * x[i]);
        }
        keep_lanes();
    }
    for (factor, sum) in factors.iter_mut().zip(sums) {
        *factor = -weight * ((sum[0] + sum[2]) + (sum[1] + sum[3]));
    }
    for (k, &v) in v.iter().enumerate() {
        for j in 0..N {
            let x = columns[j][k];
            columns[j][k] = lanes(|i| x[i] + v[i] * factors[j]);
        }
        keep_lanes();
    }
}

#[inline(always)]
fn lanes<T>(lane: impl Fn(usize) -> T) -> [T; LANES] {
    [lane(0), lane(1), lane(2), lane(3)]
}

#[inline(always)]
fn add_multiple<T: Field>(sum: &mut [[T; LANES]], term: &[[T; LANES]], factor: T) {
    for (sum, term) in sum.iter_mut().zip(term) {
        let (x, y) = (*sum, *term);
        *sum = lanes(|i| x[i] + y[i] * factor);
        keep_lanes();
    }
}

/// Stops the compiler from vectorising a loop across its vectors, which takes many shuffles.
#[inline(always)]
fn keep_lanes() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}
