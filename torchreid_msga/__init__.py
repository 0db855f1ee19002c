"""MSGA-ReID for torchreid. Importing this package registers its models, data sets and sampler."""

from . import host  # noqa: F401
