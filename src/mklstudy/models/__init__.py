"""The models. Each is a function that takes a `TuningSetup` and the model's settings, and returns a `TunedModel`."""
