#!/usr/bin/env bash
# Checks that every dependency has wheels for each platform. Then installs the wheel, and the git URL, each in a
# clean environment outside the checkout, and runs searchfit.
# The arguments are its command line, by default `demo`; give a corpus by its absolute path.
# It installs what is committed, with the uv that `make install` brings or the one on the PATH.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$(PATH=$checkout/.venv/bin:$PATH command -v uv) || { echo "Run 'make install' first." >&2; exit 1; }
unset PYTHONPATH  # Or the checkout could stand in for a file that the package lacks.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$checkout" "$work/source"
for platform in x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc; do
  MACOSX_DEPLOYMENT_TARGET=14.0 "$uv" pip compile --quiet --only-binary :all: --python-platform "$platform" \
    --extra aws --extra detoxify --extra files --extra onnx --extra tensorboard --extra wandb \
    "$work/source/pyproject.toml" >/dev/null
  echo "Every dependency has a wheel for $platform"
done
"$uv" build --quiet --wheel --out-dir "$work/dist" "$work/source"
for package in "file://$(echo "$work"/dist/*.whl)" "git+file://$work/source"; do
  echo "Installing $package"
  cd "$work"
  rm -rf job
  mkdir job
  cd job
  "$uv" venv --quiet --python "${PYTHON:-python3}" environment
  "$uv" pip install --quiet --python environment/bin/python "searchfit[torchscript] @ $package"
  environment/bin/searchfit "${@:-demo}"
done
