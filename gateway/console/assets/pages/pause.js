import { call } from '../api.js';
import { ask, tick } from '../dialogs.js';
import { capital } from '../format.js';
import { button } from '../widgets.js';

const meanings = {
  production: 'Senders are refused.',
  insertion: 'Senders are refused, and messages in flight, such as delayed ones, do not appear.',
  consumption: 'Consumers are given nothing.',
};

// The query names a destination or a virtual host.
export function pauseButton(name, paused, query) {
  const open = () => ask({
    title: `Pause or resume ${name}`,
    text: 'What is ticked is paused, even across a restart.',
    verb: 'Apply',
    fields: Object.entries(meanings).map(([what, meaning]) => tick(what, capital(what), meaning, paused.includes(what))),
    async submit(ticked) {
      const kinds = Object.keys(meanings);
      const steps = {
        pause: kinds.filter((what) => ticked[what] && !paused.includes(what)),
        resume: kinds.filter((what) => !ticked[what] && paused.includes(what)),
      };
      const needed = Object.entries(steps).filter(([, what]) => what.length);
      for (const [step, what] of needed) await call('POST', `/${step}`, { query: { ...query, what: what.join(',') } });
      return needed.map(([step, what]) => `${capital(step)}d ${what.join(' and ')}.`).join(' ') || 'Nothing was changed.';
    },
  });
  return paused.length ? button('Resume', open, { symbol: 'play' }) : button('Pause', open, { symbol: 'pause' });
}
