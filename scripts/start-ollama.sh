#!/usr/bin/env bash
# Serves one small model on Ollama at http://127.0.0.1:PORT/v1, building it the first time.
# Usage: scripts/start-ollama.sh [PORT [MODEL]]
# PORT defaults to 11435, to avoid the default port of Ollama.
# MODEL is smollm2-360m, a 4-bit chat model (the default), or all-minilm, an embedding model.
# PYTHON names an interpreter that has huggingface_hub, as the project's environment does.
set -euo pipefail

if ! command -v ollama >/dev/null; then
    echo "ollama is not on PATH. Install it from https://ollama.com/download." >&2
    exit 1
fi

model_name=${2:-smollm2-360m}
files=(config.json model.safetensors special_tokens_map.json tokenizer.json tokenizer_config.json)
case $model_name in
smollm2-360m)
    repository=HuggingFaceTB/SmolLM2-360M-Instruct
    files+=(generation_config.json)
    quantization=q4_K_M
    ;;
all-minilm)
    repository=sentence-transformers/all-MiniLM-L6-v2
    files+=(modules.json)
    quantization=
    ;;
*)
    echo "MODEL is $model_name, but must be smollm2-360m or all-minilm." >&2
    exit 1
    ;;
esac
modelfile="$(dirname "$0")/../models/$model_name.Modelfile"
# One model directory for each Modelfile checksum, so that a change triggers a rebuild.
checksum=$(cksum <"$modelfile" | cut -d' ' -f1)
export OLLAMA_MODELS="${XDG_CACHE_HOME:-$HOME/.cache}/gatekeeper/ollama/$checksum"
export OLLAMA_HOST="127.0.0.1:${1:-11435}" OLLAMA_NO_CLOUD=1
mkdir -p "$OLLAMA_MODELS"

if ollama list >/dev/null 2>&1; then
    echo "Ollama is already listening on $OLLAMA_HOST. Pass another port: $0 PORT" >&2
    exit 1
fi

build_directory=$(mktemp -d)
ollama serve &
server_pid=$!
trap 'kill $server_pid 2>/dev/null && wait $server_pid; rm -rf "$build_directory"' EXIT
until ollama list >/dev/null 2>&1; do
    kill -0 $server_pid
    sleep 0.2
done

if ! ollama show "$model_name" >/dev/null 2>&1; then
    "${PYTHON:-python3}" - "$build_directory/weights" $repository "${files[@]}" <<'PYTHON'
import json
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

# Copy the files, since Ollama does not follow the symlinks in the Hugging Face cache.
directory, repository, *files = sys.argv[1:]
Path(directory).mkdir()
for file in files:
    shutil.copyfile(hf_hub_download(repository, file), Path(directory, file))

# `ollama create` flattens subdirectories, so an embedder's pooling settings move to config.json.
if "modules.json" in files:
    modules_path, config_path = Path(directory, "modules.json"), Path(directory, "config.json")
    modules = json.loads(modules_path.read_text())
    pooling_path = Path(hf_hub_download(repository, "1_Pooling/config.json"))
    config = json.loads(config_path.read_text()) | json.loads(pooling_path.read_text())
    config_path.write_text(json.dumps(config))
    modules_path.write_text(json.dumps([module | {"path": "."} for module in modules]))
PYTHON
    cp "$modelfile" "$build_directory/Modelfile"
    ollama create "$model_name" --file "$build_directory/Modelfile" \
        ${quantization:+--quantize $quantization}
    rm -rf "$build_directory"
fi

echo "Serving $model_name at http://$OLLAMA_HOST/v1"
wait $server_pid
