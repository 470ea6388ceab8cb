// Follows lineage down from one table. It goes a step at a time, so as to stop at the project's own models:
// those are measured, and their readers are judged by the measured change.
import type { Datahub } from '../../../lib/clients/datahub/client.js';
import { buildUrns, isDbt, parseUrn } from '../../../lib/clients/datahub/datasets.js';
import { count } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import { listBuiltRelations } from '../outside-catalog.js';
import { type Children, type Entity, fetchChildren } from './entities.js';

const AT_ONCE = 4;

interface Step {
  entity: Entity;
  parents: Set<Step>;
}

/** The table's columns that reach an entity, and which of its own columns each one feeds. */
type Flow = { column: string; feeds?: string[] }[];

/** What the walks of one search share. Each URN's children are fetched once. */
export function lineageSource(datahub: Datahub, project: Node[]) {
  const children = new Map<string, Promise<Children>>();
  function loadChildren(urn: string): Promise<Children> {
    const answer = children.get(urn) ?? fetchChildren(datahub, urn);
    children.set(urn, answer);
    return answer;
  }

  const ownUrns = listBuiltRelations(project).flatMap((table) => buildUrns(datahub.settings, table));
  const own = new Set(ownUrns.map((urn) => urn.toLowerCase()));
  const ephemeral = project.filter(({ materialization }) => materialization === 'ephemeral');
  // An ephemeral model has no table, and so no sibling: it has only dbt's dataset.
  const isEphemeral = (urn: string) =>
    isDbt(urn) &&
    ephemeral.some(({ name }) => parseUrn(urn)?.name.toLowerCase().endsWith(`.${name.toLowerCase()}`));
  const isBuilt = (urn: string) => own.has(urn.toLowerCase().replace(/__dbt_(tmp|backup)\w*/, ''));
  const isOwn = ({ urns }: Entity) => urns.some(isBuilt) || (urns.length === 1 && urns.some(isEphemeral));
  return { loadChildren, isOwn, limits: datahub.limits };
}

export async function walkDownstream(graph: ReturnType<typeof lineageSource>, urns: string[]) {
  const { readers, depth } = graph.limits;
  const entity = { urns, name: '', kind: '', owners: [], tags: [], uses: [] };
  const root: Step = { entity, parents: new Set() };
  const byUrn = new Map(urns.map((urn) => [urn, root]));
  const steps: Step[] = [];
  const caveats = new Set<string>();
  let level = [root];
  for (let down = 0; level.length > 0; down++) {
    const next: Step[] = [];
    const requests = level.flatMap((parent) => parent.entity.urns.map((urn) => ({ parent, urn })));
    const answers = await inBatches(requests, ({ urn }) => graph.loadChildren(urn));
    for (const [{ parent }, { entities, caveats: more }] of answers) {
      for (const caveat of more) caveats.add(caveat);
      for (const child of entities.filter((each) => !graph.isOwn(each))) {
        const known = child.urns.map((urn) => byUrn.get(urn)).find(Boolean);
        if (known) {
          if (known !== parent) known.parents.add(parent);
        } else if (down === depth) {
          caveats.add(`lineage is followed for only ${count(depth, 'step')}`);
        } else if (steps.length + next.length === readers) {
          caveats.add(`only ${count(readers, 'reader')} are followed`);
        } else {
          const step = { entity: child, parents: new Set([parent]) };
          next.push(step);
          for (const urn of child.urns) byUrn.set(urn, step);
        }
      }
    }
    steps.push(...next);
    level = next;
  }
  const findFlow = flowsFrom(root);
  const found = steps.map((step) => {
    const flow = findFlow(step);
    const columns = flow && [...new Set(flow.map(({ column }) => column))];
    return { entity: step.entity, columns, isIndirect: !step.parents.has(root) };
  });
  return { found, caveats: [...caveats] };
}

/** No flow means any column. */
function flowsFrom(root: Step): (step: Step) => Flow | undefined {
  const flows = new Map<Step, Flow | undefined>();
  function through(parent: Step, { uses }: Entity): Flow | undefined {
    const used = uses.filter(({ urn }) => parent.entity.urns.includes(urn));
    if (parent === root) return used.length > 0 ? used : undefined;
    return findFlow(parent)?.flatMap(({ column, feeds }) => {
      if (used.length === 0 || !feeds?.length) return [{ column }];
      const onward = used.filter((use) => feeds.includes(use.column));
      return onward.length > 0 ? [{ column, feeds: onward.flatMap((use) => use.feeds) }] : [];
    });
  }
  function findFlow(step: Step): Flow | undefined {
    if (flows.has(step)) return flows.get(step);
    // A cycle reads this placeholder, and so assumes every column.
    flows.set(step, undefined);
    const each = [...step.parents].map((parent) => through(parent, step.entity));
    if (each.every((flow) => flow !== undefined)) flows.set(step, compact(each.flat()));
    return flows.get(step);
  }
  return findFlow;
}

/** One entry for each column, or paths that split and rejoin would multiply them. */
function compact(flow: Flow): Flow {
  return [...new Set(flow.map(({ column }) => column))].map((column) => {
    const lists = flow.filter((each) => each.column === column).map(({ feeds = [] }) => feeds);
    return lists.some((list) => list.length === 0)
      ? { column }
      : { column, feeds: [...new Set(lists.flat())] };
  });
}

/** Each item with its result, in order. */
export async function inBatches<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<[T, R][]> {
  const withResult = async (item: T): Promise<[T, R]> => [item, await work(item)];
  const results: [T, R][] = [];
  for (let at = 0; at < items.length; at += AT_ONCE)
    results.push(...(await Promise.all(items.slice(at, at + AT_ONCE).map(withResult))));
  return results;
}
