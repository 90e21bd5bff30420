//! Random bits from the two counter-based generators of Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As
//! Easy as 1, 2, 3" (2011). The state is laid out and the bits are arranged so that the results are XLA's on a CPU.

use tenloom_ops::{IntoTerm, Term};
use tenloom_tensor::DType::{U32, U64};

use super::{Terms, Use, extents, sizes};
use crate::Problem;
use crate::error::ensure;

pub(super) fn bit_generator<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [state] = it.exactly()?;
    let [_, of] = &it.op.result_types[..] else {
        return Err(Problem::Invalid("there must be two results").into());
    };
    let is_valid = state.dtype() == U64 && matches!(extents(state)?[..], [2 | 3]);
    ensure(is_valid, "the state must be 2 or 3 elements of ui64")?;
    ensure(!of.dtype().is_inexact(), "the random bits must be integers")?;
    let words =
        Vec::from_iter((0..extents(state)?[0]).map(|i| state.slice(0, i, 1, 1).reshape(&[])));
    let shape = of.shape().iter().map(|extent| Some(extent.as_constant()? as usize));
    let (shape, is_wide) =
        (shape.collect::<Option<Vec<_>>>().ok_or(Problem::SymbolicSize)?, of.dtype().size() == 8);
    let (words, bits) = match it.op.word("rng_algorithm")? {
        "DEFAULT" | "PHILOX" => with_philox(words, &shape, is_wide),
        "THREE_FRY" => with_threefry(words, &shape, is_wide),
        _ => {
            return Err(Problem::Attribute {
                name: "rng_algorithm",
                needed: "DEFAULT, PHILOX or THREE_FRY",
            }
            .into());
        }
    };
    Ok(vec![words[0].stack(&words[1..]), bits.convert(of.dtype())])
}

/// The lower and the upper 32 bits.
fn halves(x: Term<'_>) -> [Term<'_>; 2] {
    [x.convert(U32), (x >> 32).convert(U32)]
}

fn joined<'r>(low: Term<'r>, high: Term<'r>) -> Term<'r> {
    low.convert(U64) | (high.convert(U64) << 32)
}

/// `count` numbers from `first` on.
fn counters(first: Term<'_>, count: usize) -> Term<'_> {
    first + first.zeros(&[count.into()]).positions(0).convert(U64)
}

/// The state is the key and a counter of 128 bits, whose upper half is the key if there is no third word. Gives the next
/// state and the bits.
fn with_philox<'r>(
    mut state: Vec<Term<'r>>,
    shape: &[usize],
    is_wide: bool,
) -> (Vec<Term<'r>>, Term<'r>) {
    let (count, upper) = (shape.iter().product::<usize>(), 2 % state.len());
    let blocks = count.div_ceil(if is_wide { 2 } else { 4 });
    let carried = |low: Term<'r>| state[upper] + low.less(state[1]).convert(U64);
    let low = counters(state[1], blocks);
    let ([a, b], [c, d]) = (halves(low), halves(carried(low)));
    let [a, b, c, d] = philox([a, b, c, d], halves(state[0]));
    let all = if is_wide { joined(a, b).stack(&[joined(c, d)]) } else { a.stack(&[b, c, d]) };
    let next = state[1] + blocks as i128;
    if upper > 0 {
        state[upper] = carried(next);
    }
    state[1] = next;
    (state, all.merged(0).slice(0, 0, count, 1).reshape(&sizes(shape.iter().copied())))
}

fn philox<'r>(mut x: [Term<'r>; 4], mut key: [Term<'r>; 2]) -> [Term<'r>; 4] {
    for _ in 0..10 {
        let [first, second] = [(x[0], 0xD251_1F53_i128), (x[2], 0xCD9E_8D57)]
            .map(|(x, factor)| halves(x.convert(U64) * factor));
        x = [second[1] ^ x[1] ^ key[0], second[0], first[1] ^ x[3] ^ key[1], first[0]];
        key = [key[0] + 0x9E37_79B9_i128, key[1] + 0xBB67_AE85_i128];
    }
    x
}

/// The state is the key and a counter. A block's two words are neighbours along the first even axis, or else the longest.
fn with_threefry<'r>(
    mut state: Vec<Term<'r>>,
    shape: &[usize],
    is_wide: bool,
) -> (Vec<Term<'r>>, Term<'r>) {
    let whole = if shape.is_empty() { &[1] } else { shape };
    let longest = (0..whole.len()).rev().max_by_key(|&axis| whole[axis]);
    let axis = whole.iter().position(|extent| extent % 2 == 0).or(longest).unwrap_or(0);
    let mut blocks = whole.to_vec();
    blocks[axis] = blocks[axis].div_ceil(if is_wide { 1 } else { 2 });
    let count = blocks.iter().product();
    let [a, b] =
        threefry(halves(counters(state[1], count).reshape(&sizes(blocks))), halves(state[0]));
    let bits = match is_wide {
        true => joined(a, b),
        false => a.stack(&[b]).with_axis_moved(whole.len(), axis + 1).merged(axis).slice(
            axis,
            0,
            whole[axis],
            1,
        ),
    };
    state[1] = state[1] + count as i128;
    (state, bits.reshape(&sizes(shape.iter().copied())))
}

fn threefry<'r>([a, b]: [Term<'r>; 2], [first, second]: [Term<'r>; 2]) -> [Term<'r>; 2] {
    const ROTATIONS: [[i128; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let keys = [first, second, first ^ second ^ 0x1BD1_1BDA.beside(first)];
    (1..=5).fold([a + first, b + second], |pair, round| {
        let mix =
            |[a, b]: [Term<'r>; 2], &by: &i128| [a + b, (a + b) ^ ((b << by) | (b >> (32 - by)))];
        let [a, b] = ROTATIONS[(round + 1) % 2].iter().fold(pair, mix);
        [a + keys[round % 3], b + keys[(round + 1) % 3] + round as i128]
    })
}
