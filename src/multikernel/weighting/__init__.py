"""Methods that choose one weight for each kernel."""

from multikernel.weighting.alignment import Alignment
from multikernel.weighting.easymkl import EasyMKL
from multikernel.weighting.fixed import BestSingle, Uniform
from multikernel.weighting.genetic import Genetic
from multikernel.weighting.lpnorm import LpNorm

__all__ = ["Alignment", "BestSingle", "EasyMKL", "Genetic", "LpNorm", "Uniform"]
