// The frame around the pages: login, navigation and the refresh.
//
// A page is a function of the route that returns { title, load(), view(data) }.
// load runs every few seconds, and view whenever something may have changed.

import { get, hasToken, logOut, session } from './api.js';
import { channelPage } from './community/channel.js';
import { channelsPage } from './community/overview.js';
import { closeDialogs } from './dialogs.js';
import { h, patch } from './dom.js';
import { icon } from './icons.js';
import { loginForm } from './login.js';
import { changesPage } from './pages/changes.js';
import { clusterPage } from './pages/cluster.js';
import { connectionsPage } from './pages/connections.js';
import { definitionsPage } from './pages/definitions.js';
import { destinationPage, searchPage } from './pages/destination.js';
import { destinationsPage } from './pages/destinations.js';
import { encryptionPage } from './pages/encryption.js';
import { exchangesPage } from './pages/exchanges.js';
import { flowsPage } from './pages/flows.js';
import { historyPage, journeysPage, recordPage } from './pages/history.js';
import { mapPage } from './pages/map.js';
import { overviewPage } from './pages/overview.js';
import { transactionsPage } from './pages/transactions.js';
import { usersPage } from './pages/users.js';
import { go, href, route, screen } from './route.js';
import { empty, iconButton, notice } from './widgets.js';

const refreshEvery = 2000;

// `anyone` marks the pages of a user who is neither administrator nor monitor, and `clustered` those that a single node lacks.
const sections = [
  { path: 'overview', title: 'Overview', symbol: 'overview', open: overviewPage },
  { path: 'cluster', title: 'Cluster', symbol: 'cluster', open: clusterPage, clustered: true },
  { path: 'map', title: 'Map', symbol: 'map', open: mapPage },
  { path: 'destinations', title: 'Destinations', symbol: 'queue', open: destinationsPage, anyone: true, group: 'Messages' },
  { path: 'destination', under: 'destinations', open: destinationPage, anyone: true },
  { path: 'search', title: 'Search', symbol: 'search', open: searchPage, anyone: true },
  { path: 'history', title: 'History', symbol: 'replay', open: historyPage, anyone: true },
  { path: 'record', under: 'history', open: recordPage, anyone: true },
  { path: 'journeys', title: 'Journeys', symbol: 'move', open: journeysPage, anyone: true },
  { path: 'channels', title: 'Channels', symbol: 'topic', open: channelsPage, anyone: true },
  { path: 'channel', under: 'channels', open: channelPage, anyone: true },
  { path: 'exchanges', title: 'Exchanges', symbol: 'exchange', open: exchangesPage },
  { path: 'flows', title: 'Flows', symbol: 'flow', open: flowsPage },
  { path: 'connections', title: 'Connections', symbol: 'connection', open: connectionsPage, group: 'Clients' },
  { path: 'transactions', title: 'Transactions', symbol: 'transaction', open: transactionsPage },
  { path: 'users', title: 'Users', symbol: 'user', open: usersPage, group: 'Administration' },
  { path: 'definitions', title: 'Definitions', symbol: 'settings', open: definitionsPage },
  { path: 'encryption', title: 'Encryption', symbol: 'lock', open: encryptionPage },
  { path: 'changes', title: 'Changes', symbol: 'clock', open: changesPage },
];

const root = document.getElementById('app');
const allowed = () => sections.filter((section) => (section.anyone || session.me.monitor) && (!section.clustered || session.me.node));

// The page on show, with what it last loaded.
let current = null;
let timer;

function toggleTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const theme = (localStorage.getItem('sluice.theme') ?? system) === 'dark' ? 'light' : 'dark';
  if (theme === system) localStorage.removeItem('sluice.theme');
  else localStorage.setItem('sluice.theme', theme);
  applyTheme();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem('sluice.theme') ?? 'system';
}

function sidebar() {
  const { me } = session;
  const { vhost } = route();
  const active = current.section.under ?? current.section.path;
  const leave = () => logOut().then(() => showLogin());
  return h('aside',
    h('a.brand', { href: href('') }, h('img', { src: 'console/logo.svg', alt: '', width: 28, height: 28 }), 'Sluice'),
    h('label.vhost', h('span', 'Virtual host'),
      h('select', { key: vhost, name: 'vhost', onchange: (event) => go(href(active, { vhost: event.target.value })) },
        [...new Set([...me.vhosts, vhost])].map((name) => h('option', { key: name, value: name, selected: name === vhost }, name)))),
    h('nav', { 'aria-label': 'Pages' }, allowed().filter((section) => section.title).map((section) => [
      section.group && h('span.group', section.group),
      h('a', { href: href(section.path), 'aria-current': section.path === active && 'page' }, icon(section.symbol), section.title),
    ])),
    h('div.account',
      h('div', h('b', me.user), h('small', (me.admin && 'Administrator') || (me.monitor && 'Monitor') || 'User')),
      iconButton('Light or dark', 'theme', toggleTheme),
      iconButton('Log out', 'leave', leave)));
}

function content() {
  const { page, data, error } = current;
  if (data === undefined) {
    return error ? h('section.card', empty('alert', 'This page cannot be shown', error.message)) : h('p.loading', 'Loading…');
  }
  return [error && h('div', { key: 'stale' }, notice('bad', error.message, ' What you see may be out of date.')), page.view(data)];
}

function redraw() {
  if (!current) return;
  document.title = `${current.page.title} · Sluice`;
  patch(root, h('div.frame',
    h('button.skip', { type: 'button', onclick: () => root.querySelector('main').focus() }, 'Skip to the page'),
    sidebar(),
    h('main', { key: current.key, tabindex: -1 }, content())));
}

async function refresh() {
  const shown = current;
  if (!shown) return;
  clearTimeout(timer);
  const turn = ++shown.turn;
  const result = await Promise.all([shown.page.load(), get('/whoami')])
    .then(([data, me]) => ({ data, me, error: null }), (error) => ({ error }));
  if (shown !== current || turn !== shown.turn) return;
  Object.assign(shown, result);
  session.me = result.me ?? session.me;
  timer = setTimeout(() => document.hidden || refresh(), refreshEvery);
  redraw();
}

async function navigate() {
  if (!session.me) return;
  const now = route();
  const section = allowed().find((each) => each.path === now.page) ?? allowed()[0];
  const key = JSON.stringify([section.path, now.vhost, now.name]);
  closeDialogs();
  // Within one page, the old view stays until the new one has loaded.
  const moved = key !== current?.key;
  current = { section, key, page: section.open(now), turn: 0, data: moved ? undefined : current.data };
  if (moved) {
    redraw();
    root.querySelector('main').focus();
    scrollTo(0, 0);
  }
  await refresh();
}

function showLogin(reason) {
  current = session.me = null;
  closeDialogs();
  document.title = 'Log in · Sluice';
  root.replaceChildren(loginForm(reason, enter));
  root.querySelector('input').focus();
}

async function enter() {
  session.me = await get('/whoami');
  const { vhosts } = session.me;
  if (vhosts.length && !vhosts.includes(route().vhost)) history.replaceState(null, '', href('', { vhost: vhosts[0] }));
  root.replaceChildren();
  await navigate();
}

function onShortcut(event) {
  if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target.closest('input, textarea, select, dialog')) return;
  event.preventDefault();
  root.querySelector('.search input')?.focus();
}

const expired = 'Your login has ended: it expired, the user was changed, or the hub was restarted.';

Object.assign(screen, { redraw, refresh });
session.onExpiry = () => showLogin(expired);
addEventListener('hashchange', navigate);
addEventListener('keydown', onShortcut);
document.addEventListener('visibilitychange', () => document.hidden || refresh());
applyTheme();
if (hasToken()) enter().catch((error) => showLogin(error.status === 401 ? expired : error.message));
else showLogin();
