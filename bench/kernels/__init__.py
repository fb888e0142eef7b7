"""The kernels beside their peers. Run `python -m bench.kernels` from the checkout."""
