import type { StepStatus } from '../../lib/contracts/proof.js';
import type { Revision } from '../repo/repository.js';
import { Graph, type Node } from './graph.js';

export interface BuildResult {
  status: StepStatus;
  message: string;
  /** Set when a sandbox limit caused the failure: what the sandbox could not do. */
  limit?: string;
}

/** Code that a dbt project defines, and that is no node of its graph. */
export interface Definition {
  id: string;
  name: string;
  /** `macro`, `disabled`, `analysis`, or a resource type that midwatch does not know. */
  kind: string;
  /** From the repository's root. Absent for a package's. */
  file?: string;
  code: string;
  /** For a macro: the ids of the nodes that call it, directly or not. */
  callers: string[];
  /** dbt itself may call it, as it does a materialization or a naming macro. */
  isCalledByDbt?: boolean;
}

export interface Build {
  graph: Graph;
  /** Absent for a SQL folder, and for a project that does not parse. */
  definitions?: Definition[];
  /** By node id. A node that was not selected has none. */
  results: Map<string, BuildResult>;
  /** What stopped the whole build, such as a file that does not parse. */
  fatal?: Fault;
  /** It left out some of what the failed run selected. */
  isPartial?: boolean;
  /** The ids of what the failed run selected, if that is known and may not be everything. */
  selected?: Set<string>;
}

/** One thing that failed. `file` is from the repository's root. */
export interface Fault {
  error: string;
  node?: Node;
  file?: string;
  limit?: BuildResult['limit'];
}

export interface BuildOptions {
  /** Just these nodes, instead of what the failed run selected. */
  only?: Node[];
  /** Builds incremental models from scratch. */
  fullRefresh?: boolean;
}

/** A freshness rule's result. `age` is in seconds, and `loadedAt` is absent when no row has a time. */
export type Freshness =
  { status: 'pass' | 'warn' | 'fail'; age: number; loadedAt?: string } | { status: 'error'; error: string };

/** Its members are plain functions, so that one pipeline can be spread into another. */
export interface Pipeline {
  readonly kind: 'dbt' | 'sql';
  /** What had to be assumed about how production runs it. */
  readonly caveat?: string;
  /** Runs models and tests on the sandbox's current contents. */
  build: (revision: Revision, options?: BuildOptions) => Promise<Build>;
  /** Runs nothing. Each model's `sql` is the query for its whole table. Given `only`, others may have none. */
  compile: (revision: Revision, only?: Node[]) => Promise<Build>;
  /** Connects to nothing, so a node may have no `sql`. */
  parse: (revision: Revision) => Promise<Build>;
  /** Renders these nodes' templates, and returns what they print. */
  render?: (revision: Revision, nodes: Node[], fullRefresh: boolean) => Promise<string>;
  /** Parses, and lists what the failed run selected. */
  list?: (revision: Revision) => Promise<Build>;
  /** Parses, with these variables on top of the failed run's. */
  parseWith?: (revision: Revision, vars: Record<string, boolean>) => Promise<Build>;
  /** Runs these sources' freshness rules. The results are by node id. */
  checkFreshness?: (revision: Revision, sources: Node[]) => Promise<Map<string, Freshness>>;
  close: () => void;
}

/** The pipeline, building only these nodes unless a build selects others. */
export function restrictTo(pipeline: Pipeline, nodes: Node[]): Pipeline {
  const only = nodes.filter(({ kind }) => kind === 'model' || kind === 'test');
  return { ...pipeline, build: (revision, options) => pipeline.build(revision, { only, ...options }) };
}

/** The pipeline, with `wrap` around each call of `build`, `compile` and `parse`. */
export function wrapBuilds(
  pipeline: Pipeline,
  wrap: (run: () => Promise<Build>, revision: Revision) => Promise<Build>,
): Pipeline {
  return {
    ...pipeline,
    build: (revision, options) => wrap(() => pipeline.build(revision, options), revision),
    compile: (revision, only) => wrap(() => pipeline.compile(revision, only), revision),
    parse: (revision) => wrap(() => pipeline.parse(revision), revision),
  };
}

/** Whether a build gives it a result. */
export function isRunnable({ kind, relation, script }: Node): boolean {
  if (script !== undefined) return true;
  return kind === 'test' || kind === 'function' || (kind === 'model' && relation !== undefined);
}

export function isSelected({ selected }: Pick<Build, 'selected'>, node: Node): boolean {
  return isRunnable(node) && (selected?.has(node.id) ?? true);
}

export function fatalBuild(fatal: Fault): Build {
  return { graph: new Graph([]), results: new Map(), fatal };
}

/** In build order, so the first is the likeliest cause of the rest. */
export function listFaults({ graph, results, fatal }: Build): Fault[] {
  const failed = graph.nodes.flatMap((node) => {
    const result = results.get(node.id);
    return result?.status === 'fail'
      ? [{ node, file: node.file, error: result.message, limit: result.limit }]
      : [];
  });
  return fatal ? [fatal, ...failed] : failed;
}

/** Excludes those caused by a sandbox limit. */
export function listRealFaults(build: Build): Fault[] {
  return listFaults(build).filter(({ limit }) => !limit);
}

export function faultName({ node, file }: Fault): string {
  return node?.name ?? file ?? 'the project';
}

/** A test ran and found rows. Any other fault is code that does not run. */
export function isFailedAssertion({ node, error }: Fault): boolean {
  return node?.kind === 'test' && !/\bError\b/.test(error);
}
