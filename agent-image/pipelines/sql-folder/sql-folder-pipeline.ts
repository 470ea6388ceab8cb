import { readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { count, withoutBom } from '../../../lib/text.js';
import { countsOf, SqlError, type Warehouse } from '../../warehouse/warehouse.js';
import type { Repository, Revision } from '../../workspace/repository.js';
import type { Node } from '../graph.js';
import type { Build, BuildOptions, Pipeline, Result } from '../pipeline.js';
import { folderGraph } from './folder-graph.js';

const FOREIGN = /(^|\/)(node_modules|target|\.[^/]+)\//;

export class SqlFolderPipeline implements Pipeline {
  readonly kind = 'sql';

  constructor(
    private readonly path: string,
    private readonly repository: Repository,
    private readonly warehouse: Warehouse,
  ) {}

  async build(revision: Revision, { only }: BuildOptions = {}): Promise<Build> {
    const { files, build } = await this.load(revision);
    if (build.fatal) return build;
    const { graph, results } = build;
    const selected = graph.nodes.filter(({ id }) => !only || only.some((node) => node.id === id));
    for (const kind of ['model', 'test']) {
      for (const node of selected.filter((other) => other.kind === kind)) {
        const isBlocked = node.parents.some((id) => /fail|skipped/.test(results.get(id)?.status ?? ''));
        results.set(
          node.id,
          isBlocked ? { status: 'skipped', message: '' } : await this.run(node, files.get(node.id)),
        );
      }
    }
    return build;
  }

  async compile(revision: Revision): Promise<Build> {
    return (await this.load(revision)).build;
  }

  close(): void {}

  private async load(revision: Revision): Promise<{ files: Map<string, string>; build: Build }> {
    const { path, repository, warehouse } = this;
    await repository.checkOut(revision);
    const files = new Map<string, string>();
    for (const file of (await repository.files(revision)).keys()) {
      const inside = posix.relative(path, file);
      if (!/\.sql$/i.test(file) || inside.startsWith('../') || FOREIGN.test(inside)) continue;
      const text = await readFile(join(repository.tree, file), 'utf8').catch(() => '');
      if (text.trim()) files.set(file, withoutBom(text));
    }
    const graph = folderGraph({ path, files, home: warehouse.home });
    const cycle = graph.tangled.filter((node) => graph.upstream(graph.parentsOf(node)).includes(node));
    const error = `These files read each other's tables in a circle: ${cycle.map(({ file }) => file).join(', ')}.`;
    const fatal = cycle.length > 0 ? { error, file: cycle[0]?.file } : undefined;
    return { files, build: { graph, results: new Map(), fatal } };
  }

  /** A file's other tables have no script of their own. */
  private async run(node: Node, script: string | undefined): Promise<Result> {
    try {
      if (node.kind === 'test' && node.sql) {
        const [rows = 0] = await countsOf(this.warehouse, `select count(*) from (${node.sql}\n)`);
        if (rows > 0) return { status: 'fail', message: `The test returned ${count(rows, 'row')}.` };
      } else if (script) {
        await this.warehouse.run(script);
        if (node.kind === 'test') return { status: 'fail', message: 'A test must be exactly one query.' };
      }
      return { status: 'pass', message: '' };
    } catch (error) {
      if (error instanceof SqlError) return { status: 'fail', message: error.message };
      throw error;
    }
  }
}
