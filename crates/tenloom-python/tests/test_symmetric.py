"""Symmetric tensors against dense NumPy and against symmray."""

import pickle

import numpy as np
import pytest
import symmray
import tenloom as tl
from numpy.testing import assert_allclose, assert_array_equal
from tenloom import symmetric
from tenloom.symmetric import U1, Fermionic, Leg, SymmetricTensor, Z

LEG = Leg("out", {(U1(0), Z(2, 0)): 2, (U1(1), Z(2, 1)): 3, (U1(-1), Z(2, 1)): 1})


@pytest.fixture
def tensor():
    return SymmetricTensor.normal([LEG, LEG, LEG.dual()], seed=1)


def test_a_compiled_gradient_is_the_dense_one(tensor):
    def quartic(einsum, t):
        return einsum("abc,abd,efd,efc->", t.conj(), t, t.conj(), t)

    found = tl.jit(tl.grad(lambda t: quartic(symmetric.einsum, t).to_dense()))(tensor)
    assert found.legs == tensor.legs
    assert_allclose(found.to_dense(), tl.grad(lambda t: quartic(tl.einsum, t))(tensor.to_dense()), atol=1e-12)


def test_a_truncation_spans_all_sectors(tensor):
    values = np.linalg.svdvals(np.reshape(np.asarray(tensor.to_dense()), (36, 6)))
    assert_allclose(np.sort(symmetric.split_svd(tensor, [0, 1], max_rank=4).S)[::-1], values[:4])


def test_a_solver_stays_in_its_sector(tensor):
    h = symmetric.einsum("abc,abd->cd", tensor.conj(), tensor)
    guess = SymmetricTensor.normal([LEG], (U1(1), Z(2, 1)), seed=2)
    found = tl.solve.eigsh(lambda x: symmetric.einsum("cd,d->c", h, x), guess).result.values[0]
    assert_allclose(found, np.linalg.eigvalsh(np.asarray(h.to_dense())[2:5, 2:5])[0])


def test_tensors_pickle_and_save(tensor, tmp_path):
    symmetric.save_all(tmp_path / "t.npz", {"t": tensor})
    for back in (pickle.loads(pickle.dumps(tensor)), symmetric.load_all(tmp_path / "t.npz")["t"]):
        assert back.legs == tensor.legs == pickle.loads(pickle.dumps(tensor.legs))
        assert back.charge == pickle.loads(pickle.dumps(tensor.charge))
        assert_array_equal(back.data, tensor.data)
    with pytest.raises(FileNotFoundError):
        symmetric.load_all(tmp_path / "missing.npz")


def test_broken_symmetry_is_an_error(tensor):
    with pytest.raises(ValueError, match="charge"):
        SymmetricTensor.from_dense([LEG, LEG.dual()], None, np.ones((6, 6)))
    with pytest.raises(ValueError, match="label 'a'"):
        symmetric.einsum("abc,ade->bcde", tensor, tensor)


def from_symmray(x):
    charge = (lambda n: Fermionic(U1(n))) if x.fermionic else U1
    legs = [Leg("in" if it.dual else "out", {charge(q): n for q, n in it.chargemap.items()}) for it in x.indices]
    return SymmetricTensor.from_dense(legs, charge(x.charge), x.to_dense())


@pytest.mark.parametrize("fermionic", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_contractions_are_symmrays(seed, fermionic):
    rng = np.random.default_rng(seed)
    indices = [
        symmray.BlockIndex({q: int(rng.integers(1, 4)) for q in (-1, 0, 1)}, dual=bool(rng.integers(2)))
        for _ in range(6)
    ]
    a, b = (
        symmray.utils.get_rand("U1", shape, fermionic=fermionic, seed=seed)
        for shape in (indices[:4], [indices[4], indices[2].conj(), indices[5], indices[0].conj()])
    )
    expected = symmray.tensordot(a, b, ((0, 2), (3, 1))).transpose((2, 0, 3, 1))
    found = symmetric.einsum("abcd,ecfa->ebfd", from_symmray(a), from_symmray(b))
    assert found.norm() > 1
    assert_allclose(found.to_dense(), expected.to_dense(), atol=1e-12)


def test_a_compiled_truncation_keeps_the_ranks_of_an_earlier_one(tensor):
    values = np.linalg.svd(np.asarray(tensor.to_dense()).reshape(36, 6), compute_uv=False)
    earlier = symmetric.split_svd(tensor, [0, 1], max_rank=3).U
    found = tl.jit(lambda t: symmetric.split_svd(t, [0, 1], keep=earlier).S)(tensor)
    assert_allclose(np.sort(found)[::-1], values[:3])
    with pytest.raises(ValueError, match="as `keep`"):
        tl.jit(lambda t: symmetric.split_svd(t, [0, 1], max_rank=3).S)(tensor)


def test_a_scalar_is_a_float_and_has_a_gradient(tensor):
    def square(t):
        return symmetric.einsum("abc,cab->", t, t.adjoint([0, 1]))

    assert_allclose(float(square(tensor)), np.sum(np.asarray(tensor.to_dense()) ** 2))
    assert_allclose(tl.grad(square)(tensor).data, 2 * tensor.data)
