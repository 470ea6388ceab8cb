import { html } from 'hono/html';
import type { Pause } from '../../store/run-views.js';
import { type Content, next, paragraph, when } from './parts.js';

export function describePause({ fault, since }: Pause): Content {
  return [
    html`<p>Since ${when(since)}, for a fault that every run would hit:</p>`,
    paragraph(fault),
    next(
      'Correct that. Failures wait in the queue, and midwatch tries one every 10 minutes and when it restarts.',
    ),
  ];
}
