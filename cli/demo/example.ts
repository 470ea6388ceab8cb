import { spawnSync } from 'node:child_process';
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { faultName, listFaults } from '../../agent-image/pipelines/pipeline.js';
import { UsageError } from '../../lib/util/errors.js';
import { type Git, openGit } from '../../lib/util/git.js';
import { packageRoot } from '../../lib/util/paths.js';
import { runSqlFolder, type Session, withSession } from './duckdb.js';

const EXAMPLES = join(packageRoot, 'examples');
const AUTHOR = { GIT_AUTHOR_NAME: 'midwatch demo', GIT_AUTHOR_EMAIL: 'demo@example.com' };
const COMMITTER = { GIT_COMMITTER_NAME: 'midwatch demo', GIT_COMMITTER_EMAIL: 'demo@example.com' };

/** Unlike `cp`, it keeps no modes: the copy of a read-only package must be writable. */
async function copyContents(from: string, to: string): Promise<void> {
  await mkdir(to, { recursive: true });
  for (const entry of await readdir(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) await copyContents(source, target);
    else await writeFile(target, await readFile(source));
  }
}

/** The example pipeline in a checkout of its own. It simulates the scheduler and the upstream team. */
export class Example {
  readonly warehouse: string;
  readonly git: Git;

  private constructor(
    readonly dir: string,
    private readonly kind: 'sql' | 'dbt',
    private readonly source: string,
  ) {
    this.warehouse = join(dir, 'warehouse.duckdb');
    this.git = openGit(dir, { env: { ...AUTHOR, ...COMMITTER } });
  }

  static async create(dir: string, kind: 'sql' | 'dbt', name = 'bike-hire'): Promise<Example> {
    const source = join(EXAMPLES, name);
    await copyContents(join(source, kind), dir);
    // Written here, since npm leaves every .gitignore out of a package.
    await writeFile(join(dir, '.gitignore'), '*.duckdb\n*.wal\ntarget/\nlogs/\n.user.yml\n');
    const example = new Example(dir, kind, source);
    await example.git('init', '--initial-branch=main');
    await example.git('add', '--all');
    await example.git('commit', '--message', 'Add the pipeline');
    await example.changeUpstream('load');
    return example;
  }

  async changeUpstream(script: string): Promise<void> {
    const sql = await readFile(join(this.source, 'upstream', `${script}.sql`), 'utf8');
    await this.withSession((session) => session.run(sql));
  }

  /** Commits one of the example's changes on a branch of that name, and returns to `main`. */
  async propose(change: string): Promise<void> {
    await this.git('switch', '--create', change);
    await copyContents(join(this.source, 'changes', change), this.dir);
    await this.git('commit', '--all', '--message', change);
    await this.git('switch', 'main');
  }

  /** Runs the pipeline on its real warehouse, and returns the errors. */
  async runInProduction(): Promise<string[]> {
    if (this.kind === 'dbt') return this.runDbt();
    const files = (await this.git('ls-files')).trim().split('\n');
    const build = await runSqlFolder(this.warehouse, this.dir, files);
    return listFaults(build).map((fault) => `${faultName(fault)}: ${fault.error}`);
  }

  private runDbt(): string[] {
    const program = process.env.MIDWATCH_DBT || 'dbt';
    const args = ['build', '--quiet', '--no-use-colors', '--profiles-dir', '.'];
    const env = { PATH: process.env.PATH, HOME: process.env.HOME, DO_NOT_TRACK: '1' };
    const { status, stdout, error } = spawnSync(program, args, { cwd: this.dir, encoding: 'utf8', env });
    if (error)
      throw new UsageError(`dbt did not start (${error.message}). Install dbt-duckdb, or set MIDWATCH_DBT.`);
    return status === 0 ? [] : [stdout.trim()];
  }

  withSession<T>(use: (session: Session) => Promise<T>): Promise<T> {
    return withSession(this.warehouse, use);
  }
}
