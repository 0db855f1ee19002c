"""The torchreid Engine subclass, with its losses, optimiser and checkpoints."""
