#!/usr/bin/env bash
# Two S3 servers from conda-forge, under target/. Needs micromamba. The harness runs this too, so it
# does nothing when they are up to date.
set -euo pipefail
cd "$(dirname "$0")/../.."
out=$PWD/target/services/s3
mkdir -p target/services
exec 9>"$out.lock"
flock 9

for package in seaweedfs=4.18 minio-server=2025.01.20.14.49.07; do
  compgen -G "$out/conda-meta/${package/=/-}-*.json" >/dev/null && continue
  if ! command -v micromamba >/dev/null; then
    echo "error: micromamba is not on the PATH. It installs $package for the lake and faults suites." >&2
    echo "Install micromamba, and run this again." >&2
    exit 1
  fi
  action=create
  [ -d "$out/conda-meta" ] && action=install
  micromamba "$action" --quiet --yes --prefix "$out" --override-channels -c conda-forge "$package"
done
