#!/usr/bin/env bash
# Serves the scorer on vLLM at http://127.0.0.1:8000/v1.
# Arguments go to `vllm serve` and override the config file: --port 8001, --model NAME.
set -euo pipefail

if ! command -v vllm >/dev/null; then
    echo 'vllm is not on PATH. Install it from the checkout with: pip install ".[vllm]"' >&2
    exit 1
fi

export VLLM_NO_USAGE_STATS=1
exec vllm serve --config "$(dirname "$0")/../models/mistral-7b-vllm.yaml" "$@"
