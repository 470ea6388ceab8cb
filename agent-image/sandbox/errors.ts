// What an error message means, as typed facts. A message only suggests a cause; a query must confirm it.

export type ErrorKind =
  | 'syntax'
  | 'type_mismatch'
  | 'missing_table'
  /** A function, a type or anything else that SQL can create. */
  | 'missing_object'
  | 'missing_file'
  | 'bad_value'
  | 'bad_date'
  | 'duplicate_rows'
  | 'union_column_count'
  | 'access_denied'
  | 'out_of_memory'
  /** Another version of the engine might run the statement. */
  | 'version_dependent';

/** One warehouse's error messages. A pattern's first group is the name or the number. */
export interface ErrorPatterns {
  kinds: Partial<Record<ErrorKind, RegExp>>;
  missingColumn: RegExp[];
  /** A field of a struct. */
  missingField?: RegExp[];
  ambiguousColumn: RegExp[];
  ungroupedColumn: RegExp[];
  /** The column of a NOT NULL constraint that a row broke. */
  nullColumn?: RegExp[];
  line: RegExp;
  /** Differs between two errors at different places in one statement. */
  position: (message: string) => string | undefined;
  /** The part that lists similar names. */
  suggestions?: RegExp;
  /** Matches each name in a message, for a warehouse that does not quote them all. Global. */
  names?: RegExp;
  /** A reported name, as a file would probably spell it. */
  asWritten?: (name: string, message: string) => string;
  /** For an error whose first line is not enough. */
  summarize?: (first: string, second: string) => string | undefined;
}

/** Raised by the sandbox or by Python, on any warehouse. */
const COMMON_KINDS: ErrorPatterns['kinds'] = {
  access_denied: /Permission Error/i,
  out_of_memory: /\bMemoryError\b/,
};

export class ParsedError {
  constructor(
    private readonly patterns: ErrorPatterns,
    readonly message: string,
  ) {}

  is(...kinds: ErrorKind[]): boolean {
    const patterns = kinds.flatMap((kind) => [this.patterns.kinds[kind], COMMON_KINDS[kind]]);
    return patterns.some((pattern) => pattern?.test(this.message));
  }

  /** The line that says what went wrong, without dbt's heading or the quoted SQL. */
  get summary(): string {
    const lines = this.message.split('\n').map((line) => line.trim());
    const at = lines.findIndex((line) => line && !/^(\w+ )+Error( in .*)?$/.test(line));
    const [first, second = ''] = [lines[at], lines[at + 1]];
    if (first === undefined) return this.message.trim();
    // A traceback ends with the error.
    if (first === 'Python model failed:')
      return `${first} ${lines.findLast((line) => /^[\w.]+(Error|Exception)\b/.test(line)) ?? second}`.trim();
    if (first.endsWith(' failed, error:'))
      return `${first} ${new ParsedError(this.patterns, lines.slice(at + 1).join('\n')).summary}`.trim();
    return this.patterns.summarize?.(first, second) ?? first;
  }

  /** The line of the compiled SQL that it points at. */
  get line(): string | undefined {
    return this.patterns.line.exec(this.message)?.[1];
  }

  get position(): string | undefined {
    return this.patterns.position(this.message);
  }

  /** The names in the summary, split at their dots. */
  get names(): string[] {
    const names = this.summary.match(this.patterns.names ?? /(?<=['"`])[\w.]+/g) ?? [];
    return names.flatMap((name) => name.split('.'));
  }

  get suggestions(): string {
    return this.patterns.suggestions?.exec(this.message)?.[0] ?? '';
  }

  get missingColumn(): string | undefined {
    return this.findName(this.patterns.missingColumn);
  }

  get missingField(): string | undefined {
    return this.findName(this.patterns.missingField ?? []);
  }

  /** The rows of the table that dbt prints when a model does not match its contract. A side that lacks the column has no type. */
  get contractMismatches(): { column: string; built: string; declared: string }[] {
    const rows = this.message.matchAll(
      /^\s*\|([^|\n]+)\|([^|\n]+)\|([^|\n]+)\| *(?:data type mismatch|missing in \w+)/gm,
    );
    return Array.from(rows, (row) => {
      const [, column = '', built = '', declared = ''] = row.map((cell) => cell.trim());
      return { column: column.toLowerCase(), built, declared };
    });
  }

  get ambiguousColumn(): string | undefined {
    return this.findName(this.patterns.ambiguousColumn);
  }

  get ungroupedColumn(): string | undefined {
    return this.findName(this.patterns.ungroupedColumn);
  }

  get nullColumn(): string | undefined {
    return this.findName(this.patterns.nullColumn ?? []);
  }

  private findName(patterns: RegExp[]): string | undefined {
    const name = patterns.map((pattern) => pattern.exec(this.message)?.[1]).find(Boolean);
    return name && (this.patterns.asWritten?.(name, this.message) ?? name);
  }
}
