"""First-order training: the host loop, checkpoints and the placement on devices."""

from .training import train, train_seeds

__all__ = ["train", "train_seeds"]
