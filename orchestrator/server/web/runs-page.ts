import { html } from 'hono/html';
import { clip, count } from '../../../lib/util/text.js';
import { money } from '../scorecard/tables.js';
import type { Page } from './layout.js';
import { type Html, input, list, mark, note, queryOf, select, when, words } from './parts.js';
import { type Filter, PAGE_SIZE, type Standing } from '../../store/run-views.js';
import { kindOf, KINDS, STATUSES, statusOf, titleOf } from './status.js';

const STATUS_OPTIONS = Object.fromEntries(Object.entries(STATUSES).map(([name, [, text]]) => [name, text]));

export function runsPage(base: string, filter: Filter, found: Standing[]): Page {
  const shown = found.slice(0, PAGE_SIZE);
  const pageFrom = (before: string | undefined, text: string) =>
    html`<a href="${base}/runs${queryOf({ ...filter, before })}">${text}</a>`;
  const empty = Object.values(filter).some(Boolean)
    ? html`No run matches. <a href="${base}/runs">Show all runs</a>`
    : 'No runs yet. Each failure that midwatch hears of will be here.';
  const body = html`<h1>Runs</h1>
    <form class="fields" action="${base}/runs" role="search">
      ${input('Pipeline', 'pipeline', filter.pipeline)}
      ${select('Status', 'status', { '': 'Any', ...STATUS_OPTIONS }, filter.status)}
      ${select('Kind', 'kind', { '': 'Any', ...KINDS }, filter.kind)}
      <button>Filter</button>
    </form>
    ${list(shown, (standing) => runLine(base, standing), 'rows') ?? note(empty)}
    <nav class="paging" aria-label="More runs">
      ${filter.before && pageFrom(undefined, 'Newest runs')}
      ${found.length > PAGE_SIZE && pageFrom(shown.at(-1)?.run.id, 'Older runs')}
    </nav>`;
  return { title: 'Runs', tab: 'runs', body };
}

export function runLine(base: string, standing: Standing): Html {
  const { run } = standing;
  const { turns, cost_usd } = run.spent;
  return html`<p>${mark(...statusOf(standing))} · ${clip(run.request.pipeline.id, 100)}</p>
    <p><a href="${base}/runs/${run.id}">${words(clip(titleOf(run), 200))}</a></p>
    ${note([kindOf(run), ' · ', when(run.created_at), turns > 0 && ` · ${count(turns, 'turn')} · ${money(cost_usd)}`])}`;
}
