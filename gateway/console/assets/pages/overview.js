import { get, here, session } from '../api.js';
import { charts } from '../chart.js';
import { h } from '../dom.js';
import { bytes, capital, count, duration, plural, rate, secondsSince } from '../format.js';
import { href } from '../route.js';
import { badge, card, empty, flowBadge, heading, notice, numberColumn, place, rateColumn, table, textColumn, tile } from '../widgets.js';
import { firstSteps } from './destinations.js';
import { pauseButton } from './pause.js';

const maxListed = 6;

function usage(label, used, limit) {
  const bar = limit > 0 && h('progress', { class: used > 0.9 * limit ? 'bad' : 'first', value: used, max: limit, 'aria-label': `${label} used` });
  return tile(label, bytes(used), limit > 0 ? [bar, `of ${bytes(limit)}`] : 'no limit');
}

function busiest(destinations) {
  const top = destinations.filter(({ kind }) => kind !== 'topic')
    .toSorted((a, b) => b.messages - a.messages || b.totals.enqueued - a.totals.enqueued).slice(0, maxListed);
  return card('Largest queues', top.length ? table([
    { title: 'Name', show: ({ name }) => place(name) },
    numberColumn('Messages', (d) => d.messages),
    numberColumn('Consumers', (d) => d.consumers),
    rateColumn('In', 'enqueued'),
    rateColumn('Out', 'acknowledged'),
  ], top, ({ name }) => name) : firstSteps(), h('a', { href: href('destinations') }, 'All destinations'));
}

function flowsCard(flows) {
  const top = flows.toSorted((a, b) => a.healthy - b.healthy).slice(0, maxListed);
  return card('Flows', top.length ? table([
    { title: 'Name', show: ({ name }) => h('a.place', { href: href('flows') }, name) },
    { title: 'State', show: flowBadge },
    numberColumn('Messages', (flow) => flow.messages),
    numberColumn('Failures', (flow) => flow.failures),
  ], top, ({ name }) => name) : empty('flow', 'No flows', 'A flow brings mail, files or another broker’s messages in, or sends messages out.'),
  h('a', { href: href('flows') }, 'All flows'));
}

function view([hub, history, destinations, flows], vhost) {
  const host = hub.vhosts.find(({ name }) => name === vhost);
  if (!host) return empty('alert', 'No such virtual host', 'Choose another in the side bar.');
  const more = hub.problems.length - maxListed;
  return [
    heading(
      ['Overview', hub.healthy ? badge('Healthy', 'good') : badge(plural(hub.problems.length, 'problem'), 'bad'),
        host.paused.map((what) => badge(`${capital(what)} paused`, 'warn'))],
      `Sluice ${hub.version}, up for ${duration(Math.max(0, secondsSince(hub.started)))}`,
      session.me.admin && pauseButton(`the virtual host ${vhost}`, host.paused, { vhost })),
    hub.problems.length > 0 && h('div', { key: 'problems' },
      notice('bad', hub.problems.slice(0, maxListed).map((problem) => h('p', problem)), more > 0 && `And ${count(more)} more.`)),
    h('div.tiles', { key: 'tiles' },
      tile('Ready', count(host.ready), `in ${plural(host.queues, 'queue')}`),
      tile('Pending', count(host.pending), `${count(host.delayed)} delayed`),
      tile('Coming in', rate(host.rates.enqueued), `${rate(host.rates.acknowledged)} going out`),
      tile('Connections', count(host.connections), plural(host.consumers, 'consumer')),
      usage('Memory', hub.memory_bytes, hub.memory_limit),
      usage('Journal', hub.journal_bytes, hub.journal_limit)),
    charts(history),
    h('div.pair', { key: 'lists' }, busiest(destinations), flowsCard(flows)),
    card('Listeners', table([
      textColumn('Protocol', ({ protocol }) => protocol),
      { title: 'Address', show: ({ address }) => h('code', address) },
      numberColumn('Connections', ({ connections }) => connections),
    ], hub.listeners)),
  ];
}

export const overviewPage = ({ vhost }) => ({
  title: 'Overview',
  load: () => Promise.all([get('/overview'), get('/samples', here()), get('/destinations', here()), get('/flows', here())]),
  view: (data) => view(data, vhost),
});
