#!/usr/bin/env bash
# Runs a small real model on llama.cpp behind the proxy, and prints the server's own token counts.
# The first run fetches llama.cpp, unless llama-server is on the PATH, and 720 MB of weights.
# With --prepare it only fetches. `--wording first|second [NAME...]` runs wording.py on a larger
# model, whose weights are 3.4 GB.
set -euo pipefail
cd "$(dirname "$0")/../.."

PYTHON=${VENV_PYTHON:-.venv/bin/python}
KEPT=${XDG_CACHE_HOME:-$HOME/.cache}/smart-router-real-model
export REAL_MODEL=$KEPT/smollm2-360m.gguf
export PATH=$PATH:$KEPT/llama/bin
mkdir -p "$KEPT"

if ! type llama-server &>/dev/null; then
  if ! type micromamba &>/dev/null; then
    echo "Put llama.cpp's llama-server on the PATH, or install micromamba to have it fetched." >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$KEPT/llama" --channel conda-forge llama.cpp
fi

convert() {
  "$PYTHON" -m pip install --quiet --upgrade --no-deps --target "$KEPT/libraries" gguf
  PYTHONPATH=$KEPT/libraries "$PYTHON" tests/real_model/to_gguf.py "HuggingFaceTB/$1" "$2.part"
  mv "$2.part" "$2"
}

if [[ ${1:-} == --wording ]]; then
  [[ -f $KEPT/smollm2-1.7b.gguf ]] || convert SmolLM2-1.7B-Instruct "$KEPT/smollm2-1.7b.gguf"
  REAL_MODEL=$KEPT/smollm2-1.7b-q4.gguf
  if [[ ! -f $REAL_MODEL ]]; then
    llama-quantize --allow-requantize "$KEPT/smollm2-1.7b.gguf" "$REAL_MODEL.part" Q4_0 &>/dev/null
    mv "$REAL_MODEL.part" "$REAL_MODEL"
  fi
  exec "$PYTHON" -m tests.real_model.wording "${@:2}"
fi
[[ -f $REAL_MODEL ]] || convert SmolLM2-360M-Instruct "$REAL_MODEL"
[[ ${1:-} == --prepare ]] || "$PYTHON" -m pytest -q -s --timeout 1800 tests/real_model/prefix_cache.py
