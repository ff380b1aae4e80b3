// The question explorer. All text from the records is inserted as text nodes.
const PAGE_SIZE = 15;
const ANY = "";
const ALL_MISSES = "misses";

const section = document.getElementById("questions");
const form = section.querySelector("form");
const list = section.querySelector(".question-list");
const showMoreButton = section.querySelector(".show-more");
const { outcomes, variants, referenceMethod, questions } = JSON.parse(
  document.getElementById("question-overview").textContent,
);
let matches = [];
let detailsPromise;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function createChoice(properties, text, className = "") {
  const input = createElement("input", { type: "radio", ...properties });
  const caption = createElement("span", { className }, text);
  return createElement("label", { className: "choice" }, input, caption);
}

const formatNumber = (number) => number.toLocaleString("en-US");
const formatVariant = ({ method, budget }) => (budget ? `${method} @${budget}` : method);
const formatGroupPrefix = (index, groups) => (groups.length > 1 ? `Evidence ${index + 1}: ` : "");

function getOutcomeClass(name) {
  if (name === "unscored") return "";
  return outcomes[name].isMiss ? "miss" : "success";
}

function loadDetails() {
  const encoded = document.getElementById("question-details").textContent;
  const binary = atob(encoded);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

// Filters

function readFilters() {
  const filters = Object.fromEntries(new FormData(form));
  return { ...filters, text: filters.text.trim().toLowerCase() };
}

/** Return the indexes of the variants with which `question` meets `filters`. */
function findMatchingVariants(question, { variant, set, kind, cause, text }) {
  if ((set && question.set !== set) || (kind && question.kind !== kind)) return [];
  if (text && !`${question.id} ${question.text}`.toLowerCase().includes(text)) return [];
  return (variant ? [Number(variant)] : [...variants.keys()]).filter((index) => {
    const name = question.outcomes[index];
    return name && (cause === ALL_MISSES ? outcomes[name].isMiss : !cause || name === cause);
  });
}

function countQuestions(filters) {
  return questions.filter((question) => findMatchingVariants(question, filters).length).length;
}

function addOptions(name, entries) {
  const select = form.elements[name];
  for (const [value, label] of entries) {
    select.add(new Option(label, value));
    select.lastChild.dataset.label = label;
  }
}

function createFilters() {
  addOptions("variant", [
    [ANY, "Any method"],
    ...variants.map((variant, index) => [index, formatVariant(variant)]),
  ]);
  for (const name of ["set", "kind"]) {
    const values = [...new Set(questions.map((question) => question[name]))].filter(Boolean).sort();
    addOptions(name, [[ANY, `All ${name}s`], ...values.map((value) => [value, value])]);
  }
  const occurring = new Set(questions.flatMap((question) => question.outcomes));
  const causes = Object.entries(outcomes)
    .filter(([name, { isMiss }]) => isMiss && occurring.has(name))
    .map(([name, { label }]) => [name, label]);
  for (const [value, label] of [[ANY, "All questions"], [ALL_MISSES, "All misses"], ...causes]) {
    const choice = createChoice({ name: "cause", value }, label);
    choice.dataset.label = label;
    form.querySelector(".causes").append(choice);
  }
  const reference = variants.findLastIndex(({ method }) => method === referenceMethod);
  form.elements.variant.value = reference < 0 ? ANY : reference;
  const hasMisses = countQuestions({ ...readFilters(), cause: ALL_MISSES }) > 0;
  form.querySelector(`[name=cause][value="${hasMisses ? ALL_MISSES : ANY}"]`).checked = true;
}

/** Show beside each value the number of questions that selecting it would list. */
function updateCounts(filters) {
  for (const select of form.querySelectorAll("select")) {
    for (const option of select.options) {
      const count = countQuestions({ ...filters, [select.name]: option.value });
      option.text = `${option.dataset.label} (${formatNumber(count)})`;
    }
  }
  for (const choice of form.querySelectorAll(".choice")) {
    const [input, caption] = choice.children;
    const count = countQuestions({ ...filters, cause: input.value });
    caption.textContent = `${choice.dataset.label} (${formatNumber(count)})`;
    choice.hidden = !count && !input.checked && input.value in outcomes;
  }
}

function applyFilters() {
  const filters = readFilters();
  updateCounts(filters);
  matches = questions
    .map((question, index) => ({ index, variantIndexes: findMatchingVariants(question, filters) }))
    .filter(({ variantIndexes }) => variantIndexes.length);
  section.querySelector(".match-count").textContent =
    `${formatNumber(matches.length)} of ${formatNumber(questions.length)} questions match.`;
  list.replaceChildren();
  appendPage();
}

/** Append the next questions to the list, and return their elements. */
function appendPage() {
  const start = list.childElementCount;
  const elements = matches.slice(start, start + PAGE_SIZE).map(createQuestion);
  list.append(...elements);
  const remainingCount = matches.length - list.childElementCount;
  showMoreButton.hidden = !remainingCount;
  showMoreButton.textContent = `Show more (${formatNumber(remainingCount)} left)`;
  return elements;
}

// One question

function createQuestion({ index, variantIndexes }) {
  const question = questions[index];
  const names = variantIndexes.map((variantIndex) => question.outcomes[variantIndex]);
  const captions = [...new Set(names)].flatMap((name) => [
    createElement("span", { className: getOutcomeClass(name) }, outcomes[name].label),
    " · ",
  ]);
  const origin = [question.set, question.kind, `ID ${question.id}`].filter(Boolean).join(" · ");
  const summary = createElement(
    "summary",
    {},
    createElement("span", { dir: "auto" }, question.text),
    createElement("small", {}, ...captions, origin),
  );
  const element = createElement("details", {}, summary);
  element.addEventListener("toggle", () => openQuestion(element, index, variantIndexes[0]), {
    once: true,
  });
  return element;
}

function createQuotations(title, texts) {
  if (!texts.length) return [];
  const properties = { className: "quotation", dir: "auto" };
  return [createElement("h3", {}, title), ...texts.map((text) => createElement("p", properties, text))];
}

async function openQuestion(element, index, initialVariantIndex) {
  const { lines, questions: allDetails } = await (detailsPromise ??= loadDetails());
  const details = allDetails[index];
  const evidence = details.evidence.map(
    (group, groupIndex, groups) =>
      formatGroupPrefix(groupIndex, groups) + group.map((text) => `“${text}”`).join(" or "),
  );
  const answers = details.answers.length ? [details.answers.join(" or ")] : [];
  const picker = createVariantPicker(index, initialVariantIndex);
  const panel = createElement("div", { className: "result" });
  element.append(
    createElement(
      "div",
      { className: "question-body" },
      ...createQuotations("Earlier messages", details.history),
      ...createQuotations("Expected evidence", evidence),
      ...createQuotations("Expected answer", evidence.length || answers.length ? answers : ["Not found."]),
      createElement("div", { className: "comparison" }, picker, panel),
    ),
  );
  const showVariant = (variantIndex) => {
    const outcome = questions[index].outcomes[variantIndex];
    panel.replaceChildren(...createResult(variants[variantIndex], outcome, details, variantIndex, lines));
    const mark = panel.querySelector("mark");
    if (mark) mark.parentElement.scrollTop = mark.offsetTop - mark.parentElement.clientHeight / 4;
  };
  picker.addEventListener("change", (event) => showVariant(Number(event.target.value)));
  showVariant(initialVariantIndex);
}

function createVariantPicker(questionIndex, checkedIndex) {
  const picker = createElement("div", { role: "radiogroup", ariaLabel: "Method and budget" });
  picker.append(createElement("h3", {}, "Method and budget"));
  let previousMethod;
  for (const [index, variant] of variants.entries()) {
    const outcome = questions[questionIndex].outcomes[index];
    if (!outcome) continue;
    if (variant.method !== previousMethod) {
      picker.append(createElement("div", { className: "method-name" }, variant.method));
    }
    previousMethod = variant.method;
    const className = getOutcomeClass(outcome);
    const description = `${formatVariant(variant)}: ${outcomes[outcome].label}`;
    const properties = {
      name: `variant-${questionIndex}`,
      value: index,
      checked: index === checkedIndex,
      ariaLabel: description,
      title: description,
    };
    const symbol = { miss: "✗ ", success: "✓ " }[className] ?? "";
    picker.append(createChoice(properties, `${symbol}${variant.budget ?? "no budget"}`, className));
  }
  return picker;
}

function createResult(variant, outcome, details, variantIndex, lines) {
  const record = details.records[variantIndex];
  const verdicts = record.traces.map((trace, index, traces) => {
    const texts = [describeChunk(trace, record), trace.note];
    return createVerdict(trace.cause || "found", record, texts, formatGroupPrefix(index, traces));
  });
  if (!record.traces.some((trace) => (trace.cause || "found") === outcome)) {
    verdicts.push(createVerdict(outcome, record, [], ""));
  }
  const answer = record.skipped ? `No answer: ${record.skipped}.` : record.answer;
  const text = record.lines.map((lineIndex) => lines[lineIndex]).join("\n");
  return [
    createElement("h3", {}, `${formatVariant(variant)} (scorer: ${variant.scorer})`),
    ...verdicts,
    ...createQuotations("Model's answer", answer === null ? [] : [answer]),
    createElement("h3", {}, `Context (${formatNumber(record.tokens)} tokens)`),
    text ? createContext(text, record.highlights) : createElement("p", {}, "The context is empty."),
  ];
}

function describeChunk(trace, { isGate }) {
  const parts = [[trace.source, trace.location].filter(Boolean).join(", ")];
  if (trace.rank) parts.push(`rank ${trace.rank} of ${trace.ranked_count}`);
  if (trace.score !== null) {
    const score = trace.score.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 6 });
    parts.push(`${isGate ? "score" : "logit"} ${score}`);
  }
  return parts.filter(Boolean).join(" · ");
}

function createVerdict(name, { isGate }, texts, prefix) {
  const outcome = outcomes[name];
  const advice = (!isGate && outcome.baseline_advice) || outcome.advice;
  return createElement(
    "div",
    { className: "trace" },
    createElement("strong", { className: getOutcomeClass(name) }, prefix + outcome.label),
    ...texts.filter(Boolean).map((text) => createElement("p", {}, text)),
    advice && createElement("p", {}, createElement("b", {}, "What to change: "), advice),
  );
}

function createContext(text, highlights) {
  const element = createElement("pre", { tabIndex: 0, role: "region", ariaLabel: "Context" });
  const codePoints = Array.from(text); // The offsets count code points, not UTF-16 units.
  const getSlice = (start, end) => codePoints.slice(start, end).join("");
  let previousEnd = 0;
  for (const [start, end] of highlights) {
    element.append(getSlice(previousEnd, start), createElement("mark", {}, getSlice(start, end)));
    previousEnd = end;
  }
  element.append(getSlice(previousEnd));
  return element;
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", applyFilters);
showMoreButton.addEventListener("click", () => appendPage()[0].querySelector("summary").focus());
createFilters();
applyFilters();
