import type { FailureContext } from '../playbook.js';
import type { Candidate } from './candidate.js';
import { breaksSyntax, editCompiled, mayParse, type Trial, tryRevision, trySql } from './trial.js';
import { wordSet } from './words.js';

const MAX_CANDIDATES = 600;
/** dbt takes seconds to compile a candidate. */
const MAX_COMPILED = { dbt: 10, sql: 60 };

/** `runs`: the query has no error left. `advances`: it has another one, so there may be a second fault. */
type Outcome = 'runs' | 'advances' | 'fails';
export type Tried = Trial & { candidate: Candidate; outcome: Outcome };

/** Tries candidates within a budget. */
export class Trials {
  /** Some were not tried, so a correction that works may not be the only one. */
  hasSkipped = false;
  private tried = 0;
  private compiled = 0;
  /** The same two trials with no edit. */
  private inPlace?: Promise<Trial>;
  private recompiled?: Promise<Trial>;

  constructor(private readonly context: FailureContext) {}

  async run(candidate: Candidate): Promise<Tried | undefined> {
    const { context } = this;
    const { workspace, revision, fault, build } = context;
    if (this.tried++ >= MAX_CANDIDATES) return this.skip();
    for (const [file, text] of candidate.edits) if (!(await mayParse(context, file, text))) return undefined;
    const sql = await editCompiled(context, candidate);
    if (sql) {
      const control = await (this.inPlace ??= trySql(context, fault.node?.sql ?? ''));
      return this.judge(candidate, await trySql(context, sql), control.error);
    }
    if (await breaksSyntax(context, candidate)) return undefined;
    if (this.compiled++ >= MAX_COMPILED[workspace.pipeline.kind]) return this.skip();
    const isPlain =
      build.graph.nodes.length === 0 || (workspace.pipeline.kind === 'sql' && context.error.is('syntax'));
    const control = isPlain ? fault : await (this.recompiled ??= tryRevision(context, revision));
    if (!control.error && !this.isNamed(candidate)) return undefined;
    const trial = await tryRevision(context, await workspace.repository.edit(revision, candidate.edits));
    return this.judge(candidate, trial, control.error);
  }

  private skip(): undefined {
    this.hasSkipped = true;
  }

  /** Whether the error mentions the name that the candidate corrects. */
  private isNamed({ name, oldName }: Candidate): boolean {
    const { fault, error } = this.context;
    const isMissing = name !== undefined && name.meant.toLowerCase() === error.missingColumn?.toLowerCase();
    return isMissing || wordSet(fault.error).has((name?.typed ?? oldName ?? '').toLowerCase());
  }

  private judge(candidate: Candidate, trial: Trial, before: string): Tried {
    const { workspace, fault } = this.context;
    const { dialect } = workspace.warehouse;
    const [old, now] = [dialect.parseError(before), dialect.parseError(trial.error)];
    const isOwnError = now.names.some((name) => name.toLowerCase() === candidate.name?.meant.toLowerCase());
    const isOther = !now.is('syntax') && !isOwnError && now.summary !== old.summary;
    // A trial does not show every fault, such as a broken contract. Only the error's text can then point at a correction.
    const isShown = before !== '' || this.isNamed(candidate);
    // An edit that has nothing to do with the fault can also cause another error, which then comes first.
    const isRelated =
      old.is('syntax') || this.isNamed(candidate) || (!fault.node && candidate.file === fault.file);
    const outcome = !isShown
      ? 'fails'
      : !trial.error
        ? 'runs'
        : before && isOther && isRelated
          ? 'advances'
          : 'fails';
    return { ...trial, candidate, outcome };
  }
}
