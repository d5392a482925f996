import { logIn } from './api.js';
import { field, input } from './dialogs.js';
import { h, patch } from './dom.js';
import { button, notice } from './widgets.js';

export function loginForm(reason, onLogin) {
  const outcome = h('div.outcome', reason && notice('warn', reason));
  async function attempt(user, password) {
    try {
      await logIn(user, password);
      await onLogin();
    } catch (error) {
      patch(outcome, notice('bad', error.message));
      form.elements.password.select();
    }
  }
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(form.elements.user.value.trim(), form.elements.password.value);
  };
  const form = h('form.card', { onsubmit },
    h('img', { src: 'console/logo.svg', alt: '', width: 44, height: 44 }),
    h('h1', 'Log in to Sluice'),
    field('User', input('user', { required: true, autocomplete: 'username', autocapitalize: 'none' })),
    field('Password', input('password', { type: 'password', autocomplete: 'current-password' })),
    outcome,
    h('button.primary', { type: 'submit' }, 'Log in'),
    location.protocol === 'https:' && button('Use a client certificate', () => attempt()));
  return h('main.login', form,
    h('p.muted', 'A new hub takes ', h('code', 'guest'), ' / ', h('code', 'guest'), ' from its own machine.'));
}
