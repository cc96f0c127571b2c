#!/bin/sh
# Install the peer libraries in a separate virtual environment, by default .venv-peers.
set -eu
env_dir=${1:-.venv-peers}
"${PYTHON:-python3}" -m venv "$env_dir"
install_packages() { "$env_dir/bin/python" -m pip install --quiet "$@"; }
install_packages setuptools wheel scikit-learn cvxopt xrfm==0.4.5 torch==2.13.0
# Both declare dependencies that can no longer be installed.
install_packages --no-deps --no-build-isolation MKLpy==0.6 mklaren==1.2
