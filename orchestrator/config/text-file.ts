import { createReadStream } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { errorMessage, UsageError } from '../../lib/util/errors.js';

export const MAX_BYTES = 2_000_000;
const UNICODE = ['utf-8', 'utf-16', 'utf-16-le', 'utf-16-be'];

export function tooLarge(name: string): UsageError {
  return new UsageError(`${name}: is over the limit of ${MAX_BYTES / 1e6} MB. Is it the right file?`);
}

/** A small file as editors save it. Lines end in `\n`. */
export async function readText(file: string): Promise<string> {
  const unreadable = (error: unknown): never => {
    throw new UsageError(
      `${file}: cannot be read (${errorMessage(error)}). Check the path and its permissions.`,
    );
  };
  const stats = await stat(file).catch(unreadable);
  if (!stats.isFile()) throw new UsageError(`${file}: is not a file. Check the path.`);
  if (stats.size > MAX_BYTES) throw tooLarge(file);
  const text = await readFile(file).then(decodeText).catch(unreadable);
  if (text.includes('\0')) throw new UsageError(`${file}: is not text. Save it as UTF-8.`);
  return text.replace(/\r\n?/g, '\n');
}

/** The text has no BOM. The libraries load on first use, which keeps `--help` fast. */
export async function decodeText(bytes: Buffer): Promise<string> {
  const { default: iconv } = await import('iconv-lite');
  return iconv.decode(bytes, await detectEncoding(bytes, [...UNICODE, 'ascii', 'windows-1252']));
}

/** For a file that is too large to hold, and whose first bytes must therefore decide. */
export async function* streamText(file: string, start = 0): AsyncIterable<string> {
  const { default: iconv } = await import('iconv-lite');
  const decoder = iconv.getDecoder(
    await detectEncoding(await buffer(createReadStream(file, { end: 4095 })), UNICODE),
  );
  for await (const chunk of createReadStream(file, { start })) yield decoder.write(chunk as Buffer);
}

async function detectEncoding(bytes: Buffer, includeEncodings: string[]): Promise<string> {
  const { chardet } = await import('jschardet');
  const options = { includeEncodings, noMatchEncoding: 'utf-8', maxBytes: bytes.length + 1 };
  // Text with colour codes counts as binary, and iconv finds UTF-16's byte order more reliably.
  return chardet.detect(bytes, options).encoding?.replace(/-[lb]e$/, '') ?? 'utf-8';
}
