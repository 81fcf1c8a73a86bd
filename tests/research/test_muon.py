"""The Muon optimiser, against its definition."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from handful.research.training.optimisation import Muon, orthogonalised


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_orthogonalising_drops_the_singular_values(rows, columns, seed):
    torch.manual_seed(seed)
    left, _, right = torch.linalg.svd(torch.randn(rows, columns).double(), full_matrices=False)
    matrix = left * (0.1 + torch.rand(min(rows, columns))) @ right
    torch.testing.assert_close(orthogonalised(matrix), left @ right)


def test_muon_turns_a_kernel_and_descends_on_the_rest():
    kernel, bias = nn.Parameter(torch.tensor([5.0, 0]).view(1, 2, 1, 1)), nn.Parameter(torch.tensor([1.0]))
    kernel.grad, bias.grad = torch.tensor([0, -100.0]).view(1, 2, 1, 1), torch.tensor([2.0])
    Muon([kernel, bias], lr=0.75).step()
    # (5, 0) moves by 0.75 × 5 to (5, 3.75), and is shortened to the length 5 again.
    assert kernel.flatten().tolist() == pytest.approx([4, 3]) and bias.item() == -0.5


def test_muon_leaves_a_kernel_whose_gradient_is_zero():
    kernel = nn.Parameter(torch.ones(2, 2, 3, 3))
    kernel.grad = torch.zeros_like(kernel)
    Muon([kernel], lr=0.1, momentum=0.9).step()
    assert kernel.eq(1).all()
