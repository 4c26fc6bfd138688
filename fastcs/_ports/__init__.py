"""The compiled side of `fastcs.jit` and of the likelihood kernels: the Python methods' checks, then their calls."""
