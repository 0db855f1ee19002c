import pytest
import timm
import torch

from tests.support import small_model
from torchreid_msga.data.preprocessing import Preprocessing


@pytest.fixture
def shallow(monkeypatch):
    create, size = timm.create_model, {"depth": 2, "embed_dim": 32, "num_heads": 2, "img_size": 112}
    monkeypatch.setattr(timm, "create_model", lambda *args, **options: create(*args, **size, **options))


@pytest.mark.parametrize(
    "name",
    [
        "vit_base_patch16_clip_quickgelu_224.openai",  # its own statistics, a norm first, no patch bias
        "vit_small_patch14_dinov2.lvd142m",  # layer scale, 14 pixels
        "vit_small_patch14_reg4_dinov2.lvd142m",  # registers without positions
        "deit_tiny_distilled_patch16_224.fb_in1k",  # a second token with a position
        "vit_base_patch16_siglip_224.webli",  # no class token
    ],
)
def test_the_backbone_gives_timms_tokens(shallow, name):
    torch.manual_seed(0)
    vit = timm.create_model(name, num_classes=0).eval()
    for parameter in vit.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    weights = {key: value for key, value in vit.state_dict().items() if not key.startswith("attn_pool")}
    options = {"image_size": (112, 112), "stride": vit.patch_embed.patch_size[0], "layers": 0}
    backbone = small_model(backbone=name, weights=weights, camera_weight=0, **options).eval().backbone

    pixels = torch.randint(256, (2, 3, 112, 112))
    own = Preprocessing(112, 112, vit.pretrained_cfg["mean"], vit.pretrained_cfg["std"])
    expected = vit.forward_features(own.normalize(pixels))
    first = expected.mean(1, keepdim=True) if vit.cls_token is None else expected[:, :1]
    torch.testing.assert_close(
        backbone(Preprocessing().normalize(pixels)),
        torch.cat([first, expected[:, vit.num_prefix_tokens :]], dim=1),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize("name", ["test_resnet", "test_mambaout", "vit_base_patch16_rpn_224"])
def test_other_networks_are_refused(name):
    with torch.device("meta"), pytest.raises(ValueError, match="not a plain ViT"):
        small_model(backbone=name)


def test_depth_keeps_the_first_blocks():
    weights = timm.create_model("test_vit", num_classes=0).state_dict()
    blocks = small_model(weights=weights, depth=2).backbone.blocks
    assert len(blocks) == 2 and torch.equal(blocks[1].mlp.fc1.weight, weights["blocks.1.mlp.fc1.weight"])
    with pytest.raises(ValueError, match="at most the backbone's 6 blocks"):
        small_model(depth=7)


def test_a_convolution_stem_keeps_the_grid_of_patches():
    for size in [(64, 32), (63, 39)]:
        images = torch.randn(2, 3, *size)
        assert small_model(conv_stem=True).backbone(images).shape == small_model().backbone(images).shape
