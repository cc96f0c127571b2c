"""Score and fit time as functions of the number of samples and the number of features."""
