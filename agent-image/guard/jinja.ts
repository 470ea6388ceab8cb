import { clip } from '../../lib/util/text.js';
import { isName, isSetBlock, isString, parseTags, splitAt, type Tag } from '../sql/jinja-tags.js';
import { added } from './added.js';
import { EFFECTS, FUNCTIONS, INTERNALS, isDbtName, RISKY_SETTING } from './dbt-names.js';
import {
  findForbidden,
  findForbiddenInSetting,
  HIDDEN_CODE,
  type JinjaScope,
  type ProjectMacros,
} from './jinja-expressions.js';
import { WRITING } from './sql.js';

const DEFINITIONS = ['macro', 'test', 'data_test'];
const BLOCKS = ['if', 'for', 'call', 'filter', 'with', 'docs', 'snapshot', 'materialization', ...DEFINITIONS];
const BINDINGS = ['set', 'for', 'do'];
/** Not a Jinja statement: it marks one argument of `config()`. */
const SETTING = 'config()';
/** In a tag with one of these, a changed word names a different variable, macro or target, not a column. */
const NOT_ABOUT_COLUMNS =
  /^(env_var|attr|map|dispatch|materialized|modules|builtins|context|render|\w*(drop|rename|truncate|create)_\w+)$/;

const VERB = /^(attach|detach|call|copy|delete|drop|export|install|load|pragma|set|truncate|use)$/i;

/** The macros that a file defines, under dbt's names for them. */
export function findMacroNames(source: string): string[] {
  return parseTags(source).flatMap((tag) => (DEFINITIONS.includes(tag.statement) ? [macroName(tag)] : []));
}

function macroName({ statement, tokens: [name = ''] }: Tag): string {
  return statement === 'macro' ? name : `test_${name}`;
}

/** The rules that the new Jinja breaks. Each message follows the file's path. */
export function checkJinja(before: string, after: string, library: ProjectMacros): string[] {
  const old = splitTags(before);
  const tags = splitTags(after);
  if (old.some((tag) => tag.statement === 'materialization')) {
    return ['defines a materialization, which a fix may not change; fix the model instead'];
  }
  const newTags = new Set(added(old, tags, tagSignature));
  const removed = added(tags, old, tagSignature);
  const inherited = new Set(old.filter((tag) => tag.statement === 'set').flatMap(boundNames));
  const effects = effectsOnVariables(tags);
  const blocks = [new Set<string>()];
  const scope: JinjaScope = {
    ...library,
    hasVariable: (name) => inherited.has(name) || blocks.at(-1)?.has(name) === true,
  };

  return tags.flatMap((tag) => {
    const feeds = BINDINGS.includes(tag.statement) && effects[0];
    const forbidden =
      newTags.has(tag) &&
      (findForbiddenInTag(tag, scope) ?? (feeds && `a value that can reach this file's \`${feeds}\``));
    trackScope(tag, blocks);
    if (!forbidden) return [];
    const mayRename = !feeds || effects.every((name) => ['run_query', 'statement'].includes(name));
    const original = mayRename ? removed.findIndex((other) => onlyRenames(other, tag)) : -1;
    if (original >= 0) {
      removed.splice(original, 1);
      return [];
    }
    const shown = clip(after.slice(tag.start, tag.end).replace(/\s+/g, ' '), 80);
    return [`may not add or change Jinja that uses ${forbidden} (in \`${shown}\`); write plain SQL instead`];
  });
}

/** Tags, with `config()` split by argument: a setting can then be added next to an existing hook. */
function splitTags(source: string): Tag[] {
  return parseTags(source).flatMap((tag) => {
    const [name, open, ...rest] = tag.tokens;
    if (tag.statement || name !== 'config' || open !== '(' || rest.pop() !== ')') return [tag];
    return splitAt(',', rest)
      .filter((tokens) => tokens.length > 0)
      .map((tokens) => ({ ...tag, statement: SETTING, tokens }));
  });
}

function tagSignature({ statement, tokens, body }: Tag): string {
  return JSON.stringify([statement, tokens, body?.replaceAll('\r\n', '\n')]);
}

function boundNames({ statement, tokens }: Tag): string[] {
  if (DEFINITIONS.includes(statement)) return splitAt(',', tokens.slice(2, -1)).map(([name = '']) => name);
  if (statement !== 'set' && statement !== 'for') return [];
  return (splitAt(statement === 'set' ? '=' : 'in', tokens)[0] ?? []).filter(isName);
}

/** Tracks variables by block: outside the block that sets it, a name still refers to dbt's own. */
function trackScope(tag: Tag, blocks: Set<string>[]): void {
  const { statement } = tag;
  const isBranch = statement === 'else' || statement === 'elif';
  const bind = () => boundNames(tag).forEach((name) => blocks.at(-1)?.add(name));
  if ((isBranch || statement.startsWith('end')) && blocks.length > 1) blocks.pop();
  if (statement === 'set') bind();
  if (isBranch || BLOCKS.includes(statement) || isSetBlock(tag)) {
    blocks.push(new Set(DEFINITIONS.includes(statement) ? [] : blocks.at(-1)));
    bind();
  }
}

/** The effects, such as `run_query`, in tags that also read one of the file's variables. */
function effectsOnVariables(tags: Tag[]): string[] {
  const variables = new Set(tags.flatMap(boundNames));
  return tags.flatMap(({ statement, tokens, body = '' }) => {
    const reads = statement === 'set' ? tokens.slice(1) : [...tokens, ...body.split(/\W+/)];
    if (!reads.some((token) => variables.has(token))) return [];
    return tokens.filter((token) => EFFECTS.has(token) || RISKY_SETTING.test(token));
  });
}

function findForbiddenInTag(tag: Tag, scope: JinjaScope): string | undefined {
  const { statement, tokens } = tag;
  if (!tag.closed) return 'a tag that is never closed';
  const reserved = [FUNCTIONS, EFFECTS, INTERNALS, scope.macros, scope.packages];
  const shadowed = boundNames(tag).find((name) => reserved.some((names) => names.has(name)));
  if (shadowed) return `\`${shadowed}\` as the name of a variable`;
  if (statement === SETTING) return findForbiddenInSetting(tokens, scope);
  if (['', 'if', 'elif', 'else', 'do'].includes(statement)) return findForbidden(tokens, scope);
  if (statement === 'docs' || statement.startsWith('end')) return undefined;
  if (isSetBlock(tag)) return findForbidden(tokens.slice(1), scope);
  if (statement === 'set') return findForbidden(tokens.slice(tokens.indexOf('=')), scope);
  if (statement === 'for') {
    const [items = [], ...filter] = splitAt('if', tokens.slice(tokens.indexOf('in')));
    const hasVariable = (name: string) => boundNames(tag).includes(name) || scope.hasVariable(name);
    return findForbidden(items, scope) ?? findForbidden(filter.flat(), { ...scope, hasVariable });
  }
  if (!DEFINITIONS.includes(statement)) return `\`{% ${statement} %}\``;
  const name = macroName(tag);
  if (isDbtName(name) && !scope.macros.has(name)) {
    return `the macro name \`${name}\`, which could override one of dbt's own and needs a prefix such as \`clean_\``;
  }
  const defaults = splitAt(',', tokens.slice(2, -1)).flatMap((parameter) => parameter.slice(1));
  return findForbidden(defaults, { ...scope, hasVariable: () => false });
}

/** Whether two tags differ only by words inside their strings, as after a column's rename. */
function onlyRenames(old: Tag, tag: Tag): boolean {
  const parts = ({ tokens, body }: Tag) => [...tokens, `'${body ?? ''}'`];
  const shape = (unit: Tag) =>
    parts(unit)
      .map((part) => (isString(part) ? part.replace(/\w+/g, 'w') : part))
      .join(' ');
  const text = parts(tag).join(' ');
  const oldWords = parts(old).join(' ').split(/\W+/);
  return (
    old.statement === tag.statement &&
    shape(old) === shape(tag) &&
    !tag.tokens.some((token) => NOT_ABOUT_COLUMNS.test(token) || RISKY_SETTING.test(token)) &&
    !/\b(adapter \[|adapter \. execute)/.test(text) &&
    !WRITING.test(text) &&
    added(oldWords, text.split(/\W+/)).every(
      (word) => !HIDDEN_CODE.test(word) && !EFFECTS.has(word) && !VERB.test(word),
    )
  );
}
