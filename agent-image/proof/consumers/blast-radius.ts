import { type Consumer, IMPACTS, type Replay, type Severity } from '../../../lib/contracts/proof.js';
import { hasLabel, isCertified } from '../../lineage/labels.js';
import { type Catalog, type Reads, readsOf } from '../../lineage/reads.js';
import type { Node } from '../../pipelines/graph.js';
import { codeownersOf, readCodeowners } from '../../repo/codeowners.js';
import { findTable, type Table } from '../../sandbox/warehouse.js';
import { sameRelation } from '../../sql/names.js';
import type { Evidence, Fact } from '../evidence.js';
import {
  altersData,
  effectOn,
  isGone,
  type Judgement,
  judgeModel,
  judgeRead,
  judgeReplay,
  named,
  worstJudgement,
} from './impact.js';
import { assessOutsiders } from './outside-readers.js';
import { replayOf, type Stage } from './replay.js';

const MAX_REPLAYS = 50;
const MANY_CONSUMERS = 10;

export interface BlastRadius {
  stage: Stage;
  consumers: Consumer[];
  replay: Replay[];
  severity: Severity;
  reviewers: string[];
  facts: Fact[];
  unchecked: string[];
}

/** `node` is as the base commit has it, so that a change cannot edit its own consumers out of the way. */
type Assessed = Judgement & Reads & { node: Node; owners: string[] };

/** Who reads what the change reaches, and what it does to them. */
export async function assessConsumers(evidence: Evidence): Promise<BlastRadius> {
  const { workspace, before, lineage, effects, isRepair } = evidence;
  const { warehouse, repository, base } = workspace;
  const { graph } = lineage;
  const gone = before.nodes.filter((node) => isGone(evidence, node));
  const reached = [...effects.map(({ node }) => node), ...gone];
  const baseTables = await warehouse.tables('base');
  const catalog = catalogOf(evidence, [baseTables, await warehouse.tables('production')]);
  const hasBase = baseTables.length > 0;
  const stage: Stage = { warehouse, catalog, hasBase, isComparable: hasBase && !isRepair, replayed: [] };
  const result: BlastRadius = {
    stage,
    consumers: [],
    replay: [],
    severity: 'LOW',
    reviewers: [],
    facts: [],
    unchecked: [],
  };
  if (reached.length === 0) return result;

  const codeowners = codeownersOf(await readCodeowners(repository.git, base));
  const below = graph.downstream(reached.flatMap((node) => graph.childrenOf(node)));
  const exposures = [...graph.nodes, ...before.nodes].filter(({ kind }) => kind === 'exposure');
  const models = below.filter(({ kind, relation }) => kind === 'model' && relation);

  const assessed: Assessed[] = [];
  for (const [id, latest] of new Map([...exposures, ...models].map((node) => [node.id, node]))) {
    const node = before.get(id) ?? latest;
    const isModel = node.kind === 'model';
    const inputs = [...before.inputsOf(node), ...graph.inputsOf(graph.get(id) ?? node)].flatMap(
      ({ relation }) => catalog.find((table) => sameRelation(table.node.relation, relation))?.node ?? [],
    );
    const reads = await readsOf(workspace, catalog, node, inputs);
    // A consumer that the change itself adds has no files in the base commit.
    if (before.nodes.length > 0 && !before.get(id)) reads.errors = [];
    const judgements = isModel
      ? [judgeModel(evidence, latest)]
      : reads.reads.flatMap((read) => judgeRead(evidence, read) ?? []);
    const replays =
      judgements.length > 0 && !workspace.job.spec.without_data
        ? await replayAll(evidence, stage, node, reads, result)
        : [];
    const judgement = worstJudgement([
      ...doubtsAbout(reads, judgements.length > 0),
      ...judgements.map((each) => (isModel ? each : eased(each, reads, replays))),
      ...replays.flatMap((replay) => judgeReplay(replay) ?? []),
    ]);
    const owners = node.owner ? [node.owner] : codeowners(node.file);
    if (judgement) assessed.push({ ...judgement, ...reads, node, owners });
  }

  const { labels, gaps, ...outsiders } = await assessOutsiders(
    evidence,
    stage,
    [...reached, ...models],
    result,
  );
  const labelsOn = ({ relation }: Node) => labels.filter(({ table }) => sameRelation(table, relation));
  const tagged = (node: Node): Node => ({
    ...node,
    tags: [...(node.tags ?? []), ...labelsOn(node).flatMap(({ tags }) => tags)],
  });
  for (const each of assessed) {
    each.owners = [...new Set([...each.owners, ...labelsOn(each.node).flatMap(({ owners }) => owners)])];
    each.node = tagged(each.node);
  }
  for (const outsider of outsiders.assessed)
    assessed.push({ ...outsider, reads: [], queries: [], errors: [], undeclared: [] });

  const hurt = assessed.filter(({ impact }) => impact === 'broken' || impact === 'distorted');
  const altered = [...effects.filter(altersData).map(({ node }) => node), ...gone];
  const altersNothing =
    altered.length + hurt.length === 0 && effects.every(({ change }) => change.removed_columns.length === 0);
  const isLeaf = (node: Node) => graph.childrenOf(node).every(({ kind }) => kind === 'test');
  const unowned = hurt.filter(({ node, owners }) => owners.length === 0 && isLeaf(node));
  // GitHub cannot ask an email address, so the file's code owners are asked as well.
  const reviewersFor = ({ node, owners }: Assessed) =>
    node.owner?.startsWith('@') ? owners : [...owners, ...codeowners(node.file)];
  return {
    stage,
    consumers: assessed
      .map(consumerOf)
      .toSorted((a, b) => IMPACTS.indexOf(a.impact) - IMPACTS.indexOf(b.impact)),
    replay: result.replay,
    severity: severityOf(
      hurt,
      altered.map((node) => tagged(before.get(node.id) ?? node)),
    ),
    reviewers: [...new Set(hurt.flatMap(reviewersFor))],
    facts: [
      ...(altersNothing ? [] : [...assessed.flatMap(factsAbout), ...unowned.map(unownedFact)]),
      ...gaps.facts,
    ],
    unchecked: [...gaps.lines, ...(altersNothing ? [] : result.unchecked)],
  };
}

function catalogOf({ before, oldLineage, lineage }: Evidence, earlier: Table[][]): Catalog {
  const now = lineage.graph.nodes.filter(({ relation }) => relation);
  const isReplaced = ({ relation }: Node) => now.some((node) => sameRelation(node.relation, relation));
  return [...before.nodes.filter((node) => node.relation && !isReplaced(node)), ...now].map((node) => {
    const had = earlier.flatMap((tables) => findTable(tables, node.relation)?.columns ?? []);
    const columns = [
      ...lineage.columnsOf(node),
      ...oldLineage.columnsOf(node),
      ...had.map(({ name }) => name.toLowerCase()),
    ];
    return { node, columns: [...new Set(columns)] };
  });
}

async function replayAll(
  evidence: Evidence,
  stage: Stage,
  { name }: Node,
  { queries, reads }: Reads,
  into: Pick<BlastRadius, 'replay' | 'unchecked'>,
): Promise<Replay[]> {
  const readsUnstable = reads.some(({ table, evidence: how, columns }) =>
    effectOn(evidence, table)?.change.unstable?.some(
      (column) => how === 'worst_case' || columns.includes(column.toLowerCase()),
    ),
  );
  const start = into.replay.length;
  for (const query of queries) {
    const subject = `The saved ${named(query.name)} of ${name}`;
    if (into.replay.length === MAX_REPLAYS) {
      into.unchecked.push(`${subject}: only ${MAX_REPLAYS} queries are replayed.`);
      continue;
    }
    const replay = await replayOf(stage, name, query);
    if (replay.outcome === 'changed' && readsUnstable) replay.outcome = 'runs';
    if (replay.outcome === 'timed_out') into.unchecked.push(`${subject}: it ran out of time.`);
    if (replay.outcome === 'still_fails') into.unchecked.push(`${subject}: it fails without the change too.`);
    into.replay.push(replay);
  }
  return into.replay.slice(start);
}

/** A consumer whose every query gives what it gave before is not distorted yet. */
function eased(judgement: Judgement, { queries }: Reads, replays: Replay[]): Judgement {
  const areSame = replays.filter(({ outcome }) => outcome === 'same').length === queries.length;
  return judgement.impact === 'distorted' && judgement.evidence === 'derived' && areSame
    ? {
        ...judgement,
        impact: 'advisory',
        reason: `${judgement.reason} Its saved queries give the same results.`,
      }
    : judgement;
}

/** An error counts even where the change seems not to reach: a mistyped table may be one that it does. */
function doubtsAbout({ errors, undeclared }: Reads, isReached: boolean): Judgement[] {
  const doubts = errors.map((error): Judgement => ({
    impact: 'advisory',
    evidence: 'worst_case',
    reason: `It ${error}.`,
  }));
  if (isReached && undeclared.length > 0) {
    const reason = `Its own queries read ${undeclared.join(', ')}, which it does not declare.`;
    doubts.push({ impact: 'advisory', evidence: 'derived', reason });
  }
  return doubts;
}

function factsAbout({ node, isProvenBreak, reason, errors, undeclared }: Assessed): Fact[] {
  const contradictions = [
    ...errors.map((error) => `${node.name} ${error}, so what the change does to it is not known.`),
    ...(undeclared.length > 0
      ? [`The queries of ${node.name} read ${undeclared.join(', ')}, which it does not declare.`]
      : []),
  ];
  return [
    ...(isProvenBreak
      ? [{ condition: 'broken_consumer', node, message: `${node.name} breaks. ${reason}` } as const]
      : []),
    ...contradictions.map((message) => ({ condition: 'contradicted_declaration', node, message }) as const),
  ];
}

function unownedFact({ node, impact }: Assessed): Fact {
  return {
    condition: 'unowned_consumer',
    node,
    message: `${node.name} is ${impact}, and has no owner to tell.`,
  };
}

function consumerOf({ node, impact, evidence, reason, owners }: Assessed): Consumer {
  const type = node.kind === 'exposure' ? node.meta?.type : undefined;
  const tags = [...new Set([...(node.tags ?? []), ...(isCertified(node) ? ['certified'] : [])])];
  return {
    name: node.name,
    kind: typeof type === 'string' ? type : node.kind,
    impact,
    evidence,
    reason,
    owners,
    tags,
  };
}

function isImportant(node: Node): boolean {
  return isCertified(node) || hasLabel(node, /^critical$/i) || node.meta?.maturity === 'high';
}

/** The rubric in docs/proof.md#severity. */
function severityOf(hurt: Assessed[], altered: Node[]): Severity {
  const broken = hurt.filter(({ impact }) => impact === 'broken').map(({ node }) => node);
  if (broken.some(isImportant)) return 'CRITICAL';
  const touched = [...hurt.map(({ node }) => node), ...altered];
  if (broken.length > 0 || hurt.length >= MANY_CONSUMERS || touched.some(isImportant)) return 'HIGH';
  return touched.length > 0 ? 'MEDIUM' : 'LOW';
}
