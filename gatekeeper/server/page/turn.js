// Render one turn: the question, the answer with its notices and sources, and any failure.
import { createButton, createElement, formatCount, getFileName } from "./dom.js";
import { createEvidence } from "./evidence.js";
import { openReader } from "./reader.js";

const LOW_CONFIDENCE_TITLE = "Low confidence";
const MAX_LISTED_LOCATIONS = 3;

/** Return the `element` of `turn`, and a `render` function to call whenever `turn` changes. */
export function createTurnView(turn, { onRetry }) {
  const [searchLine, notices, answer, status, footer] = [
    "search-text", "notices", "answer", "status", "footer",
  ].map((className) => createElement("div", { className }));
  const question = createElement("h2", { className: "question", dir: "auto" }, turn.question);
  const element = createElement("article", { className: "turn" });
  element.append(question, searchLine, notices, answer, status, footer);
  answer.dir = "auto";
  status.role = "status";
  let renderedContext;

  function render({ isPending }) {
    if (turn.context !== renderedContext || !isPending) {
      renderedContext = turn.context;
      searchLine.textContent = formatSearchText(turn);
      notices.replaceChildren(...createNotices(turn));
    }
    renderAnswer(answer, turn);
    const statusText = isPending ? (turn.context ? "Answering…" : "Searching…") : "";
    if (status.textContent !== statusText) status.textContent = statusText;
    footer.replaceChildren(...(isPending ? [] : createFooter(turn, onRetry)));
  }
  return { element, render };
}

function formatSearchText({ question, source, context }) {
  const scope = source ? ` in ${getFileName(source)}` : "";
  return context ? `Searched${scope} for “${context.query || question}”` : "";
}

function createNotice(className, title, ...children) {
  const heading = createElement("strong", {}, title);
  return createElement("div", { className: `notice ${className}` }, heading, ...children);
}

function createNotices({ context, answer }) {
  const notices = [];
  if (answer?.found === false) {
    notices.push(createNotice("not-found", "No answer in the documents"));
  } else if (context?.low_confidence && context.passages.length) {
    const text = "The passages probably do not answer the question.";
    notices.push(createNotice("low-confidence", LOW_CONFIDENCE_TITLE, text));
  }
  if (context?.computed?.value) notices.push(createComputedNotice(context.computed, answer));
  return notices;
}

function createComputedNotice(computed, answer) {
  const { title, operation, value, condition, unit } = computed;
  const scope = `Over all ${formatCount(computed.examined_count)} ${unit} of ${title}`;
  return createNotice(
    "computed",
    `Computed: ${operation}`,
    createElement("span", { className: "computed-value" }, value),
    // An extracted answer states the scope itself.
    !answer?.extracted && (condition ? `${scope}, where ${condition}` : scope),
  );
}

function renderAnswer(container, turn) {
  // The server escapes document text and sanitises a model's Markdown.
  container.innerHTML = turn.answer?.html ?? turn.draft.html;
  if (!turn.answer) findLastBlock(container).append(turn.draft.text);
  for (const button of container.querySelectorAll("button")) linkCitation(button, turn);
  for (const quote of container.querySelectorAll("blockquote[data-label]")) {
    quote.after(createSourceButton(turn, findPassage(turn, quote.dataset.label)));
  }
}

function findLastBlock(container) {
  const child = container.lastElementChild;
  return child?.matches("p, ul, ol, li, pre, blockquote") ? findLastBlock(child) : container;
}

const findPassage = (turn, label) => turn.context.passages.find((item) => item.label === label);

function findCitations({ answer }, passage) {
  return answer?.citations.filter(({ label }) => label === passage.label) ?? [];
}

function linkCitation(button, turn) {
  const { label, citation: citationIndex } = button.dataset;
  const passage = findPassage(turn, label);
  if (!passage) {
    const title = "This passage was not in the prompt.";
    return button.replaceWith(createElement("s", { title }, `[${label}]`));
  }
  const citation = turn.answer?.citations[citationIndex];
  button.className = "citation";
  button.title = `${getFileName(passage.source)}, ${(citation ?? passage).location}`;
  button.ariaLabel = `Citation ${label}: ${button.title}`;
  button.onclick = () => openReader(turn.context, passage, findCitations(turn, passage), citation);
}

function createSourceButton(turn, passage) {
  const citations = findCitations(turn, passage);
  const citedLocations = new Set(citations.map(({ location }) => location));
  const locations = citedLocations.size > MAX_LISTED_LOCATIONS ? [passage.location] : citedLocations;
  const button = createButton(
    "source",
    () => openReader(turn.context, passage, citations),
    createElement("span", { className: "label" }, passage.label),
    " ",
    createElement("span", {}, [getFileName(passage.source), ...locations].join(", ")),
  );
  button.title = passage.source;
  return button;
}

function createFooter(turn, onRetry) {
  const { answer, context } = turn;
  const evidence = context ? [createEvidence(context)] : [];
  if (!answer) return [createFailure(turn, onRetry), ...evidence];
  const sources = context.passages
    .filter((passage) => !answer.extracted && findCitations(turn, passage).length)
    .map((passage) => createSourceButton(turn, passage));
  const warnings = answer.warnings
    .filter((warning) => !warning.startsWith(LOW_CONFIDENCE_TITLE))
    .map((warning) => createElement("li", {}, warning));
  return [
    createElement("div", { className: "sources" }, ...sources),
    createElement("ul", { className: "warnings" }, ...warnings),
    createElement("p", { className: "origin" }, formatOrigin(answer)),
    ...evidence,
  ];
}

function formatOrigin({ model, extracted, computed }) {
  if (!extracted) return model && `Written by ${model}`;
  const origin = computed?.value ? "Computed from the documents" : "Quoted word for word";
  return `${origin}. No answer model is configured.`;
}

function createFailure({ error, isCancelled }, onRetry) {
  const message = isCancelled ? "Cancelled." : (error ?? "A reload interrupted the answer.");
  return createElement(
    "div",
    { className: error ? "failure error" : "failure" },
    createElement("span", { role: error ? "alert" : "status" }, message),
    createButton("", onRetry, "Retry"),
  );
}
