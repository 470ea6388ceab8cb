// A mistake in one commit, and then an intended edit close to it in the next. Reverting the file would lose that edit.
import { splice, type Splice } from '../../../agent-image/sql/tokens.js';
import { MUTATIONS } from '../edits/mutations.js';
import type { Code } from '../project.js';
import type { CommitFault } from './fault.js';

/** These change values, and seldom a column's name or type. */
const INTENDED = ['operator', 'constant', 'filter', 'aggregate', 'join-condition'];
const MAX_FAULTS = 100;

export function listUnderEdits(code: Code, faults: CommitFault[]): CommitFault[] {
  const edits = INTENDED.flatMap((kind) => MUTATIONS[kind]?.(code) ?? []);
  return faults.slice(0, MAX_FAULTS).flatMap((fault) => {
    const [[file, broken] = ['', '']] = Object.entries(fault.slip.files);
    const text = code.files.get(file) ?? '';
    const mistake = findSplice(text, broken);
    const [nearest] = edits
      .filter(({ description }) => description.startsWith(`${file}:`))
      .map((edit) => {
        const change = findSplice(text, edit.files[file] ?? text);
        return { edit, change, gap: Math.max(change.start - mistake.end, mistake.start - change.end) };
      })
      .filter(({ gap }) => gap > 1)
      .sort((a, b) => a.gap - b.gap);
    if (!nearest) return [];
    const description = `${fault.description}, and then on purpose ${nearest.edit.description.slice(file.length).replace(/^:(\d+)/, 'in line $1')}`;
    const intended = {
      alone: nearest.edit.files,
      withSlip: { [file]: splice(text, [mistake, nearest.change]) },
    };
    return { ...fault, description, intended };
  });
}

/** The one replacement that turns `before` into `after`. */
function findSplice(before: string, after: string): Splice {
  const shorter = Math.min(before.length, after.length);
  let [start, tail] = [0, 0];
  while (start < shorter && before[start] === after[start]) start++;
  while (start + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return { start, end: before.length - tail, text: after.slice(start, after.length - tail) };
}
