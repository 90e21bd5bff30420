//! `A = U B Vᴴ` with an upper bidiagonal `B`, for a matrix that is not wide.

use faer::{MatRef, Par};
use pulp::{Simd, WithSimd};

use super::{Band, MOST_PARTS, SIDE, Tile, Vector, dot, panel, part_count};
use crate::dense::lanes::{dispatch, vectorized};
use crate::dense::reflections::{Householder, Reflections};
use crate::dense::{Field, Result, parts};

pub(in crate::dense) struct Bidiagonalised<T> {
    pub band: Band,
    pub u: Reflections<T>,
    pub v: Reflections<T>,
}

/// A step's update `A += u pᴴ + z vᴴ`, where `u` and `v` are the vectors of its two reflections.
#[derive(Clone)]
struct Update<T> {
    u: Vector<T>,
    p: Vector<T>,
    z: Vector<T>,
    v: Vector<T>,
}

impl<T: Field> Bidiagonalised<T> {
    /// Of a matrix over a `unit` that brings its elements near 1.
    pub(in crate::dense) fn new(a: MatRef<'_, T>, unit: f64, threads: Par) -> Result<Self> {
        let ((m, n), factor) = (a.shape(), unit.recip());
        let mut panels = parts::map(n.div_ceil(SIDE), threads, &|number| {
            panel(a, 0, number, |i, j| a[(i, j)] * factor)
        })?;
        let mut reduced =
            Self { band: Band::zeros(n), u: Reflections::new(0, m), v: Reflections::new(1, n) };
        let (column, row) = (Vector::<T>::zeros(m), Vector::<T>::zeros(n));
        let mut images = vec![column.clone(); MOST_PARTS];
        let mut due = Update { u: column.clone(), p: row.clone(), z: column, v: row };
        let mut next = due.clone();
        for k in 0..n {
            let left = vectorized(
                #[inline(always)]
                || {
                    let (top, of_u, of_z) = (k / SIDE, due.p[k].conjugate(), due.v[k].conjugate());
                    next.u.quads_mut()[top..]
                        .iter_mut()
                        .zip(&panels[top][top..])
                        .for_each(|(to, tile)| *to = tile[k % SIDE].0);
                    let update = due.u[k..].iter().zip(&due.z[k..]);
                    next.u[k..]
                        .iter_mut()
                        .zip(update)
                        .for_each(|(x, (&u, &z))| *x += u * of_u + z * of_z);
                    next.u[..k].fill(0.0.into());
                    Householder::in_place(&mut next.u[k..m])
                },
            );
            reduced.band.diagonal[k] = left.image;
            reduced.u.push(&next.u[k..m], left.weight)?;
            if k + 1 == n {
                break;
            }
            let count = pass(&mut panels, k, left.weight, &due, &mut next, &mut images, threads);
            let right = vectorized(
                #[inline(always)]
                || {
                    let Update { u, p, z, v } = &mut next;
                    let right = Householder::in_place(&mut v[k + 1..n]);
                    // The pass has multiplied by the row itself, which differs from `v` in its scale and its first element.
                    z.set_to_sum(&images[..count], k);
                    let (of_u, column) = (
                        dot(p, v),
                        panels[(k + 1) / SIDE].iter().map(|tile| &tile[(k + 1) % SIDE].0),
                    );
                    for ((z, u), column) in
                        z.quads_mut().iter_mut().zip(u.quads()).zip(column).skip(k / SIDE)
                    {
                        *z = std::array::from_fn(|i| {
                            -right.weight
                                * ((z[i] - column[i] * right.image) * right.factor + u[i] * of_u)
                        });
                    }
                    z[..=k].fill(0.0.into());
                    right
                },
            );
            reduced.band.beside[k] = right.image;
            reduced.v.push(&next.v[k + 1..n], right.weight)?;
            std::mem::swap(&mut due, &mut next);
        }
        Ok(reduced)
    }
}

/// Applies the update that is `due` to the columns after `k`, and finds `p` for the `next` one's `u` with this `weight`.
///
/// That one's `v` becomes the conjugate of the reflected row `k`. Gives how many `images` add up to the matrix times that.
fn pass<T: Field>(
    panels: &mut [Vec<Tile<T>>],
    k: usize,
    weight: T,
    due: &Update<T>,
    Update { u, p, v, .. }: &mut Update<T>,
    images: &mut [Vector<T>],
    threads: Par,
) -> usize {
    let first = (k + 1) / SIDE;
    [&mut *p, &mut *v].into_iter().for_each(|x| x[..SIDE * first].fill(0.0.into()));
    let (panels, height) = (&mut panels[first..], u.quads().len() - k / SIDE);
    let width = panels.len().div_ceil(part_count::<T>(panels.len() * height, threads));
    let results =
        p.quads_mut()[first..].chunks_mut(width).zip(v.quads_mut()[first..].chunks_mut(width));
    let parts = panels.chunks_mut(width).zip((first..).step_by(width)).zip(results).zip(images);
    let pass = |(((panels, first), (p, row)), image)| Pass {
        panels,
        first,
        k,
        weight,
        due,
        u,
        p,
        row,
        image,
    };
    let mut passes = smallvec::SmallVec::<[_; MOST_PARTS]>::from_iter(parts.map(pass));
    parts::for_each(&mut passes, threads, &|pass| dispatch(pass));
    passes.len()
}

struct Pass<'a, T> {
    panels: &'a mut [Vec<Tile<T>>],
    /// The number of the first panel.
    first: usize,
    k: usize,
    weight: T,
    due: &'a Update<T>,
    u: &'a Vector<T>,
    p: &'a mut [[T; SIDE]],
    row: &'a mut [[T; SIDE]],
    image: &'a mut Vector<T>,
}

impl<T: Field> WithSimd for &mut Pass<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.image.fill(0.0.into());
        let (top, zero, due) = (self.k / SIDE, T::from(0.0).splat(simd), self.due);
        for (number, panel) in self.panels.iter_mut().enumerate() {
            let (own, tiles) = (SIDE * (self.first + number), &mut panel[top..]);
            let (mut factors, mut sums) = ([[zero; 2]; SIDE], [zero; SIDE]);
            for (j, factors) in factors.iter_mut().enumerate() {
                *factors = [
                    due.p[own + j].conjugate().splat(simd),
                    due.v[own + j].conjugate().splat(simd),
                ];
            }
            let rows =
                due.u.quads()[top..].iter().zip(&due.z.quads()[top..]).zip(&self.u.quads()[top..]);
            for (tile, ((u, z), next)) in tiles.iter_mut().zip(rows) {
                for (lane, &next) in T::vectors::<S>(next).iter().enumerate() {
                    let (u, z) = (T::vectors::<S>(u)[lane], T::vectors::<S>(z)[lane]);
                    for j in 0..SIDE {
                        let element = &mut T::vectors_mut::<S>(&mut tile[j].0)[lane];
                        let x = T::mul_add(simd, [factors[j][0], u, *element]);
                        let x = T::mul_add(simd, [factors[j][1], z, x]);
                        *element = x;
                        sums[j] = T::conj_mul_add(simd, [next, x, sums[j]]);
                    }
                }
            }
            let mut weights = [zero; SIDE];
            for j in 0..SIDE {
                let p = -self.weight * T::total(simd, sums[j]).conjugate();
                let element = tiles[0][j].0[self.k % SIDE].conjugate() + p;
                (self.p[number][j], self.row[number][j]) =
                    if own + j > self.k { (p, element) } else { (0.0.into(), 0.0.into()) };
                weights[j] = self.row[number][j].splat(simd);
            }
            // The panel is still in the cache.
            for (tile, image) in tiles.iter().zip(&mut self.image.quads_mut()[top..]) {
                for (lane, image) in T::vectors_mut::<S>(image).iter_mut().enumerate() {
                    for j in 0..SIDE {
                        *image = T::mul_add(
                            simd,
                            [weights[j], T::vectors::<S>(&tile[j].0)[lane], *image],
                        );
                    }
                }
            }
        }
    }
}
