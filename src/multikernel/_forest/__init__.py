"""The compiled tree builder of `multikernel.forest`."""
