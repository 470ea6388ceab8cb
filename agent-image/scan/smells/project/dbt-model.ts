import { tagsOf } from '../../../sql/jinja-tags.js';
import { parseModel, sizeRefusal } from '../syntax/parse.js';
import { calleeOf, relationIn } from '../syntax/template.js';
import type { Table } from '../syntax/tree.js';
import { selectsIn, tablesOf } from '../syntax/walk.js';
import { inline, type Macro } from './macros.js';
import { type Model, type Relation, relationNamed } from './project.js';

export interface Library {
  /** By a model's name, or by `source.table`. */
  relations: Map<string, Relation>;
  macros: Map<string, Macro>;
}

/** The model in a file, or why it cannot be read. */
export function dbtModel(file: string, text: string, relation: Relation, library: Library): Model | string {
  const read = sizeRefusal(text) ?? asWritten(file, text, relation, library);
  const expanded =
    typeof read === 'string' && !sizeRefusal(text) && inline(text, tagsOf(text), library.macros);
  if (!expanded) return read;
  const through = asWritten(file, expanded.text, relation, library);
  return typeof through === 'string' ? read : { ...through, inlined: expanded.inlined };
}

function asWritten(file: string, text: string, relation: Relation, { relations }: Library): Model | string {
  const tags = tagsOf(text);
  const parsed = parseModel(text, tags);
  if (typeof parsed === 'string') return parsed;
  const byEnd = new Map(tags.map((tag) => [tag.end, tag]));
  const resolve = ({ kind, at }: Table) => {
    const tag = kind === 'macro' ? byEnd.get(at.end) : undefined;
    if (!tag || tag.start > at.start) return undefined;
    const name = relationIn(tag)?.names.join('.');
    if (!name) return calleeOf(tag) === 'this' ? relation : undefined;
    // An unknown name is a package's model, or a seed without a schema file.
    if (!relations.has(name)) relations.set(name, relationNamed(name, 'source', { place: { table: '' } }));
    return relations.get(name);
  };
  // Without an alias, columns are qualified by the name that the `ref` renders as.
  for (const table of selectsIn(parsed.query).flatMap(tablesOf))
    table.alias ??= resolve(table)?.place.table || undefined;
  const { start, end } = tags.find((tag) => calleeOf(tag) === 'config') ?? {
    ...parsed.query,
    end: parsed.query.start,
  };
  const isWhole = ['table', 'view', 'ephemeral', 'dynamic_table'].includes(relation.materialized);
  return { ...parsed, relation, file, text, head: { start, end }, isWhole, resolve };
}
