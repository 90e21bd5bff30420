"""PyTorch's tensors. `.ci/run` leaves PyTorch out for its size, so these run only where it is installed."""

import pytest
import tenloom as tl

torch = pytest.importorskip("torch")

CHAIN = "ab,bc,cc->ac"


def operands(dtype):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in [(2, 3), (3, 4), (4, 4)]]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_derivatives_of_two_orders_in_both_modes(dtype):
    def chain(a, b, c):
        return tl.torch.einsum(CHAIN, a.conj(), b, c.T)

    a, b, c = xs = operands(dtype)
    torch.testing.assert_close(chain(*xs), torch.einsum(CHAIN, a.conj(), b, c.T))
    assert torch.autograd.gradcheck(chain, xs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(chain, xs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_narrow_dtypes_and_constant_operands(dtype):
    a, b, c = operands(dtype)
    found = tl.torch.einsum(CHAIN, a, b.detach(), c)
    expected = torch.einsum(CHAIN, a.double(), b.double(), c.double()).to(dtype)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(it.sum(), (a, c)) for it in (found, expected)))


def test_function_transforms():
    a, b, _ = operands(torch.float64)
    found, expected = (
        torch.func.vmap(torch.func.grad(lambda row: einsum("b,bc,b->", row, b, row)))(a)
        for einsum in (tl.torch.einsum, torch.einsum)
    )
    torch.testing.assert_close(found, expected)


def test_a_write_before_the_backward_pass_is_noticed():
    a, b, _ = operands(torch.float64)
    b = b.detach()
    total = tl.torch.einsum("ab,bc->", a, b)
    b += 1
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128, torch.int16, torch.bool, torch.bfloat16])
def test_dlpack_both_ways(dtype):
    x = torch.arange(12).reshape(3, 4).to(dtype).T
    ours = tl.from_dlpack(x)
    torch.testing.assert_close(torch.from_dlpack(ours), x)
    torch.testing.assert_close(torch.from_dlpack(ours[::-1]), x.flip(0))


def test_pytorch_cannot_change_a_constant():
    weights = tl.arange(100_000.0)
    weighted = tl.jit(lambda x: (x * weights).max())
    assert weighted(1.0) == 99_999
    torch.from_dlpack(weights).zero_()
    assert weighted(1.0) == 99_999


def test_the_plain_einsum_gives_a_tensor_for_tensors():
    given = operands(torch.float64)
    found = tl.einsum(CHAIN, *given)
    assert found.requires_grad and torch.allclose(found, torch.einsum(CHAIN, *given))
