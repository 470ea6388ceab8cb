// For `doctor --live`. A form runs midwatch's own code. That code treats many SQL errors as "not known", so the
// statements are recorded where they are sent.
import { AsyncLocalStorage } from 'node:async_hooks';
import { isDeepStrictEqual } from 'node:util';
import { errorMessage, Outage } from '../util/errors.js';

export interface Form {
  name: string;
  /** Throws on a wrong result. */
  run(): Promise<unknown>;
  /** An error that the form provokes. */
  expects?(error: string): boolean;
  /** An error that says a feature is off or not granted, where a run lists the gap and goes on. */
  isUnavailable?(error: string): boolean;
}

/** A form could not send all its statements, because the warehouse lacks something. */
export class Unavailable extends Error {}

interface SentStatement {
  statement: string;
  error?: string;
}

export interface FormResult {
  form: string;
  statements: number;
  /** For a wrong result, `statement` is the last one that ran. */
  problems: { statement?: string; error: string; isUnavailable?: boolean }[];
}

const recording = new AsyncLocalStorage<SentStatement[]>();

/** Sends a statement, and records it if a form is running. Of nested calls, the innermost has the text that was sent. */
export async function recorded<T>(statement: string, send: () => Promise<T>): Promise<T> {
  const sent = recording.getStore();
  if (!sent) return send();
  const inner: SentStatement[] = [];
  try {
    return await recording.run(inner, send);
  } catch (error) {
    if (!inner.some((each) => each.error)) inner.push({ statement, error: errorMessage(error) });
    throw error;
  } finally {
    sent.push(...(inner.length > 0 ? inner : [{ statement }]));
  }
}

/** Runs every form, whatever the others find. Only the signal or a lost connection ends it early. */
export async function* runForms(forms: Form[], signal: AbortSignal): AsyncGenerator<FormResult, void, void> {
  for (const form of forms) {
    signal.throwIfAborted();
    const sent: SentStatement[] = [];
    const thrown = await recording
      .run(sent, async () => form.run())
      .then(
        () => undefined,
        (error: unknown) => (error instanceof Outage ? Promise.reject(error) : error),
      );
    signal.throwIfAborted();
    const problems: FormResult['problems'] = [];
    for (const { statement, error } of sent) {
      if (error && !form.expects?.(error) && !problems.some((known) => known.error === error))
        problems.push({ statement, error, isUnavailable: form.isUnavailable?.(error) });
    }
    if (thrown instanceof Unavailable) {
      if (problems.length === 0) problems.push({ error: thrown.message, isUnavailable: true });
    } else if (thrown !== undefined && problems.every(({ isUnavailable }) => isUnavailable)) {
      problems.push({ statement: sent.at(-1)?.statement, error: errorMessage(thrown) });
    }
    yield { form: form.name, statements: sent.length, problems };
  }
}

export function expectResult(actual: unknown, expected: unknown): void {
  if (!isDeepStrictEqual(actual, expected))
    throw new Error(`Expected ${JSON.stringify(expected)}, and got ${JSON.stringify(actual)}.`);
}
