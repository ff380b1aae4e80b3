// The entry point: connects the header, the key form and the documents panel to the conversation.
import { apiEvents, getApiKey, setApiKey } from "./api.js";
import { mountConversation } from "./conversation.js";
import { mountDocuments, mountSourcePicker } from "./documents.js";
import { createButton, getElement } from "./dom.js";
import { clearTurns } from "./storage.js";

const conversation = mountConversation(mountSourcePicker(getElement("source-picker")));
const documentsToggle = getElement("documents-toggle");

function setDocumentsOpen(isOpen) {
  documentsToggle.ariaExpanded = isOpen;
  document.body.classList.toggle("documents-open", isOpen);
}

function renderWelcome({ documentCount, suggestedQuestions }) {
  if (!documentCount) setDocumentsOpen(true);
  getElement("welcome-text").hidden = !documentCount;
  getElement("empty-index-text").hidden = Boolean(documentCount);
  getElement("suggestions").replaceChildren(
    ...suggestedQuestions.map((question) =>
      createButton("suggestion", () => conversation.askQuestion(question), question),
    ),
  );
}

/** Switch to `key`. The reload discards all that the page holds for the previous key. */
function changeApiKey(key) {
  if (key !== getApiKey()) clearTurns();
  setApiKey(key);
  location.reload();
}

mountDocuments(getElement("documents"), { onChange: renderWelcome });
documentsToggle.onclick = () => setDocumentsOpen(documentsToggle.ariaExpanded !== "true");
addEventListener("drop", () => setDocumentsOpen(true));
getElement("question-form").addEventListener("submit", () => setDocumentsOpen(false));

getElement("sign-out").hidden = !getApiKey();
getElement("sign-out").onclick = () => changeApiKey("");
getElement("key-form").onsubmit = (event) => {
  event.preventDefault();
  changeApiKey(getElement("key").value.trim());
};
apiEvents.addEventListener("unauthorized", ({ detail: message }) => {
  if (!getElement("key-form").hidden) return;
  getElement("reader").close();
  getElement("key-form").hidden = false;
  getElement("key-message").textContent = message;
  getElement("key").focus();
});
