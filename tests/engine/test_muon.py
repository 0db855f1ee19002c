import pytest
import torch

from tests.support import small_model
from torchreid_msga.engine.muon import ITERATIONS, NEWTON_SCHULZ, UPDATE_RMS, orthogonalised
from torchreid_msga.engine.optimizer import build_optimizer


@pytest.mark.parametrize("shape", [(40, 100), (100, 40)])
def test_the_gram_iteration_is_the_polynomial_on_each_singular_value(shape):
    torch.manual_seed(0)
    matrix, (a, b, c) = torch.randn(shape, dtype=torch.float64), NEWTON_SCHULZ
    left, values, right = torch.linalg.svd(matrix, full_matrices=False)
    scale = values.norm(4)
    values = values / scale
    for _ in range(ITERATIONS):
        values = a * values + b * values**3 + c * values**5
    torch.testing.assert_close(
        orthogonalised(torch.stack([matrix, matrix.flip(0)]))[0] / scale, left * values @ right
    )


def test_matrices_get_an_update_of_set_size_and_all_else_gets_adamws():
    def changes(optim, gradient=1.0):
        model, scaler = small_model(), torch.amp.GradScaler("cpu")
        before = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
        optimizer = build_optimizer(model, optim, 0.01, weight_decay=0)
        scaler.scale(sum((gradient * torch.randn_like(p) * p).sum() for p in model.parameters())).backward()
        scaler.step(optimizer)
        return {name: parameter.detach() - before[name] for name, parameter in model.named_parameters()}

    muon, adamw = changes("muon"), changes("adamw")
    size = muon["backbone.blocks.0.mlp.fc1.weight"].square().mean().sqrt()
    assert size == pytest.approx(0.01 * UPDATE_RMS, rel=1e-3)
    for name in ("classifier.weight", "backbone.patch_embed.weight", "backbone.blocks.0.mlp.fc1.bias"):
        torch.testing.assert_close(muon[name], adamw[name])
    assert not any(change.any() for change in changes("muon", torch.inf).values())
