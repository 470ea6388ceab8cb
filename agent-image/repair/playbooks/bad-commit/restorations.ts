// Candidates that put back one small piece of what a commit changed.
import { splice } from '../../../sql/tokens.js';
import type { Candidate } from './candidate.js';
import { type Change, type EditedFile, isYaml } from './edited-files.js';
import { countTypos, splitWords } from './words.js';

const MAX_TOKENS = 12;
/** Text that holds a query together. Unlike an operator, a name or a value, it is not what a commit is about. */
const STRUCTURE = /^(\s+|[,()[\]{}%'":;]|\{%.*|as|by|end|then|on|from|select)$/i;
const LOOP_GUARD = /^(if|not|loop|\.|last|first|-)$/;
const NAMES: [RegExp, string][] = [
  [/^,$/, 'comma'],
  [/^[()[\]]$/, 'bracket'],
  [/^[{}%]$/, 'brace'],
  [/^['"]$/, 'quote'],
  [/^:$/, 'colon'],
  [/^\{%/, 'Jinja tag'],
];

function describeStructure({ removed, added }: Change): string {
  const [token = ''] = removed.length > 0 ? removed : added;
  if (token.trim() === '') return 'wrong indentation';
  const name = NAMES.find(([pattern]) => pattern.test(token))?.[1] ?? `\`${token}\``;
  return `a ${removed.length === 0 ? 'stray' : added.length === 0 ? 'missing' : 'wrong'} ${name}`;
}

/** A column that is `missing` may have replaced a word that is nothing like it. */
function classify(
  file: string,
  change: Change,
  missing?: string,
): Omit<Candidate, 'edits' | 'commit' | 'file'> | undefined {
  const { removed, added } = change;
  const tokens = [...removed, ...added];
  if (tokens.length > MAX_TOKENS) return undefined;
  const isStructure = (token: string) => STRUCTURE.test(token) || (isYaml(file) && token === '-');
  if (tokens.every(isStructure)) return { what: describeStructure(change) };
  if (tokens.includes('loop') && tokens.every((token) => isStructure(token) || LOOP_GUARD.test(token)))
    return { what: 'a wrong separator in a Jinja loop' };
  const [meant = '', typed = ''] = tokens;
  if (removed.length !== 1 || added.length !== 1 || splitWords(`${meant} ${typed}`).length !== 2)
    return undefined;
  const typos = countTypos(typed, meant);
  if (typos === undefined && typed.toLowerCase() !== missing?.toLowerCase()) return undefined;
  return {
    what:
      typos === undefined
        ? `a wrong name (\`${typed}\` for \`${meant}\`)`
        : `a typo (\`${typed}\` for \`${meant}\`)`,
    did: `changed \`${meant}\` to \`${typed}\``,
    name: { typed, meant, typos: typos ?? Infinity },
    isGuess: typos === undefined,
  };
}

export function findRestorations({ file, text, versions }: EditedFile, missing?: string): Candidate[] {
  return versions.flatMap(({ commit, changes }) =>
    changes.flatMap((change) => {
      const kind = classify(file, change, missing);
      if (!kind) return [];
      // Search and replace makes the same mistake in several places.
      const isSame = ({ added, removed }: Change) =>
        String([added, removed]) === String([change.added, change.removed]);
      const restored = splice(text, kind.name ? changes.filter(isSame) : [change]);
      return { ...kind, edits: new Map([[file, restored]]), commit, file, isFromHistory: true };
    }),
  );
}
