// Compares everything that the two builds leave in the warehouse, apart from the models' rows and columns.
import { count, number } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import { type ObjectKind, objectKey, type WarehouseObject } from '../../sandbox/objects.js';
import { findTable, unlessSqlError } from '../../sandbox/warehouse.js';
import { ansiName, type Relation, sameName, shortName } from '../../sql/names.js';
import type { Cascade } from '../../workspace.js';
import { splitCascades } from '../cascades.js';
import { diff, isSame } from '../diff/diff.js';
import { type Fact, uncheckedFact } from '../evidence.js';
import { formatNames } from '../rollback-steps.js';
import { type Builds, type Change, definesFunction, mentions, normalizeCode, unseenFact } from './change.js';

export interface ObjectReport {
  facts: Fact[];
  /** In lower case: the names of the objects that those facts are about. */
  reported: Set<string>;
  /** Whether the warehouse listed this kind of object. */
  isListed: (kind: ObjectKind) => boolean;
  /** Whether the sandbox left out the function of this name. */
  isSkipped: (name: string) => boolean;
}

export interface ObjectDifference {
  before: WarehouseObject;
  /** Absent when it is gone. */
  after?: WarehouseObject;
}

/** dbt builds a table under such a name, and a failed run leaves it behind. */
const DBT_SCRATCH = /__dbt_(tmp|backup|incremental)/i;
const MAX_NAMED = 5;

const tableKey = (relation: Relation) => ansiName(relation).toLowerCase();
const isRelation = ({ kind }: WarehouseObject) => kind === 'table' || kind === 'view';

/** The objects that are gone or redefined. One that goes with its schema, table or column is left out. */
export function diffObjects(before: WarehouseObject[], after: WarehouseObject[]): ObjectDifference[] {
  // A function's overloads share its name.
  const byKey = new Map<string, WarehouseObject[]>();
  for (const object of after) byKey.set(objectKey(object), [...(byKey.get(objectKey(object)) ?? []), object]);
  const relations = new Map(after.filter(isRelation).map((object) => [tableKey(object), object]));
  const isSchemaGone = (object: WarehouseObject) => {
    const schema = objectKey({ ...object, kind: 'schema', name: '', part: undefined });
    return object.kind !== 'schema' && schemas.has(schema) && !byKey.has(schema);
  };
  const schemas = new Set(before.filter(({ kind }) => kind === 'schema').map(objectKey));
  return before.flatMap((object) => {
    const versions = byKey.get(objectKey(object)) ?? [];
    const table = relations.get(tableKey(object));
    if (versions.some(({ definition }) => definition === object.definition) || isSchemaGone(object))
      return [];
    if (object.part !== undefined && !table) return [];
    return [{ before: object, after: versions[0] ?? (isRelation(object) ? table : undefined) }];
  });
}

export async function objectFacts(change: Change): Promise<ObjectReport> {
  const { workspace, builds } = change;
  const { warehouse } = workspace;
  if (!builds) return { facts: [], reported: new Set(), isListed: () => false, isSkipped: () => false };
  const [before, after] = [await warehouse.objects('base'), await warehouse.objects('sandbox')];
  const project = describeProject(change, builds);
  const found = new Map<WarehouseObject, Fact>();

  const cascades = compareCascades(change, project.owns);

  for (const difference of diffObjects(before.objects, after.objects)) {
    const isCascade = !difference.after && cascades.dropped.has(tableKey(difference.before));
    const fact =
      isCascade || project.explains(difference)
        ? undefined
        : toFact(difference, project.findModel(difference.before), before.objects);
    if (fact) found.set(difference.before, fact);
  }
  const described = new Set([...found.keys()].filter(isRelation).map(tableKey));
  for (const object of before.objects.filter(
    (each) => isRelation(each) && warehouse.wasWritten('sandbox', each),
  )) {
    const isExplained =
      described.has(tableKey(object)) || project.owns(object) || project.writesRoutinely(object);
    const fact = isExplained ? undefined : await compareRows(change, builds, object);
    if (fact) found.set(object, fact);
  }
  const facts = [...found].map(([object, fact]) =>
    isRelation(object) && !project.owns(object) ? { ...fact, outside: object } : fact,
  );
  return {
    facts: [...facts, ...cascades.facts],
    reported: new Set([...found.keys()].map(({ name, schema }) => (name || schema).toLowerCase())),
    isListed: (kind) => !after.unlisted.includes(kind),
    isSkipped: (name) => after.skippedFunctions?.some((each) => sameName(each, name)) ?? false,
  };
}

/** What only the change's builds drop is a finding. A base that fails may not have reached what its builds drop too. */
function compareCascades({ workspace, before, after }: Change, owns: (relation: Relation) => boolean) {
  const { today, added } = splitCascades(workspace, before.graph, after.graph);
  const isOutside = ({ dropped }: Cascade) => !owns(dropped);
  const dropped = new Set([...today, ...added].filter(isOutside).map((each) => tableKey(each.dropped)));
  const facts = added.filter(isOutside).map(({ node, kind, dropped: object }): Fact => {
    const message = `Building ${node.name} now drops the ${kind} ${shortName(object)} by CASCADE. Today's builds do not, and it is no model of the project.`;
    return { condition: 'removed_model', node, message, outside: object };
  });
  return { dropped, facts };
}

/** Which differences the project's own models and unchanged code account for. */
function describeProject({ workspace, before, after }: Change, { base, candidate }: Builds) {
  const index = (nodes: Node[]) =>
    new Map(
      nodes.flatMap((node) => {
        const relation = node.kind === 'model' ? node.relation : node.failuresTable;
        return relation ? [[tableKey(relation), node] as const] : [];
      }),
    );
  const [was, now] = [index(before.graph.nodes), index(after.graph.nodes)];
  const owns = (object: Relation) =>
    was.has(tableKey(object)) || now.has(tableKey(object)) || DBT_SCRATCH.test(object.name);
  const isFinished = ({ id }: Node) => base.built.has(id) || base.build.results.get(id)?.status === 'pass';
  // A change to this code is reported by itself, so what it names differs only because the base did not get to run it.
  const unfinishedCode = [
    ...new Set(
      (before.graph.nodes.length > 0 ? before : after).graph.nodes
        .filter((node) => !isFinished(node))
        .flatMap(({ hookCode, script }) => hookCode ?? script ?? []),
    ),
  ].join('\n');
  const hookCode = [...new Set(before.graph.nodes.flatMap((node) => node.hookCode ?? []))].join('\n');
  const writesRoutinely = (object: Relation) =>
    mentions(hookCode, object.name) ||
    mentions(unfinishedCode, object.name) ||
    (hookCode !== '' && workspace.warehouse.wasWritten('base', object));

  function explains({ before: object, after: successor }: ObjectDifference): boolean {
    const node = now.get(tableKey(object));
    if (object.part !== undefined) {
      const columns = candidate.find(object)?.columns ?? [];
      const isColumnGone = object.columns?.some(
        (column) => !columns.some(({ name }) => sameName(name, column)),
      );
      if (isColumnGone && node) return true;
      // The base left production's table, with whatever was added to it by hand, and any rebuild would lose that.
      const old = node && before.graph.get(node.id);
      const declares = /\b(primary|unique|check|references|null|default|collate|index)\b/g;
      const listRules = ({ script }: Node) => String(normalizeCode(script).match(declares));
      return node !== undefined && !isFinished(node) && (!old || listRules(old) === listRules(node));
    }
    if (isRelation(object) && owns(object)) return successor !== undefined || node?.kind !== 'model';
    // The statement or the node that defines it is judged instead.
    if (
      object.kind === 'function' &&
      successor &&
      before.graph.nodes.some((each) => definesFunction(each, object.name))
    )
      return true;
    return mentions(unfinishedCode, object.name || object.schema);
  }
  return { owns, explains, writesRoutinely, findModel: (object: Relation) => now.get(tableKey(object)) };
}

function toFact({ before, after }: ObjectDifference, node: Node | undefined, all: WarehouseObject[]): Fact {
  const { kind, part, schema } = before;
  if (part !== undefined) {
    const table = node?.name ?? shortName(before);
    const what = before.definition ? `${kind} ${before.definition} of its column ${part}` : `${kind} ${part}`;
    const message = `${table} loses the ${what}${after ? `, which becomes ${after.definition}` : ''}.`;
    if (kind === 'index' && !part.startsWith('UNIQUE'))
      return unseenFact(`${message} Its speed was not checked.`, node);
    return kind === 'index' || kind === 'constraint'
      ? { condition: 'edited_test', node, message }
      : uncheckedFact(`${message} The effect on later rows and on readers was not checked.`, node);
  }
  if (after) {
    const how = after.kind === kind ? 'redefined' : `replaced by a ${after.kind}`;
    return uncheckedFact(
      `The ${kind} ${shortName(before)} is ${how}. It is no model, so what reads it was not checked.`,
    );
  }
  if (kind !== 'schema')
    return {
      condition: 'removed_model',
      node,
      message: `The ${kind} ${shortName(before)} is dropped or renamed.`,
    };
  const held = all.filter(
    (each) => isRelation(each) && each.schema === schema && each.database === before.database,
  );
  const contents =
    held.length > 0
      ? `, with ${formatNames(
          held.map(({ name }) => name),
          MAX_NAMED,
        )}`
      : '';
  return { condition: 'removed_model', message: `The schema ${schema} is dropped${contents}.` };
}

/** For a table that the change writes, and that is no model. */
async function compareRows(
  { workspace: { warehouse } }: Change,
  { base, candidate, maxRows }: Builds,
  object: WarehouseObject,
): Promise<Fact | undefined> {
  // A warehouse may list a schema only once a build has named it.
  const before = base.find(object) ?? findTable(await warehouse.tables('base'), object);
  const after = candidate.find(object);
  if (!before || !after || (object.kind === 'view' && object.definition !== undefined)) return undefined;
  const subject = `The change writes to ${shortName(object)}, which is no model`;
  const [was, now] = [(await base.countRows(before)) ?? 0, (await candidate.countRows(after)) ?? 0];
  const isComparable =
    Math.max(was, now) <= maxRows && JSON.stringify(before.columns) === JSON.stringify(after.columns);
  const found = isComparable
    ? await unlessSqlError(diff(warehouse, base.dataset(before), candidate.dataset(after)))
    : undefined;
  if (!found) return uncheckedFact(`${subject}. Its rows were not compared.`);
  if (isSame(found))
    return warehouse.wasWritten('base', object)
      ? undefined
      : uncheckedFact(`${subject}. No row differs today, but later runs were not checked.`);
  const { removed, added, changed } = found;
  const message = `${subject}: of its ${count(was, 'row')}, ${number(removed)} are removed and ${number(changed)} changed, and ${number(added)} are added.`;
  const condition = removed > 0 ? 'lost_rows' : changed > 0 ? 'changed_values' : 'added_rows';
  return { condition, rows: removed || changed || added, message };
}
