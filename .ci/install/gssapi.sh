#!/bin/sh
# What the `gssapi` feature needs to be built, and to log in to Kafka.
set -eu

set -- libsasl2-dev libsasl2-modules-gssapi-mit krb5-user
if ! dpkg -s "$@" >/dev/null 2>&1; then
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
fi
