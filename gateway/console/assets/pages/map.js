import { get, here } from '../api.js';
import { h, svg } from '../dom.js';
import { clip, count } from '../format.js';
import { strokes } from '../icons.js';
import { empty, filterBox, heading, matches, muted } from '../widgets.js';
import { firstSteps } from './destinations.js';
import { arrange, buildGraph, narrow, titles } from './graph.js';

const mostInColumn = 40;
const width = 1120;
const margin = 20;
const top = 72;
const pitch = 60;
const box = { width: 200, height: 50 };

const ruler = new OffscreenCanvas(1, 1).getContext('2d');

// SVG text has no ellipsis of its own.
function fitted(text, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  let length = Math.min(text.length, 50);
  while (ruler.measureText(clip(text, length)).width > box.width - 50) length--;
  return clip(text, length);
}

function picture(graph) {
  const { columns, rows } = arrange(graph);
  const step = (width - 2 * margin - box.width) / (columns.length - 1);
  const left = ({ column }) => margin + columns.indexOf(column) * step;
  const middle = ({ row }) => top + row * pitch;
  const path = (stops) => stops.slice(1).map((to, i) => {
    const from = stops[i];
    const [x0, x1] = [left(from) + box.width, left(to)];
    return `${i ? 'H' : 'M'}${x0}${i ? '' : ` ${middle(from)}`}C${(x0 + x1) / 2} ${middle(from)} ${(x0 + x1) / 2} ${middle(to)} ${x1} ${middle(to)}`;
  }).join('');
  const drawNode = (node) => svg('a', { key: node.id, href: node.address, class: node.tone, transform: `translate(${left(node)} ${middle(node) - box.height / 2})` },
    svg('title', `${node.title}\n${node.hint}`.trim()),
    svg('rect', { ...box, rx: 10 }),
    svg('path.icon', { d: strokes[node.symbol], transform: 'translate(12 15)' }),
    svg('text', { x: 42, y: 21 }, fitted(node.title, '600 13.5px')),
    svg('text.detail', { x: 42, y: 38 }, fitted(node.detail, '12px')));
  // Failing links are drawn last, on top of the others.
  const links = graph.links.toSorted((a, b) => (a.tone === 'bad') - (b.tone === 'bad'));
  return h('div.scroll', svg('svg.map', { viewBox: `0 0 ${width} ${top + (rows - 0.3) * pitch}`, role: 'group', 'aria-label': 'Sources, destinations and sinks' },
    svg('g', columns.map((column) => svg('text.column', { x: left({ column }) + 2, y: 30 }, titles[column]))),
    svg('g', links.map((link) => svg('path.link', { key: link.id, class: link.tone, d: path(link.stops) }))),
    svg('g', graph.nodes.toSorted((a, b) => a.column - b.column || a.row - b.row).map(drawNode))));
}

export function mapPage() {
  const state = {};
  function content(whole) {
    if (!whole.nodes.length) return firstSteps();
    const graph = narrow(whole, (node) => matches(state, node.title), mostInColumn);
    if (!graph.nodes.length) return empty('search', 'Nothing matches', 'Change the filter.');
    return [
      picture(graph),
      h('footer',
        h('div.actions', h('span.legend.first', 'Carrying messages'), h('span.legend', 'Idle'), h('span.legend.warn', 'Paused or stopped'), h('span.legend.bad', 'Failing')),
        graph.hidden > 0 && muted(`${count(graph.hidden)} quieter ones are left out. Filter to see them.`)),
    ];
  }
  return {
    title: 'Map',
    load: () => Promise.all(['/destinations', '/flows', '/connections', '/consumers', '/producers', '/bindings'].map((path) => get(path, here()))),
    view: (data) => [
      heading('Map', 'Where messages come from, where they wait and where they go.', filterBox(state, 'Filter by name')),
      h('section.card', content(buildGraph(data))),
    ],
  };
}
