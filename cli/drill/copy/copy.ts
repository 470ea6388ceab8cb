import { join } from 'node:path';
import { handover, type Job } from '../../../agent-image/job.js';
import { installPackages } from '../../../agent-image/pipelines/dbt/packages.js';
import { DbtWorker } from '../../../agent-image/pipelines/dbt/worker.js';
import type { WarehouseCopy } from '../warehouses/warehouse.js';
import type { Build, Builder, Table } from './build.js';
import { CheckoutCopy } from './checkout.js';
import { dbtBuilder, writeProfile } from './dbt-builder.js';
import { folderBuilder } from './folder-builder.js';
import type { Original } from './original.js';

/** The folder of a saved warehouse and data files. Any copy can restore it. */
export type State = string;

/** A build was stopped at its time limit, as when an edit has made a join multiply its rows. */
export class SlowBuild extends Error {}

/** The programs that run on a copy. `stop` kills them. */
interface Programs {
  warehouse: WarehouseCopy;
  builder: Builder;
  stop: AbortController;
}

/** A private checkout and warehouse, in which one case after another runs. dbt stays loaded between them. */
export class Copy {
  /** The longest that a build may take. */
  maxSeconds?: number;

  private constructor(
    readonly folder: string,
    readonly projectDir: string,
    readonly checkout: CheckoutCopy,
    private programs: Programs,
    private readonly start: () => Promise<Programs>,
  ) {}

  /** `folder` is inside `root`, which holds all of the drill's files. */
  static async open(original: Original, root: string, folder: string, signal: AbortSignal): Promise<Copy> {
    const { spec, production, profile, commit, kind } = original;
    const { repo, path } = spec.pipeline;
    const job: Job = { spec, workDir: folder, signal, report: async () => {} };
    const checkout = await CheckoutCopy.clone(repo, handover(folder).tree, path, commit);
    const projectDir = join(checkout.root, path);
    if (kind === 'dbt') await installPackages(job);

    async function start(): Promise<Programs> {
      const stop = new AbortController();
      const stoppable = { ...job, signal: AbortSignal.any([signal, stop.signal]) };
      const worker = kind === 'dbt' ? await DbtWorker.open(stoppable, join(folder, 'dbt')) : undefined;
      const folders = { folder: join(folder, 'warehouse'), allowed: root, cwd: projectDir };
      const warehouse = await production.openCopy(folders, stoppable.signal, worker?.dbt);
      if (!worker) return { warehouse, builder: folderBuilder(checkout, warehouse, path), stop };

      await writeProfile(folder, profile, warehouse.target());
      const targetDir = join(folder, 'target');
      const builder = await dbtBuilder({
        job,
        worker,
        adapter: warehouse.adapter(),
        profile,
        projectDir,
        targetDir,
      });
      return { warehouse, builder, stop };
    }
    return new Copy(folder, projectDir, checkout, await start(), start);
  }

  get warehouse(): WarehouseCopy {
    return this.programs.warehouse;
  }

  /** Returns how the copy differs from production, a sentence each. */
  copyProduction(): Promise<string[]> {
    return this.warehouse.copyProduction(async () => {
      const code = await this.checkout.readCode();
      return [...code.values(), ...(await this.programs.builder.listNames())].join('\n');
    });
  }

  async build(options?: { fullRefresh?: boolean }): Promise<Build> {
    const { builder, stop } = this.programs;
    const { maxSeconds } = this;
    const timer = maxSeconds && setTimeout(() => stop.abort(), maxSeconds * 1000);
    const [result] = await Promise.allSettled([builder.build(options)]);
    clearTimeout(timer);
    if (stop.signal.aborted) {
      await this.warehouse.close();
      this.programs = await this.start();
      throw new SlowBuild(
        `A build took over ${maxSeconds} seconds. Run the drill on a less busy machine, or with --jobs 1.`,
      );
    }
    if (result.status === 'rejected') throw result.reason;
    return result.value;
  }

  isStale(source: Table): Promise<boolean> {
    return this.programs.builder.isStale(source);
  }

  async save(state: State): Promise<State> {
    await this.warehouse.save(state);
    await this.checkout.save(join(state, 'files'));
    return state;
  }

  async restore(state: State): Promise<void> {
    await this.warehouse.restore(state);
    await this.checkout.restore(join(state, 'files'));
  }

  /** Runs SQL that writes to these tables. A seed is loaded from its file on every run, so its file is written too. */
  async load(scripts: string[], tables: Table[]): Promise<void> {
    await this.warehouse.load(
      scripts,
      tables.flatMap(({ relation }) => relation ?? []),
    );
    for (const { kind, relation, file } of tables)
      if (kind === 'seed' && relation && file)
        await this.warehouse.writeCsv(relation, join(this.checkout.root, file));
  }

  close(): Promise<void> {
    this.programs.stop.abort();
    return this.warehouse.close();
  }
}
