#!/usr/bin/env bash
# pyiceberg, under target/. Needs Python 3.11 or later. The harness runs this too, so it does nothing
# when that is up to date. It fetches Iceberg's jars itself, from Maven.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .ci/service.sh

install_python_service pyiceberg
