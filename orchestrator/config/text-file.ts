import { readFile, stat } from 'node:fs/promises';
import { messageOf, UsageError } from '../../lib/util/errors.js';

export const MAX_BYTES = 2_000_000;

export function tooLarge(name: string): UsageError {
  return new UsageError(`${name}: is over the limit of ${MAX_BYTES / 1e6} MB. Is it the right file?`);
}

/** A small file as editors save it: UTF-8, UTF-16 or Windows-1252. Lines end in `\n`, and no BOM is left. */
export async function readText(file: string): Promise<string> {
  const unreadable = (error: unknown): never => {
    throw new UsageError(
      `${file}: cannot be read (${messageOf(error)}). Check the path and its permissions.`,
    );
  };
  const stats = await stat(file).catch(unreadable);
  if (!stats.isFile()) throw new UsageError(`${file}: is not a file. Check the path.`);
  if (stats.size > MAX_BYTES) throw tooLarge(file);
  const text = decode(await readFile(file).catch(unreadable));
  if (text.includes('\0')) throw new UsageError(`${file}: is not text. Save it as UTF-8.`);
  return text.replace(/\r\n?/g, '\n');
}

/** Without a BOM, UTF-16 shows in the zero byte of its first character. */
export function utf16Of(bytes: Buffer): 'utf-16le' | 'utf-16be' | undefined {
  if ((bytes[0] === 0xff && bytes[1] === 0xfe) || bytes[1] === 0) return 'utf-16le';
  return (bytes[0] === 0xfe && bytes[1] === 0xff) || bytes[0] === 0 ? 'utf-16be' : undefined;
}

export function decode(bytes: Buffer): string {
  const utf16 = utf16Of(bytes);
  if (utf16) return new TextDecoder(utf16).decode(bytes);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    // Node 20 reads Windows-1252 as Latin-1, losing curly quotes and dashes, unless it streams.
    return new TextDecoder('windows-1252').decode(bytes, { stream: true });
  }
}
