// Helpers that build the DOM. A string child becomes a text node, so it is never parsed as HTML.
export const getElement = (id) => document.getElementById(id);
export const formatCount = new Intl.NumberFormat("en").format;
export const pluralize = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
export const getFileName = (source) => source.split(/[\\/]/).pop();

/** Create a `tag` element with the DOM `properties`. Falsy `children` are skipped. */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** Create a button that calls `onclick`, and does not submit a form. */
export function createButton(className, onclick, ...children) {
  return createElement("button", { type: "button", className, onclick }, ...children);
}

/** Create a `details` element whose content is built by `createChildren` when it first opens. */
export function createDisclosure(className, summaryChildren, createChildren) {
  const summary = createElement("summary", {}, ...summaryChildren);
  const details = createElement("details", { className }, summary);
  const appendChildren = () => details.append(...createChildren().filter(Boolean));
  details.addEventListener("toggle", appendChildren, { once: true });
  return details;
}
