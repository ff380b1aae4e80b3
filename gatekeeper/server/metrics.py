"""Prometheus metrics. No label contains text from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from gatekeeper.results import Context

_NAMESPACE = "gatekeeper"
_BUCKET_SECONDS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    """One server's registry and collectors. Each attribute is named after its metric."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(name, description, labels, _NAMESPACE, registry=registry)

        def create_histogram(name: str, description: str, label: str) -> Histogram:
            return Histogram(
                name, description, [label], _NAMESPACE, registry=registry, buckets=_BUCKET_SECONDS
            )

        self.requests = create_counter(
            "requests", "Requests by route and status", "route", "status"
        )
        self.request_seconds = create_histogram(
            "request_seconds", "Time to a response's last byte", "route"
        )
        self.stage_seconds = create_histogram(
            "stage_seconds", "Time in each stage of a question", "stage"
        )
        self.open_requests = Gauge(
            "open_requests", "Requests in progress", namespace=_NAMESPACE, registry=registry
        )
        self.gate_tokens = create_counter("gate_tokens", "Tokens before and after the gate", "side")
        self.proxy_requests = create_counter(
            "proxy_requests", "Proxied conversation requests by compression outcome", "outcome"
        )
        self.proxy_tokens = create_counter(
            "proxy_tokens", "Tokens before and after compression", "outcome", "side"
        )

    def record_context(self, context: Context) -> None:
        """Record the token counts and the stage durations of `context`."""
        self.gate_tokens.labels("before").inc(context.tokens_before)
        self.gate_tokens.labels("after").inc(context.tokens)
        for stage, seconds in context.seconds.items():
            self.stage_seconds.labels(stage).observe(seconds)
