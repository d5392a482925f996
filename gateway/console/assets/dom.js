// Elements are built here and nowhere else. A string is always a text node.

const events = ['onclick', 'onsubmit', 'oninput', 'onchange', 'onkeydown', 'onpointermove', 'onpointerleave'];

// Attributes may be left out. "div.a.b" is a div with two classes, and `key` names an element to patch.
function builder(create) {
  return (spec, ...children) => {
    const [tag, ...classes] = spec.split('.');
    const element = create(tag);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(attributes)) {
      if (name === 'key' || events.includes(name)) element[name] = value;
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

function nodes(children) {
  return children.flat(Infinity)
    .filter((child) => child != null && child !== false && child !== '')
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

// Makes parent's children like these. It keeps the nodes that it can, so that the
// focus, a text selection and what has been typed outlive a refresh.
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map((node) => node.key));
  const keyed = new Map();
  for (const old of [...parent.childNodes]) {
    if (old.key === undefined) continue;
    if (keys.has(old.key)) keyed.set(old.key, old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    let old = node.key === undefined ? next : keyed.get(node.key);
    if (old?.nodeName === node.nodeName && old.key === node.key) update(old, node);
    else old = node;
    keyed.delete(node.key);
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old, next);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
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
  patch(old, [...node.childNodes]);
}
