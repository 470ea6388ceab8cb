// What a drill knows about the healthy project. Faults and changes are chosen from this alone.

export interface Column {
  name: string;
  /** The same on every warehouse, such as `VARCHAR`, `DOUBLE` or `DECIMAL(10,2)`. */
  type: string;
  /** As the warehouse names it. */
  sqlType: string;
}

export interface Model {
  name: string;
  /** From the repository's root. */
  file: string;
  /** Such as `table`, `view`, `incremental`, `ephemeral` or `snapshot`. */
  materialization: string;
  /** Those of its table. An ephemeral model has none. */
  columns: Column[];
  /** The columns of every table that it reads. */
  inputColumns: Column[];
  /** The names of the models that read it. */
  readers: string[];
}

export interface Code {
  kind: 'dbt' | 'sql';
  /** The project's folder, from the repository's root; `.` for the root itself. */
  path: string;
  /** The text of its committed SQL and YAML files, by their path from the repository's root. */
  files: Map<string, string>;
  /** Its own SQL models, each after those that it reads. Every `file` is in `files`. */
  models: Model[];
  /** How its warehouse writes the day of the week. */
  dayOfWeek: (time: string) => string;
}

/** One edit to the code. */
export interface Edit {
  /** One line for a person, such as ``models/orders.sql:7: `>` became `>=` ``. */
  description: string;
  /** The whole new text of each file, by its path from the repository's root. */
  files: Record<string, string>;
}

/** Every edit of one kind that the code allows, in a fixed order. A build decides what each one does. */
export type EditKinds = Record<string, (code: Code) => Edit[]>;

/** An edit that should break the build. */
export interface Slip extends Edit {
  /** If it renames a column and leaves its readers behind, finishing the rename is as right as undoing it. */
  renamed?: { from: string; to: string };
}
