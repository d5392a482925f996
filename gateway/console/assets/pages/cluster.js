import { call, get, session } from '../api.js';
import { ask, choice, field } from '../dialogs.js';
import { h } from '../dom.js';
import { capital, count } from '../format.js';
import { actionColumn, badge, button, card, heading, muted, notice, table, textColumn } from '../widgets.js';

const stateBadge = ({ online, ready, fault }) => (ready && badge('Ready', 'good')) || (fault && badge('Storage fault', 'bad'))
  || (online && badge('Not ready', 'warn')) || badge('Unreachable', 'bad');

const replicaBadge = ({ node, current, lag, condition }) => {
  const state = condition || (current ? '' : 'behind');
  return badge(`${node} · ${state && `${state}, `}lag ${count(lag)}`, (state === 'damaged' && 'bad') || (state ? 'warn' : 'good'));
};

const remove = ({ name }) => ask({
  title: `Remove node ${name}`,
  text: 'It leaves the cluster, and its replicas are built again on the other nodes. A node that will come back need not be removed.',
  verb: 'Remove the node',
  danger: true,
  async submit() {
    await call('DELETE', `/cluster/nodes/${encodeURIComponent(name)}`);
    return `Removed node ${name}.`;
  },
});

const followers = ({ leader, replicas }) => replicas.filter(({ node }) => node !== leader);
const successors = (vhost) => followers(vhost).filter(({ current }) => current).map(({ node }) => node);

const move = (vhost) => ask({
  title: `Move the virtual host ${vhost.name}`,
  text: 'Its clients have to connect again, and what they have not acknowledged is delivered again.',
  fields: [field('To node', choice('node', Object.fromEntries(successors(vhost).map((node) => [node, node]))))],
  verb: 'Move it',
  async submit({ node }) {
    await call('POST', '/cluster/move', { json: { vhost: vhost.name, node } });
    return `Node ${node} serves ${vhost.name}.`;
  },
});

const nodesCard = ({ node, nodes }) => card('Nodes', table([
  { title: 'Node', show: (n) => h('div.named', h('b', n.name), n.name === node && muted('this one')) },
  { title: 'State', show: stateBadge },
  textColumn('Storage faults', ({ faults }) => count(faults)),
  { title: 'Address', show: ({ address }) => h('code', address) },
  textColumn('Version', ({ version }) => version),
  { title: 'Configuration', show: ({ online, differs }) => (differs.length ? badge(`Differs in ${differs.join(', ')}`, 'warn') : online && muted('agrees')) },
  actionColumn((n) => session.me.admin && n.name !== node && button('Remove', () => remove(n), { 'aria-label': `Remove node ${n.name}` })),
], nodes, ({ name }) => name));

const vhostsCard = ({ vhosts }) => card('Virtual hosts', table([
  { title: 'Virtual host', show: ({ name }) => h('b', name) },
  { title: 'Leader', show: ({ leader }) => leader || badge('None', 'bad') },
  {
    title: 'Followers, and their lag in batches',
    show: (vhost) => h('div.named', followers(vhost).map(replicaBadge)),
  },
  actionColumn((vhost) => session.me.admin && successors(vhost).length > 0 && button('Move', () => move(vhost), { 'aria-label': `Move ${vhost.name}` })),
], vhosts, ({ name }) => name));

export const clusterPage = () => ({
  title: 'Cluster',
  load: () => get('/cluster'),
  view: (cluster) => [
    heading('Cluster', `As node ${cluster.node} sees it. Each virtual host is served by its leader, and clients may connect to any node.`),
    cluster.problems.map((problem) => h('div', { key: problem }, notice('warn', `${capital(problem)}.`))),
    nodesCard(cluster),
    vhostsCard(cluster),
  ],
});
