// Which tables get synthetic rows, which are computed from them, and which keep their real rows.
import type { Lineage } from '../../lineage/lineage.js';
import type { Node } from '../../pipelines/graph.js';
import { findFileReads } from '../../sql/file-uses.js';
import { listWords } from './candidates.js';
import { canInline, type Composer, type Input, SIDES } from './compose.js';
import { listColumns } from './conditions.js';
import { composeBoth } from './experiment.js';
import { type Case, isGroup } from './rows.js';
import type { Subject } from './subjects.js';

/** Models further upstream get synthetic rows themselves. */
const MAX_INLINED = 25;

export class Boundaries {
  private readonly constants = new Map<string, boolean>();
  private readonly hasSources: boolean;

  constructor(private readonly composer: Composer) {
    this.hasSources = composer.versions.after.graph.nodes.some(({ kind }) => kind === 'source');
  }

  /** Its rows are in the repository, so only another change can alter them. A project with no sources loads its seeds. */
  isConstant(node: Node | undefined): boolean {
    if (!node) return false;
    if (node.materialization === 'seed') return this.hasSources;
    if (!this.constants.has(node.id)) {
      this.constants.set(node.id, false);
      const sql = canInline(node) ? node.sql : undefined;
      const readsConstants = (text: string) =>
        findFileReads(text).length === 0 &&
        this.composer.findReads('after', text).every((read) => this.isConstant(read.node));
      this.constants.set(node.id, sql !== undefined && readsConstants(sql));
    }
    return this.constants.get(node.id) ?? false;
  }

  /**
   * The model's own inputs, where both queries can read the same ones. An input that has other columns now, or that
   * one query reads in place of a related one, is computed instead.
   */
  nearest(subject: Subject): (node: Node) => boolean {
    const { versions } = this.composer;
    const listColumnNames = (id: string) =>
      SIDES.map((side) => {
        const { graph, tables } = versions[side];
        return JSON.stringify(tables.find(graph.get(id)?.relation)?.columns);
      });
    const inlined = new Set<string>();
    const inlines = ({ id }: Node) =>
      id !== subject.node.id && (inlined.has(id) || new Set(listColumnNames(id)).size > 1);
    for (let size = -1; size < inlined.size && size < MAX_INLINED;) {
      size = inlined.size;
      const { before, after } = composeBoth(this.composer, subject, inlines);
      for (const [side, own, other] of [
        ['before', before, after],
        ['after', after, before],
      ] as const) {
        const { graph } = versions[side];
        const theirs = new Set(graph.upstream([...other.inputs].flatMap(({ node }) => node ?? [])));
        for (const { node } of [...own.inputs].filter((input) => !other.inputs.has(input))) {
          const isRelated = node && graph.upstream([node]).some((each) => theirs.has(each));
          if (isRelated && canInline(node) && !this.isConstant(node)) inlined.add(node.id);
        }
      }
    }
    return inlines;
  }

  /** The sources, so that the logic and the tests of every model in between apply. */
  furthest(subject: Subject): (node: Node) => boolean {
    const nearest = this.nearest(subject);
    const ids = SIDES.flatMap((side) => {
      const upstream = this.composer.versions[side].graph.upstream([subject.node]);
      const models = upstream.filter(
        (node) => node.id !== subject.node.id && canInline(node) && !this.isConstant(node),
      );
      return models.slice(-MAX_INLINED).map(({ id }) => id);
    });
    return (node) => ids.includes(node.id) || nearest(node);
  }

  /** A model that reads nothing but seeds is tried on other rows of those. */
  findFixed(inputs: Input[]): (input: Input) => boolean {
    const { graph } = this.composer.versions.after;
    const readsSeed = ({ node }: Input) =>
      node && graph.upstream([node]).some(({ materialization }) => materialization === 'seed');
    const varied = inputs.every(({ node }) => this.isConstant(node)) ? inputs.filter(readsSeed) : [];
    return (input) => this.isConstant(input.node) && !varied.includes(input);
  }
}

/**
 * The case needs a particular value in a column that an upstream model computes. Rows of the sources may fail to give
 * that value although real ones can, so their failure does not rule the case out.
 */
export function needsComputedValue(lineage: Lineage, cases: Case[]): boolean {
  const isComputed = (node: Node | undefined, column: string): boolean => {
    if (!node || !canInline(node)) return false;
    const pieces = lineage.getTrace(node)?.columns.get(column.toLowerCase())?.pieces;
    if (!pieces) return true;
    const words = listWords(pieces);
    const isResult = (at: number) => pieces[at] === 'then' || pieces[at] === 'else';
    const hasListedResults =
      words[0] === 'case' &&
      pieces.every(
        (_, at) =>
          !isResult(at) ||
          (typeof pieces[at + 1] === 'string' &&
            /^(when|else|end)$/.test(listWords(pieces.slice(at + 2, at + 3)).join())),
      );
    if (hasListedResults) return false;
    const isCopy = words.every(
      (word, at) =>
        /^(cast|as|::|\(|\)|union|lower|upper|trim)$/.test(word) || /^(as|::)$/.test(words[at - 1] ?? ''),
    );
    return !isCopy || listColumns(pieces).some((ref) => isComputed(lineage.graph.get(ref.table), ref.column));
  };
  return cases.flat().some((each) => {
    if (each.kind !== 'edit' || !each.isAimed) return false;
    const { field, value } = each;
    // Zero and less are what a count or an amount most often cannot be, and the sources are tried with those anyway.
    const isOutOfRange = field.domain.kind === 'number' && Number(value(({ madeUp }) => madeUp)) <= 0;
    return !isOutOfRange && isComputed(field.input.node, field.name);
  });
}

/** Random groups of source rows may miss what one group showed. Only a model that merges rows can prevent a group. */
export function isPossibleGroup(cases: Case[], upstream: Node[]): boolean {
  const merges = ({ sql = '' }: Node) => /\b(group\s+by|distinct|qualify|row_number)\b/i.test(sql);
  return cases.some(isGroup) && !upstream.some(merges);
}
