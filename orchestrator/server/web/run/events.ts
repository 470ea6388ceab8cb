import { html } from 'hono/html';
import type { RunEvent } from '../../../../lib/contracts/run-report.js';
import { clip, count } from '../../../../lib/util/text.js';
import type { Run } from '../../../store/run.js';
import type { StoredEvent } from '../../../store/run-store.js';
import { formatContent } from '../../transcript.js';
import { block, type Content, note, section, words } from '../parts.js';
import { STATUSES } from '../status.js';

export function timeline(run: Run, events: StoredEvent[]): Content {
  let turns = 0;
  function describeEvent(event: RunEvent): string | undefined {
    if (event.type === 'progress' || event.type === 'stopped') return event.message;
    if (event.type !== 'spend' || event.turns <= turns) return undefined;
    turns = event.turns;
    return `Turn ${turns} of at most ${run.request.max_turns}`;
  }
  const line = (at: string, text: string | undefined) =>
    text &&
    html`<li><time datetime="${at}">${at.slice(11, 19)}</time><span>${words(clip(text, 1000))}</span></li>`;
  return section(
    'timeline',
    'Timeline (UTC)',
    html`<ol class="timeline" role="log">
      ${[
        line(run.created_at, run.destination ? 'Queued' : 'Started manually'),
        events.map(({ at, event }) => line(at, describeEvent(event))),
        run.state === 'ended' &&
          line(run.ended_at, `Ended: ${STATUSES[run.report.outcome][1].toLowerCase()}`),
      ]}
    </ol>`,
  );
}

export function transcript(base: string, run: Run, events: StoredEvent[]): Content {
  const messages = events.flatMap(({ at, event }) =>
    event.type === 'transcript'
      ? [
          html`<h3>${event.role} <span class="dim">${at.slice(11, 19)}</span></h3>
            ${block(formatContent(event.content))}`,
        ]
      : [],
  );
  if (messages.length === 0) {
    const isPruned = run.state === 'ended' && run.spent.turns > 0;
    const why = isPruned ? 'It is no longer kept.' : 'This run has not asked the model anything.';
    return section('transcript', 'Transcript', note(why));
  }
  return html`<section id="transcript">
    <details>
      <summary>
        <h2>Transcript</h2>
        <span class="dim">${count(messages.length, 'message')}</span>
      </summary>
      ${note(html`Long messages are truncated. <a href="${base}/runs/${run.id}/transcript">The whole transcript</a>`)}${messages}
    </details>
  </section>`;
}

export function transcriptText(events: StoredEvent[]): string {
  return events
    .flatMap(({ at, event }) =>
      event.type === 'transcript' ? `── ${event.role} · ${at}\n${formatContent(event.content)}\n` : [],
    )
    .join('\n');
}
