// Keep the turns in session storage, which survives a reload and belongs to one tab.
import { getApiKey } from "./api.js";

const STORAGE_NAME = "gatekeeper.turns";
// Read once, so that a request that ends after a key change cannot save under the new key.
const apiKey = getApiKey();

export const clearTurns = () => sessionStorage.removeItem(STORAGE_NAME);

/** Return the saved turns, or none if they were saved with another API key. */
export function loadTurns() {
  const saved = JSON.parse(sessionStorage.getItem(STORAGE_NAME));
  return saved?.apiKey === apiKey ? saved.turns : [];
}

/** Save `turns`. If they exceed the storage quota, the older half is omitted until they fit. */
export function saveTurns(turns) {
  if (apiKey !== getApiKey() || !turns.length) return clearTurns();
  try {
    sessionStorage.setItem(STORAGE_NAME, JSON.stringify({ apiKey, turns }));
  } catch {
    saveTurns(turns.slice(Math.ceil(turns.length / 2)));
  }
}
