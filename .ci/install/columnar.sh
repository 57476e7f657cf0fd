#!/bin/sh
# The suite installs pyarrow in a virtual environment of its own.
set -eu

if ! python3 -c 'import ensurepip, venv' 2>/dev/null; then
    apt-get update -q
    apt-get install -qy --no-install-recommends python3-venv
fi
