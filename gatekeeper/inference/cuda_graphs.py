"""Replays a function's GPU kernels as a CUDA graph, which saves launching each from Python."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from cachetools import LRUCache
from torch import Tensor

TensorFunction = Callable[[Tensor, int], Sequence[Tensor]]
"""A function whose kernels depend only on the tensor's shape and on the integer."""

_MAX_GRAPHS = 256


class _CapturedCall(NamedTuple):
    graph: torch.cuda.CUDAGraph
    input_buffer: Tensor
    output_buffers: list[Tensor]


class GraphCache:
    """Calls `function` directly for a new shape, and captures a graph when the shape recurs.

    All graphs share their working memory and output buffers, so memory use depends on the largest
    shape and not on the number of graphs. Use it on one thread and one non-default stream.
    """

    def __init__(self, function: TensorFunction) -> None:
        self._function = function
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._calls: LRUCache[Hashable, _CapturedCall] = LRUCache(_MAX_GRAPHS)
        self._output_buffers_by_key: dict[Hashable, list[Tensor]] = {}
        self._storage: dict[Hashable, Tensor] = {}

    def __call__(self, tensor: Tensor, parameter: int) -> Sequence[Tensor]:
        """Return `function(tensor, parameter)`. The next call overwrites the returned tensors."""
        key = (tensor.shape, parameter)
        if key not in self._output_buffers_by_key:
            outputs = self._function(tensor, parameter)
            self._output_buffers_by_key[key] = [
                self._get_buffer(index, output) for index, output in enumerate(outputs)
            ]
            return outputs
        if (call := self._calls.get(key)) is None:
            input_buffer = self._get_buffer("input", tensor)
            call = self._capture_call(input_buffer, parameter, self._output_buffers_by_key[key])
            self._calls[key] = call
        call.input_buffer.copy_(tensor)
        call.graph.replay()
        return call.output_buffers

    def _get_buffer(self, name: Hashable, template: Tensor) -> Tensor:
        """Return a tensor like `template`, in storage shared with similar sizes of `name`."""
        key = (name, capacity := 1 << template.numel().bit_length())
        if key not in self._storage:
            self._storage[key] = template.new_empty(capacity)
        return self._storage[key][: template.numel()].view(template.shape)

    def _capture_call(
        self, input_buffer: Tensor, parameter: int, output_buffers: list[Tensor]
    ) -> _CapturedCall:
        graph = torch.cuda.CUDAGraph()
        # Unlike `torch.cuda.graph`, this neither synchronizes the device nor empties its cache.
        graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
        try:
            outputs = self._function(input_buffer, parameter)
            for buffer, output in zip(output_buffers, outputs, strict=True):
                buffer.copy_(output)
        finally:
            graph.capture_end()
        return _CapturedCall(graph, input_buffer, output_buffers)
