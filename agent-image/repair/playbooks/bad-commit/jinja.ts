// Corrections of Jinja's tags, blocks and loops.
import { isSetBlock, parseTags, type Tag } from '../../../sql/jinja-tags.js';
import { type Correction, insertion } from './candidate.js';
import { lineAt } from './words.js';

const BLOCKS = [
  'if',
  'for',
  'macro',
  'call',
  'filter',
  'snapshot',
  'test',
  'docs',
  'with',
  'materialization',
];
const OTHER_STATEMENTS = ['', 'set', 'do', 'else', 'elif', 'break', 'continue', 'import', 'from', 'include'];
const SEPARATOR = 'a wrong separator in a Jinja loop';

function isWellFormed({ closed, tokens, statement }: Tag): boolean {
  const count = (text: string) => tokens.filter((token) => token === text).length;
  const isKnown = [...BLOCKS, ...OTHER_STATEMENTS].includes(statement.replace(/^end/, ''));
  const isBalanced = count('(') === count(')') && count('[') === count(']') && count('{') === count('}');
  return closed && isKnown && isBalanced && count("'") + count('"') === 0;
}

/** Each block's opening tag and its end, if it has one. An end with no block is `stray`. */
function pairBlocks(tags: Tag[]) {
  const blocks: { tag: Tag; end?: Tag }[] = [];
  const open: typeof blocks = [];
  const stray: Tag[] = [];
  for (const tag of tags) {
    if (BLOCKS.includes(tag.statement) || isSetBlock(tag)) {
      blocks.push({ tag });
      open.push(...blocks.slice(-1));
    } else if (tag.statement.startsWith('end')) {
      const at = open.findLastIndex((block) => `end${block.tag.statement}` === tag.statement);
      const [block] = at < 0 ? [] : open.splice(at);
      if (block) block.end = tag;
      else stray.push(tag);
    }
  }
  return { blocks, stray };
}

export function isValidJinja(text: string): boolean {
  const tags = parseTags(text);
  const { blocks, stray } = pairBlocks(tags);
  return tags.every(isWellFormed) && stray.length === 0 && blocks.every(({ end }) => end);
}

export function findJinjaCorrections(text: string): Correction[] {
  const tags = parseTags(text);
  const broken = tags.find((tag) => !isWellFormed(tag));
  if (broken) return closeTag(text, broken);
  const { blocks, stray } = pairBlocks(tags);
  const unended = blocks.filter(({ end }) => !end).map(({ tag }) => tag);
  const endOf = ({ statement }: Tag) => `end${statement}`;
  return [
    ...[...text.matchAll(/(?<!\{)\{(?=\s*[\w.]+\([^{}\n]*\}\})/g)].map(({ index }) =>
      insertion(index, '{', 'a missing brace'),
    ),
    ...stray.flatMap(({ start, end, statement }): Correction[] =>
      unended.length === 0
        ? [{ start, end, text: '', what: `a stray \`${statement}\``, isGuess: true }]
        : unended.map((tag) => ({
            start,
            end,
            text: text.slice(start, end).replace(statement, endOf(tag)),
            what: `\`${statement}\` in place of \`${endOf(tag)}\``,
          })),
    ),
    ...(stray.length === 0 ? unended.map((tag) => endBlock(text, tag)) : []),
    ...blocks.flatMap(({ tag, end }) => (tag.statement === 'for' && end ? separateLoop(text, tag, end) : [])),
    ...tags.flatMap((tag) => separateArguments(text, tag)),
  ];
}

/** A tag with an open quote runs on into the text that follows, so the places to try end at its first closing brace. */
function closeTag(text: string, { start }: Tag): Correction[] {
  const rest = text.slice(start);
  const closing = rest.startsWith('{{') ? '}}' : '%}';
  const own = /^[^]*?(?:[%}]\}|(?=(?<!^)\{[{%])|$)/.exec(rest)?.[0] ?? '';
  const unclosed = 'an unclosed Jinja tag';
  const halves = [...own.matchAll(/(?<!^\{)[%}]+/g)].map(({ 0: found, index }) => ({
    start: start + index,
    end: start + index + found.length,
    text: closing,
    what: unclosed,
  }));
  const lineEnd = start + (/^.*?(?=,?\s*$)/m.exec(own)?.[0].length ?? 0);
  const after = (pattern: RegExp) =>
    [...own.matchAll(pattern)].map(({ 0: found, index }) => start + index + found.length);
  return [
    ...halves,
    ...(halves.length === 0
      ? [...after(/\)/g), lineEnd].map((at) => insertion(at, ` ${closing}`, unclosed))
      : []),
    ...[...own.matchAll(/(?<!\w)(['"])[\w.]+(?![\w.]|\1)/g)].map(({ 0: found, 1: quote = '', index }) =>
      insertion(start + index + found.length, quote, 'a missing quote'),
    ),
    ...[...own.matchAll(/(?<![\w.'"])[\w.]+(['"])/g)].map(({ 1: quote = '', index }) =>
      insertion(start + index, quote, 'a missing quote'),
    ),
    ...after(/[\w'")\]](?=\s*(?:[,)\]]|-?[%}]\}))/g).flatMap((at) =>
      [')', ']'].map((bracket) => insertion(at, bracket, 'a missing bracket')),
    ),
  ];
}

function separateArguments(text: string, { start, end, tokens }: Tag): Correction[] {
  const gaps = tokens.includes('(')
    ? text.slice(start, end).matchAll(/(?<=[\w\]]['"\]]|true|false)(?=\s+\w+\s*=[^=])/gi)
    : [];
  return [...gaps].map(({ index }) => insertion(start + index, ',', 'a missing comma'));
}

/** The layout shows where a block ends: with its line, its indented lines or its paragraph. */
function endBlock(text: string, { statement, start, end }: Tag): Correction {
  const tag = `{% end${statement} %}`;
  const [first = '', ...lines] = text.slice(end).split(/(?=\r\n|(?<!\r)\n)/);
  const indentOf = (line: string) => /^[\r\n]*([ \t]*)/.exec(line)?.[1] ?? '';
  const indent = indentOf(lineAt(text, start));
  const missing = (at: number, added: string) => ({
    ...insertion(at, added, `a missing \`end${statement}\``),
    isGuess: true,
  });
  if (!/^\s*\n/.test(text.slice(end))) return missing(end + first.length, tag);
  const body = [first, ...lines];
  const from = body.findIndex((line) => line.trim());
  const isIndented = indentOf(body[from] ?? '').length > indent.length;
  const isOutside = (line: string) =>
    isIndented
      ? line.trim() && indentOf(line).length <= indent.length && !/^\s*\{%-?\s*el/.test(line)
      : !line.trim() || indentOf(line).length < indent.length;
  const to = /^(if|for)$/.test(statement) ? body.findIndex((line, at) => at > from && isOutside(line)) : -1;
  const inside = body
    .slice(0, to < 0 ? undefined : to)
    .join('')
    .trimEnd();
  return missing(end + inside.length, `${text.includes('\r\n') ? '\r\n' : '\n'}${indent}${tag}`);
}

/** A loop's separator follows every item but the last, precedes every item but the first, or has no condition. */
function separateLoop(text: string, loop: Tag, close: Tag): Correction[] {
  const body = text.slice(loop.end, close.start);
  const replace = (pattern: RegExp, ...replacements: ((found: RegExpExecArray) => string)[]) =>
    [...body.matchAll(pattern)].flatMap((found) =>
      replacements.map((replacement) => {
        const start = loop.end + found.index;
        return { start, end: start + found[0].length, text: replacement(found), what: SEPARATOR };
      }),
    );
  const guarded = (separator: string) => `{% if not loop.last %}${separator}{% endif %}`;
  const conditions = replace(
    /(?<=\bif\s+)(not\s+)?loop\.(last|first)\b/g,
    () => 'not loop.last',
    () => 'not loop.first',
  );
  const guards = replace(
    /\{%-?\s*if [^%]*\bloop\.[^%]*%\}\s*,\s*\{%-?\s*endif\s*-?%\}|\{\{-?\s*(['"]),\s*\1 if [^}]*\bloop\.[^}]*\}\}/g,
    () => ',',
  );
  if (conditions.length > 0) return [...conditions, ...guards];
  const trailing = replace(/(,|\bunion( all)?|\band|\bor|\+)(?=\s*$)/gi, ([separator]) => guarded(separator));
  return trailing.length > 0
    ? trailing
    : replace(
        /(?<=\S)(?=\s*$)/g,
        () => guarded(','),
        () => ',',
      );
}
