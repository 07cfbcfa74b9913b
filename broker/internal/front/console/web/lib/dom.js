// Every element of the console is made here, and every string becomes a text node.

/** @typedef {Node | string | number | false | null | undefined} Piece */
/** @typedef {Piece | Child[]} Child */
/** @typedef {(event: Event) => void} Handler */
/**
 * Attributes by name. `on…` takes a handler, `--…` sets a variable of the style, and `key` tells a row from its siblings.
 * @typedef {Record<string, string | number | boolean | undefined | Handler>} Attributes
 */

/** @type {WeakMap<Element, Map<string, Handler>>} */
const handlers = new WeakMap();

/** These would hide text, or turn what follows it around. */
const invisible = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\ufeff]/gu;

/** @param {string} text */
export function visible(text) {
  return text.replace(invisible, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** @param {Event} event */
function dispatch(event) {
  if (event.currentTarget instanceof Element) handlers.get(event.currentTarget)?.get(event.type)?.(event);
}

/**
 * @param {Element} element
 * @param {Map<string, Handler>} byType
 */
function listen(element, byType) {
  handlers.set(element, byType);
  for (const type of byType.keys()) element.addEventListener(type, dispatch);
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(visible(String(child)))];
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  /** @type {Map<string, Handler>} */
  const byType = new Map();
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") byType.set(name.slice("on".length), value);
    else if (value === undefined || value === false) continue;
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : String(value));
  }
  listen(element, byType);
  element.append(...nodesOf(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? "") : ""}`;
}

/**
 * Makes a parent's children what is given, and keeps the nodes that are there: so a refresh takes neither the focus nor a selection.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  const wanted = nodesOf(children).map((fresh) => {
    const kept = spare.get(identity(fresh))?.shift();
    if (kept) update(kept, fresh);
    return kept ?? fresh;
  });
  for (const node of [...spare.values()].flat()) parent.removeChild(node);
  const focused = document.activeElement;
  wanted.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * @param {Node} kept
 * @param {Node} fresh
 */
function update(kept, fresh) {
  if (kept === fresh) return;
  if (!(kept instanceof HTMLElement || kept instanceof SVGElement) || !(fresh instanceof HTMLElement || fresh instanceof SVGElement)) {
    if (kept.nodeValue !== fresh.nodeValue) kept.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of kept.getAttributeNames()) {
    // Whether it is open is the user's choice.
    if (!fresh.hasAttribute(name) && name !== "open") kept.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === "open" || kept.getAttribute(name) === value) continue;
    // The content policy refuses the attribute, and allows this.
    if (name === "style") kept.style.cssText = value;
    else kept.setAttribute(name, value);
  }
  listen(kept, handlers.get(fresh) ?? new Map());
  show(kept, [...fresh.childNodes]);
}
