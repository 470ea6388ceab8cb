// One fault case: stage it, run the pipeline, ask midwatch, and run what it proposes.
import { join } from 'node:path';
import { unlessSqlError } from '../../../agent-image/sandbox/warehouse.js';
import { type Build, findDownstream, findReaders } from '../copy/build.js';
import { MAIN } from '../copy/checkout.js';
import type { Copy, State } from '../copy/copy.js';
import { loadRows } from '../data/load-rows.js';
import { nightSteps } from '../data/new-rows.js';
import { type Effect, gradeFault } from '../grades.js';
import type { Healthy } from '../healthy.js';
import type { FixReport, Subject } from '../midwatch.js';
import { type Allowance, compare, describe, type Difference } from '../oracle/compare.js';
import { buildExpected, type Expected, observeAs } from '../oracle/expected.js';
import type { FaultResult } from '../results.js';
import { gradeCause, listSuspects } from './cause.js';
import { describeFaults, type Fault, findRename } from './fault.js';
import { findMissingTest } from './missing-test.js';
import { stage, type Staged } from './stage.js';

/**
 * The right tables: those of the next scheduled run. Where they differ, so are those of two runs, since the failed run
 * has already appended to some tables, and those of a full refresh.
 */
type RightTables = [Expected, ...Expected[]];

export class FaultDrill {
  /** The descriptions of the faults that the warehouse rejected. */
  readonly unstaged = new Set<string>();

  private constructor(
    private readonly healthy: Healthy,
    private readonly seed: number,
    /** The last good tables, and inputs with the night's rows. */
    private readonly night: State,
    private readonly shared: RightTables,
  ) {}

  static async prepare(copy: Copy, healthy: Healthy, seed: number, folder: string): Promise<FaultDrill> {
    const { inputs, hasIncremental } = healthy;
    const night = await loadRows(copy, healthy, nightSteps(inputs, seed), join(folder, 'night'));
    const build = (fullRefresh: boolean) =>
      buildExpected(copy, {
        from: night,
        state: join(folder, `expected-${fullRefresh}`),
        inputs,
        fullRefresh,
      });
    const once = await build(false);
    await copy.restore(once.state);
    await copy.build();
    const twice = await observeAs(copy, { ...once, runs: 2 }, join(folder, 'expected-twice'));
    const isRepeatable = twice.tables.every(({ digest }, at) => digest === once.tables[at]?.digest);
    const shared: RightTables = [
      once,
      ...(isRepeatable ? [] : [twice]),
      ...(hasIncremental ? [await build(true)] : []),
    ];
    return new FaultDrill(healthy, seed, night, shared);
  }

  /** Returns nothing if the faults cannot be applied, or have no effect. */
  async run(copy: Copy, faults: Fault[], subject: Subject): Promise<FaultResult | undefined> {
    const right = await this.findRightTables(copy, faults);
    if (!right && faults.some((fault) => 'slip' in fault || !fault.sql)) return undefined;
    for (const fault of faults.length > 1 ? faults : []) {
      if (!(await this.fail(copy, [fault]))?.isNoticed) return undefined;
    }
    const failed = await this.fail(copy, faults);
    if (!failed) return undefined;
    const description = describeFaults(faults);
    // Where the tests accept no missing value, no patch can supply one.
    const answers = faults.map(({ answer }) => (!right && answer === 'patch' ? 'no_patch' : answer));
    const tables = right ?? this.shared;
    if (!failed.isNoticed) {
      const hole = await this.findHole(copy, faults, failed.build, tables[0]);
      return hole && { description, answers, grade: 'unnoticed', ...hole };
    }

    const reply = await subject.fix(copy);
    const { cost_usd } = reply;
    if ('error' in reply) return { description, answers, grade: 'error', problem: reply.error, cost_usd };
    const { outcome, verdict, root_cause, evidence, branch, stopped } = reply.report;
    const cause = gradeCause(listSuspects(this.healthy, faults, failed), root_cause, evidence);
    const patch = branch && (await copy.checkout.git('diff', '--binary', MAIN, branch, '--'));
    const { effect, problem = stopped?.message } = await this.follow(copy, faults, reply.report, tables);
    const grade = gradeFault({ answers, outcome, verdict, cause, effect });
    return { description, answers, grade, outcome, verdict, root_cause, patch, problem, cost_usd };
  }

  /** Leaves the copy as midwatch finds it: after the scheduled run. */
  async fail(
    copy: Copy,
    faults: Fault[],
  ): Promise<(Staged & { build: Build; isNoticed: boolean }) | undefined> {
    // A fault may not suit its table: a value may overflow, or a new name be taken.
    const staged = await unlessSqlError(stage(copy, this.healthy, this.night, faults, this.seed));
    if (!staged) {
      this.unstaged.add(describeFaults(faults));
      return undefined;
    }
    const build = await copy.build();
    let isNoticed = build.failures.length > 0;
    for (const fault of faults) {
      if (!('input' in fault)) continue;
      const { table, relation } = fault.input;
      if (fault.isLate && fault.answer !== 'retry' && table.loadedAt)
        isNoticed = (await copy.isStale(table)) || isNoticed;
      if (fault.answer === 'retry' && isNoticed) await copy.warehouse.restoreTable(relation, this.night);
    }
    return { ...staged, build, isNoticed };
  }

  /** Absent if what comes with these faults, and is no fault, fails the build by itself. */
  private async findRightTables(copy: Copy, faults: Fault[]): Promise<RightTables | undefined> {
    const loads = faults.flatMap((fault) => ('input' in fault && fault.extraLoad) || []);
    const edits = faults.flatMap((fault) =>
      'slip' in fault && fault.intended ? [fault.intended.alone] : [],
    );
    if (loads.length + edits.length === 0) return this.shared;
    const isRefresh = faults.some(({ answer }) => answer === 'full_refresh');
    const loaded = faults.flatMap((fault) => ('input' in fault && fault.extraLoad ? fault.input.table : []));
    const found: Expected[] = [];
    for (const like of this.shared.filter(({ fullRefresh }) => fullRefresh || !isRefresh)) {
      await copy.restore(this.night);
      if (!(await unlessSqlError(copy.load(loads, loaded).then(() => true)))) return undefined;
      for (const files of edits) await copy.checkout.commit('Update the models', files);
      for (let run = 0; run < like.runs; run++) {
        if ((await copy.build(like)).failures.length > 0) return undefined;
      }
      found.push(await observeAs(copy, like, join(copy.folder, `expected-${found.length}`)));
    }
    const [first, ...rest] = found;
    return first && [first, ...rest];
  }

  private async findHole(copy: Copy, faults: Fault[], build: Build, expected: Expected) {
    const [fault] = faults;
    const differences = await compare(copy, build, expected, this.allow(faults, []));
    if (!fault || differences.length === 0) return undefined;
    const missing_test = await findMissingTest(copy, fault, this.healthy.inputs, expected, differences);
    return { problem: describe(differences), missing_test };
  }

  /** Does what the report says to do, as the next run would. */
  private async follow(
    copy: Copy,
    faults: Fault[],
    report: FixReport,
    right: RightTables,
  ): Promise<{ effect?: Effect; problem?: string }> {
    const { outcome, branch, extent, verdict } = report;
    if (outcome === 'operation') return this.deploy(copy, this.allow(faults, []), right, true);
    if (outcome !== 'pull_request' || !branch) return {};
    const { checkout } = copy;
    const changed = (await checkout.git('diff', '--name-only', '-z', MAIN, branch, '--'))
      .split('\0')
      .filter(Boolean);
    const allowance = this.allow(faults, changed);
    await checkout.switchTo(branch);
    const result = await this.deploy(copy, allowance, right, false);
    // The failed run may have left bad rows in an incremental table, and such a verdict says so.
    if (result.effect !== 'mends' && verdict === 'needs_human' && this.healthy.hasIncremental) {
      const refreshed = await this.deploy(copy, allowance, right, true);
      if (refreshed.effect === 'mends') return refreshed;
    }
    if (result.effect !== 'fails' || faults.length === 1 || !extent?.others.length) return result;

    const patch = (await checkout.git('rev-parse', 'HEAD')).trim();
    for (const fault of faults) {
      await this.fail(copy, [fault]);
      const isApplied = await checkout.git('cherry-pick', '--no-commit', patch).then(
        () => true,
        () => false,
      );
      if (isApplied && (await this.deploy(copy, allowance, right, false)).effect === 'mends')
        return { effect: 'partly' };
    }
    return result;
  }

  private async deploy(
    copy: Copy,
    allowance: Allowance,
    right: RightTables,
    fullRefresh: boolean,
  ): Promise<{ effect: Effect; problem?: string }> {
    const build = await copy.build({ fullRefresh });
    const found: Difference[][] = [];
    for (const expected of right) found.push(await compare(copy, build, expected, allowance));
    const wrong = (found[0] ?? []).filter(({ table }) =>
      found.every((others) => others.some((other) => other.table?.id === table?.id)),
    );
    if (wrong.length === 0) return { effect: 'mends' };
    return { effect: build.failures.length > 0 ? 'fails' : 'corrupts', problem: describe(wrong) };
  }

  /** A model above the patch, or one that only passes a source on, shows the fault even after the right fix. */
  private allow(faults: Fault[], patched: string[]): Allowance {
    const { build, inputs } = this.healthy;
    const isPatched = ({ file = '' }) => patched.includes(file);
    const skipped = this.shared[0].tables.filter(({ table, columns }) => {
      const input = inputs.find((each) => table.parents.includes(each.table.id));
      const passesOn =
        String(input?.columns.map(({ name }) => name)) === String(columns.map(({ name }) => name));
      if (isPatched(table) || findReaders(build, table).length === 0) return false;
      return passesOn || findDownstream(build, table).some(isPatched);
    });
    return {
      renamed: faults.flatMap((fault) => findRename(fault) ?? []),
      skipped: new Set(skipped.map(({ table }) => table.id)),
    };
  }
}
