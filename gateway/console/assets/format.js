// Numbers and times as people read them.

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const compact = (n) => short.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const rate = (n) => `${count(n < 10 ? Math.round(n * 10) / 10 : Math.round(n))}/s`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  const value = n / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([each]) => seconds >= each) ?? [1, 's'];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const secondsSince = (time) => (Date.now() - new Date(time)) / 1000;

export function ago(time) {
  const seconds = secondsSince(time);
  if (Math.abs(seconds) < 2) return 'just now';
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

export const clock = (time) => new Date(time).toLocaleTimeString('en-GB');

// Swedish dates are those of ISO 8601.
export const moment = (time) => new Date(time).toLocaleString('sv');

// A property's value.
export const shown = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

// Settings as the configuration file would have them.
export function yaml(value, indent = '') {
  const nested = (each) => each?.constructor === Object && Object.keys(each).length > 0;
  const plain = (each) => typeof each === 'string' && /^[a-z/][\w./*@-]*$/i.test(each) && !/^(true|false|null)$/i.test(each);
  const scalar = (each) => (plain(each) ? each : JSON.stringify(each));
  return Object.entries(value ?? {}).map(([key, each]) => {
    const start = `${indent}${scalar(key)}:`;
    if (nested(each)) return `${start}\n${yaml(each, `${indent}  `)}`;
    if (!Array.isArray(each)) return `${start} ${scalar(each)}\n`;
    if (!each.some(nested)) return `${start} [${each.map(scalar).join(', ')}]\n`;
    const item = (one) => (nested(one) ? yaml(one, `${indent}    `).trimStart() : `${scalar(one)}\n`);
    return `${start}\n${each.map((one) => `${indent}  - ${item(one)}`).join('')}`;
  }).join('');
}
