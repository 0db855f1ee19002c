import pytest
import timm
import torch
import torchreid
from torchreid.utils import compute_model_complexity, open_all_layers, open_specified_layers

from tests.support import small_model
from torchreid_msga.models import MODELS, msga_vit_tiny


@pytest.mark.parametrize(("name", "dim"), list(zip(MODELS, (768, 384, 192, 768))))
def test_every_registered_model_follows_torchreids_conventions(name, dim):
    with torch.device("meta"):
        model = torchreid.models.build_model(name, 7, loss="triplet", pretrained=False)
        images = torch.empty(2, 3, 256, 128)
    logits, features = model(images)
    assert (logits.shape, features.shape, model.feature_dim) == ((2, 7), (2, dim), dim)
    assert model.eval()(images).shape == (2, dim)
    assert model(images, return_featuremaps=True).shape == (2, dim, 21, 10)
    assert not list(model.parameters(recurse=False))


def test_softmax_training_returns_logits_and_any_image_size_works():
    model = small_model()
    assert model(torch.randn(2, 3, 96, 48)).shape == (2, 5)
    assert min(compute_model_complexity(model, (1, 3, 64, 32))) > 0


def test_a_new_model_is_timms_vit_on_its_own_normalisation():
    torch.manual_seed(0)
    vit = timm.create_model("vit_tiny_patch16_224.augreg_in21k_ft_in1k", num_classes=0).eval()
    torch.manual_seed(0)
    model = msga_vit_tiny(3, pretrained=False, image_size=(224, 224), stride=16).eval()
    pixels = torch.rand(1, 3, 224, 224)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    expected = vit((pixels - 0.5) / 0.5)
    torch.testing.assert_close(model.forward_features((pixels - mean) / std), expected, rtol=1e-4, atol=1e-4)


def test_cameras_outside_the_table_are_the_unknown_camera():
    model, image = small_model(num_cameras=2).eval(), torch.randn(1, 3, 64, 32)
    features = {camera: model(image, cameras=torch.tensor([camera])) for camera in (-1, 0, 1, 2, 9)}
    assert all(torch.equal(features[camera], model(image)) for camera in (-1, 2, 9))
    assert not torch.allclose(features[0], features[1]) and not torch.allclose(features[0], model(image))


def test_training_reaches_every_parameter_and_the_unknown_camera():
    model = small_model(num_cameras=2, loss="triplet")
    logits, _ = model(torch.randn(32, 3, 64, 32), cameras=torch.arange(32) % 2)
    torch.nn.functional.cross_entropy(logits, torch.arange(32) % 5).backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    assert model.backbone.camera_embed.grad.any(dim=1).all()


def test_staged_lr_and_fixbase_cover_every_parameter_but_never_the_neck_bias():
    model = small_model()
    optimizer = torchreid.optim.build_optimizer(model, staged_lr=True, new_layers=["classifier"])
    assert sum(len(group["params"]) for group in optimizer.param_groups) == len(list(model.parameters()))
    open_specified_layers(model, ["classifier"])
    assert [name for name, p in model.named_parameters() if p.requires_grad] == ["classifier.weight"]
    open_all_layers(model)
    assert not model.neck.bias.requires_grad


def test_gradient_checkpointing_keeps_less_and_changes_no_gradient():
    def run(checkpointing):
        model, kept = small_model(), []
        model.set_grad_checkpointing(checkpointing)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
            loss = model(torch.randn(8, 3, 64, 32)).square().sum()
        loss.backward()
        return sum(kept), [parameter.grad for parameter in model.parameters()]

    (plain, expected), (checkpointed, gradients) = run(False), run(True)
    assert checkpointed < plain / 4
    torch.testing.assert_close(gradients, expected)


def test_no_graph_layers_is_the_plain_vit():
    model, images = small_model(layers=0).eval(), torch.randn(2, 3, 64, 32)
    assert torch.equal(model.forward_features(images), model.backbone(images)[:, 0])
