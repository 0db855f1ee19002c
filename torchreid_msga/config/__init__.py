"""A run's settings, as one flat dict of dotted keys. schema.py declares them."""

from .keys import ADDED_VALUES, DEFAULTS, Config, convert, keys_with
from .layers import combine
from .overrides import Overrides, named_sets
from .schema import SAMPLER, Rule
from .sources import as_yaml, flatten, nest, recipes

__all__ = [
    "ADDED_VALUES",
    "DEFAULTS",
    "SAMPLER",
    "Config",
    "Overrides",
    "Rule",
    "as_yaml",
    "combine",
    "convert",
    "flatten",
    "keys_with",
    "named_sets",
    "nest",
    "recipes",
]
