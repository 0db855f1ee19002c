"""Registration and launcher: the only code that patches torchreid or touches its private names."""

from .aliases import alias_modules

alias_modules()
