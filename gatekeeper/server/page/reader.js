// The dialog that shows a cited passage in its document. It is modal unless it fits beside the page.
import { requestJson } from "./api.js";
import { createButton, createElement, getElement, getFileName } from "./dom.js";

const dialog = getElement("reader");
const body = getElement("reader-body");
const wideViewport = matchMedia("(min-width: 75rem)");
let abortController = new AbortController();
let opener = null;

getElement("reader-close").onclick = () => dialog.close();
wideViewport.onchange = () => dialog.close();
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  abortController.abort();
  if (!document.activeElement.matches("textarea")) opener.focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.defaultPrevented || !dialog.open) return;
  event.preventDefault();
  dialog.close();
});

/**
 * Open a `passage` of `context` in its document, with a button for each of several `citations`.
 * `selectedCitation` defaults to the one that contains the passage's best fact.
 */
export function openReader(context, passage, citations, selectedCitation) {
  // The text of a computed passage is the server's statement, which the document does not contain.
  const { value, subtotals } = context.computed ?? {};
  const isComputed = passage === context.passages[0] && Boolean(value || subtotals?.length);
  const bestQuote = passage.quotes.find(({ text }) => text.includes(passage.facts[0])) ?? passage;
  // A streaming answer has no citations yet.
  const targets = citations.length ? citations : [{ ...bestQuote, quote: bestQuote.text }];
  const shortPath = passage.source.split(/[\\/]/).slice(-2).join("/");
  const buttons = targets.map((target) => createButton("", () => select(target), target.location));
  const select = (target) => {
    buttons.forEach((button, index) => (button.ariaPressed = targets[index] === target));
    const { location, start, end, quote } = target;
    const request = { source: passage.source, location, ...(!isComputed && { start, end, quote }) };
    getElement("reader-caption").textContent = `${shortPath}, ${location}`;
    showSlice(request, quote);
  };
  getElement("reader-title").textContent = `[${passage.label}] ${getFileName(passage.source)}`;
  getElement("reader-caption").title = passage.source;
  getElement("reader-locations").replaceChildren(...(buttons.length > 1 ? buttons : []));
  opener = document.activeElement;
  if (!wideViewport.matches) dialog.showModal();
  else dialog.show();
  getElement("reader-close").focus();
  const bestTarget = targets.find(({ quote }) => quote.includes(passage.facts[0]));
  select(selectedCitation ?? bestTarget ?? targets[0]);
}

/** Show the response to the read `request`. If it fails, show the cause and the saved `quote`. */
async function showSlice(request, quote) {
  abortController.abort();
  const { signal } = (abortController = new AbortController());
  if (body.contains(document.activeElement)) body.focus();
  body.replaceChildren(createElement("p", { className: "status" }, "Loading…"));
  try {
    const slice = await requestJson("v1/read", { json: { ...request, html: true }, signal });
    if (slice.reason) throw new Error(slice.reason);
    const createPagingButton = (cursor, text) =>
      cursor && createButton("paging", () => showSlice({ ...request, cursor }, quote), text);
    const children = [
      ...slice.warnings.map((warning) => createElement("p", { className: "warnings" }, warning)),
      createPagingButton(slice.previous_cursor, "Earlier text"),
      createElement("div", { className: "document", dir: "auto", innerHTML: slice.html }),
      createPagingButton(slice.next_cursor, "Later text"),
    ];
    body.replaceChildren(...children.filter(Boolean));
    const mark = body.querySelector("mark");
    const isLong = body.querySelectorAll(":is(p, tr):has(mark)").length > 5;
    mark?.scrollIntoView({ block: isLong ? "start" : "center" });
  } catch (error) {
    if (signal.aborted) return;
    body.replaceChildren(
      createElement(
        "div",
        { className: "failure error" },
        createElement("span", { role: "alert" }, error.message),
        createButton("", () => showSlice(request, quote), "Retry"),
      ),
      createElement("h3", {}, "The cited text"),
      createElement("pre", {}, quote),
    );
  }
}
