// What can be done to messages. Each returns a promise of whether it was done.
//
// A pick is { destination, selector, ids }; with neither of the last two it is every message.

import { call, download, get, here } from '../api.js';
import { area, ask, choice, field, input, lines, row, tick } from '../dialogs.js';
import { h } from '../dom.js';
import { bytes, count, plural } from '../format.js';

export const changes = {
  replay: { verb: 'Replay', done: 'replayed', symbol: 'replay', text: 'Each dead letter goes back to where it died.' },
  release: { verb: 'Release', done: 'released', symbol: 'play', text: 'Scheduled messages are delivered now.' },
  cancel: { verb: 'Cancel', confirm: 'Cancel delivery', done: 'cancelled', symbol: 'close', danger: true, text: 'Scheduled messages are deleted for good.' },
  move: { verb: 'Move', done: 'moved', symbol: 'move', to: true, text: 'They go behind what is there, and count as never delivered.' },
  copy: { verb: 'Copy', done: 'copied', symbol: 'copy', to: true, text: 'The originals stay where they are.' },
  delete: { verb: 'Delete', done: 'deleted', symbol: 'trash', danger: true, text: 'This cannot be undone.' },
  purge: { verb: 'Purge', done: 'deleted', symbol: 'trash', danger: true, text: 'This cannot be undone.' },
};

function scope({ destination, selector, ids }) {
  const from = h('b', destination ?? 'this virtual host');
  if (ids) return [ids.length === 1 ? `Message ${ids[0]}` : `${count(ids.length)} chosen messages`, ' in ', from, '. '];
  return ['All messages in ', from, selector && [' that match ', h('code', selector)], '. '];
}

const leftAlone = ({ left }) => (left ? ` ${count(left)} left alone.` : '');
const forecast = (result, done) => ({
  ready: result.messages > 0,
  text: `${plural(result.messages, 'message')} (${bytes(result.bytes)}) will be ${done}.${leftAlone(result)}`,
});

function destinationField(label, value) {
  const names = h('datalist', { id: 'destination-names' });
  get('/status', here()).then(
    ({ destinations }) => names.append(...destinations.slice(0, 1000).map(({ name }) => h('option', { value: name }))),
    () => {}); // the name can still be typed
  return field(label, [input('to', { required: true, value, list: names.id, placeholder: '/queue/orders' }), names]);
}

export function change(action, pick) {
  const { verb, confirm, done, text, to, danger } = changes[action];
  const query = here();
  const post = (values, dryRun) => call('POST', `/messages/${action}`, { query, json: { ...pick, to: values.to?.trim(), dry_run: dryRun } });
  return ask({
    title: `${verb} messages`,
    text: [scope(pick), text],
    fields: to && destinationField('To'),
    verb: confirm ?? verb,
    danger,
    preview: async (values) => (to && !values.to.trim() ? {} : forecast(await post(values, true), done)),
    async submit(values) {
      const result = await post(values, false);
      return `${plural(result.messages, 'message')} ${done}.${leftAlone(result)}`;
    },
  });
}

export function send(destination) {
  return ask({
    title: 'Send a message',
    verb: 'Send',
    wide: true,
    fields: [
      row(destinationField('To', destination), field('Content type', input('type', { placeholder: 'application/json' }))),
      field('Body', area('body', '', { rows: 7, autofocus: Boolean(destination) })),
      field('Properties', area('properties', '', { rows: 2, placeholder: 'region=eu' }), 'One NAME=VALUE a line.'),
      row(
        field('Delay', input('delay', { placeholder: '10m' })),
        field('Expires after', input('ttl', { placeholder: '7d' })),
        field('Priority', input('priority', { type: 'number', min: 0, max: 255 }))),
      tick('persistent', 'Persistent', null, true),
    ],
    async submit({ to, type, body, properties, delay, ttl, priority, persistent }) {
      const { routed } = await call('POST', '/messages', {
        query: here({ destination: to.trim(), property: lines(properties), delay: delay.trim(), ttl: ttl.trim(), priority, persistent: Boolean(persistent) }),
        // Given bytes, a browser makes up no content type.
        body: new TextEncoder().encode(body),
        headers: type.trim() ? { 'Content-Type': type } : {},
      });
      if (!routed) throw new Error('No queue or subscription wanted the message, so it was dropped.');
      return `Sent to ${to}.`;
    },
  });
}

export function exportMessages(pick) {
  return ask({
    title: 'Export messages',
    text: [scope(pick), 'They stay where they are.'],
    verb: 'Export',
    fields: field('Format', choice('format', { jsonl: 'JSON Lines', weblogic: 'WebLogic XML' })),
    async submit({ format }) {
      const name = `${pick.destination?.split('/').at(-1) ?? 'messages'}.${format === 'jsonl' ? 'jsonl' : 'xml'}`;
      await download(name, '/messages/export', here({ destination: pick.destination, selector: pick.selector, id: pick.ids, format }));
      return `Exported to ${name}.`;
    },
  });
}

export function importMessages(destination) {
  const post = ({ file, replace }, dryRun) =>
    call('POST', '/messages/import', { query: here({ destination, replace_only: Boolean(replace), dry_run: dryRun }), body: file });
  return ask({
    title: `Import into ${destination}`,
    verb: 'Import',
    fields: [
      field('File', input('file', { type: 'file', required: true }), 'JSON Lines or WebLogic XML.'),
      tick('replace', 'Replace only', 'Replace the messages that have the same ids, and add none.'),
    ],
    preview: async (values) => (values.file.name ? forecast(await post(values, true), 'imported') : {}),
    async submit(values) {
      const result = await post(values, false);
      return `${plural(result.messages, 'message')} imported.${leftAlone(result)}`;
    },
  });
}
