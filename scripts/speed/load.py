"""Send concurrent requests to a server, and compare the throughput of several checkouts."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle
from random import Random
from time import perf_counter, sleep
from typing import NamedTuple

import httpx2
import numpy as np
from speed.common import CURRENT_CHECKOUT, GENERATED_SET, BenchmarkConfig, Table, start_server

LOAD_COLUMNS = ["Requests", "A second", "Median, ms", "P95, ms", "Wrong"]
_CLIENT_COUNT = 32
_ROUND_COUNT = 2
_ROUND_SECONDS = 6


class LoadResult(NamedTuple):
    """The latency of each request, the run's duration and the count of incorrect responses."""

    latencies: list[float]
    seconds: float
    mismatch_count: int

    @property
    def throughput(self) -> float:
        """The requests per second."""
        return len(self.latencies) / self.seconds

    def format_cells(self) -> list[str]:
        """Return the value of each of `LOAD_COLUMNS`."""
        quantiles = [f"{value * 1000:,.0f}" for value in np.quantile(self.latencies, [0.5, 0.95])]
        request_count = f"{len(self.latencies):,}"
        return [request_count, f"{self.throughput:.1f}", *quantiles, str(self.mismatch_count)]


def run_load(
    send_request: Callable[[httpx2.Client, str, Random], bool],
    clients: list[tuple[httpx2.Client, str]],
    seconds: float,
    rate: float | None = None,
) -> LoadResult:
    """Send requests from all clients concurrently.

    Args:
        send_request: Sends one request, and returns whether the response was correct.
        clients: Pairs of an HTTP client and its tenant's name.
        seconds: The duration of the run.
        rate: The total requests per second. By default, each client sends without a pause.
    """
    start_time, latencies, mismatches = perf_counter(), [], []

    def run_client(index: int) -> None:
        (client, tenant), rng = clients[index], Random()
        for request_index in count(index, len(clients)):
            scheduled_time = start_time + (request_index / rate if rate else 0)
            sleep(max(0, min(scheduled_time, start_time + seconds) - perf_counter()))
            if (request_time := perf_counter()) >= start_time + seconds:
                return
            if not send_request(client, tenant, rng):
                mismatches.append(tenant)
            latencies.append(perf_counter() - request_time)

    with ThreadPoolExecutor(len(clients)) as pool:
        # Consuming the results re-raises a failed request, which aborts the run.
        list(pool.map(run_client, range(len(clients))))
    return LoadResult(latencies, perf_counter() - start_time, len(mismatches))


def read_metric(admin_client: httpx2.Client, name: str) -> float:
    """Return the value of the server's unlabelled metric `name`."""
    return float(re.findall(rf"\n{name} (\S+)", admin_client.get("/metrics").text)[0])


def measure_server(config: BenchmarkConfig) -> Table:
    """Tabulate the throughput of `/v1/context` with 32 clients, for each checkout of `config`."""
    table = [
        [
            "Set",
            "Checkout",
            *LOAD_COLUMNS,
            "CPU ms a request",
            "Busy cores",
            "Speedup of this checkout",
        ]
    ]
    for set_name in config.set_names or [GENERATED_SET]:
        table += config.load_or_measure(
            f"server-{set_name}", partial(_measure_set, config, set_name)
        )
    return table


def _measure_set(config: BenchmarkConfig, set_name: str) -> Table:
    """Return one row per checkout. The checkouts' servers are loaded in alternate rounds."""
    questions = [row.question for row in config.load_question_set(set_name).questions]
    checkouts, servers = [CURRENT_CHECKOUT, *config.checkouts], []
    with ExitStack() as exit_stack:
        for checkout in checkouts:
            index = config.build_checkout_index(set_name, checkout)
            log_path = config.work_directory / f"server-{checkout.name}.log"
            url = exit_stack.enter_context(
                start_server(log_path, "--index", index, checkout=checkout)
            )
            client, send_request = (
                httpx2.Client(base_url=url, timeout=300),
                partial(_request_context, cycle(questions)),
            )
            send_request(client)
            servers.append((client, send_request))
        read_cpu_seconds = partial(read_metric, name="process_cpu_seconds_total")
        initial_cpu_seconds = [read_cpu_seconds(client) for client, _ in servers]
        rounds = [
            [
                run_load(send_request, [(client, "")] * _CLIENT_COUNT, _ROUND_SECONDS)
                for client, send_request in servers
            ]
            for _ in range(_ROUND_COUNT)
        ]
        cpu_seconds = np.subtract(
            [read_cpu_seconds(client) for client, _ in servers], initial_cpu_seconds
        )
    totals = [
        LoadResult(
            [latency for result in results for latency in result.latencies],
            sum(result.seconds for result in results),
            sum(result.mismatch_count for result in results),
        )
        for results in zip(*rounds, strict=True)
    ]
    return [
        [
            set_name,
            checkout.name,
            *total.format_cells(),
            f"{seconds / len(total.latencies) * 1000:.0f}",
            f"{seconds / total.seconds:.2f}",
            f"{totals[0].throughput / total.throughput:.1f}",
        ]
        for checkout, total, seconds in zip(checkouts, totals, cpu_seconds, strict=True)
    ]


def _request_context(questions: Iterator[str], client: httpx2.Client, *_: object) -> bool:
    """Request the context of the next of `questions`, and return whether it has that question."""
    question = next(questions)
    response = client.post("/v1/context", json={"question": question}).raise_for_status()
    return response.json()["question"] == question
