import { calleeName, parseTags, splitAt, type Tag } from '../../../sql/jinja-tags.js';
import type { Grammar } from '../../../sql/parser.js';
import { tableCallIn } from '../../../sql/table-calls.js';
import { splice } from '../../../sql/tokens.js';
import { findUnreadableReason, parseModel } from '../syntax/parse.js';
import type { FromTable } from '../syntax/tree.js';
import { findTables } from '../syntax/walk.js';
import { createRelation, type Inlined, type Model, type ProjectRelation } from './project.js';

interface ModelFile extends Pick<Model, 'file' | 'text' | 'relation'> {
  /** By a model's name, or by `source.table`. */
  relations: Map<string, ProjectRelation>;
  grammar?: Grammar;
}

/** The model in a file, or why it cannot be read. A model that only calls a project macro has it inlined. */
export function parseDbtModel(source: ModelFile, macros: Map<string, Macro>): Model | string {
  const read = findUnreadableReason(source.text) ?? parseText(source);
  if (typeof read !== 'string' || findUnreadableReason(source.text)) return read;
  const expanded = inlineMacro(source.text, macros);
  if (!expanded) return read;
  const through = parseText({ ...source, text: expanded.text });
  return typeof through === 'string' ? read : { ...through, inlined: expanded.inlined };
}

function parseText({ file, text, relation, relations, grammar }: ModelFile): Model | string {
  const tags = parseTags(text);
  const parsed = parseModel(text, tags, grammar);
  if (typeof parsed === 'string') return parsed;
  const byEnd = new Map(tags.map((tag) => [tag.end, tag]));
  const resolve = ({ kind, at }: FromTable) => {
    const tag = kind === 'macro' ? byEnd.get(at.end) : undefined;
    if (!tag || tag.start > at.start) return undefined;
    const call = tableCallIn(tag);
    // A package's model, or one version of a model, may differ from the project's model of that name.
    const name = call && [...call.args, call.version ?? []].flat().join('.').toLowerCase();
    if (!name) return calleeName(tag) === 'this' ? relation : undefined;
    // An unknown name is a package's model, or a seed without a schema file.
    if (!relations.has(name))
      relations.set(name, createRelation(name, 'source', { location: { table: '' } }));
    return relations.get(name);
  };
  // Without an alias, columns are qualified by the name that the `ref` renders as.
  for (const table of findTables(parsed.query)) table.alias ??= resolve(table)?.location.table || undefined;
  const config = tags.find((tag) => calleeName(tag) === 'config');
  const { start, end } = config ?? { start: parsed.query.start, end: parsed.query.start };
  const isWhole = ['table', 'view', 'ephemeral', 'dynamic_table', 'materialized_view'].includes(
    relation.materialized,
  );
  return { ...parsed, relation, file, text, head: { start, end }, isWhole, resolve };
}

export interface Macro {
  parameters: string[];
  body: string;
}

export function parseMacros(text: string, tags: Tag[]): [string, Macro][] {
  return tags.flatMap(({ statement, tokens: [name = '', ...rest], end }, at): [string, Macro][] => {
    const close = statement === 'macro' && tags.slice(at).find((tag) => tag.statement === 'endmacro');
    if (!close) return [];
    const parameters = splitAt(',', rest.slice(1, -1)).map(([parameter = '']) => parameter);
    return [[name, { parameters, body: text.slice(end, close.start) }]];
  });
}

/** The text with the macro's body in place of its call. Only a bare `{{ parameter }}` is substituted. */
function inlineMacro(
  text: string,
  macros: Map<string, Macro>,
): { text: string; inlined: Inlined } | undefined {
  const call = parseTags(text).find((tag) => tag.statement === '' && macros.has(calleeName(tag)));
  const macro = call && macros.get(calleeName(call));
  if (!call || !macro) return undefined;
  const values = new Map(
    splitAt(',', call.tokens.slice(2, -1)).map((arg, at) =>
      arg[1] === '=' ? [arg[0], arg.slice(2)] : [macro.parameters[at], arg],
    ),
  );
  const uses = parseTags(macro.body).flatMap(({ statement, tokens, start, end }) => {
    const value = statement === '' && tokens.length === 1 ? values.get(tokens[0]) : undefined;
    return value ? [{ start, end, text: `{{ ${value.join(' ')} }}` }] : [];
  });
  const body = `${splice(macro.body, uses)}\n`;
  const { start, end } = call;
  return {
    text: splice(text, [{ start, end, text: body }]),
    inlined: { macro: calleeName(call), start, end: start + body.length, length: end - start },
  };
}
