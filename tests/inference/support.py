import torch

from tests.support import small_model
from torchreid_msga.checkpoint import describe, save_file
from torchreid_msga.data.preprocessing import Preprocessing


def write_checkpoint(path, preprocessing=None, **options):
    """A small model whose neck has statistics that matter."""
    model = small_model(**options)
    model.neck.running_mean.normal_(std=0.3)
    model.neck.running_var.uniform_(0.5, 2)
    save_file(describe(model, preprocessing or Preprocessing(64, 32)), path)
    return path


def write_osnet(path):
    """A checkpoint as torchreid saves one: weights alone."""
    from torchreid.models import build_model

    torch.manual_seed(0)
    torch.save({"state_dict": build_model("osnet_x0_25", 3, pretrained=False).state_dict()}, path)
    return path
