import { svg } from './dom.js';

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

// Strokes on a grid of 20 by 20.
export const strokes = {
  overview: 'M2 11h3.5l2.5-7 4 12 2.5-5H18',
  map: `${ring(4, 10, 2)}${ring(16, 4.5, 2)}${ring(16, 15.5, 2)}M6 10c5 0 3-5.5 8-5.5M6 10c5 0 3 5.5 8 5.5`,
  cluster: `${ring(10, 4.5, 2.2)}${ring(4, 15, 2.2)}${ring(16, 15, 2.2)}M8.9 6.4 5.1 13.1M11.1 6.4l3.8 6.7M6.2 15h7.6`,
  queue: 'M3 4h14v4.5H3zM3 11.5h14V16H3z',
  topic: `${ring(10, 10, 1.5)}M6.5 6.5a5 5 0 0 0 0 7M13.5 6.5a5 5 0 0 1 0 7M4 4a8.5 8.5 0 0 0 0 12M16 4a8.5 8.5 0 0 1 0 12`,
  subscription: 'M5 3h10v14l-5-3.5L5 17z',
  exchange: 'M2 10h5l5-5h5M7 10l5 5h5M15 2.5 17.5 5 15 7.5M15 12.5l2.5 2.5-2.5 2.5',
  search: `${ring(9, 9, 5.5)}M13 13l4.5 4.5`,
  flow: 'M3 6.5h13M13 3l3.5 3.5L13 10M17 13.5H4M7 10l-3.5 3.5L7 17',
  connection: 'M7 2.5V6M13 2.5V6M4.5 6h11v3a5.5 5.5 0 0 1-11 0zM10 14.5V18',
  transaction: 'M10 2.5 16.5 5v5c0 4-3 6.5-6.5 7.5C6.5 16.5 3.5 14 3.5 10V5zM7.3 10l2 2 3.5-4',
  user: `${ring(10, 6.5, 3.2)}M3.5 17.5c.5-6.5 12.5-6.5 13 0`,
  settings: `M3 6h7M14 6h3M3 14h3M10 14h7${ring(12, 6, 2)}${ring(8, 14, 2)}`,
  clock: `${ring(10, 10, 7.5)}M10 5.5V10l3 2`,
  theme: 'M17 11.5A7.2 7.2 0 1 1 8.5 3a6 6 0 0 0 8.5 8.5z',
  leave: 'M8 3H4v14h4M8.5 10H17M13.5 6.5 17 10l-3.5 3.5',
  alert: 'M10 3 18 16.5H2zM10 8.5v3.5M10 14.2v.1',
  check: 'M4 10.5l4 4 8-9',
  close: 'M5 5l10 10M15 5 5 15',
  plus: 'M10 4v12M4 10h12',
  send: 'M17.5 2.5 12 17.5l-3.2-6.3L2.5 8zM8.8 11.2l8.7-8.7',
  pause: 'M7 4.5v11M13 4.5v11',
  play: 'M6 4l10 6-10 6z',
  replay: 'M3.5 4v4.5H8M3.8 8.5A6.5 6.5 0 1 1 4.5 13.5',
  refresh: 'M16.5 4v4.5H12M16.2 8.5a6.5 6.5 0 1 0-.7 5',
  move: 'M3 10h13M11.5 5.5 16 10l-4.5 4.5',
  copy: 'M7 7h10v10H7zM13 4V3H3v10h1',
  trash: 'M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5 6 17h8l1-11.5',
  download: 'M10 3v10M6 9l4 4 4-4M3.5 17h13',
  upload: 'M10 13V3M6 7l4-4 4 4M3.5 17h13',
  lock: 'M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3',
  mail: 'M2.5 4.5h15v11h-15zM3 5l7 6 7-6',
  folder: 'M2.5 4.5H8l2 2h7.5V16h-15z',
  globe: `${ring(10, 10, 7.5)}M2.5 10h15M10 2.5c-4.5 4-4.5 11 0 15 4.5-4 4.5-11 0-15`,
  left: 'M12 5l-5 5 5 5',
  right: 'M8 5l5 5-5 5',
};

export const icon = (name) => svg('svg.icon', { viewBox: '0 0 20 20', 'aria-hidden': 'true' }, svg('path', { d: strokes[name] }));
