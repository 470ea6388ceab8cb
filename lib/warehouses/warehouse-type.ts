/** What the dispatcher and the Job both know about one kind of warehouse. */
export interface WarehouseType {
  /** As `type` in a dbt profile. */
  id: string;
  name: string;
  /** A pipeline's `warehouse` setting. */
  location: {
    /** Its form, for messages. */
    format: string;
    isFile: boolean;
    matches(warehouse: string): boolean;
    /** What is wrong with a value that matches. */
    findProblem?(warehouse: string): string | undefined;
  };
  /** The variables that hold the repair stage's credentials. */
  secrets: string[];
  /** The other variables that the repair stage reads. */
  variables: string[];
  dbt: {
    /** The adapter's Python package. */
    adapter: string;
    /** The adapter's macros that the patch rules do not already reserve by their prefix or suffix. */
    macros?: string[];
    /** The Python package of an embedded engine, whose version decides what dbt can open. */
    engine?: string;
    /** Whether a key of a profile's target holds a production credential, which a run must not get. */
    isCredential?(key: string, target: Record<string, unknown>): boolean;
  };
  datahubPlatform: string;
  /** Its built-in databases and schemas, besides `information_schema`, in lower case. */
  systemSchemas: string[];
  /** The functions and tables that a patch may not add, in lower case. A name in `called` may also be a column's. */
  unsafeNames?: { anywhere: RegExp; called: RegExp };
  /** An error does not say where it came from, so every warehouse's patterns are tried on it. */
  errors: {
    /** Raised before any row is read, so it quotes only code. */
    aboutCode: RegExp;
    /** Quotes row values. */
    aboutData: RegExp;
    /** The start of a line that holds only codes and positions. */
    heading?: RegExp;
    /** A value that is not in quotes. */
    unquotedValue: RegExp;
    /** Every column of a row, which is always masked. */
    wholeRow?: RegExp;
    /**
     * Replacements in the lower-case message that remove what differs between two occurrences.
     * The result is stored and hashed: changing it for an existing error splits open incidents.
     */
    noise: [RegExp, string][];
  };
}
