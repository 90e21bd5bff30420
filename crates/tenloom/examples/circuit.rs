//! Amplitudes of a random quantum circuit on a grid, by contracting it as a tensor network.
//!
//! At 20 qubits they are checked against the state vector. At 54 no memory could hold that, and the network is
//! contracted in slices. An argument gives the number of cycles there.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_4, FRAC_PI_6};
use std::time::Instant;

use tenloom::{
    Array, Complex64, DType, EinsumOptions, Error, Network, Result, Subscripts, einsum, s,
};

/// The qubits that it acts on, and its tensor: an axis for each one's output, then one for each one's input.
type Gate = (Vec<usize>, Array);

/// The amplitudes are those of every value of so many qubits, with all others 0.
const OPEN_QUBITS: usize = 3;

/// Each cycle turns every qubit by a quarter about a random axis, and then couples a quarter of the neighbours.
fn circuit(rows: usize, columns: usize, cycles: usize) -> Result<Vec<Gate>> {
    let (qubits, mut gates) = (rows * columns, Vec::new());
    let draws = Array::uniform([cycles, qubits], DType::F64, 2019)?.to_vec::<f64>()?;
    for (cycle, draws) in draws.chunks(qubits).enumerate() {
        for (qubit, draw) in draws.iter().enumerate() {
            gates.push((vec![qubit], quarter_turn((3.0 * draw).floor() * FRAC_PI_4)?));
        }
        for qubit in
            (0..qubits).filter(|qubit| (qubit / columns + qubit % columns) % 2 == cycle % 2)
        {
            let (step, has_neighbour) = match cycle / 2 % 2 {
                0 => (1, qubit % columns + 1 < columns),
                _ => (columns, qubit + columns < qubits),
            };
            gates.extend(has_neighbour.then_some((vec![qubit, qubit + step], coupler()?)));
        }
    }
    Ok(gates)
}

fn quarter_turn(axis: f64) -> Result<Array> {
    let (stay, flip) = (Complex64::from(FRAC_1_SQRT_2), |angle| {
        -Complex64::I * Complex64::from_polar(FRAC_1_SQRT_2, angle)
    });
    Array::from_vec([2, 2], vec![stay, flip(-axis), flip(axis), stay])
}

/// The fSim gate of Google's Sycamore.
fn coupler() -> Result<Array> {
    let mut matrix = vec![Complex64::ZERO; 16];
    (matrix[0], matrix[6], matrix[9], matrix[15]) =
        (Complex64::ONE, -Complex64::I, -Complex64::I, Complex64::cis(-FRAC_PI_6));
    Array::from_vec([2; 4], matrix)
}

fn ket_zero() -> Result<Array> {
    Array::from_vec([2], vec![Complex64::ONE, Complex64::ZERO])
}

fn by_network(qubits: usize, gates: &[Gate], max_size: u64) -> Result<Array> {
    // Each stretch of a qubit's wire is a label.
    let (mut wires, mut unused) = (Vec::from_iter(0..qubits as i64), qubits as i64..);
    let (mut terms, mut tensors) =
        (Vec::from_iter(wires.iter().map(|&wire| vec![wire])), vec![ket_zero()?; qubits]);
    for (targets, tensor) in gates {
        let inputs = Vec::from_iter(targets.iter().map(|&target| wires[target]));
        targets.iter().zip(&mut unused).for_each(|(&target, wire)| wires[target] = wire);
        terms.push(targets.iter().map(|&target| wires[target]).chain(inputs).collect());
        tensors.push(tensor.clone());
    }
    terms.extend(wires[OPEN_QUBITS..].iter().map(|&wire| vec![wire]));
    tensors.resize(terms.len(), ket_zero()?);

    let shapes = terms.iter().map(|term| vec![2; term.len()]);
    let network = Network::new(Subscripts::from_labels(&terms, &wires[..OPEN_QUBITS]), shapes)?;
    let tree = network.search(EinsumOptions::default().max_size(max_size))?;
    let (cost, size, slices) = (tree.log2_cost(), tree.log2_size(), tree.log2_slices());
    println!(
        "{qubits} qubits, {} tensors: 2^{cost:.1} multiply-adds in 2^{slices} slices of 2^{size} elements",
        terms.len()
    );
    einsum(network.along(&tree.path())?.subscripts(), &tensors)?.ravel()
}

fn by_state_vector(qubits: usize, gates: &[Gate]) -> Result<Array> {
    let mut state = Array::arange(1_usize << qubits)?
        .equal(0)?
        .astype(DType::Complex64)?
        .reshape(vec![2; qubits])?;
    for (targets, tensor) in gates {
        let (old, mut new) = (Vec::from_iter(0..qubits as i64), Vec::from_iter(0..qubits as i64));
        targets.iter().for_each(|&target| new[target] += qubits as i64);
        let own = Vec::from_iter(
            [&new, &old].into_iter().flat_map(|wires| targets.iter().map(|&target| wires[target])),
        );
        state = einsum(Subscripts::from_labels([own, old], new), [tensor, &state])?;
    }
    state.reshape([1 << OPEN_QUBITS, -1])?.slice(s![.., 0])
}

fn run(cycles: usize) -> Result<()> {
    let gates = circuit(4, 5, 10)?;
    let (found, expected) = (by_network(20, &gates, 1 << 10)?, by_state_vector(20, &gates)?);
    let error: f64 = ((found - &expected).norm(..)? / expected.norm(..)?).item()?;
    println!("They differ from the state vector's by {error:.1e} of their norm.");
    if !(..1e-12).contains(&error) {
        return Err(Error::custom("the amplitudes are wrong"));
    }

    let start = Instant::now();
    let amplitudes = by_network(54, &circuit(6, 9, cycles)?, 1 << 22)?;
    println!("After {cycles} cycles, in {:.1?}, the probabilities times 2^54 are", start.elapsed());
    println!("{}", amplitudes.abs()?.pow(2)? * 2_f64.powi(54));
    Ok(())
}

fn main() -> Result<()> {
    run(std::env::args().nth(1).map_or(Ok(10), |cycles| cycles.parse()).map_err(Error::custom)?)
}

#[test]
fn the_amplitudes_are_right() {
    run(6).unwrap();
}
