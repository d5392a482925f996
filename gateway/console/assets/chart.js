// Charts of the hub's recent samples.

import { h, svg } from './dom.js';
import { clock, compact, count, rate } from './format.js';
import { screen } from './route.js';
import { card } from './widgets.js';

const width = 1000;
const height = 100;

// The time that the pointer or the arrow keys have picked, in every chart at once.
let picked = null;

function pick(sample) {
  picked = sample?.time;
  screen.redraw();
}

// The least top, at or above max, whose quarters are round numbers.
function roundTop(max) {
  const quarter = Math.max(max, 4) / 4;
  const power = 10 ** Math.floor(Math.log10(quarter));
  return 4 * power * [1, power > 1 ? 1.5 : 2, 2, 3, 5, 10].find((step) => step * power >= quarter);
}

function chart(title, samples, format, series) {
  if (samples.length < 2) return card(title, h('div.chart.waiting', 'Collecting the first samples…'));
  const last = samples.length - 1;
  const at = samples.findIndex((sample) => sample.time === picked);
  const top = roundTop(Math.max(...series.flatMap(({ of }) => samples.map(of))));
  const x = (i) => ((i / last) * width).toFixed(1);
  const line = (of) => `M${samples.map((sample, i) => `${x(i)} ${(height * (1 - of(sample) / top)).toFixed(1)}`).join('L')}`;
  const legend = series.map(({ name, tone, of }) => h('span.legend', { class: tone }, name, h('b', format(of(samples.at(at))))));
  const plot = svg('svg', {
    viewBox: `0 0 ${width} ${height}`,
    preserveAspectRatio: 'none',
    role: 'img',
    tabindex: 0,
    'aria-label': `${title} since ${clock(samples[0].time)}. The arrow keys move through the samples.`,
    onpointermove(event) {
      const box = event.currentTarget.getBoundingClientRect();
      pick(samples[Math.round(((event.clientX - box.left) / box.width) * last)]);
    },
    onpointerleave: () => pick(null),
    onkeydown(event) {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step) pick(samples[Math.max(0, (at < 0 ? last : at) + step)]);
    },
  },
  svg('path.rule', { d: [0, 1, 2, 3, 4].map((i) => `M0 ${(i * height) / 4}H${width}`).join('') }),
  series.toReversed().map(({ tone, of }) => svg('g', { class: tone },
    svg('path.area', { d: `${line(of)}V${height}H0z` }), svg('path.line', { d: line(of) }))),
  at >= 0 && svg('path.cursor', { d: `M${x(at)} 0V${height}` }));
  return card(title, h('div.chart',
    h('div.y', [4, 3, 2, 1, 0].map((i) => h('span', compact((top * i) / 4)))),
    plot,
    h('div.x', h('span', clock(samples[0].time)), at >= 0 && h('b', clock(picked)), h('span', clock(samples[last].time)))), legend);
}

export const charts = ({ samples }) => h('div.pair', { key: 'charts' },
  chart('Rates', samples, rate, [
    { name: 'In', tone: 'first', of: (sample) => sample.rates.enqueued },
    { name: 'Out', tone: 'second', of: (sample) => sample.rates.acknowledged },
    { name: 'Dead', tone: 'bad', of: (sample) => sample.rates.dead_lettered },
  ]),
  chart('Backlog', samples, count, [
    { name: 'Ready', tone: 'first', of: (sample) => sample.ready },
    { name: 'Pending', tone: 'warn', of: (sample) => sample.pending },
  ]));
