// What a drill needs from a warehouse. Each has a folder here, and a line in registry.ts.
import type {
  PipelineSettings,
  ProfileTarget,
  SandboxProfile,
} from '../../../agent-image/pipelines/dbt/profile.js';
import type { DbtAdapter } from '../../../agent-image/pipelines/dbt/worker.js';
import type { SqlLanguage } from '../../../agent-image/pipelines/sql-folder/run-folder.js';
import type { Warehouse } from '../../../agent-image/sandbox/warehouse.js';
import type { Relation } from '../../../agent-image/sql/names.js';
import type { DbtInstallation } from '../../../lib/dbt/installation.js';
import type { Syntax } from './syntax.js';

/** `target` is the dbt profile's, if the project has one. */
export type FindProduction = (spec: PipelineSettings, target?: ProfileTarget) => Promise<Production>;

/** The user's warehouse, which a drill only reads. */
export interface Production {
  profile: Partial<SandboxProfile> & Pick<SandboxProfile, 'schema'>;
  /** The pipeline's variables that lead to production. Neither dbt nor midwatch gets them. */
  withheldVariables: string[];
  /** The variables of midwatch's own settings for this warehouse, which it does get. */
  settings: string[];
  /** An empty one. It ends with `signal`. */
  openCopy(folders: Folders, signal: AbortSignal, dbt?: DbtInstallation): Promise<WarehouseCopy>;
}

export interface Folders {
  /** For this copy's files. */
  folder: string;
  /** SQL reaches no file outside it. */
  allowed: string;
  /** SQL names data files from there. */
  cwd: string;
}

/** It throws a `SqlError` for what the warehouse rejects. */
export interface Connection extends Pick<Warehouse, 'run' | 'query'> {
  syntax: Syntax;
}

/** One private copy of production. A `state` is a folder that any copy can restore. */
export interface WarehouseCopy extends SqlLanguage {
  /** A `--warehouse` for it. */
  readonly location: string;
  /** What midwatch needs to log in. */
  readonly variables: Record<string, string>;
  /** It is gone once the drill's process ends. */
  readonly isTemporary: boolean;

  /** `readProject` gives a text with the name of every table that the project uses. Returns how the copy differs, a sentence each. */
  copyProduction(readProject: () => Promise<string>): Promise<string[]>;
  save(state: string): Promise<void>;
  restore(state: string): Promise<void>;
  /** One table's rows alone. */
  restoreTable(relation: Relation, state: string): Promise<void>;

  /** Where letter case matters: gives a name in lower case the case that it is stored in. */
  readStoredNames?(): Promise<(relation: Relation) => Relation>;
  connect<T>(use: (connection: Connection) => Promise<T>): Promise<T>;
  connectBeside<T>(state: string, use: (own: Connection, saved: Connection) => Promise<T>): Promise<T>;
  /** Runs scripts that write to these tables. They may read `rowid`, a row's position from 0, but not use `*`. */
  load(scripts: string[], tables: Relation[]): Promise<void>;
  writeCsv(relation: Relation, file: string): Promise<void>;

  /** Makes each a plain table, which any fault can alter. Returns those that no fault may use. */
  makePlain<T extends { relation: Relation; wasView: boolean }>(tables: T[]): Promise<T[]>;
  /** Where a query can rely on a primary key, `makePlain` leaves it. Says whether any of the tables had one. */
  dropPrimaryKeys?(tables: Relation[]): Promise<boolean>;

  /** The dbt target that midwatch is told is production's. */
  target(): object;
  /** How the drill's own dbt connects. */
  adapter(): DbtAdapter;
  /** Resolves once no process of its own is left. */
  close(): Promise<void>;
}
