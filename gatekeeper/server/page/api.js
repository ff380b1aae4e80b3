// Send requests with the API key, and convert every failure to an `ApiError`.
const KEY_STORAGE_NAME = "gatekeeper.key";
const HEALTH_CHECK_INTERVAL_MS = 4_000;
const HEALTH_CHECK_TIMEOUT_MS = 8_000;
// Above the default `answer_timeout`, so that the server's more specific error arrives first.
const IDLE_TIMEOUT_SECONDS = 360;
export const UNREACHABLE_MESSAGE = "The server cannot be reached. Check that it is running.";

/** A failed request. `status` is the HTTP status, or 0 if there was no error response. */
export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/** Dispatches `unauthorized`, with the message as `detail`, when a request gets status 401. */
export const apiEvents = new EventTarget();

export const getApiKey = () => sessionStorage.getItem(KEY_STORAGE_NAME) ?? "";
export const setApiKey = (key) => sessionStorage.setItem(KEY_STORAGE_NAME, key);

/** Return the header with the key. A header value must be printable ASCII, as valid keys are. */
export function getAuthHeaders() {
  return { "X-Gatekeeper-Key": getApiKey().replace(/[^!-~]/g, "?") };
}

/** Return the `ApiError` for a response with the error `status` and the body `bodyText`. */
export function createResponseError(status, bodyText) {
  if (status === 401) {
    const message = getApiKey() ? "The API key is invalid." : "This server needs an API key.";
    apiEvents.dispatchEvent(new CustomEvent("unauthorized", { detail: message }));
    return new ApiError(message, status);
  }
  try {
    return new ApiError(JSON.parse(bodyText).error.message, status);
  } catch {
    return new ApiError(`The server responded with status ${status}.`, status);
  }
}

/**
 * Start a watchdog for one request. A long request is valid, so the watchdog polls /health
 * instead of limiting the duration. Its `signal` aborts with an `ApiError` if /health does not
 * respond, or after `IDLE_TIMEOUT_SECONDS` without `reset()`. Call `stop()` when the request ends.
 */
export function startWatchdog() {
  const controller = new AbortController();
  let activityTime = performance.now();
  const timer = setInterval(async () => {
    const checkTime = performance.now();
    if (checkTime - activityTime < HEALTH_CHECK_INTERVAL_MS / 2) return;
    if (checkTime - activityTime > 1000 * IDLE_TIMEOUT_SECONDS) {
      controller.abort(new ApiError(`The server sent nothing for ${IDLE_TIMEOUT_SECONDS} s.`));
    }
    const signal = AbortSignal.timeout(HEALTH_CHECK_TIMEOUT_MS);
    await fetch("health", { signal, cache: "no-store" }).catch(() => {
      if (activityTime < checkTime) controller.abort(new ApiError("The server is not responding."));
    });
  }, HEALTH_CHECK_INTERVAL_MS);
  return {
    signal: controller.signal,
    reset: () => (activityTime = performance.now()),
    stop: () => clearInterval(timer),
  };
}

/** Yield the response body in text chunks. An aborted `signal` throws its own reason. */
async function* readChunks(path, { method, json, signal }) {
  const watchdog = startWatchdog();
  const combinedSignal = AbortSignal.any([watchdog.signal, signal].filter(Boolean));
  let response;
  try {
    response = await fetch(path, {
      method: method ?? (json ? "POST" : "GET"),
      headers: { ...getAuthHeaders(), ...(json && { "Content-Type": "application/json" }) },
      body: json && JSON.stringify(json),
      signal: combinedSignal,
    });
    if (!response.ok) throw createResponseError(response.status, await response.text());
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      watchdog.reset();
      yield chunk.value;
    }
  } catch (error) {
    combinedSignal.throwIfAborted();
    if (error instanceof ApiError) throw error;
    throw new ApiError(response ? "The connection to the server was lost." : UNREACHABLE_MESSAGE);
  } finally {
    watchdog.stop();
  }
}

/** Request `path` and return its JSON. `options` has `method`, `json` (the body) and `signal`. */
export async function requestJson(path, options = {}) {
  let text = "";
  for await (const chunk of readChunks(path, options)) text += chunk;
  return JSON.parse(text);
}

/** Yield [name, data] for each server-sent event. `EventSource` cannot send a POST or a key. */
export async function* requestEvents(path, options) {
  let buffer = "";
  for await (const chunk of readChunks(path, options)) {
    const blocks = (buffer + chunk).split("\n\n");
    buffer = blocks.pop();
    for (const block of blocks) {
      const [, name, json] = block.match(/^event: (\w+)\ndata: (.*)$/s);
      const data = JSON.parse(json);
      if (name === "error") throw new ApiError(data.error.message);
      yield [name, data];
    }
  }
}
