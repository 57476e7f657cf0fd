#!/usr/bin/env bash
# The toolchains of tests/languages and the tools of .ci/lint-languages.sh. Needs Python 3.11,
# Node.js 20, Go 1.24, JDK 17 and Maven, or later ones. What is not a Debian package goes under
# target/ or into Maven's repository.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=$PWD/target/languages
mkdir -p "$tools"

install_c() {
  local packages=(clang clang-format clang-tidy lld wasi-libc libclang-rt-dev-wasm32) sudo=()
  dpkg -s "${packages[@]}" >/dev/null 2>&1 && return
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
}

install_python() {
  [ -x "$tools/venv/bin/pip" ] || python3 -m venv "$tools/venv"
  "$tools/venv/bin/pip" install -q --disable-pip-version-check -r .ci/lint/requirements.txt
}

install_js() {
  cp sdk/templates/js/package.json "$tools/"
  (cd "$tools" && npm install --no-audit --no-fund --loglevel error)
  (cd .ci/lint && npm install --no-audit --no-fund --no-package-lock --loglevel error)
}

# What sdk/java is compiled against.
install_java() {
  mvn --batch-mode --quiet --file sdk/java/pom.xml dependency:build-classpath \
    -Dmdep.outputFile="$tools/java-libraries"
}

# Where `cargo xtask plugins` keeps one too.
install_rust() {
  local target=wasm32-unknown-unknown version=1.96.0 root
  for root in "$(rustc --print sysroot)" "${FLUMEWASM_WASM_RUST:-target/wasm-rust}"; do
    [ -d "$root/lib/rustlib/$target" ] && return
  done
  if command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$PWD/target/wasm-rust" -c conda-forge --no-deps "rust=$version" \
      "rust-std-$(rustc --print host-tuple)=$version" "rust-std-$target=$version"
  elif command -v rustup >/dev/null; then
    rustup target add "$target"
  else
    echo "error: neither micromamba nor rustup is on the PATH. Install one, to get Rust's $target." >&2
    return 1
  fi
}

jobs=()
install_c & jobs+=($!)
install_python & jobs+=($!)
install_js & jobs+=($!)
install_java & jobs+=($!)
install_rust & jobs+=($!)
status=0
for job in "${jobs[@]}"; do
  wait "$job" || status=1
done
exit $status
