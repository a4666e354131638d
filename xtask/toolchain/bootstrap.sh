#!/usr/bin/env bash
# Builds the rust-cuda compiler into DIR from crates.io, conda-forge and Debian packages.
# Usage: bootstrap.sh DIR. Afterwards: DIR/ptx-builder <crate dir> <arch> <out.ptx> [cargo args]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: bootstrap.sh DIR}"
dir=$(cd "$1" && pwd)
host=x86_64-unknown-linux-gnu
cd "$dir"

require_tools() {
  [ "$(uname -sm)" = "Linux x86_64" ] || { echo "The kernel compiler builds on x86-64 Linux only." >&2; exit 1; }
  local tool missing=0
  for tool in 'micromamba:see mamba.readthedocs.io' 'cargo:see rustup.rs' 'g++:apt-get install g++' \
    'patch:apt-get install patch' 'dpkg-deb:install the dpkg package'; do
    command -v "${tool%%:*}" >/dev/null || { echo "Install ${tool%%:*} (${tool#*:})." >&2; missing=1; }
  done
  return $missing
}

# step NAME [INPUT...] runs a step unless it has run with the same text, inputs and earlier steps.
recipe=
steps_done=0
step() {
  steps_done=$((steps_done + 1))
  recipe=$({ echo "$recipe"; declare -f "$1"; cd "$here"; cat /dev/null "${@:2}"; } | sha256sum)
  [ "$(cat ".done-$1" 2>/dev/null)" = "$recipe" ] && return
  require_tools
  echo "== Kernel compiler, step $steps_done of 7: $1 (in $dir; about 15 minutes in all)" >&2
  rm -f ".done-$1"
  ("$1")
  echo "$recipe" >".done-$1"
}

verify() { echo "$2  $1" | sha256sum --check --quiet; }

old_cargo() {
  PATH=$dir/rust/bin:$PATH RUSTC=$dir/rust/bin/rustc RUSTC_BOOTSTRAP=1 \
    CARGO_UNSTABLE_SPARSE_REGISTRY=true "$dir/rust/bin/cargo" "$@"
}

conda_packages() {
  install() { rm -rf "${dir:?}/$1"; micromamba create -q -y -c conda-forge -p "$dir/$1" "${@:2}"; }
  install rust --no-deps rust=1.63.0 rust-std-$host=1.63.0
  install llvm llvmdev=7.0.1
  install cuda cuda-version=12.4 cuda-nvvm-impl=12.4.131 cuda-nvcc-tools cuda-cuobjdump cuda-nvdisasm
  # rust-cuda recognises a CUDA root by this header, and never reads it.
  mkdir -p cuda/include && touch cuda/include/cuda.h
}

# Debian 12's rust-src holds the compiler's source as well as the library's.
rust_source() {
  local deb=${RUST_SRC_DEB:-$dir/rust-src_1.63.0+dfsg1-2_all.deb}
  download() { apt-get download rust-src=1.63.0+dfsg1-2; }
  [ -e "$deb" ] || download || { apt-get update && download; } || {
    echo "Fetch Debian 12's rust-src_1.63.0+dfsg1-2_all.deb, and set RUST_SRC_DEB to its path." >&2
    exit 1
  }
  verify "$deb" 410b8c6d464cabbe5fb3154ab8c3d374980dd597fbe7e3b7bb3ed8dd1bf11e25
  rm -rf source && mkdir source
  dpkg-deb --fsys-tarfile "$deb" | tar -x -C source --strip-components=4 ./usr/src/rustc-1.63.0/{compiler,library}
}

# What rustup calls rustc-dev: the compiler's own crates, which a codegen backend links against.
rustc_dev() {
  cd source
  cp "$here/locks/rustc.lock" Cargo.lock
  printf '%s\n' '[workspace]' 'members = ["compiler/rustc"]' 'exclude = ["library"]' \
    '[profile.release]' 'opt-level = 1' >Cargo.toml
  # The released compiler's version string, so that each accepts the other's crates.
  export CFG_VERSION="1.63.0 (4b91a6ea7 2022-08-08)" CFG_RELEASE=1.63.0 CFG_RELEASE_CHANNEL=stable
  export CFG_COMPILER_HOST_TRIPLE=$host RUSTC_INSTALL_BINDIR=bin
  RUSTFLAGS="-Zforce-unstable-if-unmarked -Zunstable-options -Cprefer-dynamic --cap-lints=allow" \
    old_cargo build --locked --release --target $host -p rustc-main --features max_level_info
}

sysroot() {
  local built=source/target/$host/release libs=sysroot/lib/rustlib/$host/lib src=sysroot/lib/rustlib/src/rust
  rm -rf sysroot && mkdir -p sysroot/bin $libs $src
  cp $built/rustc-main sysroot/bin/rustc
  cp -l $built/deps/librustc_driver.so rust/lib/rustlib/$host/lib/libstd-*.so sysroot/lib/
  cp -l rust/lib/rustlib/$host/lib/*.{rlib,so} $built/deps/*.{rlib,so} source/target/release/deps/*.so $libs
  cp -r source/library $src
  cp "$here/locks/library.lock" $src/Cargo.lock
  # cuda_std 0.2.2 dates from when `asm!` was in the prelude.
  printf '%s\n' '#[stable(feature = "asm", since = "1.59.0")]' 'pub use crate::arch::asm;' \
    >>$src/library/core/src/prelude/v1.rs
}

patched_crate() {
  cargo info -q --registry crates-io "$1@$2" >/dev/null
  local archives=("${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/"$1-$2.crate")
  verify "${archives[0]}" "$3"
  rm -rf "$1" && mkdir "$1"
  tar -xf "${archives[0]}" -C "$1" --strip-components=1
  find "$1" \( -name '*.rs' -o -name '*.ll' -o -name Cargo.toml \) -exec sed -i 's/\r$//' {} +
  for file in "$here/patches/$1"-*.patch; do patch -s -p1 <"$file"; done
}

codegen() {
  patched_crate nvvm 0.1.1 2863e4a5b7a092579346ff8c22413796467703dc4c1d92495c1c27370f371088
  patched_crate rustc_codegen_nvvm 0.3.0 cbaa20a37f4b9adc9fae23917d77f45deefeeb332f379a003c34bd9f38713b64
  llvm/bin/llvm-as rustc_codegen_nvvm/libintrinsics.ll -o rustc_codegen_nvvm/libintrinsics.bc
  cp -r "$here/builder" . && chmod -R u+w builder && cd builder
  LLVM_CONFIG=$dir/llvm/bin/llvm-config CUDA_PATH=$dir/cuda CXXFLAGS=-w \
    RUSTFLAGS="--sysroot $dir/sysroot --cap-lints=allow" old_cargo build --locked --release
}

launchers() {
  cat >rustc <<'SCRIPT'
#!/bin/sh
# Device crates need the rebuilt compiler; build scripts and proc macros need the released one's LLVM.
dir=$(dirname "$0")
case "$*" in
  *-Zcodegen-backend*) exec "$dir/sysroot/bin/rustc" --sysroot "$dir/sysroot" "$@" ;;
  *) exec "$dir/rust/bin/rustc" --sysroot "$dir/sysroot" "$@" ;;
esac
SCRIPT
  cat >ptx-builder <<'SCRIPT'
#!/bin/sh
dir=$(cd "$(dirname "$0")" && pwd)
export PATH="$dir/rust/bin:$PATH" RUSTC="$dir/rustc" RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_SPARSE_REGISTRY=true
export CUDA_PATH="$dir/cuda"
export LD_LIBRARY_PATH="$dir/builder/target/release/deps:$dir/cuda/nvvm/lib64:$dir/sysroot/lib"
exec "$dir/builder/target/release/ptx-builder" "$@"
SCRIPT
  chmod +x rustc ptx-builder
}

# The `ptxas` of the oldest driver that we accept, and one that knows the newest cards.
assemblers() {
  for version in 12.0 12.9; do
    rm -rf cuda-$version
    micromamba create -q -y -c conda-forge -p "$dir/cuda-$version" --no-deps cuda-nvcc-tools=$version
  done
}

# Checkouts share DIR, so only one may work on it at a time.
exec 9>.lock && flock 9
step conda_packages
step rust_source
step rustc_dev locks/rustc.lock
step sysroot locks/library.lock
step codegen "$here"/patches/*.patch builder/Cargo.{toml,lock} builder/src/main.rs
step launchers
step assemblers
