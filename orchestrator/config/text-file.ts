import { readFile, stat } from 'node:fs/promises';
import type { Transform } from 'node:stream';
import { text as collectText } from 'node:stream/consumers';
import { messageOf, UsageError } from '../../lib/util/errors.js';

export const MAX_BYTES = 2_000_000;
/** How much the decoder looks at to choose the encoding. It takes almost a second per megabyte. */
const SAMPLE_BYTES = 256_000;

export function tooLarge(name: string): UsageError {
  return new UsageError(`${name}: is over the limit of ${MAX_BYTES / 1e6} MB. Is it the right file?`);
}

/** A small file as editors save it. Lines end in `\n`. */
export async function readText(file: string): Promise<string> {
  const unreadable = (error: unknown): never => {
    throw new UsageError(
      `${file}: cannot be read (${messageOf(error)}). Check the path and its permissions.`,
    );
  };
  const stats = await stat(file).catch(unreadable);
  if (!stats.isFile()) throw new UsageError(`${file}: is not a file. Check the path.`);
  if (stats.size > MAX_BYTES) throw tooLarge(file);
  const text = await readFile(file).then(decodeText).catch(unreadable);
  if (text.includes('\0')) throw new UsageError(`${file}: is not text. Save it as UTF-8.`);
  return text.replace(/\r\n?/g, '\n');
}

/** Turns UTF-8, UTF-16 with a BOM, or Windows-1252 into text with no BOM. */
export async function createDecoder(): Promise<Transform> {
  const { default: Decoder } = await import('autodetect-decoder-stream');
  return new Decoder({ consumeSize: SAMPLE_BYTES });
}

export async function decodeText(bytes: Buffer): Promise<string> {
  const decoder = await createDecoder();
  decoder.write(bytes.subarray(0, SAMPLE_BYTES));
  return collectText(decoder.end(bytes.subarray(SAMPLE_BYTES)));
}
