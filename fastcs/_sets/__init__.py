"""Confidence sets, and the ellipsoids that enclose them or lie within."""
