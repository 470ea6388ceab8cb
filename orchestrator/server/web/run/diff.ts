import { html } from 'hono/html';
import type { Diff } from '../../../../lib/contracts/run-report.js';
import type { RunView } from '../../../store/run-views.js';
import { type Content, note, section } from '../parts.js';

const MAX_LINES = 3000;

export function findDiff({ run, diff: stored }: RunView): Diff | undefined {
  const patch = run.state === 'ended' && run.report.patch;
  return patch ? { text: patch, is_truncated: false } : stored;
}

export function diff(base: string, view: RunView): Content {
  const { run, related } = view;
  const found = findDiff(view);
  if (run.state !== 'ended' || !found) return undefined;
  const { patch, branch } = run.report;
  const lines = found.text.trimEnd().split('\n');
  const files = lines
    .slice(0, MAX_LINES)
    .join('\n')
    .split(/^(?=diff --git )/m);
  const isUpdated = related.some(
    ({ run: other }) =>
      other.id > run.id &&
      other.request.mode === 'follow_up' &&
      other.state === 'ended' &&
      other.report.outcome === 'pull_request',
  );
  return section(
    'diff',
    patch ? 'Diff, not proposed' : 'Diff',
    isUpdated &&
      note(
        html`<a href="#related">A later run</a> has updated the pull request. The diff and the proof here are
          from before that.`,
      ),
    html`<pre class="diff">${files.map(renderFile)}</pre>`,
    note((lines.length > MAX_LINES || found.is_truncated) && 'This is only the start of the diff.'),
    note(!branch && !found.is_truncated && html`<a href="${base}/runs/${run.id}/diff">As a patch file</a>`),
  );
}

/** Its name comes first, then what the header says of it, such as a new mode, then its hunks. */
function renderFile(text: string): Content {
  const lines = text.replace(/\n$/, '').split('\n');
  const firstHunk = lines.findIndex((line) => line.startsWith('@@'));
  const header =
    firstHunk < 0 && !text.startsWith('diff --git ')
      ? []
      : lines.slice(0, firstHunk < 0 ? undefined : firstHunk);
  const names = header.flatMap(
    (line) => /^(?:---|\+\+\+) (?!\/dev\/null)(?:[ab]\/)?(.+)/.exec(line)?.[1] ?? [],
  );
  // With no hunk, the `diff --git` line is all that names the file.
  const name = names.at(-1) ?? header[0]?.replace(/^diff --git a\/.* b\//, '');
  const notes = header.filter((line) => !/^(diff --git|index|---|\+\+\+) /.test(line));
  return [
    name && html`<b>${name}</b>`,
    notes.map((line) => html`<span class="dim">${line}</span>`),
    lines.slice(header.length).map(renderLine),
  ];
}

function renderLine(line: string): Content {
  if (line.startsWith('+')) return html`<ins>${line}</ins>`;
  if (line.startsWith('-')) return html`<del>${line}</del>`;
  return html`<span class="${line.startsWith('@@') && 'dim'}">${line}</span>`;
}
