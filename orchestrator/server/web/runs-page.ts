import { html } from 'hono/html';
import { clip, count } from '../../../lib/util/text.js';
import { PAGE_SIZE, type RunFilter, type RunStatus } from '../../store/run-views.js';
import { money } from '../scorecard/tables.js';
import type { Page } from './layout.js';
import { type Html, input, list, mark, note, formatQuery, select, when, words } from './parts.js';
import { describeKind, KINDS, STATUSES, describeStatus, describeRun } from './status.js';

const STATUS_OPTIONS = Object.fromEntries(Object.entries(STATUSES).map(([name, [, text]]) => [name, text]));

export function runsPage(base: string, filter: RunFilter, found: RunStatus[]): Page {
  const shown = found.slice(0, PAGE_SIZE);
  const pageFrom = (before: string | undefined, text: string) =>
    html`<a href="${base}/runs${formatQuery({ ...filter, before })}">${text}</a>`;
  const empty = Object.values(filter).some(Boolean)
    ? html`No run matches. <a href="${base}/runs">Show all runs</a>`
    : 'No runs yet. Each failure that midwatch receives will be here.';
  const body = html`<h1>Runs</h1>
    <form class="fields" action="${base}/runs" role="search">
      ${input('Pipeline', 'pipeline', filter.pipeline)}
      ${select('Status', 'status', { '': 'Any', ...STATUS_OPTIONS }, filter.status)}
      ${select('Kind', 'kind', { '': 'Any', ...KINDS }, filter.kind)}
      <button>Filter</button>
    </form>
    ${list(shown, (status) => runLine(base, status), 'rows') ?? note(empty)}
    <nav class="paging" aria-label="More runs">
      ${filter.before && pageFrom(undefined, 'Newest runs')}
      ${found.length > PAGE_SIZE && pageFrom(shown.at(-1)?.run.id, 'Older runs')}
    </nav>`;
  return { title: 'Runs', tab: 'runs', body };
}

export function runHeading(base: string, status: RunStatus): Html {
  const { run } = status;
  return html`<p>${mark(...describeStatus(status))} · ${clip(run.request.pipeline.id, 100)}</p>
    <p><a href="${base}/runs/${run.id}">${words(clip(describeRun(run), 200))}</a></p>`;
}

export function runLine(base: string, status: RunStatus): Html {
  const { run } = status;
  const { turns, cost_usd } = run.spent;
  return html`${runHeading(base, status)}
  ${note([describeKind(run), ' · ', when(run.created_at), turns > 0 && ` · ${count(turns, 'turn')} · ${money(cost_usd)}`])}`;
}
