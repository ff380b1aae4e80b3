// The documents panel. It polls /v1/overview, and shows the uploads, indexing state and list.
import { requestJson } from "./api.js";
import { createElement, formatCount, getFileName, pluralize } from "./dom.js";
import { createDocumentList } from "./document-list.js";
import { createUploader } from "./uploads.js";

export { mountSourcePicker } from "./source-picker.js";

const BUSY_POLL_MS = 1_500;
const IDLE_POLL_MS = 5_000;

/**
 * Render the panel into `container`.
 * `onChange` receives `{documentCount, canWrite, isIndexing, suggestedQuestions}`.
 */
export function mountDocuments(container, { onChange }) {
  const count = createElement("small");
  const heading = createElement("h2", { tabIndex: -1 }, "Documents ", count);
  const message = createElement("p", { className: "documents-message" });
  const indexing = createIndexingStatus();
  const failures = createFailureList();
  const uploader = createUploader({ onUpload: refresh });
  const list = createDocumentList({ onRemove: refresh, fallbackFocus: heading });
  const parts = [uploader, indexing, failures, list];
  container.append(heading, message, ...parts.map((part) => part.element));
  let timer, renderedJson, latestRequestId = 0;

  async function refresh() {
    clearTimeout(timer);
    const requestId = ++latestRequestId;
    let overview, error;
    try {
      overview = await requestJson("v1/overview");
    } catch (caughtError) {
      error = caughtError;
    }
    if (requestId !== latestRequestId || error?.status === 401) return;
    if (error) {
      renderedJson = null;
      message.textContent = error.message;
    } else await renderOverview(overview);
    const isBusy = overview?.is_indexing || overview?.missing_vectors;
    clearTimeout(timer);
    timer = setTimeout(refreshIfVisible, isBusy ? BUSY_POLL_MS : IDLE_POLL_MS);
  }

  function refreshIfVisible() {
    if (!document.hidden) refresh();
  }

  async function renderOverview(overview) {
    const json = JSON.stringify(overview);
    if (json === renderedJson) return;
    renderedJson = json;
    count.textContent = overview.document_count ? formatCount(overview.document_count) : "";
    message.textContent = describeAccess(overview);
    onChange({
      documentCount: overview.document_count,
      canWrite: overview.can_write,
      isIndexing: overview.is_indexing,
      suggestedQuestions: overview.suggested_questions,
    });
    await Promise.all(parts.map((part) => part.update(overview)));
  }

  document.addEventListener("visibilitychange", refreshIfVisible);
  refresh();
}

function describeAccess({ document_count, can_write, is_indexing }) {
  if (document_count || is_indexing) return can_write ? "" : "You have read-only access.";
  return can_write
    ? "No documents yet. Add files to ask questions about them."
    : "No documents yet, and you have read-only access.";
}

function createIndexingStatus() {
  const text = createElement("span");
  const bar = createElement("progress", { ariaLabel: "Indexing progress" });
  const element = createElement("p", { className: "indexing-status", hidden: true }, text, bar);
  let peakCount = 0, previousStage;

  function update({ is_indexing, unfinished_count, missing_vectors }) {
    const stage = is_indexing ? "indexing" : missing_vectors ? "embedding" : null;
    const remainingCount = is_indexing ? unfinished_count : missing_vectors;
    peakCount = Math.max(stage === previousStage ? peakCount : 0, remainingCount);
    previousStage = stage;
    element.hidden = !stage;
    if (!stage) return;
    text.textContent = is_indexing
      ? `Indexing: ${pluralize(remainingCount, "file")} left.`
      : `Embedding: ${pluralize(remainingCount, "chunk")} left. You can already ask.`;
    if (remainingCount < peakCount) bar.value = 1 - remainingCount / peakCount;
    else bar.removeAttribute("value");
  }
  return { element, update };
}

function createFailureList() {
  const summary = createElement("summary");
  const items = createElement("ul");
  const element = createElement("details", { className: "index-failures", hidden: true }, summary, items);

  function update({ failures, failure_count, skipped, indexing_error }) {
    const skippedCount = Object.values(skipped).reduce((sum, count) => sum + count, 0);
    const omittedCount = failure_count - Object.keys(failures).length;
    summary.textContent = [
      indexing_error && "Indexing failed",
      failure_count && `${pluralize(failure_count, "file")} with read errors`,
      skippedCount && `${formatCount(skippedCount)} skipped`,
    ].filter(Boolean).join(", ");
    element.hidden = !summary.textContent;
    element.classList.toggle("has-errors", Boolean(indexing_error || failure_count));
    const rows = [
      indexing_error && ["Indexing failed", indexing_error],
      ...Object.entries(failures).map(([id, cause]) => [getFileName(id), cause, id]),
      omittedCount && [`${pluralize(omittedCount, "more file")}`, "Run gatekeeper status to list them."],
      ...Object.entries(skipped).map(([reason, count]) => [`${count} skipped`, reason]),
    ];
    items.replaceChildren(...rows.filter(Boolean).map(([name, cause, id]) =>
      createElement("li", {}, createElement("strong", {}, name), cause, id && createElement("small", {}, id))));
  }
  return { element, update };
}
