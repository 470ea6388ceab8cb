// The pairs of queries that a change to a model's logic comes down to.
import type { Lineage } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import type { Column } from '../../sandbox/warehouse.js';
import { canMean } from '../../sql/names.js';
import type { Grammar } from '../../sql/parser.js';
import { readStatements, type Statement } from '../../sql/statements/index.js';
import { replaceReads } from '../../pipelines/inline.js';
import { isSameSql } from '../code-changes.js';
import type { ProofContext } from '../context.js';
import type { Effect } from '../evidence.js';
import { onBothSides, type Sides } from './compose.js';

export interface Subject {
  /** As the change leaves it. */
  node: Node;
  queries: Sides<string>;
  /** The outputs, where the model's table shows them. */
  columns?: Sides<Column[]>;
  /** The outputs that already differ on today's rows, or between two builds. */
  ignored: string[];
  /** The queries are those of an incremental run. */
  isIncrement?: boolean;
  /** For a repair: the broken code. The queries are meant to differ, so only rows that a new constant drops count. */
  repaired?: string;
}

/** `unsupported` says why some of the model's changed logic is not among the subjects. */
export function findSubjects(
  { baseline, candidate, warehouse }: ProofContext,
  { node, change }: Effect,
): { subjects: Subject[]; unsupported?: 'python' | 'statements' } {
  const old = baseline.lineage.graph.get(node.id);
  // Other rows are a finding already.
  if (!old || (change.rows && change.rows.added + change.rows.removed > 0)) return { subjects: [] };
  const ignored = [...(change.shared?.changed ?? []).map(({ column }) => column), ...(change.unstable ?? [])];
  const isEdited = ({ before, after }: Sides<string>) =>
    !isSameSql({ ...old, sql: before }, { ...node, sql: after });

  if (old.sql && node.sql) {
    const [before, after] = [baseline.find(old.relation)?.columns, candidate.find(node.relation)?.columns];
    const isPlain = [old, node].every(({ materialization = '' }) => /^(table|view)$/.test(materialization));
    const whole = { before: old.sql, after: node.sql };
    if (isEdited(whole))
      return {
        subjects: [
          {
            node,
            queries: whole,
            ignored,
            columns: isPlain && before && after ? { before, after } : undefined,
          },
        ],
      };
    const [was, now] = [baseline, candidate].map(({ build }) => build.graph.get(node.id)?.sql);
    const isIncrement =
      node.materialization === 'incremental' && was && now && isEdited({ before: was, after: now });
    return {
      subjects: isIncrement ? [{ node, queries: { before: was, after: now }, ignored, isIncrement }] : [],
    };
  }
  if (old.fingerprint === node.fingerprint) return { subjects: [] };
  if (old.script === undefined || node.script === undefined)
    return { subjects: [], unsupported: /\.py$/i.test(node.file ?? '') ? 'python' : undefined };

  const scripts = { before: old, after: node };
  const { before, after } = onBothSides((side) => readSteps(scripts[side], warehouse.dialect.grammar));
  const isPaired = before.queries.length === after.queries.length;
  const pairs = isPaired
    ? before.queries.map((sql, at) => ({ before: sql, after: after.queries[at] ?? '' }))
    : [];
  return {
    subjects: pairs.filter(isEdited).map((queries) => ({ node, queries, ignored })),
    unsupported:
      !isPaired || isEdited({ before: before.edits, after: after.edits }) ? 'statements' : undefined,
  };
}

/** `base` is the broken commit. The baseline is that too, or the project without the commit that broke it. */
export function findRepairSubjects(
  { baseline }: ProofContext,
  base: Lineage,
  { node, change }: Effect,
): ReturnType<typeof findSubjects> {
  const [old, broken] = [baseline.lineage, base].map(({ graph }) => graph.get(node.id));

  if (
    !old?.sql ||
    !node.sql ||
    !baseline.built.has(node.id) ||
    isSameSql(old, node) ||
    (broken && isSameSql(broken, node))
  )
    return { subjects: [] };
  const queries = { before: old.sql, after: node.sql };
  return {
    subjects: [
      { node, queries, ignored: change.unstable ?? [], repaired: broken?.sql ?? broken?.template ?? '' },
    ],
  };
}

/** The queries that fill a script's table, with its temporary tables written out, and the statements that edit rows. */
function readSteps({ script = '', relation }: Node, grammar: Grammar): { queries: string[]; edits: string } {
  const temporary = new Map<string, string>();
  const [queries, edits]: [string[], string[]] = [[], []];
  const statements = readStatements(script, grammar);
  const countWrites = (name: string) =>
    statements.filter(
      ({ kind, writes }) => kind !== 'drop' && writes.some(({ parts }) => parts.join() === name),
    ).length;
  const textOf = ({ start, end }: Pick<Statement, 'start' | 'end'>) => script.slice(start, end);

  for (const statement of statements) {
    const {
      kind,
      query,
      writes: [write],
    } = statement;
    if (!write) continue;
    const name = write.parts.join();
    const isOwn = relation !== undefined && canMean(write.parts, relation);
    const sql = query && replaceReads(textOf(query), (parts) => temporary.get(parts.join()), grammar);
    if (sql && kind === 'create' && !isOwn && countWrites(name) === 1) temporary.set(name, `(\n${sql}\n)`);
    else if (sql && isOwn) queries.push(sql);
    else if (sql || /^(update|delete|merge)$/.test(kind)) edits.push(textOf(statement));
  }
  return { queries, edits: edits.join(';\n') };
}
