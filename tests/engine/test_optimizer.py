import pytest
import torch
import torchreid

from tests.support import small_model
from torchreid_msga.engine.optimizer import Schedule, build_optimizer


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize("name", ["single_step", "multi_step", "cosine"])
def test_torchreids_schedules_keep_their_rates(name):
    ours, theirs = (build_optimizer(small_model(), "sgd", 0.1) for _ in range(2))
    options = {"stepsize": [2, 5], "gamma": 0.5, "max_epoch": 12}
    schedules = Schedule(ours, name, **options), torchreid.optim.build_lr_scheduler(theirs, name, **options)
    for _ in range(12):
        assert ours.param_groups[0]["lr"] == pytest.approx(theirs.param_groups[0]["lr"])
        for schedule in schedules:
            schedule.step()


def test_warm_up_rises_to_the_rate_and_then_falls_to_zero():
    schedule = Schedule(build_optimizer(small_model()), max_epoch=25, warmup_epochs=5)
    assert [schedule.factor(t) for t in (0, 2.5, 5, 15, 25)] == pytest.approx([0.01, 0.505, 1, 0.5, 0])


def test_adamw_groups_hold_every_parameter_once_and_decay_only_matrices():
    model = small_model()
    groups = build_optimizer(model, "adamw", 1.0, weight_decay=0.05, new_layers=["neck"]).param_groups
    settings = {parameter: (g["lr"], g["weight_decay"]) for g in groups for parameter in g["params"]}
    assert len(settings) == len(list(model.parameters()))
    assert settings[model.neck.weight] == (1.0, 0)
    assert settings[model.backbone.pos_embed] == (0.1, 0)
    assert settings[model.classifier.weight] == (0.1, 0.05)


def test_sgd_survives_a_first_step_that_loss_scaling_skips():
    model = torch.nn.Linear(500, 1, bias=False)
    optimizer, scaler = build_optimizer(model, "sgd", 0.1, weight_decay=0), torch.amp.GradScaler("cpu")
    expected = model.weight.detach() - 0.1
    for gradient in (torch.inf, 1.0):
        optimizer.zero_grad()
        scaler.scale(gradient * model.weight.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    torch.testing.assert_close(model.weight.detach(), expected)


def test_layer_decay_lowers_the_rate_block_by_block():
    model = small_model(depth=3)
    groups = build_optimizer(model, "adamw", 1.0, layer_decay=0.5).param_groups
    rates, vit = {parameter: g["lr"] for g in groups for parameter in g["params"]}, model.backbone
    parts = [model.classifier, vit.norm, *(block.mlp.fc1 for block in reversed(vit.blocks)), vit.patch_embed]
    assert [rates[part.weight] for part in parts] == [1, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16]
    assert rates[vit.pos_embed] == 1 / 16
