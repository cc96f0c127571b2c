"""The task-specific parts of `mklstudy.analysis`. They belong to that layer; the core of `tasks` never imports them."""
