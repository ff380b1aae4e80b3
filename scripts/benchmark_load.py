"""Measure one server's throughput, latency and memory under clients that verify each response.

    python scripts/benchmark_load.py WORK [--index URL] [--clients 32] [--seconds 20] [--rounds 3]
    python scripts/benchmark_load.py WORK --mode stalled [--clients 32] [--seconds 20] [--rounds 3]
    python scripts/benchmark_load.py WORK --mode soak --seconds 1200 [--rate 5] [--samples 20]

Two tenants each have a generated corpus. The proxy's upstream only echoes the request, so its rows
show the proxy's overhead. The clients share the server's cores.

`stalled` runs the mixed workload alone, and then while a third tenant holds 256 requests of each
kind in `STALLED_REQUESTS`. `soak` turns the cache on, adds malformed requests and unique questions
to the mixed workload, and prints the server's memory at equal intervals.
"""

import argparse
import json
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from http.server import ThreadingHTTPServer
from pathlib import Path
from time import perf_counter, sleep

import httpx2
from speed.common import start_server
from speed.load import LOAD_COLUMNS, LoadResult, read_metric, run_load
from speed.workloads import TENANT_CORPORA, WORKLOADS, EchoHandler, request_mixed, request_soak

from gatekeeper import Gatekeeper

STALLED_TENANT = "stalled"
STALLED_CONNECTION_COUNT = 256
RERANK_BODY = json.dumps(
    {"query": "Who pays?", "documents": [f"Tenant {n} pays rent. " * 10 for n in range(300)]}
)
STALLED_REQUESTS = {
    "unfinished bodies": ("/v1/context", "{", 100),
    "unresponsive upstream": ("/v1/embeddings", "{}", 2),
    "expensive questions": ("/v1/rerank", RERANK_BODY, len(RERANK_BODY)),
}
"""The path, the body and the declared `Content-Length` of each kind of request."""
RESULT_COLUMNS = " | ".join([*LOAD_COLUMNS, "Memory, MB"])


@contextmanager
def hold_requests(admin_client: httpx2.Client, api_key: str, kind: str) -> Iterator[None]:
    """Keep requests of a `kind` in `STALLED_REQUESTS` open with `api_key`, and read no response.

    On exit, it disconnects and waits until the server has no open request.
    """
    path, body, content_length = STALLED_REQUESTS[kind]
    request = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nX-Gatekeeper-Key: {api_key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {content_length}\r\n\r\n{body}"
    )
    address = (admin_client.base_url.host, admin_client.base_url.port)
    with ExitStack() as exit_stack:
        for _ in range(STALLED_CONNECTION_COUNT):
            exit_stack.enter_context(socket.create_connection(address)).sendall(request.encode())
        sleep(1)
        yield
    while read_metric(admin_client, "gatekeeper_open_requests"):
        sleep(0.1)


def print_results(url: str, keys: dict[str, str], options: argparse.Namespace) -> None:
    """Run `options.mode` against the server at `url`, with the API `keys` by name."""

    def create_client(name: str) -> httpx2.Client:
        return httpx2.Client(base_url=url, headers={"X-Gatekeeper-Key": keys[name]}, timeout=300)

    def print_row(label: str, result: LoadResult) -> None:
        memory_bytes = read_metric(admin_client, "process_resident_memory_bytes")
        cells = " | ".join(result.format_cells())
        print(f"| {label} | {cells} | {memory_bytes / 1e6:.0f} |", flush=True)

    admin_client = create_client("admin")
    clients = [(create_client(tenant := "ab"[n % 2]), tenant) for n in range(options.clients)]
    if options.mode == "soak":
        print(f"| Elapsed, s | {RESULT_COLUMNS} |")
        start_time, interval_seconds = perf_counter(), options.seconds / options.samples
        for _ in range(options.samples):
            result = run_load(request_soak, clients, interval_seconds, options.rate)
            print_row(f"{perf_counter() - start_time:.0f}", result)
    elif options.mode == "stalled":
        print(f"| Third tenant | {RESULT_COLUMNS} |")
        for _ in range(options.rounds):
            print_row("idle", run_load(request_mixed, clients, options.seconds))
            for kind in STALLED_REQUESTS:
                with hold_requests(admin_client, keys[STALLED_TENANT], kind):
                    print_row(kind, run_load(request_mixed, clients, options.seconds))
    else:
        print(f"| Work | {RESULT_COLUMNS} |")
        for name, send_request in list(WORKLOADS.items()) * options.rounds:
            print_row(name, run_load(send_request, clients, options.seconds))


def main() -> None:
    """Index the corpora, start the server, and print the results of the chosen mode."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=Path)
    parser.add_argument("--index")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--mode", choices=("load", "stalled", "soak"), default="load")
    parser.add_argument("--rate", type=float, default=5, help="requests per second in a soak")
    parser.add_argument("--samples", type=int, default=20, help="rows that a soak prints")
    options = parser.parse_args()
    index = options.index or options.work / "index"
    options.work.mkdir(parents=True, exist_ok=True)
    Gatekeeper(index).add(
        replace(page, id=f"{tenant}:{page.id}", metadata={"tenant": tenant})
        for tenant, corpus in TENANT_CORPORA.items()
        for page in corpus.documents
    )
    tenants = (*TENANT_CORPORA, STALLED_TENANT)
    keys = {name: secrets.token_hex(16) for name in ("admin", *tenants)}
    tables = [f'[{name}]\nkey = "{keys[name]}"\nwhere.tenant = "{name}"' for name in tenants]
    keys_file = options.work / "keys.toml"
    keys_file.write_text("\n".join([f'admin.key = "{keys["admin"]}"', *tables]))
    ThreadingHTTPServer.request_queue_size = 256
    echo_server = ThreadingHTTPServer(("127.0.0.1", 0), EchoHandler)
    threading.Thread(target=echo_server.serve_forever, daemon=True).start()
    upstream = f"http://127.0.0.1:{echo_server.server_port}/v1"

    arguments = ("--index", index, "--keys-file", keys_file, "--base-url", upstream)
    cache_arguments = ("--cache-seconds", 3600) if options.mode == "soak" else ()
    with start_server(options.work / "server.log", *arguments, *cache_arguments) as url:
        print_results(url, keys, options)


if __name__ == "__main__":
    main()
