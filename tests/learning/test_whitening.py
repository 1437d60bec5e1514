import numpy as np
import pytest
import scipy.linalg
import torch

from hogwild.algorithms.whitening import DAMPING, Whitener, inverse_root


def test_the_root_matches_scipy_at_any_scale():
    samples = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
    moments = samples @ samples.T
    expected = scipy.linalg.fractional_matrix_power(moments / np.diag(moments).mean() + DAMPING * np.eye(6), -0.5)
    np.testing.assert_allclose(inverse_root(np.stack([moments, 1e-12 * moments])), [expected] * 2, atol=1e-3)


def test_a_dominant_direction_is_evened_out():
    random, whitener = np.random.default_rng(0), Whitener([torch.empty(8, 6)])
    mixing = np.linalg.qr(random.normal(size=(6, 6)))[0] * np.array([5, 1, 1, 1, 1, 1])[:, None]
    gradients = torch.from_numpy(random.normal(size=(400, 8, 6)) @ mixing).float()

    def unevenness():
        return np.linalg.cond(gradients[200:].reshape(-1, 6))

    assert unevenness() > 4.5
    for gradient in gradients:
        whitener(gradient.view(-1))
    assert unevenness() < 1.6


@pytest.mark.parametrize("scale", [0, 1e-25, 1, 1e15])
@pytest.mark.parametrize("shape", [(2, 1), (163, 3), (320, 24)])
def test_a_gradient_keeps_its_length_and_still_leads_downhill(shape, scale):
    torch.manual_seed(0)
    parameters = [torch.empty(5), torch.empty(shape), torch.empty(1, 3, 3), torch.empty(2, 600)]
    sizes, whitener = [parameter.numel() for parameter in parameters], Whitener(parameters)
    for _ in range(9):
        before = scale * torch.randn(sum(sizes))
        whitener(after := before.clone())
        old, new = before.double().split(sizes), after.double().split(sizes)
        assert all(torch.equal(old[index], new[index]) for index in (0, 2, 3))
        assert new[1].norm().item() == pytest.approx(old[1].norm().item(), rel=1e-3, abs=1e-20)
        assert new[1] @ old[1] >= 0
