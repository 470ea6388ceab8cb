// What DO blocks, procedures and functions do to tables. Their bodies are strings, which other readers take for one token.
import { dottedNameAt, outermost } from '../../sql/names.js';
import type { Effect } from '../../sql/statements/effect.js';
import { guessEffect } from '../../sql/statements/from-tokens.js';
import type { Statement } from '../../sql/statements/index.js';
import { splitAtSemicolons } from '../../sql/statements/split.js';
import { is, type Token } from '../../sql/tokens.js';
import { unquote } from './copy/mentions.js';

export interface Routine {
  file: string;
  name: string[];
  body: Token[][];
}

export interface Reached extends Pick<Effect, 'reads' | 'writes'> {
  /** The files that define what it calls. */
  files: string[];
  /** It runs computed SQL, or a procedure that the folder lacks. */
  isOpaque: boolean;
}

const readBody = (token: Token | undefined) =>
  token?.kind === 'string' ? splitAtSemicolons(unquote(token.text), 'postgresql') : [];

export function findRoutines(file: string, statements: Statement[]): Routine[] {
  return statements.flatMap(({ tokens }) => {
    const at = is(tokens[1], 'or') ? 3 : 1;
    const isRoutine = is(tokens[0], 'create') && is(tokens[at], 'function', 'procedure');
    const name = isRoutine && dottedNameAt(tokens, at + 1);
    return name ? { file, name: name.parts, body: readBody(tokens[outermost(tokens, 0, 'as') + 1]) } : [];
  });
}

/** What a statement does through the code that it runs, at any depth. */
export function followCalls({ kind, tokens }: Statement, routines: Routine[]): Reached {
  const reached: Reached = { reads: [], writes: [], files: [], isOpaque: false };
  const seen = new Set<Routine>();
  function enter(piece: Token[]): void {
    const { reads, writes } = guessEffect(piece, 'postgresql');
    reached.reads.push(...reads);
    reached.writes.push(...writes);
    reached.isOpaque ||= piece.some(
      (token, at) =>
        is(token, 'refresh') || (is(token, 'execute') && !is(piece[at + 1], 'function', 'procedure', 'on')),
    );
    follow(piece);
  }
  function follow(piece: Token[]): void {
    if (piece.some((token) => is(token, 'trigger', 'grant', 'revoke'))) return;
    for (const at of piece.keys()) {
      const name = !is(piece[at - 1], '.') && dottedNameAt(piece, at);
      if (!name || !is(piece[name.next], '(')) continue;
      const called = routines.filter((each) => mayBeSame(each.name, name.parts));
      reached.isOpaque ||= called.length === 0 && is(piece[at - 1], 'call');
      for (const routine of called) {
        if (seen.has(routine)) continue;
        seen.add(routine);
        reached.files.push(routine.file);
        routine.body.forEach(enter);
      }
    }
  }
  if (is(tokens[0], 'do'))
    readBody(tokens.findLast((token) => token.text.endsWith('$')) ?? tokens[1]).forEach(enter);
  else if (is(tokens[0], 'call') || /^(query|insert|merge|update|delete|create)$/.test(kind)) follow(tokens);
  return reached;
}

function mayBeSame(a: string[], b: string[]): boolean {
  return a.at(-1) === b.at(-1) && (a.length === 1 || b.length === 1 || a.at(-2) === b.at(-2));
}
