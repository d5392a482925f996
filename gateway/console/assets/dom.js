// Elements are built here and nowhere else. A string is always a text node.

const events = ['onclick', 'onsubmit', 'oninput', 'onchange', 'onkeydown', 'onpointermove', 'onpointerleave'];

// What tells a node from its siblings between refreshes: its key, or else its place in the lists
// that it came in. A child that is left out keeps its place, so none takes over its neighbour's.
const keys = new WeakMap();
const places = new WeakMap();
const identity = (node) => `${node.nodeName} ${keys.has(node) ? `key ${keys.get(node)}` : places.get(node)}`;

// Attributes may be left out. "div.a.b" is a div with two classes, and `key` names an element to patch.
function builder(create) {
  return (spec, ...children) => {
    const [tag, ...classes] = spec.split('.');
    const element = create(tag);
    const { key, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
    if (key !== undefined) keys.set(element, key);
    for (const [name, value] of Object.entries(attributes)) {
      if (events.includes(name)) element[name] = value;
      else if (name === 'class') classes.push(value || '');
      else if (value != null && value !== false) element.setAttribute(name, value === true ? '' : value);
    }
    if (classes.length) element.setAttribute('class', classes.join(' ').trim());
    for (const child of nodes(children)) element.append(child);
    return element;
  };
}

export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag));

function nodes(children, path = '') {
  return children.flatMap((child, index) => {
    const place = `${path}.${index}`;
    if (Array.isArray(child)) return nodes(child, place);
    if (child == null || child === false || child === '') return [];
    const node = child instanceof Node ? child : new Text(child);
    places.set(node, place);
    return [node];
  });
}

// Makes parent's children like these. It keeps the nodes that it can, so that the
// focus, a text selection and what has been typed outlive a refresh.
export function patch(parent, ...children) {
  const focused = document.activeElement;
  arrange(parent, nodes(children));
  // A node that is moved loses the focus.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

function arrange(parent, wanted) {
  const identities = new Set(wanted.map(identity));
  const kept = new Map();
  for (const old of [...parent.childNodes]) {
    const name = identity(old);
    if (identities.has(name) && !kept.has(name)) kept.set(name, old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const name = identity(node);
    const old = kept.get(name);
    kept.delete(name);
    if (old) update(old, node);
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? node, next);
  }
}

function update(old, node) {
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  if (old instanceof HTMLInputElement) {
    if (old.defaultValue !== node.defaultValue) old.value = node.defaultValue;
    old.checked = node.checked;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of events) old[name] = node[name];
  arrange(old, [...node.childNodes]);
}
