// Builds elements. A string is always a text node, so nothing from the graph is read as markup.

export const $ = (id) => document.getElementById(id);

export const html = (tag, options, ...children) =>
  build(document.createElement(tag), options, children);

export const svg = (tag, options, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), options, children);

/** `on` holds listeners and `vars` CSS variables, since the policy forbids a style attribute. */
function build(element, { on = {}, vars = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  for (const [name, listener] of Object.entries(on)) element.addEventListener(name, listener);
  fill(element, children);
  return element;
}

/** Replace the children. Lists are flattened, and null and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((c) => c != null && c !== false));
}

/** Like `fill`, but where that removes the focused control, `successor()` gets the focus. */
export function refill(element, children, successor) {
  const focused = element.contains(document.activeElement);
  fill(element, children);
  if (focused) successor()?.focus({ preventScroll: true });
}

/** Like `fill`, but only if the text is new, since a live region is read aloud each time. */
export function say(element, ...children) {
  const draft = html("p", {}, children);
  if (element.textContent !== draft.textContent) fill(element, [...draft.childNodes]);
}

/** Someone's id or label, which cannot reorder the text around it or overflow its place. */
export const name = (text) => html("bdi", { class: "name", title: text }, text);

export const button = (options, click, ...content) =>
  html("button", { type: "button", class: "small", ...options, on: { click } }, content);

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action(event.submitter);
  });
}
