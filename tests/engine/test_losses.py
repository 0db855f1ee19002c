import math

import pytest
import torch
from torchreid.losses import CrossEntropyLoss, TripletLoss

from torchreid_msga.engine.losses import Objective, batch_hard_triplet, contrastive
from torchreid_msga.models.heads.parts import PartHead, PartLogits
from torchreid_msga.models.interface import Outputs, Targets

PIDS = torch.arange(4).repeat_interleave(3)


def outputs(logits, features=None):
    return Outputs(features, (logits,), (features,))


@pytest.mark.parametrize("seed", range(5))
def test_the_soft_margin_loss_is_mined_within_each_view(seed):
    torch.manual_seed(seed)
    features, terms = torch.randn(3, 12, 6), []
    for view in features.tolist():
        for anchor, pid in zip(view, PIDS):
            positive = max(math.dist(anchor, x) for x, other in zip(view, PIDS) if other == pid)
            negative = min(math.dist(anchor, x) for x, other in zip(view, PIDS) if other != pid)
            terms.append(math.log1p(math.exp(positive - negative)))
    assert batch_hard_triplet(features, PIDS, None).item() == pytest.approx(sum(terms) / len(terms), abs=1e-5)


def test_the_contrastive_loss_is_each_matchs_log_chance_among_the_other_images():
    torch.manual_seed(0)
    features, terms = torch.randn(2, 12, 6), []
    for view in features:
        for i, anchor in enumerate(view):
            odds = {
                j: math.exp(12 * torch.cosine_similarity(anchor, x, 0)) for j, x in enumerate(view) if j != i
            }
            terms += [-math.log(odds[j] / sum(odds.values())) for j in odds if PIDS[j] == PIDS[i]]
    assert contrastive(features, PIDS).item() == pytest.approx(sum(terms) / len(terms), rel=1e-5)


def test_with_a_margin_and_smoothing_the_losses_are_torchreids():
    torch.manual_seed(0)
    logits, features = torch.randn(12, 4), torch.randn(12, 6)
    loss, _ = Objective(weight_t=0.7, margin=0.3, label_smooth=True)(outputs(logits, features), PIDS, views=1)
    expected = 0.7 * TripletLoss(0.3)(features, PIDS) + CrossEntropyLoss(4, use_gpu=False)(logits, PIDS)
    torch.testing.assert_close(loss, expected)


def test_the_right_logit_must_win_by_the_logit_margin():
    logits = 2.5 * torch.nn.functional.one_hot(PIDS).float()
    loss, parts = Objective("softmax", logit_margin=2.5)(outputs(logits), PIDS, views=1)
    assert loss.item() == pytest.approx(math.log(4)) and parts["acc"] == 100


def test_the_part_loss_vanishes_only_if_both_visibility_and_attention_find_the_occluder():
    def loss(visible, attention):
        targets = Targets(1 - hidden, torch.tensor([[0.0, 0, 1, 1]]))
        return PartHead(1).losses(Outputs(None, extras=PartLogits(attention, visible, None)), targets)[
            "loss_e"
        ]

    hidden = torch.tensor([[[0.0], [1.0]]])
    visible, parts = 20 - 40 * hidden, 20 * torch.stack([1 - hidden, hidden], dim=-1)
    assert loss(visible, parts) < 1e-6
    assert loss(-visible, parts) > 10
    assert loss(visible, parts.flip(-1)) > 10


def test_half_precision_outputs_and_duplicate_images_give_the_fp32_loss_and_finite_gradients():
    torch.manual_seed(0)
    features = (300 * torch.randn(4, 6)).repeat_interleave(3, dim=0).half().requires_grad_()
    logits = torch.randn(12, 4).half()
    loss, _ = Objective()(outputs(logits, features), PIDS, views=1)
    loss.backward()
    assert loss == Objective()(outputs(logits.float(), features.float()), PIDS, views=1)[0]
    assert loss.isfinite() and features.grad.isfinite().all()
