#!/usr/bin/env bash
# Runs the programs of a warpfold bundle on the GPU.
set -euo pipefail
shopt -s nullglob
here=$(cd "$(dirname "$0")" && pwd)
export WARPFOLD_DEVICE=${WARPFOLD_DEVICE:-cuda}

# each_test [WRAPPER...] runs every test program, and fails at the end if any did.
each_test() {
  local programs=("$here"/tests/*) status=0
  [ ${#programs[@]} -gt 0 ] || { echo "this bundle holds no tests" >&2; return 1; }
  for program in "${programs[@]}"; do "$@" "$program" "${arguments[@]}" || status=1; done
  return $status
}

case "${1:-}" in
  test)
    arguments=("${@:2}")
    each_test
    ;;
  sanitize)
    # These two measure free memory, which a sanitizer uses too.
    arguments=("${@:3}" --skip exhaustion:: --skip soak::)
    export PROPTEST_CASES=${PROPTEST_CASES:-4}
    # The tests provoke driver errors on purpose, such as running out of memory.
    options=(--tool "${2:?name a tool}" --error-exitcode 1 --report-api-errors no)
    # Its own count of a block's barriers is too low for attention.
    [ "$2" != synccheck ] || options+=(--num-cuda-barriers 256)
    each_test compute-sanitizer "${options[@]}"
    ;;
  bench) exec "$here/benches/speed" "${@:2}" ;;
  example) exec "$here/examples/${2:?name an example}" "${@:3}" ;;
  *)
    echo "usage: run test [FILTER] | sanitize TOOL [FILTER] | bench [FILTER] | example NAME" >&2
    exit 2
    ;;
esac
