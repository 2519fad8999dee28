// Asking the server. Every request has a time limit, since a console that hangs looks just like one with no news.

const USUAL_LIMIT_S = 15;
const LONGEST_TAP_MS = 400;

// An answer waits for a tap to end, since a button that is drawn anew under the finger never gets its click.
let tapEnded = null, endTap = null;
addEventListener("pointerdown", () => {
  tapEnded = new Promise((resolve) => setTimeout(endTap = resolve, LONGEST_TAP_MS));
});
for (const type of ["click", "pointercancel"]) addEventListener(type, () => endTap?.());

/**
 * GET, or POST if there is a body. Throws a sentence for people, with the `status`. If the error `isUnanswered`, a POST
 * may have been carried out all the same.
 */
export async function api(path, body, { signal, limitS = USUAL_LIMIT_S } = {}) {
  const request = new AbortController(), abort = () => request.abort();
  const timer = setTimeout(abort, 1000 * limitS);
  signal?.addEventListener("abort", abort);
  const headers = { "Content-Type": "application/json", "X-CSRFToken": document.querySelector("[name=csrf-token]").content };
  const post = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, { ...post, signal: request.signal }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  clearTimeout(timer);
  signal?.removeEventListener("abort", abort);
  await tapEnded;

  if (response?.ok && answer) return answer;
  if (response?.status === 401 && answer) location.reload();
  const silence = request.signal.aborted ? `the console has not answered for ${limitS} seconds` : "the console cannot be reached";
  throw Object.assign(new Error(answer?.error ?? silence), { status: response?.status, isUnanswered: !answer?.error, isForPeople: true });
}
