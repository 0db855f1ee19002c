"""MSGA-ReID for torchreid. Importing this package registers its models, data sets and sampler."""

from . import host  # first: it gives both torchreid distributions the same module names

# isort: split
from .data.manager import MSGADataManager
from .data.sampler import AugmentationTripletSampler
from .errors import UserError
from .experiment import MSGAEngine
from .host import guards, registration, script
from .inference import Extractor
from .metrics import evaluate_rank, re_rank

__all__ = [
    "AugmentationTripletSampler",
    "Extractor",
    "MSGADataManager",
    "MSGAEngine",
    "UserError",
    "evaluate_rank",
    "host",
    "re_rank",
]

registration.register()
guards.guard()
script.attach_if_imported_by_main_script()
