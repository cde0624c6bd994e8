// Views describe the page with h, and patch makes the document match. A node that is still described stays in the document, so
// a click, a selection, the focus and typed text all survive. Text only ever becomes a text node, so nothing that anyone sends can be markup.

// h("li.event.small", {key, title, onclick}, ...children). A child is a description, a text, a list, or nothing.
function h(selector, { key, ...attributes } = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, key, attributes: { class: classes.join(" ") || undefined, ...attributes }, children };
}

// identify yields each child with an id, made from its key or else its position. An absent child still takes up its position, so its siblings' ids do not change.
function* identify(children, prefix = "") {
  for (const [i, child] of children.entries()) {
    if (Array.isArray(child)) yield* identify(child, `${prefix}${i}.`);
    else if (child || child === 0) yield [`${child.tag} ${child.key === undefined ? prefix + i : `key ${child.key}`}`, child];
  }
}

// described holds each node's id, and the attributes that it was last given.
const described = new WeakMap();

function patch(parent, children) {
  const wanted = new Map(identify(children));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const id = described.get(node)?.id;
    if (wanted.has(id)) kept.set(id, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [id, child] of wanted) {
    const node = kept.get(id) ?? create(parent, child.tag);
    update(node, id, child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(parent, tag) {
  if (!tag) return document.createTextNode("");
  return document.createElementNS(tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI, tag);
}

function update(node, id, child) {
  const before = described.get(node)?.attributes ?? {};
  described.set(node, { id, attributes: child.attributes });
  if (!child.tag) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  for (const name of Object.keys({ ...before, ...child.attributes })) {
    const value = child.attributes[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patch(node, child.children);
}

// patchKeepingFocus gives the focus back to a node that has moved. If the node has gone, its nearest ancestor with a tabindex gets it.
function patchKeepingFocus(root, children) {
  const candidates = [];
  for (let node = document.activeElement; node && node !== root && root.contains(node); node = node.parentElement.closest("[tabindex]")) candidates.push(node);
  patch(root, children);
  if (document.activeElement === document.body) candidates.find((node) => node.isConnected)?.focus({ preventScroll: true });
}

// isInUse reports whether the reader is pointing at an element, is working in it, or has scrolled into it.
function isInUse(id) {
  const node = document.getElementById(id);
  const selection = getSelection();
  if (!node) return false;
  return node.matches(":hover, :focus-within") || (!selection.isCollapsed && selection.containsNode(node, true)) || node.getBoundingClientRect().top < 0;
}
