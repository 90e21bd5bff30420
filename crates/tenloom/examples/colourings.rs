//! Counts the proper colourings of the Petersen graph by contracting a tensor network.
//!
//! Each vertex is an index that runs over the colours, and each edge is a matrix that is 1 where its
//! two ends differ. The function is traced once, then run for several numbers of colours.

use std::cell::Cell;
use std::time::Instant;

use tenloom::{Array, DType, Error, Result, Subscripts, einsum, jit};

/// An outer pentagon, an inner pentagram, and the spokes between them.
fn edges() -> impl Iterator<Item = [i64; 2]> {
    (0..5).flat_map(|v| [[v, (v + 1) % 5], [5 + v, 5 + (v + 2) % 5], [v, 5 + v]])
}

fn count_colourings(differ: Array) -> Result<Array> {
    einsum(Subscripts::from_labels(edges(), []), edges().map(|_| &differ))
}

/// The graph's chromatic polynomial.
fn known_count(q: i64) -> i64 {
    let factor = [1, -12, 67, -230, 529, -814, 775, -352].into_iter().fold(0, |sum, c| sum * q + c);
    q * (q - 1) * (q - 2) * factor
}

fn main() -> Result<()> {
    let traces = Cell::new(0);
    let compiled = jit(|differ| {
        traces.set(traces.get() + 1);
        count_colourings(differ)
    });

    println!("colours       colourings       time");
    for colours in [2, 3, 4, 8, 16, 24] {
        let differ = 1.0 - Array::eye(colours)?;
        let start = Instant::now();
        // The counts stay below 2⁵³, so floats hold them exactly.
        let count: i64 = compiled.call(differ)?.astype(DType::I64)?.item()?;
        println!("{colours:7} {count:16} {:>10.1?}", start.elapsed());
        if count != known_count(colours) {
            return Err(Error::custom(format!("the count should be {}", known_count(colours))));
        }
    }
    println!("All agree with the chromatic polynomial. Traces made: {}", traces.get());
    Ok(())
}

#[test]
fn the_counts_are_right() {
    main().unwrap();
}
