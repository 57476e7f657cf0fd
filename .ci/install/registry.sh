#!/usr/bin/env bash
# A schema registry and Confluent's serializers, under target/. Needs Go 1.26 and Python 3.11, or
# later ones. The harness runs this too, so it does nothing when all is up to date.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .ci/service.sh

install_python_service registry
go build -C tests/services/registry -buildvcs=false -o "$PWD/target/services/registry/registry" .
