"""Arm sets: what a policy may choose from in each round."""

from fastcs.arms.base import ArmSet
from fastcs.arms.custom import Custom
from fastcs.arms.fresh import Fresh
from fastcs.arms.infinite import Ball, Sphere
from fastcs.arms.listed import Fixed, Given

__all__ = ["ArmSet", "Ball", "Custom", "Fixed", "Fresh", "Given", "Sphere"]
