// What each step in the browser's history remembers, so that Back and Undo return to the same place.

const memories = new Map();

export function currentMemory() {
  if (!history.state) history.replaceState(Math.random(), "");
  if (!memories.has(history.state)) memories.set(history.state, {});
  return memories.get(history.state);
}

/** Opens an address, with this as its view's memory. */
export function visit(hash, memory) {
  history.pushState(Math.random(), "", hash);
  memories.set(history.state, memory);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
