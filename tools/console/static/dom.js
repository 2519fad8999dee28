// Building the page. Strings only ever become text nodes and attribute values, so a device's names stay text.

/** `tag` may carry classes, as in "p.note". Attributes named on* are listeners, and false or null leaves one out. */
export const html = (tag, ...rest) => build("http://www.w3.org/1999/xhtml", tag, rest);
export const svg = (tag, ...rest) => build("http://www.w3.org/2000/svg", tag, rest);

function build(namespace, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElementNS(namespace, name);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "class") element.classList.add(...[value].flat().filter(Boolean));
    else if (key === "style") for (const rule of Object.entries(value)) element.style.setProperty(...rule);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Shows a list, and builds only the items that have changed, so that focus, selection and pictures stay. */
export function liveList(parent, render) {
  let shown = new Map();
  return (items) => {
    const keyed = items.map((item) => [JSON.stringify(item), item]);
    const next = new Map(keyed.map(([key, item]) => [key, shown.get(key) ?? render(item)]));
    for (const [key, element] of shown) if (!next.has(key)) element.remove();
    let place = parent.firstChild;
    for (const element of next.values()) {
      if (element === place) place = place.nextSibling;
      else parent.insertBefore(element, place);
    }
    shown = next;
  };
}

export const field = (label, input) => html("label", html("span", label), input);
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

let lastInput = -Infinity;
for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) addEventListener(type, () => { lastInput = Date.now(); }, { passive: true });
export const idleMs = () => Date.now() - lastInput;

/** Resolves to whether the operator agreed. The safe answer has the focus. Without `yes`, it only tells. */
export async function ask(question, details, yes) {
  const button = yes && html("button.primary", { value: "yes" }, yes);
  return await showDialog(question, details.map((text) => html("p", text)), yes ? "Cancel" : "Close", button) === "yes";
}

/** Of choices that are each [value, text], resolves to the value that the operator picked, or to "". */
export function choose(question, choices) {
  return showDialog(question, html("p.choices", choices.map(([value, text]) => html("button", { value }, text))), "Cancel");
}

function showDialog(question, body, no, yesButton) {
  const dialog = html("dialog", html("form", { method: "dialog" },
    html("h2", question), body, html("p.buttons", html("button", { autofocus: true, value: "" }, no), yesButton)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => { dialog.onclose = () => { dialog.remove(); resolve(dialog.returnValue); }; });
}
