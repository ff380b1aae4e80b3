// An ARIA combobox that limits questions to one of the key's documents.
import { createElement, formatCount } from "./dom.js";
import {
  MAX_SEARCH_CHARS, createDocumentSearch, debounceCallback, documentEvents, renderDocumentName,
} from "./document-search.js";

const MAX_OPTIONS = 50;
const ALL_DOCUMENTS = { id: null, name: "All documents", title: "" };

/** Render the picker into `container`. Return `{getSource}`, which gives an exact id or null. */
export function mountSourcePicker(container) {
  const input = createElement("input", {
    id: "source-input", role: "combobox", ariaAutoComplete: "list", ariaExpanded: "false",
    autocomplete: "off", spellcheck: false, placeholder: ALL_DOCUMENTS.name, maxLength: MAX_SEARCH_CHARS,
  });
  input.setAttribute("aria-controls", "source-options");
  const listbox = createElement("ul", { id: "source-options", role: "listbox", ariaLabel: "Matching documents", tabIndex: -1 });
  const note = createElement("p", { ariaLive: "polite" });
  const popup = createElement("div", { className: "source-popup", hidden: true }, listbox, note);
  const clearButton = createElement("button", { type: "button", ariaLabel: "Search all documents", hidden: true }, "×");
  container.append(createElement("label", { htmlFor: input.id }, "Source"), input, clearButton, popup);
  const searchDocuments = createDocumentSearch(), searchSelection = createDocumentSearch();
  let selection = ALL_DOCUMENTS, entries = [], activeIndex = -1;
  let search = "", loadedSearch = null;

  function setExpanded(isExpanded) {
    popup.hidden = !isExpanded;
    input.ariaExpanded = isExpanded;
    entries = [];
    loadedSearch = null;
    listbox.replaceChildren();
    note.textContent = isExpanded ? "Loading…" : "";
    activateOption(-1);
  }

  function openPopup() {
    if (!popup.hidden) return;
    setExpanded(true);
    loadOptions();
  }

  async function loadOptions() {
    if (popup.hidden || loadedSearch === search) return;
    try {
      const requestedSearch = search;
      const listing = await searchDocuments({ search, limit: MAX_OPTIONS });
      if (!listing || popup.hidden) return;
      loadedSearch = requestedSearch;
      renderOptions(listing);
    } catch (error) {
      note.textContent = error.message;
    }
  }

  function renderOptions({ documents, total, has_more }) {
    entries = search ? documents : [ALL_DOCUMENTS, ...documents];
    listbox.replaceChildren(...entries.map((entry, index) => createElement(
      "li", { id: `source-option-${index}`, role: "option", onclick: () => selectEntry(entry) },
      renderDocumentName(entry))));
    if (has_more) note.textContent = `${documents.length} of ${formatCount(total)} shown. Type to filter.`;
    else note.textContent = entries.length ? "" : "No document matches.";
    const exactIndex = entries.findIndex((entry) => (search ? entry.name === search : entry.id === selection.id));
    activateOption(entries.length ? Math.max(exactIndex, 0) : -1);
  }

  function activateOption(index) {
    activeIndex = index;
    const options = [...listbox.children];
    options.forEach((option, optionIndex) => (option.ariaSelected = optionIndex === index));
    if (index < 0) return input.removeAttribute("aria-activedescendant");
    input.setAttribute("aria-activedescendant", options[index].id);
    options[index].scrollIntoView({ block: "nearest" });
  }

  function selectEntry(entry) {
    selection = entry;
    search = "";
    input.value = input.title = entry.id === null ? "" : entry.name;
    clearButton.hidden = entry.id === null;
    setExpanded(false);
  }

  /** Select the active option, once the options match what has been typed. */
  async function selectActiveOption() {
    await loadOptions();
    if (loadedSearch === search && entries[activeIndex]) selectEntry(entries[activeIndex]);
  }

  async function clearRemovedSelection() {
    const { id, name } = selection;
    if (id === null) return;
    const search = name.split("/").at(-1).slice(0, MAX_SEARCH_CHARS);
    const listing = await searchSelection({ search, limit: 10_000 }).catch(() => null);
    const isRemoved = listing && !listing.documents.some((entry) => entry.id === id);
    if (isRemoved && selection.id === id) selectEntry(ALL_DOCUMENTS);
  }

  input.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && popup.hidden) openPopup();
    else if (step) activateOption(entries.length ? (activeIndex + step + entries.length) % entries.length : -1);
    else if (event.key === "Enter" && !popup.hidden) selectActiveOption();
    else if (event.key === "Escape" && !popup.hidden) selectEntry(selection);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  const loadOptionsLater = debounceCallback(loadOptions);
  input.addEventListener("input", () => {
    search = input.value.trim();
    if (!search) selection = ALL_DOCUMENTS;
    if (popup.hidden) setExpanded(true);
    loadOptionsLater();
  });
  input.addEventListener("click", () => {
    if (popup.hidden) input.select();
    openPopup();
  });
  // A complete name counts as a choice. Other text must not look like an active filter.
  input.addEventListener("blur", () => selectEntry(entries.find((entry) => entry.name === search) ?? selection));
  popup.addEventListener("mousedown", (event) => event.preventDefault()); // Keeps the focus in `input`.
  clearButton.addEventListener("click", () => {
    selectEntry(ALL_DOCUMENTS);
    input.focus();
  });
  documentEvents.addEventListener("change", clearRemovedSelection);
  return { getSource: () => selection.id };
}
