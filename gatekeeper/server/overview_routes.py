"""The route that tells the web page a key's rights and the indexing state of its documents."""

from dataclasses import dataclass
from hashlib import sha256
from itertools import islice

from fastapi import APIRouter

from gatekeeper.server.auth import Principal
from gatekeeper.server.service import PrincipalDependency, Service, ServiceDependency

router = APIRouter(tags=["Documents"])
_MAX_LISTED_FAILURES = 100


@dataclass(frozen=True)
class Overview:
    """The documents and rights of one API key.

    Attributes:
        document_count: The number of documents that the key can read.
        ids_hash: A hash of their ids, which changes when the list must be fetched again.
        can_write: Whether both the key and the index allow uploads and removals.
        max_upload_bytes: The size limit of an uploaded file.
        is_indexing: Whether the served paths are being indexed.
        unfinished_count: The number of documents and directories that are not yet indexed.
        failure_count: The number of files that could not be read, entirely or in part.
        failures: The cause for each of the first 100 of these files, by id.
        suggested_questions: Questions that the key's documents answer.
        missing_vectors: The number of vectors left to embed.
        skipped: The number of files skipped in the served paths, for each reason.
        indexing_error: Why the served paths could not be indexed, or "".
    """

    document_count: int
    ids_hash: str
    can_write: bool
    max_upload_bytes: int
    is_indexing: bool
    unfinished_count: int
    failure_count: int
    failures: dict[str, str]
    suggested_questions: list[str]
    missing_vectors: int
    skipped: dict[str, int]
    indexing_error: str


@router.get("/v1/overview")
async def get_overview(service: ServiceDependency, principal: PrincipalDependency) -> Overview:
    """Return the key's rights, and the count and indexing state of its documents.

    Fields that cover all tenants, such as `missing_vectors`, are empty for a key with a filter.
    """
    return await service.read_executor.run_in_thread(principal, _build_overview, service, principal)


def _build_overview(service: Service, principal: Principal) -> Overview:
    keeper, settings, where = service.keeper, service.settings, principal.restrict_filter()
    watcher = None if where else service.watcher
    # Read before the documents, so that `is_indexing=False` never accompanies a partial count.
    is_indexing = bool(watcher and watcher.is_indexing)
    titles, gaps = keeper.documents(where=where), keeper.find_gaps(where=where)
    return Overview(
        document_count=len(titles),
        ids_hash=sha256("\0".join(titles).encode()).hexdigest(),
        can_write=not principal.read_only and keeper.is_writable(),
        max_upload_bytes=min(settings.body_megabytes, settings.file_megabytes) * 10**6,
        is_indexing=is_indexing,
        unfinished_count=len(gaps.unfinished),
        failure_count=len(gaps.causes),
        failures={
            document_id.removeprefix(principal.id_prefix): cause
            for document_id, cause in islice(gaps.causes.items(), _MAX_LISTED_FAILURES)
        },
        suggested_questions=[
            question for question, source in service.suggested_questions.items() if source in titles
        ],
        missing_vectors=0 if where else keeper.count_missing_vectors(),
        skipped=dict(watcher.skipped) if watcher else {},
        indexing_error=watcher.error if watcher else "",
    )
