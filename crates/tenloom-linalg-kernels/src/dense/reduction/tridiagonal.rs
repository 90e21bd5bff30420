//! `A = Q T Qᴴ` for a Hermitian matrix.

use faer::{MatRef, Par};
use pulp::{Simd, WithSimd};

use super::{Band, MOST_PARTS, SIDE, Tile, Vector, dot, panel, part_count};
use crate::dense::lanes::{dispatch, vectorized};
use crate::dense::reflections::{Householder, Reflections};
use crate::dense::{Field, Result, parts};

pub(in crate::dense) struct Tridiagonalised<T> {
    pub band: Band,
    pub q: Reflections<T>,
}

/// The update `A += v wᴴ + w vᴴ` that is due, and the `next` reflection's vector.
struct Vectors<T> {
    v: Vector<T>,
    w: Vector<T>,
    next: Vector<T>,
}

impl<T: Field> Tridiagonalised<T> {
    /// Of the Hermitian part of a matrix over a `unit` that brings its elements near 1.
    pub(in crate::dense) fn new(a: MatRef<'_, T>, unit: f64, threads: Par) -> Result<Self> {
        let (n, half) = (a.nrows(), 0.5 / unit);
        // Each panel starts with its whole tile on the diagonal.
        let element = |i, j| a[(i, j)] * half + a[(j, i)].conjugate() * half;
        let mut panels =
            parts::map(n.div_ceil(SIDE), threads, &|number| panel(a, number, number, element))?;
        let (mut band, mut q, zeros) =
            (Band::zeros(n), Reflections::new(1, n), Vector::<T>::zeros(n));
        let mut images = vec![zeros.clone(); MOST_PARTS];
        let mut vectors = Vectors { v: zeros.clone(), w: zeros.clone(), next: zeros };
        for k in 0..n {
            let Vectors { v, w, next } = &mut vectors;
            let reflection = vectorized(
                #[inline(always)]
                || {
                    let (own, of_v, of_w) = (k / SIDE, w[k].conjugate(), v[k].conjugate());
                    next.quads_mut()[own..]
                        .iter_mut()
                        .zip(&panels[own])
                        .for_each(|(to, tile)| *to = tile[k % SIDE].0);
                    let update = v[k..].iter().zip(&w[k..]);
                    next[k..]
                        .iter_mut()
                        .zip(update)
                        .for_each(|(x, (&v, &w))| *x += v * of_v + w * of_w);
                    band.diagonal[k] = next[k].real_part();
                    next[..=k].fill(0.0.into());
                    (k + 1 < n).then(|| Householder::in_place(&mut next[k + 1..n]))
                },
            );
            let Some(Householder { weight, image, .. }) = reflection else { break };
            band.beside[k] = image;
            q.push(&next[k + 1..n], weight)?;

            let count = pass(&mut panels, (k + 1) / SIDE, &vectors, &mut images, threads);
            let Vectors { v, w, next } = &mut vectors;
            std::mem::swap(v, next);
            vectorized(
                #[inline(always)]
                || {
                    w.set_to_sum(&images[..count], k + 1);
                    let of_v = T::from(0.5 * weight.squared() * dot(v, w).real_part());
                    w.iter_mut().zip(v.iter()).for_each(|(w, &v)| *w = v * of_v - *w * weight);
                },
            );
        }
        Ok(Self { band, q })
    }
}

/// Updates the panels from the `first` on, and multiplies them by the next vector. Gives how many `images` add up to that.
fn pass<T: Field>(
    panels: &mut [Vec<Tile<T>>],
    first: usize,
    vectors: &Vectors<T>,
    images: &mut [Vector<T>],
    threads: Par,
) -> usize {
    let (end, mut rest) = (panels.len(), &mut panels[first..]);
    let (side, mut passes) = (rest.len(), smallvec::SmallVec::<[_; MOST_PARTS]>::new());
    let count = part_count::<T>(side * side / 2, threads);
    for (later, image) in (0..count).rev().zip(images) {
        // The later parts are a triangle with their share of the tiles.
        let left = (side as f64 * (later as f64 / count as f64).sqrt()) as usize;
        let (first, panels);
        (first, (panels, rest)) = (end - rest.len(), rest.split_at_mut(rest.len() - left));
        passes.push(Pass { panels, first, vectors, image });
    }
    parts::for_each(&mut passes, threads, &|pass| dispatch(pass));
    count
}

struct Pass<'a, T> {
    panels: &'a mut [Vec<Tile<T>>],
    /// The number of the first panel.
    first: usize,
    vectors: &'a Vectors<T>,
    image: &'a mut Vector<T>,
}

impl<T: Field> WithSimd for &mut Pass<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.image.fill(0.0.into());
        let (Vectors { v, w, next }, image) = (self.vectors, self.image.quads_mut());
        let (v, w, next, zero) = (v.quads(), w.quads(), next.quads(), T::from(0.0).splat(simd));
        for (panel, own) in self.panels.iter_mut().zip(self.first..) {
            let (mut factors, mut sums) = ([[zero; 3]; SIDE], [zero; SIDE]);
            for (j, factors) in factors.iter_mut().enumerate() {
                *factors = [
                    w[own][j].conjugate().splat(simd),
                    v[own][j].conjugate().splat(simd),
                    next[own][j].splat(simd),
                ];
            }
            // The sums cover the whole tile on the diagonal, so what the loop adds for that is dropped.
            let before = image[own];
            let rows =
                v[own..].iter().zip(&w[own..]).zip(next[own..].iter().zip(&mut image[own..]));
            for (tile, ((v, w), (next, image))) in panel.iter_mut().zip(rows) {
                for (lane, image) in T::vectors_mut::<S>(image).iter_mut().enumerate() {
                    let (v, w, next) = (
                        T::vectors::<S>(v)[lane],
                        T::vectors::<S>(w)[lane],
                        T::vectors::<S>(next)[lane],
                    );
                    let mut sum = *image;
                    for j in 0..SIDE {
                        let element = &mut T::vectors_mut::<S>(&mut tile[j].0)[lane];
                        let x = T::mul_add(simd, [factors[j][0], v, *element]);
                        let x = T::mul_add(simd, [factors[j][1], w, x]);
                        *element = x;
                        sum = T::mul_add(simd, [factors[j][2], x, sum]);
                        sums[j] = T::conj_mul_add(simd, [next, x, sums[j]]);
                    }
                    *image = sum;
                }
            }
            for j in 0..SIDE {
                image[own][j] = before[j] + T::total(simd, sums[j]).conjugate();
            }
        }
    }
}
