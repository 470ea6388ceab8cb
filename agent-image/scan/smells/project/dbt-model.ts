import { tagsOf } from '../../../sql/jinja-tags.js';
import { parseModel, findUnreadableReason } from '../syntax/parse.js';
import { calleeName, parseRef } from '../syntax/template.js';
import type { FromTable } from '../syntax/tree.js';
import { findSelects, allTables } from '../syntax/walk.js';
import { inlineMacro, type Macro } from './macros.js';
import { type Model, type ProjectRelation, createRelation } from './project.js';

export interface ModelLookup {
  /** By a model's name, or by `source.table`. */
  relations: Map<string, ProjectRelation>;
  macros: Map<string, Macro>;
}

/** The model in a file, or why it cannot be read. */
export function parseDbtModel(
  file: string,
  text: string,
  relation: ProjectRelation,
  library: ModelLookup,
): Model | string {
  const read = findUnreadableReason(text) ?? parseText(file, text, relation, library);
  const expanded =
    typeof read === 'string' &&
    !findUnreadableReason(text) &&
    inlineMacro(text, tagsOf(text), library.macros);
  if (!expanded) return read;
  const through = parseText(file, expanded.text, relation, library);
  return typeof through === 'string' ? read : { ...through, inlined: expanded.inlined };
}

function parseText(
  file: string,
  text: string,
  relation: ProjectRelation,
  { relations }: ModelLookup,
): Model | string {
  const tags = tagsOf(text);
  const parsed = parseModel(text, tags);
  if (typeof parsed === 'string') return parsed;
  const byEnd = new Map(tags.map((tag) => [tag.end, tag]));
  const resolve = ({ kind, at }: FromTable) => {
    const tag = kind === 'macro' ? byEnd.get(at.end) : undefined;
    if (!tag || tag.start > at.start) return undefined;
    const name = parseRef(tag)?.names.join('.');
    if (!name) return calleeName(tag) === 'this' ? relation : undefined;
    // An unknown name is a package's model, or a seed without a schema file.
    if (!relations.has(name))
      relations.set(name, createRelation(name, 'source', { location: { table: '' } }));
    return relations.get(name);
  };
  // Without an alias, columns are qualified by the name that the `ref` renders as.
  for (const table of findSelects(parsed.query).flatMap(allTables))
    table.alias ??= resolve(table)?.location.table || undefined;
  const { start, end } = tags.find((tag) => calleeName(tag) === 'config') ?? {
    ...parsed.query,
    end: parsed.query.start,
  };
  const isWhole = ['table', 'view', 'ephemeral', 'dynamic_table'].includes(relation.materialized);
  return { ...parsed, relation, file, text, head: { start, end }, isWhole, resolve };
}
