// The nodes and links of the map, and their places.

import { count, plural, rate } from '../format.js';
import { href } from '../route.js';
import { destinationHref, kindOf } from '../widgets.js';

export const titles = ['Sources', 'Topics and exchanges', 'Queues', 'Sinks'];
const [sources, routers, queues, sinks] = titles.keys();

// How long after its last message a link counts as busy, in milliseconds.
const lately = 10_000;
const isRecent = (time) => Date.now() - Date.parse(time) < lately;

const wordsOf = (topic) => topic.slice('/topic/'.length).split('.');
const isPattern = (topic) => wordsOf(topic).some((word) => ['*', '#', '>'].includes(word));

// Follows every way through the pattern at once, by how many of the words each has used.
function covers(pattern, words) {
  let used = [0];
  for (const part of pattern) {
    const least = Math.min(...used);
    if (part === '#' || part === '>') used = [...words.keys(), words.length].filter((n) => n >= least);
    else used = used.filter((n) => n < words.length && (part === '*' || part === words[n])).map((n) => n + 1);
  }
  return used.includes(words.length);
}

function symbolOf(url) {
  if (/^(imap|pop3|smtp)/.test(url)) return 'mail';
  if (/^(file|ftp|sftp)/.test(url)) return 'folder';
  return /^(http|prometheus|jolokia|metrics)/.test(url) ? 'globe' : 'flow';
}

// A node is { id, column, title, detail, hint, symbol, tone, address }, and a link { from, to, tone }.
export function buildGraph([destinations, flows, connections, consumers, producers, bindings]) {
  const nodes = new Map();
  const links = new Map();
  const add = (node) => nodes.get(node.id) ?? nodes.set(node.id, node).get(node.id);
  function join(from, to, tone) {
    const id = `${from.id}\n${to.id}`;
    if (from.column < to.column) links.set(id, { id, from, to, tone: links.get(id)?.tone || tone });
  }
  function place(written) {
    const kind = kindOf(written) ?? 'queue';
    const name = kind === 'exchange' ? written.split('/', 3).join('/') : written;
    const column = kind === 'topic' || kind === 'exchange' ? routers : queues;
    return add({ id: name, column, title: name.replace(`/${kind}/`, ''), detail: kind, hint: name, symbol: kind, address: destinationHref(name) });
  }

  for (const d of destinations) {
    // A topic is listed under each pattern that is subscribed to, and a pattern is no place to send to.
    if (d.kind === 'topic' && isPattern(d.name)) continue;
    const node = place(d.name);
    if (d.temporary && d.source) node.title = `subscriber to ${d.source.split('/').slice(2).join('/')}`;
    node.busy = d.rates.enqueued > 0;
    node.draining = d.rates.delivered > 0;
    node.weight = d.messages + d.rates.enqueued;
    node.tone = { paused: 'warn', high: 'bad' }[d.health];
    node.detail = [d.paused.length > 0 && 'paused', d.kind === 'topic' ? 'topic' : `${count(d.messages)} held`, node.busy && `${rate(d.rates.enqueued)} in`]
      .filter(Boolean).join(' · ');
  }
  for (const { destination, last } of producers) {
    if (kindOf(destination) === 'exchange' || kindOf(destination) === 'topic') place(destination).busy ||= isRecent(last);
  }
  for (const flow of flows) if (kindOf(flow.to)) place(flow.to).busy ||= isRecent(flow.last_message);
  const topics = [...nodes.keys()].filter((name) => kindOf(name) === 'topic');
  for (const { name, source } of destinations.filter((d) => d.source)) {
    const feeds = kindOf(source) === 'topic' && isPattern(source) ? topics.filter((topic) => covers(wordsOf(source), wordsOf(topic))) : [source];
    for (const feed of feeds) join(place(feed), place(name), place(feed).busy && place(name).busy && 'first');
  }
  // Nothing is counted for a binding, so one is taken to be busy when both of its ends are.
  for (const { exchange, to } of bindings.filter((binding) => kindOf(binding.to) === 'queue')) {
    const from = place(`/exchange/${exchange}`);
    join(from, place(to), from.busy && place(to).busy && 'first');
  }
  for (const flow of flows) {
    const outward = Boolean(kindOf(flow.from));
    const url = outward ? flow.to : flow.from;
    const tone = (!flow.healthy && 'bad') || (['stopped', 'throttled'].includes(flow.state) && 'warn');
    const node = add({
      id: `flow ${flow.name}`, column: outward ? sinks : sources, title: flow.name, symbol: symbolOf(url), tone, address: href('flows'),
      detail: `${tone === 'bad' && flow.state !== 'retrying' ? 'failing' : flow.state} · ${plural(flow.messages, 'message')}`,
      hint: `${url}\n${flow.error}`,
    });
    const linkTone = tone === 'bad' ? tone : isRecent(flow.last_message) && 'first';
    if (outward) join(nodes.get(`/subscription/flow.${flow.name}`) ?? place(flow.from), node, linkTone);
    else join(node, place(flow.to), linkTone);
  }

  // The connections of one user over one protocol are one node on each side.
  const clients = new Map(connections.filter(({ internal }) => !internal).map((c) => [c.id, c]));
  function client(column, { id, user, protocol, blocked }) {
    const node = add({ id: `${column} ${protocol} ${user}`, column, title: user, symbol: 'connection', address: href('connections'), members: new Set() });
    node.detail = node.hint = `${protocol} · ${plural(node.members.add(id).size, 'connection')}`;
    if (blocked && column === sources) node.tone = 'bad';
    return node;
  }
  for (const { connection, destination, last } of producers) {
    const sender = clients.get(connection);
    if (sender && destination) join(client(sources, sender), place(destination), sender.blocked ? 'bad' : isRecent(last) && 'first');
  }
  for (const { connection, destination } of consumers) {
    if (clients.has(connection)) join(place(destination), client(sinks, clients.get(connection)), place(destination).draining && 'first');
  }
  return { nodes: [...nodes.values()], links: [...links.values()] };
}

// Keeps the wanted nodes and their neighbours, and in each column at most `most`: failing ones first, then the fullest.
export function narrow({ nodes, links }, wanted, most) {
  const near = new Set(nodes.filter(wanted));
  for (const { from, to } of links) if (wanted(from) || wanted(to)) near.add(from).add(to);
  const failing = new Set(links.filter(({ tone }) => tone === 'bad').flatMap(({ from, to }) => [from, to]));
  const urgency = (node) => (node.tone === 'bad' || failing.has(node) ? Number.MAX_SAFE_INTEGER : node.weight ?? 0);
  const ranked = [...near].sort((a, b) => urgency(b) - urgency(a));
  const kept = new Set(titles.flatMap((_, column) => ranked.filter((node) => node.column === column).slice(0, most)));
  return { nodes: [...kept], links: links.filter(({ from, to }) => kept.has(from) && kept.has(to)), hidden: near.size - kept.size };
}

// Gives each node a row, which may be a fraction, and each link the `stops` that it passes.
// Queues go by name, so that the picture holds still; the rest sit level with their neighbours.
// A link that skips a column gets a slot of its own there, so that it crosses no node.
export function arrange({ nodes, links }) {
  const columns = [...titles.keys()].filter((column) => column !== routers || nodes.some((node) => node.column === routers));
  const slots = new Map(nodes.map((node) => [node.id, node]));
  const hops = [];
  for (const link of links) {
    const between = columns.filter((column) => column > link.from.column && column < link.to.column).map((column) => {
      const id = `${column} past ${link.to.id}`;
      return slots.get(id) ?? slots.set(id, { id, column, passing: true }).get(id);
    });
    link.stops = [link.from, ...between, link.to];
    hops.push(...link.stops.slice(1).map((stop, i) => [link.stops[i], stop]));
  }
  for (const column of [queues, routers, sources, sinks]) {
    const members = [...slots.values()].filter((slot) => slot.column === column);
    for (const slot of members) {
      const rows = hops.filter((hop) => hop.includes(slot)).flat().map(({ row }) => row).filter((row) => row !== undefined);
      slot.wish = rows.length ? rows.reduce((sum, row) => sum + row) / rows.length : null;
    }
    members.sort((a, b) => (a.wish ?? 1e9) - (b.wish ?? 1e9) || Boolean(a.passing) - Boolean(b.passing) || a.id.localeCompare(b.id));
    let floor = -0.5;
    for (const slot of members) {
      const half = slot.passing ? 0.15 : 0.5;
      slot.row = Math.max(floor + half, slot.wish ?? 0);
      floor = slot.row + half;
    }
  }
  return { columns, rows: Math.max(...[...slots.values()].map(({ row }) => row)) + 1 };
}
