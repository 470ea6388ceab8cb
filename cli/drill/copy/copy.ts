import { join } from 'node:path';
import { handover, type Job } from '../../../agent-image/job.js';
import { installPackages } from '../../../agent-image/pipelines/dbt/packages.js';
import { DbtWorker } from '../../../agent-image/pipelines/dbt/worker.js';
import { ansiName, literal } from '../../../agent-image/sql/names.js';
import type { Builder, Table } from './build.js';
import { CheckoutCopy } from './checkout.js';
import { dbtBuilder, writeProfile } from './dbt-builder.js';
import { WarehouseCopy } from './duckdb-files.js';
import { folderBuilder } from './folder-builder.js';
import type { Original } from './original.js';

/** The folder of a saved warehouse and data files. Any copy can restore it. */
export type State = string;

/** A private checkout and warehouse, in which one case after another runs. dbt stays loaded between them. */
export class Copy {
  private constructor(
    readonly folder: string,
    readonly projectDir: string,
    readonly checkout: CheckoutCopy,
    readonly warehouse: WarehouseCopy,
    readonly builder: Builder,
  ) {}

  /** `folder` is inside `root`, which holds all of the drill's files. */
  static async open(original: Original, root: string, folder: string, signal: AbortSignal): Promise<Copy> {
    const { spec, production, commit, kind } = original;
    const { repo, path } = spec.pipeline;
    const job: Job = { spec, workDir: folder, signal, report: async () => {} };
    const checkout = await CheckoutCopy.clone(repo, handover(folder).tree, path, commit);
    const projectDir = join(checkout.root, path);
    const worker = kind === 'dbt' ? await DbtWorker.open(job, join(folder, 'dbt')) : undefined;
    const folders = { folder: join(folder, 'warehouse'), allowed: root, cwd: projectDir };
    const warehouse = await WarehouseCopy.open(production, folders, signal, worker?.dbt);
    if (!worker)
      return new Copy(folder, projectDir, checkout, warehouse, folderBuilder(checkout, warehouse, path));

    await installPackages(job);
    const { profile } = production;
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
    return new Copy(folder, projectDir, checkout, warehouse, builder);
  }

  async save(state: State): Promise<State> {
    await Promise.all([this.warehouse.save(state), this.checkout.save(join(state, 'files'))]);
    return state;
  }

  async restore(state: State): Promise<void> {
    await Promise.all([this.warehouse.restore(state), this.checkout.restore(join(state, 'files'))]);
  }

  /** Runs SQL that writes to these tables. A seed is loaded from its file on every run, so its file is written too. */
  async load(scripts: string[], tables: Table[]): Promise<void> {
    const exports = tables.flatMap(({ kind, relation, file }) =>
      kind === 'seed' && relation && file
        ? `copy ${ansiName(relation)} to ${literal(join(this.checkout.root, file))} (format csv, header)`
        : [],
    );
    await this.warehouse.connect(async (connection) => {
      for (const script of [...scripts, ...exports]) await connection.run(script);
    });
  }

  close(): void {
    this.builder.close();
    this.warehouse.close();
  }
}
