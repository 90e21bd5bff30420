//! Each row is its operands, a NumPy expression, and the same in tenloom.

use tenloom::{
    Array, Complex64, DType, Ddof, Direction, DotAxes, NewAxis, Padding, ScatterOp,
    broadcast_arrays, concatenate, einsum, keepdims, lexsort, meshgrid, s, select, sort_by_keys,
    stack, truncate,
};

use crate::harness::{Nearness, Row, check};

macro_rules! rows {
    ($([$($name:ident)*] $expression:literal => $body:expr;)+) => {
        vec![$(Row {
            operands: vec![$((stringify!($name), stringify!($name).to_owned())),*],
            expression: $expression,
            function: |operands| {
                let [$($name),*] = &operands[..] else { unreachable!() };
                $body
            },
        }),+]
    };
}

pub(crate) use rows;

/// A copy of each row for each list of operands.
fn on_each(rows: Vec<Row>, choices: impl IntoIterator<Item = Vec<String>>) -> Vec<Row> {
    let copy = |row: &Row, keys: &[String]| {
        let names = row.operands.iter().map(|(name, _)| *name);
        Row { operands: names.zip(keys.iter().cloned()).collect(), ..*row }
    };
    choices
        .into_iter()
        .flat_map(|keys| rows.iter().map(|row| copy(row, &keys)).collect::<Vec<_>>())
        .collect()
}

const DTYPES: [&str; 14] =
    ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"];

fn each_dtype() -> impl Iterator<Item = Vec<String>> {
    DTYPES.into_iter().map(|code| vec![format!("left_{code}"), format!("right_{code}")])
}

#[test]
fn every_pair_of_dtypes_promotes() {
    let rows = rows! {
        [x y] "x + y" => x.add(y);
        [x y] "x < y" => x.less(y);
        [x y] "np.concatenate([x, y])" => concatenate([x, y], 0);
    };
    let pairs = DTYPES
        .into_iter()
        .flat_map(|x| DTYPES.map(|y| vec![format!("left_{x}"), format!("right_{y}")]));
    check(&on_each(rows, pairs), Nearness::Absolute);
}

#[test]
fn arithmetic_in_every_dtype() {
    let rows = rows! {
        [x y] "x - y" => x.subtract(y);
        [x y] "x * y" => x.multiply(y);
        [x y] "x / np.where(y == 0, np.ones_like(y), y)" => x.divide(select(&y.equal(0)?, y.full_like(1)?, y)?);
        [x y] "np.maximum(x, y)" => x.maximum(y);
        [x y] "np.minimum(x, y)" => x.minimum(y);
        [x y] "x & y" => x.bitwise_and(y);
        [x y] "x | y" => x.bitwise_or(y);
        [x y] "x ^ y" => x.bitwise_xor(y);
        [x y] "x << y" => x.left_shift(y);
        [x y] "x >> y" => x.right_shift(y);
        [x y] "x == y" => x.equal(y);
        [x y] "x >= y" => x.greater_equal(y);
        [x y] "x @ y" => x.matmul(y);
        [x y] "np.kron(x, y)" => x.kron(y);
        [x y] "np.where(x, y, 2)" => select(x, y, 2);
        [x] "x + 2" => x.add(2);
        [x] "x + 300" => x.add(300);
        [x] "x * -1" => x.multiply(-1);
        [x] "x * 0.5" => x.multiply(0.5);
        [x] "x * 2j" => x.multiply(Complex64::new(0.0, 2.0));
        [x] "x + True" => x.add(true);
        [x] "x > -1000" => x.greater(-1000);
        [x] "x <= 2**64 - 1" => x.less_equal(u64::MAX);
        [x] "np.power(x, 3)" => x.pow(3);
        [x] "np.clip(x, 1, 4)" => x.clip(1, 4);
        [x] "np.clip(x, -1, 300)" => x.clip(-1, 300);
        [x] "-x" => x.negative();
        [x] "~x" => x.invert();
        [x] "abs(x)" => x.abs();
        [x] "np.sign(x)" => x.sign();
        [x] "x.conj()" => x.conj();
        [x] "x.real" => x.real();
        [x] "x.imag" => x.imag();
        [x] "np.sqrt(x)" => x.sqrt();
        [x] "np.arcsinh(x)" => x.asinh();
        [x] "np.isfinite(x)" => x.isfinite();
        [x] "np.isinf(x)" => x.isinf();
        [x] "x.sum()" => x.sum(..);
        [x] "x[1:5].prod()" => x.slice(s![1..5])?.prod(..);
        [x] "x.max()" => x.max(..);
        [x] "x.argmin()" => x.argmin(..);
        [x] "x.any()" => x.any(..);
        [x] "x.all()" => x.all(..);
        [x] "x.mean()" => x.mean(..);
        [x] "x.var()" => x.var(..);
        [x] "np.linalg.norm(x)" => x.norm(..);
        [x] "x.cumsum()" => x.cumsum(0);
        [x] "np.sort(x)" => x.sort(0);
        [x] "np.flatnonzero(x)" => x.flatnonzero();
        [x] "np.count_nonzero(x)" => x.count_nonzero(..);
        [x] "np.diff(x)" => x.diff(0);
        [x] "np.trunc(x)" => x.trunc();
        [x] "np.signbit(x)" => x.signbit();
        [x] "np.logical_not(x)" => x.logical_not();
        [x] "np.unique(x)" => x.unique();
        [x y] "np.isin(x, y[:3])" => x.isin(&y.slice(s![..3])?);
        [x y] "np.logical_xor(x, y)" => x.logical_xor(y);
        [x y] "np.copysign(x, y)" => x.copysign(y);
        [x y] "np.nextafter(x, y)" => x.nextafter(y);
    };
    check(&on_each(rows, each_dtype()), Nearness::Absolute);
}

#[test]
fn division_is_floored() {
    let rows = rows! {
        [x y] "x % y" => x.remainder(y);
        [x y] "x // y" => x.floor_divide(y);
        [x y] "x[:, None] % y" => x.slice(s![.., NewAxis])?.remainder(y);
        [x y] "x[:, None] // y" => x.slice(s![.., NewAxis])?.floor_divide(y);
    };
    check(&on_each(rows, each_dtype().chain([vec!["reals".into(); 2]])), Nearness::Relative);
}

#[test]
fn elementary_functions_at_zeros_cuts_and_extremes() {
    let direct = || {
        rows! {
            [x] "np.exp(x)" => x.exp();
            [x] "np.log(x)" => x.log();
            [x] "np.sqrt(x)" => x.sqrt();
            [x] "np.sin(x)" => x.sin();
            [x] "np.cos(x)" => x.cos();
            [x] "np.tan(x)" => x.tan();
            [x] "np.sinh(x)" => x.sinh();
            [x] "np.cosh(x)" => x.cosh();
            [x] "np.tanh(x)" => x.tanh();
            [x] "abs(x)" => x.abs();
            [x] "np.angle(x)" => x.angle();
            [x] "np.round(x)" => x.round();
            [x] "np.isnan(x)" => x.isnan();
            [x] "np.isinf(x)" => x.isinf();
        }
    };
    let inverse = || {
        rows! {
            [x] "np.arcsin(x)" => x.asin();
            [x] "np.arccos(x)" => x.acos();
            [x] "np.arctan(x)" => x.atan();
            [x] "np.arcsinh(x)" => x.asinh();
            [x] "np.arccosh(x)" => x.acosh();
            [x] "np.arctanh(x)" => x.atanh();
        }
    };
    let real = rows! {
        [reals] "np.expm1(reals)" => reals.expm1();
        [reals] "np.log1p(reals)" => reals.log1p();
        [reals] "np.cbrt(reals)" => reals.cbrt();
        [reals] "1 / np.sqrt(reals)" => reals.rsqrt();
        [reals] "1 / (1 + np.exp(-reals))" => reals.logistic();
        [reals] "[math.erf(x) for x in reals]" => reals.erf();
        [reals] "np.floor(reals)" => reals.floor();
        [reals] "np.ceil(reals)" => reals.ceil();
        [reals] "np.copysign(np.floor(abs(reals) + 0.5), reals)" => reals.round_ties_away();
        [reals] "np.arctan2(reals[:, None], reals)" => reals.expand_dims(1)?.atan2(reals);
        [reals] "np.power(reals[:, None], reals)" => reals.expand_dims(1)?.pow(reals);
        [reals] "np.log2(reals)" => reals.log2();
        [cuts] "np.log10(cuts)" => cuts.log10();
        [] "np.arange(-1000, 1000) == np.log2(2.0 ** np.arange(-1000, 1000))" => {
            let exponents = Array::arange_by(-1000.0, 1000.0, 1.0)?;
            exponents.full_like(2)?.pow(&exponents)?.log2()?.equal(exponents)
        };
        [] "np.log10(10 ** np.arange(19)) == np.arange(19)" => Array::full([19], 10_i64)?.pow(Array::arange(19)?)?.log10()?.equal(Array::arange(19)?);
        [reals] "np.reciprocal(reals)" => reals.reciprocal();
        [reals] "np.square(reals)" => reals.square();
        [reals] "np.trunc(reals)" => reals.trunc();
        [reals] "np.hypot(reals[:, None], reals)" => reals.expand_dims(1)?.hypot(reals);
        [reals] "np.logaddexp(reals[:, None], reals)" => reals.expand_dims(1)?.logaddexp(reals);
        [reals] "np.copysign(reals[:, None], reals)" => reals.expand_dims(1)?.copysign(reals);
        [reals] "reals.view('u8')" => reals.bitcast(DType::U64);
    };
    let on = |rows, keys: &[&str]| on_each(rows, keys.iter().map(|&key| vec![key.into()]));
    check(&real, Nearness::Relative);
    check(&on(direct(), &["reals", "cuts"]), Nearness::Relative);
    check(&on(inverse(), &["reals", "cuts"]), Nearness::Relative);
    check(&on(direct(), &["specials", "extremes"]), Nearness::RelativeOnCpu);
    check(&on(inverse(), &["infinities", "extremes"]), Nearness::RelativeOnCpu);
}

#[test]
fn creation_and_broadcasting() {
    check(
        &rows! {
            [] "np.zeros((2, 0))" => Array::zeros([2, 0]);
            [] "np.ones(())" => Array::ones(());
            [] "np.ones((2, -1))" => Array::ones([2, -1]);
            [] "np.full((2, 3), 7, 'f4')" => Array::full([2, 3], 7_f32);
            [] "np.arange(-2)" => Array::arange(-2);
            [] "np.arange(9, -4, -3, 'i4')" => Array::arange_by(9, -4, -3);
            [] "np.arange(0.5, 2.0, 0.25)" => Array::arange_by(0.5, 2.0, 0.25);
            [] "np.arange(0, 0.3, 0.1, 'f4')" => Array::arange_by(0_f32, 0.3, 0.1);
        [] "np.linspace(2, 3, 1)" => Array::linspace(2.0, 3.0, 1);
            [] "np.linspace(2, 3, 0)" => Array::linspace(2.0, 3.0, 0);
            [vector] "np.linspace(-1, 0.1, 2 * len(vector))" => Array::linspace(-1.0, 0.1, 2 * vector.dim(0)?);
            [vector] "np.eye(3, len(vector), -1)" => Array::eye_with(3, vector.dim(0)?, -1);
            [row column] "np.stack(np.broadcast_arrays(row, column))" => stack(broadcast_arrays([row, column])?, 0);
            [vector column] "np.stack(np.meshgrid(vector, column, indexing='ij'))" => stack(meshgrid([vector, column])?, 0);
            [vector] "np.eye(len(vector) - 1)" => Array::eye(vector.dim(0)? - 1);
            [matrix] "np.arange(matrix.size) * len(matrix)" => Array::arange(matrix.size())?.multiply(matrix.dim(0)?);
            [matrix vector] "np.full((2, *matrix.shape), vector)" => Array::full((2, matrix.dim(0)?, matrix.dim(1)?), vector);
            [row column] "row - column" => row.subtract(column);
            [cube column] "cube / column" => cube.divide(column);
            [empty row] "empty * row" => empty.multiply(row);
            [matrix square] "matrix + square" => matrix.add(square);
            [scalar] "2.0 - scalar" => Ok(2.0 - scalar);
            [column row] "np.where(column > 0, row, -1.0)" => select(&column.greater(0)?, row, -1.0);
            [column] "np.broadcast_to(column, (2, 3, 5))" => column.broadcast_to([2, 3, 5]);
            [matrix] "np.broadcast_to(matrix, (3, 1))" => matrix.broadcast_to([3, 1]);
            [matrix vector] "matrix + 1j * vector" => matrix.complex(vector);
            [ties picks] "ties[:, :2] ** picks" => ties.slice(s![.., ..2])?.pow(picks);
        },
        Nearness::Relative,
    );
}

#[test]
fn reductions_and_sorts() {
    check(
        &rows! {
            [cube] "cube.sum((0, -1))" => cube.sum([0, -1]);
            [cube] "cube.sum(1, keepdims=True)" => cube.sum(keepdims(1));
            [cube] "cube.sum((1, 1))" => cube.sum([1, 1]);
            [cube] "cube.sum(3)" => cube.sum(3);
            [cube] "cube.min((2, 0), keepdims=True)" => cube.min(keepdims([2, 0]));
            [cube] "cube.argmax(1, keepdims=True)" => cube.argmax(keepdims(1));
            [cube] "cube.reshape(2, 12).argmax(1)" => cube.argmax([1, 2]);
            [scalar] "scalar.argmax()" => scalar.argmax(..);
            [empty] "empty.sum(0)" => empty.sum(0);
            [empty] "empty.max(0)" => empty.max(0);
            [empty] "empty.max(1)" => empty.max(1);
            [empty] "empty.mean(0)" => empty.mean(0);
            [reals] "reals.max()" => reals.max(..);
            [reals] "reals.argmin()" => reals.argmin(..);
            [waves] "waves.var(1, ddof=1)" => waves.var_with(1, Ddof(1));
            [matrix] "matrix.std(0)" => matrix.std(0);
            [matrix] "matrix.std(1, ddof=1)" => matrix.std_with(1, Ddof(1));
            [waves] "(abs(waves) ** 2).sum(0)" => waves.sum_of_squares(0);
            [cube] "np.linalg.norm(cube, axis=(0, 2))" => cube.norm([0, 2]);
            [cube] "np.exp(cube) / np.exp(cube).sum(1, keepdims=True)" => cube.softmax(1);
            [logits] "np.exp(logits - logits.max(1)[:, None]) / np.exp(logits - logits.max(1)[:, None]).sum(1)[:, None]" => logits.softmax(-1);
            [logits] "np.logaddexp.reduce(logits, 1)" => logits.logsumexp(1);
            [waves] "np.log(np.exp(waves).sum(0, keepdims=True))" => waves.logsumexp(keepdims(0));
            [empty] "np.log(empty.sum(0))" => empty.logsumexp(0);
            [cube] "cube.cumprod(1)" => cube.cumprod(1);
            [cube] "np.maximum.accumulate(cube, -1)" => cube.cummax(-1);
            [cube] "np.minimum.accumulate(cube, 0)" => cube.cummin(0);
            [reals] "np.sort(reals)" => reals.sort(0);
            [matrix] "-np.sort(-matrix, 0)" => matrix.sort_with(0, Direction::Descending);
            [ties] "np.argsort(ties, stable=True)" => ties.argsort(-1);
            [ties] "np.argsort(-ties, stable=True)" => ties.argsort_with(-1, Direction::Descending);
            [ties others] "np.lexsort([ties, others])" => lexsort([ties, others], -1);
            [ties others] "np.take_along_axis(ties * 0.5, np.lexsort([ties, others]), 1)" =>
                Ok(sort_by_keys([others.clone(), ties.clone()], ties * 0.5, 1, Direction::Ascending)?.1);
        },
        Nearness::Absolute,
    );
}

#[test]
fn structure() {
    check(
        &rows! {
            [cube] "cube.reshape(4, -1)" => cube.reshape([4, -1]);
            [cube] "cube.reshape(5, -1)" => cube.reshape([5, -1]);
            [empty] "empty.reshape(0, -1)" => empty.reshape([0, -1]);
            [square] "square.ravel()" => square.ravel();
            [cube] "cube.T" => cube.transpose(..);
            [cube] "cube.transpose(1, -1, 0)" => cube.transpose([1, -1, 0]);
            [cube] "cube.transpose(1, 0)" => cube.transpose([1, 0]);
            [waves] "waves.conj().T" => waves.adjoint();
            [cube] "cube.trace(0, 1, 2)" => cube.trace();
            [cube] "cube.transpose(2, 0, 1).reshape(-1, cube.shape[1])" => cube.fuse_axes([2, 0]);
            [cube] "cube.reshape(*cube.shape[:2], 2, -1)" => cube.split_axis(-1, [2, -1]);
            [cube] "cube.reshape(*cube.shape[:2], 7, -1)" => cube.split_axis(-1, [7, -1]);
            [cube] "cube.swapaxes(0, -1)" => cube.swapaxes(0, -1);
            [batch] "np.moveaxis(batch, 0, 2)" => batch.moveaxis(0, 2);
            [matrix] "np.expand_dims(matrix, (-1, 0))" => matrix.expand_dims([-1, 0]);
            [batch] "batch.squeeze(1)" => batch.squeeze(1);
            [batch] "batch.squeeze(0)" => batch.squeeze(0);
            [cube] "np.flip(cube, (0, 2))" => cube.flip([0, 2]);
            [cube] "np.roll(cube, -7, 1)" => cube.roll(-7, 1);
            [empty] "np.roll(empty, 2, 0)" => empty.roll(2, 0);
            [cube] "np.repeat(cube, 2, 1)" => cube.repeat(2, 1);
            [cube] "np.repeat(cube, -1, 1)" => cube.repeat(-1, 1);
            [cube ties] "np.repeat(cube, ties[:, 0], 1)" => cube.repeat_each(&ties.slice(s![.., 0])?, 1);
            [cube picks] "np.repeat(cube, picks[:, 1], 1)" => cube.repeat_each(&picks.slice(s![.., 1])?, 1);
            [matrix] "np.tile(matrix, (2, 1, 3))" => matrix.tile([2, 1, 3]);
            [cube] "np.tile(cube, 2)" => cube.tile([2]);
            [cube] "np.concatenate(np.unstack(cube.reshape(-1, 3, 2), axis=1))" => concatenate(cube.reshape([-1, 3, 2])?.unstack(1)?, 0);
            [cube] "np.diff(cube, axis=1)" => cube.diff(1);
            [waves vector] "np.vecdot(waves, vector)" => waves.vecdot(vector, -1);
            [matrix column] "np.cross(matrix, column, axis=0)" => matrix.cross(column, 0);
            [matrix vector] "np.cross(matrix, vector)" => matrix.cross(vector, -1);
            [waves vector] "np.outer(waves, vector)" => waves.outer(vector);
            [cube] "cube.diagonal(1, 1, 2)" => cube.diagonal(1, [1, 2]);
            [cube] "cube.diagonal(-1, 2, 0)" => cube.diagonal(-1, [2, 0]);
            [matrix] "matrix.diagonal(9)" => matrix.diagonal(9, [0, 1]);
            [vector] "np.diag(vector)" => vector.embed_diagonal();
            [cube] "np.tril(cube, 1)" => cube.tril(1);
            [matrix] "np.triu(matrix, -1)" => matrix.triu(-1);
            [matrix empty row] "np.concatenate([matrix, empty, row])" => concatenate([matrix, empty, row], 0);
            [matrix square] "np.concatenate([matrix, square], 1)" => concatenate([matrix, square], 1);
            [matrix waves] "np.stack([matrix, waves], -1)" => stack([matrix, waves], -1);
            [cube] "np.stack(np.split(cube, 2, -1))" => stack(cube.split(2, -1)?, 0);
            [cube] "np.stack(np.split(cube, 2, 1))" => stack(cube.split(2, 1)?, 0);
            [ties] "np.concatenate(np.split(ties, [3, -2, 20], 1)[::-1], 1)" => concatenate(ties.split_at([3, -2, 20], 1)?.iter().rev(), 1);
            [matrix] "np.pad(matrix, [(1, 0), (2, 3)], constant_values=9)" => matrix.pad([(1, 0), (2, 3)], 9);
            [vector] "np.kron(vector, [1, 0])[1:]" => vector.pad([Padding::new(-1, 1).interior(1)], 0);
            [matrix square] "np.pad(matrix, [(0, len(square) - len(matrix)), (0, 0)])" => matrix.pad_to(square.dim(0)?, 0);
            [matrix two] "matrix[:, :two]" => truncate([(matrix, 1)], two).map(|[cut]| cut);
        },
        Nearness::Absolute,
    );
}

#[test]
fn indexing() {
    check(
        &rows! {
            [cube] "cube[1, ::-1, 1:-1]" => cube.slice(s![1, ..;-1, 1..-1]);
            [cube] "cube[..., None, -1]" => cube.slice(s![..., NewAxis, -1]);
            [cube] "cube[2]" => cube.slice(s![2]);
            [cube] "cube[-3]" => cube.slice(s![-3]);
            [vector] "vector[0, 0]" => vector.slice(s![0, 0]);
            [ties] "ties[:, 6:1:-2]" => ties.slice(s![.., 6..1;-2]);
            [ties vector] "ties[:, len(vector):]" => ties.slice(s![.., vector.dim(0)?..]);
            [cube vector] "assigned(cube, np.s_[1, ::-2], vector)" => cube.with_slice(s![1, ..;-2], vector);
            [ties] "assigned(ties, np.s_[..., 1:-1:3], 9)" => ties.with_slice(s![..., 1..-1;3], 9);
            [ties] "assigned(ties, np.s_[5:], 9)" => ties.with_slice(s![5..], 9);
            [cube picks] "cube.take(picks, 1)" => cube.take(picks, 1);
            [cube two] "cube.take(two, -1)" => cube.take(two, -1);
            [cube picks] "cube.take(picks, 0)" => cube.take(picks, 0);
            [vector far] "vector.take(far)" => vector.take(far, 0);
            [vector] "vector.take(vector)" => vector.take(vector, 0);
            [matrix picks] "np.take_along_axis(matrix, picks, 1)" => matrix.take_along_axis(picks, 1);
            [row picks] "np.take_along_axis(row, picks, 1)" => row.take_along_axis(picks, 1);
            [ties picks] "ties[picks, picks[0]]" => ties.take_at([picks, &picks.slice(s![0])?]);
            [cube picks] "cube[picks[1], picks]" => cube.take_at([&picks.slice(s![1])?, picks]);
            [cube picks] "cube[picks, picks]" => cube.take_at([picks, picks]);
            [cube picks vector] "added(cube, (picks[1], picks), vector)" => cube.put_at(ScatterOp::Add, [&picks.slice(s![1])?, picks], vector);
            [ties] "np.stack(np.nonzero(ties))" => stack(ties.nonzero()?, 0);
            [reals] "np.unique(reals[1:], equal_nan=False)" => reals.slice(s![1..])?.unique();
            [empty] "np.unique(empty)" => empty.unique();
            [ties] "np.stack([np.unique_all(ties)[i] for i in (0, 1, 3)])" => ties.unique_all().and_then(|it| stack([it.values, it.indices, it.counts], 0));
            [ties] "np.unique_inverse(ties)[1]" => Ok(ties.unique_all()?.inverse_indices);
            [reals] "np.isin(reals, reals[1::3])" => reals.isin(&reals.slice(s![1..;3])?);
            [cube] "cube[cube > 0]" => cube.extract(&cube.greater(0)?);
            [cube] "cube[cube[..., 0] > 0].mean(0)" => cube.extract(&cube.slice(s![..., 0])?.greater(0)?)?.mean(0);
            [cube] "cube[cube > 9]" => cube.extract(&cube.greater(9)?);
            [empty] "empty[empty > 0]" => empty.extract(&empty.greater(0)?);
            [cube matrix] "cube[matrix > 0]" => cube.extract(&matrix.greater(0)?);
            [matrix picks vector] "added(matrix, picks, vector)" => matrix.put(ScatterOp::Add, picks, vector, 0);
            [vector far] "added(vector, far, 1)" => vector.put(ScatterOp::Add, far, 1, 0);
            [matrix picks column] "put_along(matrix, picks, column, 1)" => matrix.put_along_axis(ScatterOp::Set, picks, column, 1);
            [ties two] "ties[1:3, two:two + 3]" => ties.dynamic_slice([&(two + 5), two], [2, 3]);
            [square row two] "assigned(square, two, row)" => square.dynamic_update_slice([two, two], row);
        },
        Nearness::Absolute,
    );
}

#[test]
fn products() {
    check(
        &rows! {
            [matrix square] "matrix @ square" => matrix.matmul(square);
            [cube batch] "cube @ batch" => cube.matmul(batch);
            [vector batch] "vector @ batch" => vector.matmul(batch);
            [waves vector] "waves @ vector" => waves.matmul(vector);
            [matrix row] "matrix @ row" => matrix.matmul(row);
            [scalar vector] "scalar @ vector" => scalar.matmul(vector);
            [cube batch] "np.tensordot(cube, batch, ([2, 0], [2, 3]))" => cube.tensordot(batch, [2, 0], [2, -1]);
            [cube matrix] "np.einsum('aij,ij->ia', cube, matrix)" => cube.dot_general(matrix, DotAxes { batch: vec![[1, 0]], contracted: vec![[2, 1]] });
            [waves] "np.vdot(waves, waves.T)" => waves.vdot(&waves.transpose(..)?);
            [cube waves] "np.vdot(waves, cube[0, 0, :1])" => waves.vdot(&cube.slice(s![0, 0, ..1])?);
            [cube] "np.einsum('abc,dbe->deac', cube, cube)" => tenloom::ncon([cube, cube], [[-3, 1, -4], [-1, 1, -2]]);
            [cube] "np.einsum('abc,abd->dc', cube, cube)" => tenloom::einsum(tenloom::Subscripts::from_labels([[0_usize, 1, 2], [0, 1, 3]], [3, 2]), [cube, cube]);
            [cube waves] "np.kron(waves, cube)" => waves.kron(cube);
            [row matrix column] "np.einsum('ij,ij,ij->i', row, matrix, column)" => einsum("ij,ij,ij->i", [row, matrix, column]);
            [square cube] "np.einsum('ii,...i', square, cube)" => einsum("ii,...i", [square, cube]);
            [row vector] "np.einsum('ii,i', row, vector)" => einsum("ii,i", [row, vector]);
            [matrix square] "np.einsum('ij,ij', matrix, square)" => einsum("ij,ij", [matrix, square]);
        },
        Nearness::Absolute,
    );
}
