"""Registration and launcher: the only code that changes torchreid."""

from .aliases import alias_modules

alias_modules()
