# shellcheck shell=bash
# For the scripts in .ci/install, which source it at the repository's root.

# Installs the Python packages of tests/services/NAME into target/services/NAME/venv, unless they
# are up to date. The caller then has that directory's lock until it exits.
install_python_service() {
  local out=target/services/$1 requirements=tests/services/$1/requirements.txt
  mkdir -p "$out"
  exec 9>"$out/lock"
  flock 9
  if ! cmp -s "$requirements" "$out/requirements.txt"; then
    python3 -m venv "$out/venv"
    "$out/venv/bin/pip" install -q --disable-pip-version-check --no-compile -r "$requirements"
    cp "$requirements" "$out/"
  fi
}
