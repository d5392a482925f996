import { get, here } from '../api.js';
import { area, ask, choice, field, input, lines, row } from '../dialogs.js';
import { h } from '../dom.js';
import { capital } from '../format.js';
import { actionColumn, badge, filterBox, heading, matches, muted, notice, numberColumn, table, textColumn } from '../widgets.js';
import { callDefinition, definitionButtons, loadDefinitions, newButton, onlyNew, ownerBadge } from './editor.js';

const rights = ['read', 'write', 'create'];
const permissionOf = { read: 'read', write: 'write', create: 'configure' };
const roleOf = (user) => (user.admin && 'admin') || (user.monitor && 'monitor') || 'client';

// The form covers the common keys, and keeps the others as they are.
function editUser({ name, settings = {} }) {
  const { vhost } = here();
  const held = (vhost === '/' ? settings : settings.vhosts?.[vhost]) ?? {};
  const listed = (value) => [value ?? []].flat();
  const permissions = 'permissions' in settings ? settings.permissions ?? {} : undefined;
  const byPatterns = [
    row(rights.map((right) => field(capital(right), area(right, listed(held[right]).join('\n'), { rows: 3, placeholder: '/queue/orders*' })))),
    h('small', `Rights in the virtual host ${vhost}: one pattern a line, in which * is any text.`),
  ];
  const byPermissions = [
    row(Object.values(permissionOf).map((key) => field(capital(key), input(key, { value: permissions?.[vhost]?.[key] ?? '', placeholder: 'Nothing' })))),
    h('small', `Permissions in the virtual host ${vhost}: regular expressions, as in RabbitMQ.`),
  ];
  const orNothing = (list) => (list.length ? list : undefined);
  const patternsIn = (values) => {
    const granted = Object.fromEntries(rights.map((right) => [right, orNothing(lines(values[right]))]));
    return {
      groups: orNothing(lines(values.groups.replaceAll(',', '\n'))),
      ...(vhost === '/' ? granted : { vhosts: { ...settings.vhosts, [vhost]: granted } }),
    };
  };
  // An entry lets the user connect, so three empty fields make none.
  const permissionsIn = ({ configure, write, read }) => (vhost in permissions || configure || write || read
    ? { permissions: { ...permissions, [vhost]: { configure, write, read } } } : {});
  return ask({
    title: name ? `Edit the user ${name}` : 'New user',
    verb: name ? 'Save' : 'Create',
    wide: true,
    fields: [
      row(
        !name && field('Name', input('name', { required: true })),
        field('Password', input('password', { type: 'password', autocomplete: 'new-password', placeholder: name && 'Unchanged' }))),
      row(
        field('Role', choice('role', { client: 'Client: only the rights below', monitor: 'Monitor: sees the hub’s state', admin: 'Administrator' }, roleOf(settings))),
        !permissions && field('Groups', input('groups', { value: listed(settings.groups).join(', ') }), 'Separated by commas.')),
      ...(permissions ? byPermissions : byPatterns),
    ],
    async submit(values) {
      const target = { kind: 'users', name: name ?? values.name.trim() };
      await callDefinition('PUT', target, {
        headers: name ? {} : onlyNew,
        json: {
          ...settings,
          ...(values.password && { password: values.password, password_hash: undefined }),
          admin: values.role === 'admin' || undefined,
          monitor: values.role === 'monitor' || undefined,
          // These two tags would give their roles whatever was chosen.
          tags: settings.tags && [settings.tags].flat().filter((tag) => tag !== 'administrator' && tag !== 'monitoring'),
          ...(permissions ? permissionsIn(values) : patternsIn(values)),
        },
      });
      return `Saved the user ${target.name}.`;
    },
  });
}

export function usersPage({ vhost }) {
  const state = { sort: 'Name' };
  const patterns = (user, right) => {
    if (user.permissions) {
      const expression = user.permissions[vhost]?.[permissionOf[right]];
      return expression ? [h('div.mono', expression), muted('Regular expression')] : muted('Nothing');
    }
    return user.admin && !user.manage_only ? muted('Everything') : user.rights?.[vhost]?.[right]?.map((pattern) => h('div.mono', pattern));
  };
  const view = ([users, definitions]) => [
    heading('Users', `Who may log in, and their own rights in the virtual host ${vhost}.`, newButton('users', editUser)),
    users.some(({ name, owner }) => name === 'guest' && owner === 'hub')
      && notice('warn', 'guest works only until there is an administrator who can log in. Make one with a password, and then log in with it.'),
    h('section.card', { key: 'users' }, h('div.toolbar', filterBox(state, 'Filter by name or group')), table([
      { title: 'Name', by: ({ name }) => name, show: ({ name }) => h('b', name) },
      { title: 'Role', by: roleOf, show: (user) => ({ admin: badge('Administrator', 'second'), monitor: badge('Monitor', 'info'), client: badge('Client') }[roleOf(user)]) },
      textColumn('Groups', ({ groups }) => groups.join(', ')),
      ...rights.map((right) => ({ title: capital(right), show: (user) => patterns(user, right) })),
      numberColumn('Connections', ({ connections }) => connections),
      { title: 'Defined by', by: ({ owner }) => owner, show: ownerBadge },
      actionColumn((user) => definitionButtons(definitions.find(({ name }) => name === user.name), editUser)),
    ], users.filter(({ name, groups }) => matches(state, name, ...groups)), ({ name }) => name, state)),
  ];
  return { title: 'Users', load: () => Promise.all([get('/users'), loadDefinitions('users')]), view };
}
