import { html } from 'hono/html';
import type { RunView } from '../../../store/run-views.js';
import { type Content, note, section } from '../parts.js';

const MAX_LINES = 3000;

export function diff({ run, related, diff: stored }: RunView): Content {
  if (run.state !== 'ended') return undefined;
  const { patch } = run.report;
  const lines = (patch ?? stored?.text)?.trimEnd().split('\n');
  if (!lines) return undefined;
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
    html`<pre class="diff">${lines.slice(0, MAX_LINES).map(renderLine)}</pre>`,
    note((lines.length > MAX_LINES || stored?.is_truncated) && 'This is only the start of the diff.'),
  );
}

function renderLine(line: string, index: number, lines: string[]): Content {
  if (/^(diff --git |index [0-9a-f]+\.\.)/.test(line) && !hasNoHunk(index, lines)) return undefined;
  // A removed SQL comment starts with "--- " too.
  if (line.startsWith('--- ') && lines[index + 1]?.startsWith('+++ ')) return undefined;
  if (line.startsWith('+++ ') && lines[index - 1]?.startsWith('--- ')) {
    const file = line === '+++ /dev/null' ? lines[index - 1] : line;
    return html`<b>${file?.replace(/^... ([ab]\/)?/, '')}</b>`;
  }
  if (line.startsWith('+')) return html`<ins>${line}</ins>`;
  if (line.startsWith('-')) return html`<del>${line}</del>`;
  return html`<span class="${line.startsWith('@@') && 'dim'}">${line}</span>`;
}

/** With no hunk after it, the `diff --git` line is all that names the file. */
function hasNoHunk(index: number, lines: string[]): boolean {
  return !lines.slice(index + 1, index + 4).some((line) => line.startsWith('--- '));
}
