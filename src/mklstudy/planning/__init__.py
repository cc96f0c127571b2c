"""From a config to the workflow's jobs, with their output names, dependencies and resources."""
