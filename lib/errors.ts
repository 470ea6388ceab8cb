/** A mistake in what the user typed or configured. The message names the place and the next step. */
export class UsageError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
