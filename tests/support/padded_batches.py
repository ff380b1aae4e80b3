"""Runs the real models with torch on the CPU, both in padded batches and one sequence at a time.

Run it as a script with an output path, so that the test process never imports torch.
"""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from gatekeeper import Settings
from gatekeeper.inference import gpu_loading
from gatekeeper.inference.cpu_runner import run_unpadded
from gatekeeper.inference.encoders import CrossEncoder, CrossEncoderInput, Embedder
from gatekeeper.inference.local_model import load_local_model
from gatekeeper.inference.manifest import ModelKind
from gatekeeper.inference.networks import load_network
from gatekeeper.inference.padded_runner import PaddedRunner
from gatekeeper.inference.request_batching import RequestBatcher

SETTINGS = Settings(device="cpu")
QUESTION = "How long is the warranty?"
SENTENCES = ["The warranty lasts three years.", "", "Гарантия действует.", "Repairs take a week."]
FILLER = ["The hall was painted green in the spring of that year."]
PAIRS = [
    CrossEncoderInput(QUESTION, "Terms", SENTENCES),
    CrossEncoderInput("", "", []),
    CrossEncoderInput(QUESTION * 7, "", [" ", *FILLER * 3]),
    *(CrossEncoderInput(QUESTION, "", SENTENCES[index % 4 :]) for index in range(6)),
]
LONG_PAIR = CrossEncoderInput(QUESTION, "Terms", FILLER * 45 + SENTENCES)


def run_variants(kind: ModelKind, name: str, encode: Callable[[], object]) -> dict[str, object]:
    """Return the result of `encode` for each way of running the model `name`."""
    model, network = load_local_model(kind, name, SETTINGS), load_network(kind, name)

    @torch.inference_mode()
    def run_sequence(inputs):
        outputs = network(*(torch.from_numpy(inputs[key]) for key in network.input_names))
        return [output.numpy() for output in outputs]

    def reject_large_batch(_, inputs):
        if len(inputs[0]) > 1:
            raise torch.OutOfMemoryError

    probe_ids = model.tokenize_texts(gpu_loading.PROBE_TEXTS)
    sequences = gpu_loading.build_probe_sequences(kind, model.manifest, probe_ids)
    probes = list(zip(sequences, run_unpadded(model._cpu_runner, sequences), strict=True))
    model._cpu_runner = run_sequence
    results = {"unbatched": encode()}
    model._gpu = RequestBatcher(PaddedRunner(network, model.manifest.max_sequence_length, "cpu"))
    gpu_loading.verify_outputs(model._gpu, probes)
    results["padded"] = encode()
    network.register_forward_pre_hook(reject_large_batch)
    results["out of memory"] = encode()
    return results


def run_embedder(name: str) -> dict[str, object]:
    texts = [*SENTENCES, " ".join(FILLER * 25)]
    return run_variants("embedder", name, lambda: [[Embedder(name, SETTINGS).embed_texts(texts)]])


def run_cross_encoder(name: str, pairs: list[CrossEncoderInput]) -> dict[str, object]:
    encoder = CrossEncoder(name, SETTINGS)
    return run_variants("cross-encoder", name, lambda: encoder.score_pairs(pairs))


if __name__ == "__main__":
    torch.set_num_threads(1)  # Its threads spin when other processes use the cores.
    gpu_loading._PROBE_REPEAT_COUNTS = (1,)
    results_by_model = {
        "embedder": run_embedder(Settings.embedder),
        "bert": run_cross_encoder(Settings.cross_encoder, [*PAIRS, LONG_PAIR]),
        "xlm-roberta": run_cross_encoder(Settings.multilingual_cross_encoder, PAIRS[:3]),
    }
    Path(sys.argv[1]).write_bytes(pickle.dumps(results_by_model))
