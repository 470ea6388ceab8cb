import { findShowableColumns, hasPii, withholdsRows } from '../../lineage/labels.js';
import type { Workspace } from '../../workspace.js';
import type { Baseline, Candidate, ProofContext } from '../context.js';
import { Boundaries } from './boundaries.js';
import { Composer, type Input } from './compose.js';
import { composeBoth, type Setup } from './experiment.js';
import { Budget, Runner } from './runner.js';
import type { Subject } from './subjects.js';

/** So that one model cannot use up the whole proof's budget. */
export const MAX_QUERIES_PER_MODEL = 200;

/** What every experiment of one proof shares. */
export class Experiments {
  readonly composer: Composer;
  readonly boundaries: Boundaries;
  private readonly budget: Budget;
  private showable?: ProofContext['mayShow'][];

  constructor(
    private readonly workspace: Workspace,
    readonly context: ProofContext,
    before: Baseline | Candidate = context.baseline,
  ) {
    const { warehouse, candidate, budget } = context;
    this.composer = new Composer(warehouse, {
      before: { graph: before.lineage.graph, tables: before },
      after: { graph: candidate.lineage.graph, tables: candidate },
    });
    this.boundaries = new Boundaries(this.composer);
    this.budget = new Budget(budget.max_synthetic_queries);
  }

  /** A change cannot reveal a column by removing its label. */
  mayShow({ node }: Pick<Input, 'node'>, column: string): boolean {
    const { baseline, candidate, mayShow } = this.context;
    if (withholdsRows(this.workspace)) return false;
    if (![baseline, candidate].some(({ lineage }) => hasPii(lineage.graph))) return true;
    this.showable ??= [mayShow, findShowableColumns(this.workspace, baseline.lineage)];
    return node !== undefined && this.showable.every((check) => check(node, column));
  }

  setUp(subject: Subject): Setup {
    const { composer, boundaries } = this;
    const { before, after } = composeBoth(composer, subject, boundaries.nearest(subject));
    const isFixed = boundaries.findFixed([...before.inputs, ...after.inputs]);
    const runner = new Runner(
      this.context.warehouse,
      new Budget(MAX_QUERIES_PER_MODEL, this.budget),
      isFixed,
    );
    return { runner, composer, mayShow: (input, column) => this.mayShow(input, column) };
  }
}
