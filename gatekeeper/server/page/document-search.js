// What the document list and the source picker share: searching, and rendering a document's name.
import { requestJson } from "./api.js";
import { createElement } from "./dom.js";

export const MAX_SEARCH_CHARS = 200;

/** Dispatches "change" when the ids of the key's documents change. */
export const documentEvents = new EventTarget();

/** Return a function that fetches a page of documents, or null if a later call supersedes it. */
export function createDocumentSearch() {
  let abortController = new AbortController();
  return async function searchDocuments(parameters) {
    abortController.abort();
    const { signal } = (abortController = new AbortController());
    try {
      const listing = await requestJson(`v1/documents?${new URLSearchParams(parameters)}`, { signal });
      return signal.aborted ? null : listing;
    } catch (error) {
      if (signal.aborted) return null;
      throw error;
    }
  };
}

/** Return an element with the document's name, and its title if the name does not end with it. */
export function renderDocumentName({ name, title }) {
  const subtitle = !name.endsWith(title) && createElement("small", {}, title);
  return createElement("span", { className: "document-name" }, name, subtitle);
}

/** Return a function that calls `callback` once it has not been called for 150 ms. */
export function debounceCallback(callback) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(callback, 150);
  };
}
