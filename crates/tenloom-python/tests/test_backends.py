"""tenloom as the backend and the optimiser of opt_einsum, cotengra and quimb."""

import autoray
import cotengra
import jax
import numpy as np
import opt_einsum
import pytest
import quimb.tensor as qtn
import tenloom as tl
from numpy.testing import assert_allclose

jax.config.update("jax_enable_x64", True)


@pytest.fixture
def lattice(rng):
    inputs, output, shapes, _ = cotengra.utils.lattice_equation([4, 4], d_min=3)
    subscripts, operands = cotengra.utils.inputs_output_to_eq(inputs, output), [rng.normal(size=it) for it in shapes]
    return subscripts, operands, opt_einsum.contract(subscripts, *operands)


@pytest.mark.parametrize("contract", [opt_einsum.contract, cotengra.einsum])
def test_as_a_backend_and_an_optimiser(lattice, contract):
    subscripts, operands, expected = lattice
    assert_allclose(contract(subscripts, *operands, backend="tenloom"), expected)
    assert_allclose(contract(subscripts, *operands, optimize=tl.optimizer()), expected)
    found = contract(subscripts, *map(tl.asarray, operands))
    assert isinstance(found, tl.Array)
    assert_allclose(found, expected)


def test_an_expression_with_constants(lattice):
    subscripts, (first, *rest), expected = lattice
    expression = opt_einsum.contract_expression(subscripts, first.shape, *rest, constants=range(1, 16))
    assert_allclose(expression(first, backend="tenloom"), expected)


def test_cotengra_counts_the_cost_that_the_search_reports():
    inputs, output, shapes, sizes = cotengra.utils.lattice_equation([3, 4, 5], d_max=3, seed=1)
    order = tl.search_order(cotengra.utils.inputs_output_to_eq(inputs, output), *shapes)
    tree = cotengra.ContractionTree.from_path(inputs, output, sizes, path=order.path)
    assert_allclose([order.log2_cost, order.log2_size], [tree.contraction_cost(log=2), tree.contraction_width()])


def test_a_sliced_tree_runs_either_way(lattice):
    subscripts, operands, expected = lattice
    tree = cotengra.einsum_tree(subscripts, *(x.shape for x in operands)).slice(target_slices=9)
    assert_allclose(tl.einsum(subscripts, *operands, optimize=tree), expected)
    assert_allclose(tree.contract(operands, backend="tenloom"), expected)
    interleaved = [part for x, term in zip(operands, subscripts[:-2].split(",")) for part in (x, [*map(ord, term)])]
    assert_allclose(tl.einsum(*interleaved, [], optimize=tree), expected)


def circuit(**options):
    gates = qtn.Circuit(6, **options)
    for layer, angles in enumerate(np.random.default_rng(0).uniform(0, 3, (4, 6, 3))):
        for qubit in range(6):
            gates.u3(*angles[qubit], qubit)
        for qubit in range(layer % 2, 5, 2):
            gates.cz(qubit, qubit + 1)
    return gates


def test_a_quimb_circuit_amplitude():
    options = {"optimize": "greedy", "simplify_sequence": ""}
    expected = circuit().to_dense(**options)[0b010011, 0]
    found = circuit().amplitude("010011", backend="tenloom", optimize=tl.optimizer(), simplify_sequence="")
    assert_allclose(found, expected)
    assert_allclose(circuit(to_backend=tl.asarray).amplitude("010011", **options), expected)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_quimb_mps_compression(dtype):
    expected = qtn.MPS_rand_state(10, 12, seed=1, dtype=dtype)
    found = expected.copy()
    found.apply_to_arrays(tl.asarray)
    for state in (found, expected):
        state.compress(max_bond=5, cutoff=1e-8)
    assert found.bond_sizes() == expected.bond_sizes()
    assert all(isinstance(x, tl.Array) for x in found.arrays)
    assert_allclose(autoray.to_numpy(found.to_dense()), expected.to_dense(), atol=1e-10)


def test_a_differentiated_quimb_network():
    arrays, skeleton = qtn.pack(qtn.MPS_rand_state(6, 4, seed=2))
    hamiltonian = qtn.MPO_ham_heis(6).astype("float64")

    def energy(arrays):
        state = qtn.unpack(arrays, skeleton)
        bra = state.H.reindex({f"k{i}": f"b{i}" for i in range(6)})
        return (bra & hamiltonian & state).contract(all, optimize="greedy") / (state.H @ state)

    value, gradient = jax.jit(jax.value_and_grad(energy))(arrays)
    for found in (tl.value_and_grad(energy)(arrays), tl.jit(tl.value_and_grad(energy))(arrays)):
        assert_allclose(found[0], value)
        for site in arrays:
            assert_allclose(found[1][site], gradient[site], atol=1e-12)
