// The branches that a repair adds to a query, and which of them today's rows do not need.
import { clip } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import type { Grammar, Span } from '../../sql/parser.js';
import { codeTokens, is, sourceText, splice, type Token, tokenSpan } from '../../sql/tokens.js';
import type { Pair } from '../diff/pairing.js';
import { compareOn, differs } from './compare.js';
import type { Composed } from './compose.js';
import type { Runner } from './runner.js';

/** Each costs a run of the model on all of its rows. */
const MAX_BRANCHES = 8;
const MAX_QUOTED = 80;

/** With NULL in its span, the query runs as if it had no such branch. */
interface Branch extends Span {
  text: string;
  /** Its code without names, so that a branch which only follows a renamed column is not new. */
  shape: string;
}

/** A note for each new branch that the model's table is the same without. */
export async function describeUnusedBranches(
  runner: Runner,
  old: string,
  { name, sql = '' }: Node,
  pairs: Pair[],
): Promise<string[]> {
  const { grammar } = runner.dialect;
  const known = listBranches(old, grammar).map(({ shape }) => shape);
  const added = listBranches(sql, grammar).filter(
    ({ shape }) => !known.includes(shape) || !known.splice(known.indexOf(shape), 1),
  );
  const onRealRows = (query: string): Composed => ({
    ctes: [],
    queries: [query],
    inputs: new Set(),
    inlined: [],
  });
  const isSameAs = async (query: string) => {
    const outcome = await compareOn(
      runner,
      { before: onRealRows(sql), after: onRealRows(query) },
      pairs,
      new Map(),
    );
    return !outcome.isErrorShared && !differs(outcome);
  };

  const notes: string[] = [];
  const tried = added.slice(0, MAX_BRANCHES);
  for (const branch of tried) {
    if (await isSameAs(splice(sql, [{ ...branch, text: 'null' }])))
      notes.push(
        `No real row needs the new branch \`${clip(branch.text, MAX_QUOTED)}\`: ${name} is the same without it, so it is not tested.`,
      );
  }
  // A query that differs from itself seems to need every branch.
  const isUnknown =
    added.length > tried.length || (notes.length === 0 && tried.length > 0 && !(await isSameAs(sql)));
  return isUnknown
    ? [...notes, `Whether real rows need all of the new branches of ${name} was not checked.`]
    : notes;
}

function listBranches(sql: string, grammar: Grammar): Branch[] {
  const tokens = codeTokens(sql, grammar);
  /** The first of these words that is outside the brackets and CASEs which start from here. */
  function findEnd(from: number, ...ends: string[]): number {
    let depth = 0;
    for (let at = from; at < tokens.length; at++) {
      if (depth === 0 && is(tokens[at], ...ends)) return at;
      depth += Number(is(tokens[at], '(', '[', 'case')) - Number(is(tokens[at], ')', ']', 'end'));
    }
    return tokens.length;
  }
  function listArguments(open: number): Token[][] {
    const end = findEnd(open + 1, ',', ')');
    return [tokens.slice(open + 1, end), ...(is(tokens[end], ',') ? listArguments(end) : [])];
  }
  function toBranch(part: Token[], shown: Token[], describe = (text: string) => text): Branch[] {
    if (part.length === 0 || (part.length === 1 && is(part[0], 'null'))) return [];
    const shape = describe(
      shown.map(({ kind, text }) => (kind === 'word' || kind === 'quoted' ? '_' : text)).join(' '),
    );
    return [{ ...tokenSpan(part), text: describe(sourceText(sql, shown).replace(/\s+/g, ' ')), shape }];
  }

  return tokens.flatMap((token, at) => {
    if (is(token, 'when'))
      return toBranch(
        tokens.slice(at + 1, findEnd(at + 1, 'then')),
        tokens.slice(at, findEnd(at + 1, 'when', 'else', 'end')),
      );
    if (is(token, 'else')) {
      const whole = tokens.slice(at, findEnd(at + 1, 'end'));
      return toBranch(whole.slice(1), whole);
    }
    if (!is(token, 'coalesce', 'ifnull', 'nvl', 'nullif', 'if', 'iff', 'in') || !is(tokens[at + 1], '('))
      return [];
    if (is(tokens[at - 1], 'not') || is(tokens[at + 2], 'select', 'with')) return [];
    const all = listArguments(at + 1);
    const chosen = is(token, 'in') ? all : is(token, 'if', 'iff') ? all.slice(0, 1) : all.slice(1);
    const name = token.text.toLowerCase();
    return chosen.flatMap((part) =>
      toBranch(part, part, (text) =>
        name.startsWith('if') && name !== 'ifnull'
          ? `${name}(${text}, …)`
          : `${name}${name === 'in' ? ' ' : ''}(…, ${text})`,
      ),
    );
  });
}
