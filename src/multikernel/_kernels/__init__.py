"""Kernel evaluation, from the columns of X to Gram matrices."""
