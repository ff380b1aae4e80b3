"""State that all requests share: the index, API keys, metrics, upstreams and worker threads."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Request

from gatekeeper.api import Gatekeeper
from gatekeeper.errors import StoreError
from gatekeeper.inference.runtime import count_cpu_cores
from gatekeeper.llm.endpoint import resolve_answer_endpoint
from gatekeeper.results import Context, History
from gatekeeper.server.auth import ApiKeyRegistry, Principal
from gatekeeper.server.metrics import Metrics
from gatekeeper.server.scheduling import FairExecutor
from gatekeeper.server.upstream import AnthropicUpstream, Upstream
from gatekeeper.server.watcher import PathWatcher
from gatekeeper.settings import AnswerOptions, apply_answer_options
from gatekeeper.storage.records import DocumentFilter, MetadataFilter

_HEALTH_TIMEOUT_SECONDS = 6


class Service:
    """The shared state of one server process.

    Args:
        keeper: The index to serve. Its settings also configure the server.

    Attributes:
        watcher: Indexes the paths of `gatekeeper serve PATH`, if there are any.
        suggested_questions: The id of the document that answers each question.
    """

    def __init__(self, keeper: Gatekeeper) -> None:
        self.keeper = keeper
        self.settings = settings = keeper.settings
        self.api_keys = ApiKeyRegistry(settings)
        # A document must not be able to assign itself to a tenant.
        keeper.reserve_metadata(self.api_keys.get_metadata_names())
        self.watcher: PathWatcher | None = None
        self.suggested_questions: Mapping[str, str] = {}
        self.metrics = Metrics()
        self.openai_upstream = Upstream(resolve_answer_endpoint(settings), settings, self.api_keys)
        self.anthropic_upstream = AnthropicUpstream(settings, self.api_keys)
        # The executors are separate, so that a slow write or question never delays the proxy.
        read_thread_count = settings.threads or 2 * count_cpu_cores()
        self.read_executor = FairExecutor(read_thread_count, read_thread_count, settings.queue)
        self.write_executor = FairExecutor(1, 0, settings.queue)  # An index has a single writer.
        self.proxy_executor = FairExecutor(2, 2, settings.open_requests)
        self.parse_executor = FairExecutor(1, 1, settings.open_requests)
        self._health_task: asyncio.Task[object] | None = None

    async def check_index(self) -> None:
        """Check that the index is readable.

        Concurrent checks share one query, so that a stalled database blocks only one thread.

        Raises:
            StoreError: The query failed or timed out.
        """
        if self._health_task is None or self._health_task.done():
            self._health_task = asyncio.create_task(self.keeper.adocuments([]))
        try:
            await asyncio.wait_for(asyncio.shield(self._health_task), _HEALTH_TIMEOUT_SECONDS)
        except TimeoutError:
            raise StoreError(
                f"The index did not respond within {_HEALTH_TIMEOUT_SECONDS} s."
            ) from None

    async def retrieve_context(
        self,
        principal: Principal,
        question: str,
        *,
        budget: int | None = None,
        source: str | None = None,
        where: MetadataFilter | None = None,
        history: History | None = None,
        options: AnswerOptions | None = None,
    ) -> Context:
        """Run `Gatekeeper.context` on a principal's documents, and record its metrics.

        Args:
            principal: The requester, whose tenant filter is applied.
            question: The question to find evidence for.
            budget: The maximum tokens of evidence.
            source: A document id or glob, without the tenant's id prefix.
            where: The request's metadata filter.
            history: Earlier chat messages, used to resolve a follow-up question.
            options: The request's instructions. Its sampling options are only validated.

        Returns:
            The context, with the tenant's id prefix removed from every source and message.

        Raises:
            HTTPException: 403 if `where` contradicts the tenant filter, or 429 if the queue is
                full.
        """
        where, prefix = principal.restrict_filter(where), principal.id_prefix

        def query_index() -> Context:
            settings = apply_answer_options(self.settings, options)
            stored_source = self._resolve_source(prefix, source, where)
            return self.keeper.context(
                question,
                budget=budget,
                source=stored_source,
                where=where,
                history=history,
                system_prompt=settings.system_prompt,
                answer_language=settings.answer_language,
            )

        context = await self.read_executor.run_in_thread(principal, query_index)
        self.metrics.record_context(context)
        return replace(
            context,
            reason=context.reason.replace(prefix, ""),
            warnings=[warning.replace(prefix, "") for warning in context.warnings],
            passages=[
                replace(
                    passage,
                    source=passage.source.removeprefix(prefix),
                    # A shared document's list would name the other tenants.
                    metadata={**passage.metadata, **principal.where},
                )
                for passage in context.passages
            ],
            computed=context.computed
            and replace(context.computed, source=context.computed.source.removeprefix(prefix)),
            candidates=[
                replace(candidate, source=candidate.source.removeprefix(prefix))
                for candidate in context.candidates
            ],
        )

    def _resolve_source(
        self, prefix: str, source: str | None, where: MetadataFilter | None
    ) -> str | None:
        """Prepend `prefix` to `source` if the result matches a document.

        Documents that were added for a tenant by other means are stored without the prefix.
        """
        if not (prefix and source):
            return source
        if source.startswith("*") and not self.keeper.documents([prefix + source], where=where):
            return source
        is_missing = self.keeper.create_retriever(DocumentFilter(prefix + source, where)).is_empty
        return source if is_missing else prefix + source


async def _get_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _get_principal(request: Request) -> Principal:
    principal: Principal = request.state.principal
    return principal


ServiceDependency = Annotated[Service, Depends(_get_service)]
PrincipalDependency = Annotated[Principal, Depends(_get_principal)]
