// A mail, whether it was emitted as JSON or raw. Its HTML is shown as source.

import { save } from '../api.js';
import { h } from '../dom.js';
import { bytes, clip, shown } from '../format.js';
import { button, facts } from '../widgets.js';

const maxNesting = 10;
const maxAttachments = 100;
const maxText = 256 * 1024;

// Raw mail is handled as a string with one character for each byte.
const toBytes = (binary) => Uint8Array.from(binary, (character) => character.charCodeAt(0));

function toBinary(data) {
  let binary = '';
  for (let i = 0; i < data.length; i += 8192) binary += String.fromCharCode(...data.subarray(i, i + 8192));
  return binary;
}

const unescaped = (text, escapes) => text.replace(escapes, (_, hex) => (hex ? String.fromCharCode(parseInt(hex, 16)) : ''));
const unquoted = (text) => unescaped(text, /=\r?\n|=([\da-f]{2})/gi);
const inCharset = (binary, charset) => new TextDecoder(charset || 'utf-8').decode(toBytes(binary));

// RFC 2047.
const decodeWords = (value) => inCharset(value).replace(/\?=\s+=\?/g, '?==?').replace(/=\?([^?]+)\?([bq])\?([^?]*)\?=/gi,
  (_, charset, kind, text) => inCharset(/b/i.test(kind) ? atob(text) : unquoted(text.replaceAll('_', ' ')), charset));

function parsePart(source) {
  const gap = /(?:^|\n)\r?\n/.exec(source) ?? { index: source.length, 0: '' };
  const head = source.slice(0, gap.index).replace(/\r?\n[ \t]+/g, ' ');
  const header = (name) => head.match(new RegExp(`^${name}:(.*)`, 'im'))?.[1].trim() ?? '';
  const parameter = (name, key) => header(name).match(new RegExp(`;\\s*${key}=(?:"([^"]*)"|([^;\\s]*))`, 'i'))?.slice(1).join('') ?? '';
  return { header, parameter, body: source.slice(gap.index + gap[0].length) };
}

function fileName({ parameter }) {
  // RFC 2231.
  const [charset, , extended] = parameter('content-disposition', 'filename\\*').split("'");
  if (extended) return inCharset(unescaped(extended, /%([\da-f]{2})/gi), charset);
  return decodeWords(parameter('content-disposition', 'filename') || parameter('content-type', 'name'));
}

function collect(mail, part, depth) {
  const type = part.header('content-type').split(';')[0].toLowerCase() || 'text/plain';
  const boundary = part.parameter('content-type', 'boundary');
  if (type.startsWith('multipart/') && boundary && depth < maxNesting) {
    for (const source of `\n${part.body}`.split(`\n--${boundary}`).slice(1)) {
      if (source.startsWith('--')) break;
      collect(mail, parsePart(source.replace(/^.*\r?\n|\r$/g, '')), depth + 1);
    }
    return;
  }
  const decode = { base64: atob, 'quoted-printable': unquoted }[part.header('content-transfer-encoding').toLowerCase()] ?? String;
  const content = decode(part.body);
  const name = fileName(part);
  const slot = !name && { 'text/plain': 'text', 'text/html': 'html' }[type];
  if (slot) mail[slot] += inCharset(content, part.parameter('content-type', 'charset'));
  else mail.attachments.push({ name, content });
}

function parseRaw(data) {
  const top = parsePart(toBinary(data));
  const mail = { text: '', html: '', attachments: [] };
  for (const name of ['subject', 'from', 'to', 'cc', 'date']) mail[name] = decodeWords(top.header(name));
  collect(mail, top, 0);
  return mail;
}

// The mail in a message, if it holds one that can be read. The other views show one that cannot.
export function mailOf(message, json, data) {
  try {
    if (typeof json?.subject === 'string' && 'from' in json && ('text' in json || 'html' in json)) {
      return { ...json, attachments: (json.attachments ?? []).map((each) => ({ name: String(each.name), content: atob(each.data) })) };
    }
    return /^message\/rfc822/i.test(message.content_type) && !message.truncated ? parseRaw(data) : null;
  } catch {
    return null;
  }
}

export function mailView(mail) {
  const text = (value) => clip([value ?? ''].flat().map(shown).join(', '), maxText);
  return [
    facts([['Subject', h('b', text(mail.subject))], ['From', text(mail.from)], ['To', text(mail.to)], ['Cc', text(mail.cc)], ['Date', text(mail.date)]]),
    text(mail.text) && h('pre.letter', { tabindex: 0 }, text(mail.text)),
    text(mail.html) && [h('small', 'The HTML part, as source'), h('pre', { tabindex: 0 }, text(mail.html))],
    mail.attachments.length > 0 && h('div.actions.small', mail.attachments.slice(0, maxAttachments).map(({ name, content }) =>
      button(`${clip(name || 'Unnamed', 60)} · ${bytes(content.length)}`, () => save(name || 'attachment', toBytes(content)), { symbol: 'download' }))),
  ];
}
