import { gunzipSync } from 'node:zlib';
import type { Context } from 'hono';
import { jsonVerifier } from 'stream-json/core/utils/verifier.js';
import type { z } from 'zod';
import { explain, pathName } from '../../lib/util/explain.js';
import { decodeText } from '../config/text-file.js';
import { HttpError } from './http-error.js';

export const MAX_BODY_BYTES = 5_000_000;
export const MAX_DEPTH = 64;
const MAX_PROBLEMS = 5;

const tooLarge = () =>
  new HttpError(
    413,
    `The body is over the limit of ${MAX_BODY_BYTES / 1e6} MB. Send less: \`midwatch report\` shortens dbt's files.`,
  );

export async function readBody(c: Context): Promise<Buffer> {
  if (Number(c.req.header('content-length')) > MAX_BODY_BYTES) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let size = 0;
  try {
    // Cancelling would close the socket before the error is sent.
    for await (const chunk of c.req.raw.body?.values({ preventCancel: true }) ?? []) {
      if ((size += chunk.length) > MAX_BODY_BYTES) break;
      chunks.push(chunk);
    }
  } catch {
    throw new HttpError(400, 'The body is incomplete.');
  }
  if (size > MAX_BODY_BYTES) throw tooLarge();
  const bytes = Buffer.concat(chunks);
  return c.req.header('content-encoding')?.toLowerCase() === 'gzip' ? gunzip(bytes) : bytes;
}

function gunzip(bytes: Buffer): Buffer {
  try {
    return gunzipSync(bytes, { maxOutputLength: MAX_BODY_BYTES });
  } catch (error) {
    throw error instanceof RangeError ? tooLarge() : new HttpError(400, 'The body is not valid gzip.');
  }
}

export async function jsonBody<T extends z.ZodType>(c: Context, schema: T): Promise<z.output<T>> {
  return validateInput(schema, parseJsonBody(await decodeText(await readBody(c))));
}

export function parseJsonBody(text: string): unknown {
  if (!text.trim()) throw new HttpError(400, 'The body is empty.');
  if (isTooDeep(text)) throw new HttpError(400, `The JSON is nested more than ${MAX_DEPTH} levels deep.`);
  try {
    return JSON.parse(text);
  } catch (error) {
    // Only the position: the parser's message quotes the body, which may hold a secret.
    const position = / at position \d+/.exec(String(error))?.[0] ?? '';
    throw new HttpError(400, `The body is not valid JSON${position}.`);
  }
}

/** Validation and storage recurse, so depth is measured first, and without recursion. */
function isTooDeep(text: string): boolean {
  try {
    jsonVerifier({ maxDepth: MAX_DEPTH })(text);
    return false;
  } catch (error) {
    return error instanceof RangeError;
  }
}

export function validateInput<T extends z.ZodType>(schema: T, data: unknown): z.output<T> {
  const result = schema.safeParse(data);
  if (result.success) return result.data;
  const problems = explain(schema, data).slice(0, MAX_PROBLEMS);
  throw new HttpError(400, problems.map(({ path, message }) => `${pathName(path)} ${message}`).join('\n'));
}
