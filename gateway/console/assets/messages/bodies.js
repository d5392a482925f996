// The views of a body. None parses it into a document: markup is shown, never run.

import { h } from '../dom.js';
import { bytes } from '../format.js';
import { muted } from '../widgets.js';
import { mailOf, mailView } from './mail.js';

const maxText = 256 * 1024;
const maxHex = 64 * 1024;
// Past this many coloured pieces the rest is plain, which a browser lays out much faster.
const maxTokens = 20_000;
const maxIndent = 40;

export const fromBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

const newline = (depth) => `\n${'  '.repeat(Math.max(0, Math.min(depth, maxIndent)))}`;

// Pieces are [text, kind of token].
const coloured = (pieces) => h('pre', { tabindex: 0 },
  pieces.slice(0, maxTokens).map(([text, kind]) => (kind ? h('span', { class: `token-${kind}` }, text) : text)),
  pieces.slice(maxTokens).map(([text]) => text).join(''));

// Indents the text as it stands, so that numbers keep their digits and keys their order.
function jsonView(text) {
  let depth = 0;
  const tokens = text.match(/"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g) ?? [];
  return coloured(tokens.map((token, i) => {
    if (token === '{' || token === '[') return [token + newline(++depth)];
    if (token === '}' || token === ']') return [newline(--depth) + token];
    if (token === ',') return [token + newline(depth)];
    if (token === ':') return [': '];
    if (token.startsWith('"')) return [token, tokens[i + 1] === ':' ? 'name' : 'string'];
    return [token, 'value'];
  }));
}

function xmlView(text) {
  let depth = 0;
  let afterText = false;
  const tokens = text.match(/<!--[^]*?(?:-->|$)|<!\[CDATA\[[^]*?(?:\]\]>|$)|<(?:"[^"<]*"|'[^'<]*'|[^<>"'])*>|[^<]+|</g) ?? [];
  return coloured(tokens.filter((token) => token.trim()).flatMap((token, i) => {
    const joined = afterText || i === 0;
    afterText = !token.startsWith('<') || token.startsWith('<![');
    if (afterText) return [[token]];
    if (token.startsWith('</')) depth--;
    const start = [joined ? '' : newline(depth)];
    if (/^<[!?]/.test(token)) return [start, [token, 'aside']];
    if (!token.startsWith('</') && !token.endsWith('/>')) depth++;
    return [start, ...token.split(/("[^"]*"|'[^']*')/).map((part, n) => [part, n % 2 ? 'string' : 'name'])];
  }));
}

function hexView(data) {
  const rows = [];
  for (let offset = 0; offset < data.length; offset += 16) {
    const row = [...data.subarray(offset, offset + 16)];
    const digits = row.map((byte, i) => byte.toString(16).padStart(2, '0') + (i === 7 ? ' ' : '')).join(' ');
    const letters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : '.')).join('');
    rows.push(`${offset.toString(16).padStart(8, '0')}  ${digits.padEnd(48)}  ${letters}`);
  }
  return h('pre.hex', { tabindex: 0 }, rows.join('\n'));
}

function parsedJSON(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// The views that suit a message, by name, the best first.
export function viewsOf(message) {
  const isText = message.body_base64 === undefined;
  const data = isText ? new TextEncoder().encode(message.body ?? '') : fromBase64(message.body_base64);
  const text = (message.body ?? '').replace(/^\uFEFF/, '');
  const json = parsedJSON(text);
  const mail = mailOf(message, json, data);
  const cut = (whole, limit, view) => () => [
    view(whole.slice(0, limit)),
    (whole.length > limit || message.truncated) && muted(`This is the start of ${bytes(message.size)}. Download the body to see it all.`),
  ];
  return {
    ...(mail && { Mail: () => mailView(mail) }),
    ...(/^\s*[{[]/.test(text) && (json !== undefined || message.truncated) && { JSON: cut(text, maxText, jsonView) }),
    ...(/^\s*<[?!a-z]/i.test(text) && { XML: cut(text, maxText, xmlView) }),
    ...(isText && { Text: cut(text, maxText, (start) => h('pre', { tabindex: 0 }, start)) }),
    Hex: cut(data, maxHex, hexView),
  };
}
