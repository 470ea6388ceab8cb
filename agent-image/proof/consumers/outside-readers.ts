// What a change does to the readers that an outside catalog knows.
import { IMPACTS, type Replay } from '../../../lib/contracts/proof.js';
import { count } from '../../../lib/util/text.js';
import type { Node } from '../../pipelines/graph.js';
import type { Evidence, Fact } from '../evidence.js';
import { sameRelation } from '../../sql/names.js';
import type { BlindSpot } from '../../sandbox/warehouse.js';
import { judgeGaps } from './gaps.js';
import { altersData, effectOn, type Judgement, judgeRead, judgeReplay, worstJudgement } from './impact.js';
import type { OutsideRead, OutsideReader, TableLabels } from '../../catalogs/outside-catalog.js';
import { replayOf, type Stage } from './replay.js';

const MAX_REPLAYS = 20;

export interface Outsiders {
  assessed: (Judgement & { node: Node; owners: string[] })[];
  labels: TableLabels[];
  gaps: { lines: string[]; facts: Fact[] };
}

export async function assessOutsiders(
  evidence: Evidence,
  stage: Stage,
  reached: Node[],
  into: { replay: Replay[]; unchecked: string[] },
): Promise<Outsiders> {
  const { workspace, before, lineage } = evidence;
  if (!workspace.catalog) return { assessed: [], labels: [], gaps: { lines: [], facts: [] } };
  const {
    readers,
    unknown,
    gaps = [],
    labels = [],
  } = await workspace.catalog.readersOf(
    reached.flatMap(({ relation }) => relation ?? []),
    [...before.nodes, ...lineage.graph.nodes],
  );
  into.unchecked.push(...unknown);
  const nodeOf = ({ table }: OutsideRead) => reached.find(({ relation }) => sameRelation(relation, table));
  const judged = readers
    .flatMap((reader) => {
      const judgement = worstJudgement(
        reader.reads.flatMap((read) => judge(evidence, nodeOf(read), read) ?? []),
      );
      return judgement ? [{ reader, judgement }] : [];
    })
    .toSorted((a, b) => IMPACTS.indexOf(a.judgement.impact) - IMPACTS.indexOf(b.judgement.impact));
  const readsUnstable = (read: OutsideRead) => {
    const node = nodeOf(read);
    const unstable = (node && effectOn(evidence, node)?.change.unstable) ?? [];
    return unstable.some(
      (name) => read.columns?.some((other) => other.toLowerCase() === name.toLowerCase()) ?? true,
    );
  };

  const replays = new Map<string, Replay>();
  const skipped = new Set<string>();
  for (const { reader } of workspace.job.spec.without_data ? [] : judged) {
    for (const { id, sql } of reader.queries.filter((query) => !replays.has(query.id))) {
      if (replays.size === MAX_REPLAYS) {
        skipped.add(id);
        continue;
      }
      const replay = await replayOf(stage, reader.name, { name: id, sql, isObserved: true });
      if (replay.outcome === 'changed' && reader.reads.some(readsUnstable)) replay.outcome = 'runs';
      replays.set(id, replay);
    }
  }
  into.replay.push(...replays.values());
  // What hides the project's own tables is told with the values that it hides.
  const hidden = (replays.size > 0 ? stage.warehouse.blindSpots() : []).filter(
    ({ relation }) => !stage.catalog.some(({ node }) => sameRelation(node.relation, relation)),
  );
  into.unchecked.push(...gapsIn([...replays.values()], skipped.size, hidden));

  // The same result earns no milder impact: the query may next run with other values.
  const assessed = judged.map(({ reader, judgement }) => {
    const replayed = reader.queries.flatMap(({ id }) => replays.get(id) ?? []);
    const ran = replayed.filter(({ candidate }) => candidate.status === 'ran');
    const stillRuns = reader.isWhollyKnown && hidden.length === 0 && ran.length === reader.queries.length;
    const isCleared = stillRuns && judgement.impact === 'broken' && !judgement.isProvenBreak;
    const all = [
      isCleared
        ? cleared(
            evidence,
            reader.reads.flatMap((read) => nodeOf(read) ?? []),
          )
        : judgement,
      ...replayed.flatMap((replay) => judgeReplay(replay, 'observed') ?? []),
    ];
    return { ...(worstJudgement(all) ?? judgement), node: asExposure(reader), owners: reader.owners };
  });
  return { assessed, labels, gaps: judgeGaps(evidence, reached, gaps) };
}

/** A break was only assumed, and the replay shows that there is none. */
function cleared(all: Evidence, tables: Node[]): Judgement {
  const isAltered = tables.flatMap((table) => effectOn(all, table) ?? []).some(altersData);
  const evidence = 'worst_case';
  return isAltered
    ? { impact: 'distorted', evidence, reason: 'It still runs, on data that the change can alter.' }
    : { impact: 'advisory', evidence, reason: 'It still runs, on a table that loses a column.' };
}

function judge(evidence: Evidence, table: Node | undefined, read: OutsideRead): Judgement | undefined {
  const { columns, isIndirect, mayReadMore } = read;
  const judgement =
    table &&
    judgeRead(evidence, {
      table,
      evidence: columns ? 'derived' : 'worst_case',
      columns: (columns ?? []).map((name) => name.toLowerCase()),
    });
  if (table && judgement?.impact === 'safe' && mayReadMore) {
    const worst = judge(evidence, table, { table: read.table })?.impact;
    const reason = `Its column lineage avoids what changes in ${table.name}, but does not show filters and joins.`;
    if (worst === 'broken' || worst === 'distorted') return { ...judgement, impact: 'advisory', reason };
  }
  return judgement && isIndirect ? { ...judgement, isProvenBreak: false } : judgement;
}

function gapsIn(replays: Replay[], skipped: number, hidden: BlindSpot[]): string[] {
  const whys: Partial<Record<Replay['outcome'], string>> = {
    timed_out: 'it ran out of time',
    still_fails: 'in the sandbox it fails without the change too',
  };
  return [
    ...replays.flatMap(({ consumer, query, outcome }) =>
      whys[outcome] ? `The observed query ${query} of ${consumer}: ${whys[outcome]}.` : [],
    ),
    ...(skipped > 0
      ? [
          `${count(skipped, 'more observed query', 'more observed queries')}: only ${MAX_REPLAYS} are replayed.`,
        ]
      : []),
    ...hidden.map(({ what }) => `${what}, for the observed queries.`),
  ];
}

function asExposure({ name, kind, tags }: OutsideReader): Node {
  const id = `outside.${kind}.${name}`;
  return { id, name, kind: 'exposure', meta: { type: kind }, tags, parents: [], fingerprint: '', keys: [] };
}
