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

/** GET, or POST if there is a body. Throws the server's own sentence. */
export async function api(path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": document.querySelector("[name=csrf-token]").content };
  const post = { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, body && post);
  if (response.status === 401) location.reload();
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
