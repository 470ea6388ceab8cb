/** A mistake in what the user typed or configured. The message names the place and the next step. */
export class UsageError extends Error {}

/** The warehouse, or the credentials for it, were not given here. The code can still be read. */
export class NoWarehouse extends UsageError {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
