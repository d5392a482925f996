import { call, download, session } from '../api.js';
import { act } from '../dialogs.js';
import { h } from '../dom.js';
import { href } from '../route.js';
import { actionColumn, button, empty, filterBox, heading, matches, table, tabs } from '../widgets.js';
import { definitionButtons, kinds, loadDefinitions, newButton, ownerBadge } from './editor.js';

const inBrief = (settings) => Object.entries(settings ?? {}).map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(', ');

const columns = [
  { title: 'Name', by: ({ name }) => name, show: ({ name }) => h('b', name) },
  { title: 'Settings', class: 'fill', show: ({ settings }) => h('code.muted', inBrief(settings)) },
  { title: 'Defined by', by: ({ owner }) => owner, show: ownerBadge },
  actionColumn(definitionButtons),
];

export function definitionsPage(route) {
  const kind = Object.hasOwn(kinds, route.kind) ? route.kind : 'queues';
  const state = { sort: 'Name' };
  function view(definitions) {
    const of = (wanted) => definitions.filter((each) => each.kind === wanted);
    return [
      heading('Definitions', 'What the configuration file and the API have set up. The file’s own are read-only here.',
        session.me.admin && button('Reload the file', () => act(() => call('POST', '/reload'), 'The configuration was reloaded.'), { symbol: 'refresh' }),
        button('Export', () => act(() => download('sluice.yaml', '/configuration')), { symbol: 'download' }),
        newButton(kind)),
      tabs('Kinds of definition', Object.entries(kinds).map(([each, { title }]) =>
        ({ title, address: href('definitions', { kind: each }), current: each === kind, total: of(each).length }))),
      h('section.card', of(kind).length ? [
        h('div.toolbar', filterBox(state, 'Filter by name')),
        table(columns, of(kind).filter(({ name }) => matches(state, name)), ({ name }) => name, state),
      ] : empty('settings', `No ${kinds[kind].noun} is defined`, 'One made here lasts across restarts, and needs no change to the file.')),
    ];
  }
  return { title: 'Definitions', load: loadDefinitions, view };
}
