// The list of turns and the question form: ask, stream, cancel, retry and start again.
//
// A turn is plain data: `question`, `source` and `budget`; the payloads of the `context` and
// `answer` events; and while there is no `answer`, `draft` and either `error` or `isCancelled`.
import { ApiError, requestEvents } from "./api.js";
import { getElement } from "./dom.js";
import { loadTurns, saveTurns } from "./storage.js";
import { createTurnView } from "./turn.js";

const MAX_HISTORY_TURNS = 20;
const EMPTY_INDEX_MESSAGE = "There are no documents to search yet.";

/** Restore the saved turns and handle the form. `sourcePicker` limits questions to a document. */
export function mountConversation(sourcePicker) {
  const questionInput = getElement("question");
  const form = getElement("question-form");
  let turns = loadTurns();
  let abortController = null;

  function updateControls() {
    const hadFocus = document.activeElement.matches("#ask, #cancel");
    getElement("ask").hidden = Boolean(abortController);
    getElement("cancel").hidden = !abortController;
    getElement("welcome").hidden = turns.length > 0;
    questionInput.placeholder = turns.length ? "Ask a follow-up question" : "Ask a question";
    if (hadFocus) focusQuestion();
  }

  /** Focus the input, except on a touch screen, where its keyboard would cover the answer. */
  function focusQuestion() {
    if (matchMedia("(pointer: coarse)").matches) document.activeElement.blur();
    else questionInput.focus();
  }

  function appendView(turn) {
    const view = createTurnView(turn, { onRetry: () => runTurn(turn, view) });
    getElement("turns").append(view.element);
    return view;
  }

  function buildHistory(turn) {
    return turns
      .slice(0, turns.indexOf(turn))
      .filter(({ answer }) => answer)
      .slice(-MAX_HISTORY_TURNS)
      .flatMap(({ question, answer }) => [
        { role: "user", content: question },
        { role: "assistant", content: answer.answer },
      ]);
  }

  /** Stream the answer into `turn`, and call `onUpdate` after each event. */
  async function streamAnswer(turn, signal, onUpdate) {
    const { question, source, budget } = turn;
    const history = buildHistory(turn);
    const json = { question, source, budget, history, stream: true, html: true };
    for await (const [name, data] of requestEvents("v1/ask", { json, signal })) {
      if (name === "context" || name === "answer") turn[name] = data;
      // `html` covers all text so far. The deltas after it are shown as plain text.
      if (name === "text" && "html" in data) turn.draft = { html: data.html, text: "" };
      else if (name === "text") turn.draft.text += data.text;
      onUpdate();
    }
    if (!turn.answer) throw new ApiError("The server stopped before the answer was complete.");
  }

  async function runTurn(turn, view) {
    abortController?.abort();
    const controller = (abortController = new AbortController());
    const draft = { html: "", text: "" };
    Object.assign(turn, { draft, context: null, error: null, isCancelled: false });
    saveTurns(turns);
    updateControls();
    focusQuestion();
    view.render({ isPending: true });
    view.element.scrollIntoView({ block: "start" });
    try {
      await streamAnswer(turn, controller.signal, () => view.render({ isPending: true }));
    } catch (error) {
      if (controller.signal.aborted) turn.isCancelled = true;
      else turn.error = error.status === 409 ? EMPTY_INDEX_MESSAGE : error.message;
    }
    if (abortController === controller) abortController = null;
    view.render({ isPending: false });
    getElement("announcement").textContent = turn.answer?.answer ?? "";
    saveTurns(turns);
    updateControls();
  }

  function askQuestion(question) {
    const budget = getElement("budget").valueAsNumber || null;
    const turn = { question, budget, source: sourcePicker.getSource() };
    turns.push(turn);
    runTurn(turn, appendView(turn));
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const question = questionInput.value.trim();
    if (!question || abortController) return;
    questionInput.value = "";
    askQuestion(question);
  });
  questionInput.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  getElement("cancel").onclick = () => abortController?.abort();
  // The reader and the source picker prevent the default of an Escape that closes them.
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !event.defaultPrevented) abortController?.abort();
  });
  getElement("new-conversation").onclick = () => {
    abortController?.abort();
    saveTurns((turns = []));
    getElement("turns").replaceChildren();
    getElement("announcement").textContent = "";
    getElement("reader").close();
    updateControls();
    questionInput.focus();
  };

  for (const turn of turns) appendView(turn).render({ isPending: false });
  updateControls();
  getElement("turns").lastChild?.scrollIntoView({ block: "start" });
  return { askQuestion };
}
