"""The effect of each step of automatic MKL, and the robustness of the models to noise views and missing views."""
