"""A run's settings, as one flat dict of dotted keys. defaults.yaml lists them."""

from .layers import Overrides, resolve
from .sources import DEFAULTS, Config, as_yaml, flatten, nest, recipes

__all__ = ["DEFAULTS", "Config", "Overrides", "as_yaml", "flatten", "nest", "recipes", "resolve"]
