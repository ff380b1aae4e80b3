// Upload dropped or chosen files one at a time, and show the progress or failure of each.
import { createResponseError, getAuthHeaders, startWatchdog } from "./api.js";
import { createButton, createElement, pluralize } from "./dom.js";

/** Return `{element, update(overview)}`. `onUpload` is called after each indexed file. */
export function createUploader({ onUpload }) {
  const input = createElement("input", { type: "file", multiple: true, hidden: true });
  const chooseButton = createButton("", () => input.click(), "Choose files");
  const dropZone = createElement("div", { className: "drop-zone" },
    chooseButton, createElement("span", { className: "drop-hint" }, "or drop them here"),
    createElement("small", {}, "PDF, Office, HTML, Markdown, CSV, text and more"), input);
  const summary = createElement("span", { ariaLive: "polite" });
  const clearButton = createButton("", cancelOrClearUploads);
  const rows = createElement("ul", { className: "upload-rows", ariaLabel: "Uploads", tabIndex: 0 });
  const report = createElement("div", { hidden: true },
    createElement("div", { className: "upload-summary" }, summary, clearButton), rows);
  const element = createElement("div", { className: "uploader" });
  let maxBytes = null; // null without write access
  let queue = Promise.resolve(), abortController = new AbortController();
  let counts = { total: 0, indexed: 0, failed: 0 };

  const isUploading = () => counts.indexed + counts.failed < counts.total;

  function enqueueFile(file, isDirectory = false) {
    const row = createUploadRow(file.name), { signal } = abortController;
    rows.append(row.element);
    counts.total++;
    renderSummary();
    queue = queue.then(async () => {
      try {
        signal.throwIfAborted();
        validateFile(file, isDirectory, maxBytes);
        row.showResult(await uploadFile(file, row.showProgress, signal));
        counts.indexed++;
        onUpload();
      } catch (error) {
        row.showFailure(error.message.replace(`Cannot read ${file.name}: `, "Unreadable: "));
        counts.failed++;
        if (!signal.aborted) rows.prepend(row.element);
      }
      renderSummary();
    });
  }

  function renderSummary() {
    report.hidden = !counts.total;
    const failures = counts.failed ? `, ${counts.failed} failed` : "";
    summary.textContent = `${counts.indexed} of ${pluralize(counts.total, "file")} indexed${failures}`;
    clearButton.textContent = isUploading() ? "Cancel uploads" : "Dismiss";
  }

  function cancelOrClearUploads() {
    abortController.abort(new Error("Cancelled."));
    abortController = new AbortController();
    if (isUploading()) return;
    if (document.activeElement === clearButton) chooseButton.focus();
    counts = { total: 0, indexed: 0, failed: 0 };
    rows.replaceChildren();
    renderSummary();
  }

  function handleDrag(event) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault(); // Otherwise the browser leaves the page to open the file.
    if (maxBytes === null) return void (event.dataTransfer.dropEffect = "none");
    dropZone.classList.toggle("is-dragging", event.type === "dragover");
    if (event.type !== "drop") return;
    for (const item of event.dataTransfer.items) {
      if (item.kind === "file") enqueueFile(item.getAsFile(), item.webkitGetAsEntry()?.isDirectory);
    }
  }

  function update(overview) {
    maxBytes = overview.can_write ? overview.max_upload_bytes : null;
    dropZone.classList.toggle("is-prominent", !overview.document_count);
    chooseButton.classList.toggle("primary", !overview.document_count);
    if (maxBytes === null) element.replaceChildren();
    else if (!dropZone.isConnected) element.append(dropZone, report);
  }

  input.addEventListener("change", () => {
    for (const file of input.files) enqueueFile(file);
    input.value = ""; // Choosing the same file again must fire "change".
  });
  for (const type of ["dragover", "dragleave", "drop"]) window.addEventListener(type, handleDrag);
  window.addEventListener("beforeunload", (event) => isUploading() && event.preventDefault());
  return { element, update };
}

function validateFile(file, isDirectory, maxBytes) {
  if (isDirectory) throw new Error("This is a directory. Drop its files, or run gatekeeper serve DIR.");
  if (!file.size) throw new Error("The file is empty.");
  if (file.size > maxBytes) {
    const megabytes = Math.ceil(file.size / 1e5) / 10;
    throw new Error(`The file has ${megabytes} MB, and the server's limit is ${maxBytes / 1e6} MB.`);
  }
}

/** Send `file`, and resolve to the response body. `fetch` cannot report upload progress. */
function uploadFile(file, onProgress, cancelSignal) {
  const request = new XMLHttpRequest(), watchdog = startWatchdog();
  const signal = AbortSignal.any([cancelSignal, watchdog.signal]);
  return new Promise((resolve, reject) => {
    request.open("PUT", `v1/documents/${encodeURIComponent(file.name)}?embed=later`);
    const headers = { ...getAuthHeaders(), "Content-Type": "application/octet-stream" };
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = ({ loaded, total }) => {
      watchdog.reset();
      onProgress(loaded / total);
    };
    request.onerror = () => reject(new Error("The server cannot be reached, or the file cannot be opened."));
    request.onload = () => {
      if (request.status === 200) resolve(request.responseText);
      else reject(createResponseError(request.status, request.responseText));
    };
    signal.onabort = () => {
      reject(new Error(`${signal.reason.message} If the file was fully sent, it may still be indexed.`));
      request.abort();
    };
    onProgress(0);
    request.send(file);
  }).then(JSON.parse).finally(watchdog.stop);
}

function createUploadRow(fileName) {
  const status = createElement("span", { className: "upload-status" }, "Waiting");
  const bar = createElement("progress", { ariaLabel: fileName, hidden: true });
  const element = createElement("li", {}, createElement("span", { className: "document-name" }, fileName), status, bar);

  function showProgress(fraction) {
    bar.hidden = false;
    status.textContent = fraction < 1 ? `Uploading, ${Math.floor(fraction * 100)}%` : "Indexing…";
    if (fraction < 1) bar.value = fraction;
    else bar.removeAttribute("value");
  }

  function showOutcome(className, text) {
    bar.remove();
    element.className = className;
    status.textContent = text;
  }

  function showResult({ added, updated, warnings }) {
    const outcome = added ? "Added" : updated ? "Replaced the earlier version" : "Unchanged";
    if (warnings.length) showOutcome("has-warnings", `${outcome}, with warnings: ${warnings.join(" ")}`);
    else showOutcome("is-indexed", outcome);
  }

  return { element, showProgress, showResult, showFailure: (cause) => showOutcome("has-errors", cause) };
}
