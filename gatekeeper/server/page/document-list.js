// The filtered, paginated list of documents, with removal.
import { requestJson } from "./api.js";
import { createButton, createElement, formatCount } from "./dom.js";
import {
  MAX_SEARCH_CHARS, createDocumentSearch, debounceCallback, documentEvents, renderDocumentName,
} from "./document-search.js";

const PAGE_SIZE = 20;

/**
 * Return `{element, update(overview)}`. `onRemove` is awaited after a removal, and `fallbackFocus`
 * gets the focus after the last one.
 */
export function createDocumentList({ onRemove, fallbackFocus }) {
  const filter = createElement("input", {
    type: "search", ariaLabel: "Filter documents", placeholder: "Filter by name", maxLength: MAX_SEARCH_CHARS,
  });
  const rows = createElement("ul", { className: "document-rows", ariaLabel: "Documents" });
  const range = createElement("span", { ariaLive: "polite" });
  const previousButton = createActionButton("Previous", () => loadPage(cursors.slice(0, -1)));
  const nextButton = createActionButton("Next", () => loadPage([...cursors, listing.documents.at(-1).id]));
  const pager = createElement("div", { className: "document-pager" }, range, previousButton, nextButton);
  const note = createElement("p", { className: "documents-message" },
    "Synced files come from a served directory. To remove one, delete it there.");
  const element = createElement("div", { className: "document-list", hidden: true }, filter, pager, rows, note);
  const searchDocuments = createDocumentSearch();
  // `cursors` has the last id of each page before the current one.
  // A refresh uses `requestedCursors`, so that it does not undo a pending page change.
  let cursors = [], requestedCursors = [], listing, canWrite, idsHash;

  async function loadPage(newCursors) {
    requestedCursors = newCursors;
    try {
      const parameters = { search: filter.value, after: newCursors.at(-1) ?? "", limit: PAGE_SIZE };
      const result = await searchDocuments(parameters);
      if (!result) return;
      if (!result.documents.length && newCursors.length) return loadPage(newCursors.slice(0, -1));
      [cursors, listing] = [newCursors, result];
      renderPage();
    } catch (error) {
      idsHash = null; // The next update fetches the page again.
      range.textContent = error.message;
    }
  }

  function renderPage() {
    const { documents, total, has_more } = listing;
    const focusedId = rows.querySelector(":focus")?.dataset.id;
    rows.replaceChildren(...documents.map(renderRow));
    [...rows.querySelectorAll("button")].find((button) => button.dataset.id === focusedId)?.focus();
    const offset = cursors.length * PAGE_SIZE;
    const [first, last, count] = [offset + 1, offset + documents.length, total].map(formatCount);
    previousButton.hidden = nextButton.hidden = !cursors.length && !has_more;
    previousButton.ariaDisabled = !cursors.length;
    nextButton.ariaDisabled = !has_more;
    if (!total) range.textContent = "No document matches.";
    else range.textContent = nextButton.hidden && !filter.value ? "" : `${first}–${last} of ${count}`;
    note.hidden = !(canWrite && documents.some((entry) => entry.is_watched));
  }

  function renderRow(entry, index) {
    const row = createElement("li", {}, renderDocumentName(entry));
    if (canWrite && entry.is_watched) row.append(createElement("small", {}, "Synced"));
    else if (canWrite) {
      const button = createActionButton("Remove", () => confirmRemoval(entry, () => finishRemoval(index)));
      button.ariaLabel = `Remove ${entry.name}`;
      button.dataset.id = entry.id;
      row.append(button);
    }
    return row;
  }

  async function finishRemoval(index) {
    await onRemove();
    const row = rows.children[index] ?? rows.lastElementChild;
    (element.hidden ? fallbackFocus : row?.querySelector("button") ?? filter).focus();
  }

  async function update(overview) {
    element.hidden = !overview.document_count;
    if (overview.ids_hash === idsHash && overview.can_write === canWrite) return;
    [idsHash, canWrite] = [overview.ids_hash, overview.can_write];
    documentEvents.dispatchEvent(new Event("change"));
    if (!element.hidden) return loadPage(requestedCursors);
    filter.value = "";
    rows.replaceChildren();
  }

  filter.addEventListener("input", debounceCallback(() => loadPage([])));
  return { element, update };
}

// With `aria-disabled` instead of `disabled`, a button keeps the focus.
function createActionButton(text, onClick) {
  const button = createButton("", () => button.ariaDisabled !== "true" && onClick(), text);
  return button;
}

/** Show a modal dialog that removes the document `entry` if confirmed, then calls `onRemoved`. */
function confirmRemoval(entry, onRemoved) {
  const failure = createElement("p", { role: "alert" });
  const cancelButton = createActionButton("Cancel", () => dialog.close());
  const removeButton = createActionButton("Remove", async () => {
    removeButton.ariaDisabled = cancelButton.ariaDisabled = true;
    removeButton.textContent = "Removing…";
    try {
      await requestJson(`v1/documents/${encodeURIComponent(entry.id)}`, { method: "DELETE" });
      dialog.close();
      onRemoved();
    } catch (error) {
      failure.textContent = error.message;
      removeButton.ariaDisabled = cancelButton.ariaDisabled = false;
      removeButton.textContent = "Remove";
    }
  });
  removeButton.className = "destructive";
  const dialog = createElement("dialog", { className: "removal-dialog", ariaLabel: `Remove ${entry.name}?` },
    createElement("p", {}, "Remove ", createElement("strong", {}, entry.name), " from the index?"),
    createElement("p", { className: "documents-message" }, "Answers will no longer use it. The original file is not deleted."),
    failure,
    createElement("div", {}, cancelButton, removeButton));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
