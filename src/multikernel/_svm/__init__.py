"""Support vector machines on combined kernels: solvers, training, tuning and the fitted decision function."""
