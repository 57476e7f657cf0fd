# The first exception demands C11's optional `_s` functions, which wasi-libc lacks. The second
# objects to signatures that the canonical ABI dictates.
Checks: >
  bugprone-*, cert-*, clang-analyzer-*, performance-*,
  -clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling,
  -bugprone-easily-swappable-parameters
WarningsAsErrors: "*"
HeaderFilterRegex: flumewasm/
