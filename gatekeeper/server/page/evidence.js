// Show how a context was selected. Every figure is a field of the response, only formatted here.
import { createDisclosure, createElement, formatCount, getFileName } from "./dom.js";

const formatDollars = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  maximumSignificantDigits: 2,
}).format;
const formatSeconds = new Intl.NumberFormat("en", {
  style: "unit",
  unit: "second",
  unitDisplay: "narrow",
  minimumFractionDigits: 3,
}).format;

/** Return a closed disclosure with the figures, the candidates and the prompt of `context`. */
export function createEvidence(context) {
  const { tokens, tokens_before: tokensBefore } = context;
  const tokenCounts = `${formatCount(tokensBefore)} → ${formatCount(tokens)} tokens`;
  const summary = ["Evidence and candidates ", createElement("small", {}, tokenCounts)];
  return createDisclosure("evidence", summary, () => [
    createTokenFigures(context),
    createElement(
      "h3",
      {},
      "Candidates ",
      createElement("small", {}, `The line marks the threshold, ${context.threshold}`),
    ),
    ...context.candidates.map((candidate) => createCandidate(candidate, context.threshold)),
    createDisclosure("prompt", ["Prompt"], () =>
      context.messages.flatMap(({ role, content }) => [
        createElement("h3", {}, role),
        createElement("pre", {}, content),
      ]),
    ),
    createDisclosure("timings", ["Time by stage"], () => [
      createFigures(
        Object.entries(context.seconds).map(([stage, seconds]) => [stage, formatSeconds(seconds)]),
      ),
    ]),
  ]);
}

function createFigures(entries) {
  const items = entries.map(([name, value]) =>
    createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value)),
  );
  return createElement("dl", { className: "figures" }, ...items);
}

function createTokenFigures(context) {
  // Labels and neighbouring text can outweigh the dropped candidates.
  const verb = context.tokens_saved < 0 ? "added" : "saved";
  return createFigures([
    ["Tokens in the candidates", formatCount(context.tokens_before)],
    ["Tokens of evidence", formatCount(context.tokens)],
    [`Tokens ${verb}`, formatCount(Math.abs(context.tokens_saved))],
    [`Cost ${verb} (${context.priced_as})`, formatDollars(Math.abs(context.dollars_saved))],
  ]);
}

function createCandidate(candidate, threshold) {
  const { source, location, label, fate, reason, note, text } = candidate;
  const bar = createElement("span", { className: "score-bar" });
  bar.style.setProperty("--score", candidate.score);
  bar.style.setProperty("--threshold", threshold);
  const name = `${getFileName(source)}, ${location}`;
  const summary = [
    createElement("span", { className: "name", title: source }, name),
    createElement("span", { className: "fate" }, label ? `${fate} as [${label}]` : fate),
    bar,
    createElement("span", { className: "score" }, candidate.display_score),
  ];
  return createDisclosure(`candidate ${fate === "kept" ? "kept" : "dropped"}`, summary, () => [
    createElement("p", { className: "reason" }, reason),
    note && createElement("p", {}, note),
    createElement("pre", {}, text),
  ]);
}
