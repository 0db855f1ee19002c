"""The steps of docs/upstream.md, on a copy of the installed torchreid."""

import shutil
from pathlib import Path

import torchreid

from tests.support import ROOT

STEP = """
import sys
sys.modules["torchreid_msga"] = None  # importing it would now fail
import torch, torchreid

assert "copy" in torchreid.__file__
model = torchreid.models.build_model("msga_vit_tiny", 4, loss="triplet", pretrained=False)
optimizer = torchreid.optim.build_optimizer(model)
logits, features = model(torch.randn(4, 3, 64, 32))
pids = torch.tensor([0, 0, 1, 1])
loss = torchreid.losses.TripletLoss()(features, pids) + torch.nn.functional.cross_entropy(logits, pids)
loss.backward()
optimizer.step()
print("graph learns:", bool(model.graph.layers[0].branches[0].output.weight.any()))
"""


def test_the_models_folder_trains_inside_torchreid_without_this_package(python, tmp_path):
    installed, copy = Path(torchreid.__file__).parent, tmp_path / "copy" / "torchreid"
    shutil.copytree(installed, copy)
    models = copy / Path(torchreid.models.__file__).parent.relative_to(installed)
    shutil.copytree(ROOT / "torchreid_msga" / "models", models / "msga")
    with (models / "__init__.py").open("a") as file:
        file.write("\nfrom .msga import MODELS as MSGA_MODELS\n\n__model_factory.update(MSGA_MODELS)\n")
    assert "graph learns: True" in python("-c", STEP, path=[copy.parent]).succeeds().out
