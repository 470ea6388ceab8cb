import { html } from 'hono/html';
import { clip, count, number } from '../../../lib/util/text.js';
import type { WorkGroup, WorkList, WorkQuery } from '../../store/open-work.js';
import type { Pause } from '../../store/run-views.js';
import { latestFindings } from '../../store/run.js';
import { hashParts } from '../../store/tables.js';
import { span } from '../scorecard/tables.js';
import type { Page } from './layout.js';
import { type Content, formatQuery, list, mark, note, section, when, words } from './parts.js';
import { describePause } from './pause.js';
import { runHeading } from './runs-page.js';
import { describeOwner, findProblem, hasFailedSinceDecision } from './status.js';

const HEADINGS: Record<WorkGroup, string> = {
  worse: 'Worse after a merge',
  approvals: 'Waiting approvals',
  incidents: 'Open incidents',
  reviews: 'Pull requests to review',
  in_progress: 'Open, with nothing to do now',
};

interface HomeView {
  lists: WorkList[];
  pause?: Pause;
  now: number;
}

export async function homePage(base: string, { show, page }: WorkQuery, view: HomeView): Promise<Page> {
  const { pause, now } = view;
  const lists = view.lists.filter(({ total }) => show ?? total > 0);
  const due = lists.filter(({ group }) => group !== 'in_progress');
  const pageLink = (group: WorkGroup, to: number, text: string) =>
    html`<a href="${base}/${formatQuery({ show: group, page: to > 1 ? String(to) : undefined })}"
      >${text}</a
    >`;
  const sections = lists.map(({ group, total, more, shown }) =>
    section(
      group,
      `${HEADINGS[group]} (${number(total)})`,
      list(shown, (item) => workLine(base, item, now), 'rows') ?? note('There is nothing here.'),
      html`<p class="paging">
        ${show && page > 1 && pageLink(group, page - 1, 'Newer')}
        ${more > 0 && pageLink(group, show ? page + 1 : 1, `${number(more)} more`)}
      </p>`,
    ),
  );
  const contents = lists.map(
    ({ group, total }) => html`<a href="#${group}">${HEADINGS[group]} (${number(total)})</a>`,
  );
  const heading = show || pause || due.length > 0 ? 'Needs a person' : 'Nothing needs a person';
  const body = await html`<h1>${heading}</h1>
    ${[
      pause &&
        html`<section id="paused" class="verdict bad">
          <h2>${mark('bad', 'midwatch has paused its runs')}</h2>
          ${describePause(pause)}
        </section>`,
      lists.length > 1 &&
        html`<nav id="contents" class="contents" aria-label="On this page">${contents}</nav>`,
      sections,
      lists.length === 0 &&
        note(html`No incident is open, and nothing waits for review. <a href="${base}/runs">All runs</a>`),
    ]}`;
  const total = due.reduce((sum, { total }) => sum + total, 0);
  const title = show ? HEADINGS[show] : total > 0 ? `${heading} (${number(total)})` : heading;
  return { title, tab: '', body, version: hashParts(body.toString()) };
}

function workLine(base: string, item: WorkList['shown'][number], now: number): Content {
  const { run, status, pr, incident } = item;
  const since = (status === 'worse' && pr?.problem?.at) || (incident?.opened_at ?? run.created_at);
  // In whole minutes at first, so that the page does not change every second.
  const minutes = Math.floor((now - Date.parse(since)) / 60_000);
  const age = minutes < 2 ? 'Just now' : `${span(minutes * 60)} old`;
  const alerts = incident?.alerts ? count(incident.alerts, 'alert') : 'No alerts';
  const detail = describeDetail(base, item);
  return [
    runHeading(base, item),
    detail && html`<p>${detail}</p>`,
    note([html`<time datetime="${since}">${age}</time>`, ` · ${alerts} · ${clip(describeOwner(item), 100)}`]),
  ];
}

function describeDetail(base: string, item: WorkList['shown'][number]): Content {
  const { run, status, chain, incident, revert } = item;
  const found = latestFindings(run);
  switch (status) {
    case 'worse':
      return [
        words(clip(findProblem(item).text, 200)),
        revert &&
          html` <a href="${base}/runs/${revert.id}"
            >A revert is ${revert.status === 'pull_request' ? 'ready for review' : 'in progress'}.</a
          >`,
      ];
    case 'waiting':
      return chain?.expires_at && ['Expires at ', when(chain.expires_at), '.'];
    case 'pull_request':
      if (incident?.closed === 'success' && run.request.mode !== 'revert')
        return 'The pipeline has since passed without it.';
      return !found?.pull_request_url && (found?.branch ? 'A local branch.' : 'A diff, not published.');
    case 'retrying':
      return incident?.retry_at && ['At ', when(incident.retry_at), '.'];
    case 'queued':
      return run.waiting;
    case 'failed':
    case 'capped':
      return found?.stopped && words(clip(found.stopped.message, 200));
    default:
      return hasFailedSinceDecision(item) && 'The pipeline has failed again since.';
  }
}
