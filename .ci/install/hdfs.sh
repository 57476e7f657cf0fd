#!/bin/sh
# The agent loads MIT's GSSAPI library when it logs in to a secured cluster.
set -eu

if ! dpkg -s libgssapi-krb5-2 >/dev/null 2>&1; then
    apt-get update -q
    apt-get install -qy --no-install-recommends libgssapi-krb5-2
fi
