// Marks on their way to the server. Each stays in the browser's storage until it is stored, through a reload or a login.

import { api } from "./api.js";
import { sleep } from "./dom.js";

const RETRY_MS = 2000;
const STORAGE_KEY = `marks of ${document.querySelector("[name=console-id]").content}`;
const page = String(Math.random());
let attempt = 0, isSending = false, fault = null;

/** It fires "change" when marks are added, stored or held up. */
export const markNews = new EventTarget();

/** By the events' numbers. Null clears a mark. */
export const unstoredMarks = () => JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "{}");

/** Why they are not stored yet, once a try has failed. */
export const markFault = () => fault;

/** Marks that were stored lately, with when. An answer that was asked for before then does not have them. */
const stored = new Map();

/** Gives events the marks that an answer, asked for at that `performance.now()`, cannot know of. */
export function withOwnMarks(askedAt) {
  const unstored = unstoredMarks();
  return (event) => {
    const own = stored.get(event.number);
    if (event.number in unstored) return { ...event, mark: unstored[event.number] };
    return own?.at >= askedAt ? { ...event, mark: own.mark } : event;
  };
}

export function sendMarks(marks) {
  keep({ ...unstoredMarks(), ...marks });
  sendAll();
}

function keep(marks) {
  localStorage.setItem(STORAGE_KEY, JSON.stringify(marks));
  markNews.dispatchEvent(new Event("change"));
}

async function sendAll() {
  if (isSending) return;
  isSending = true;
  while (Object.keys(unstoredMarks()).length) {
    const marks = unstoredMarks();
    try {
      await api("marks", { marks, page, attempt: ++attempt });
      fault = null;
      for (const [number, mark] of Object.entries(marks)) stored.set(Number(number), { mark, at: performance.now() });
      keep(Object.fromEntries(Object.entries(unstoredMarks()).filter(([number, mark]) => marks[number] !== mark)));
    } catch (error) {
      fault = error.message;
      markNews.dispatchEvent(new Event("change"));
      await sleep(RETRY_MS);
    }
  }
  [isSending, fault] = [false, null];
  markNews.dispatchEvent(new Event("change"));
}

// Another tab may have stored the marks that wait, or have been closed before it could.
addEventListener("storage", () => markNews.dispatchEvent(new Event("change")));
addEventListener("focus", sendAll);
sendAll();
