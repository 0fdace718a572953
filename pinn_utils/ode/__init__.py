"""Ordinary differential equations and data: fit an equation's parameters, or learn the equation."""

from .fitting import fit
from .learning import learn
from .models import LSTM, Hybrid, Rates
from .results import Fit, Learnt
from .steppers import RK4, Euler

__all__ = ["LSTM", "RK4", "Euler", "Fit", "Hybrid", "Learnt", "Rates", "fit", "learn"]
