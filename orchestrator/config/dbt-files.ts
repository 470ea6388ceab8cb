// dbt's files as they lie on disk, where they can be far larger than what midwatch needs of them.
import { readFile, stat } from 'node:fs/promises';
import { z } from 'zod';
import { lenient, statusSchema } from '../../lib/dbt/artifacts.js';
import { decode } from './text-file.js';
import { LogReader } from '../triggers/dbt-log.js';
import { type DbtRun, messageRation } from '../triggers/dbt-run.js';
import { linesOf, piecesOf, withShortStrings } from '../triggers/large-text.js';

/** A file up to this size is read whole. */
const SMALL_BYTES = 5_000_000;
/** What may remain of a larger one: enough for half a million nodes. */
const MAX_KEPT_LENGTH = 50_000_000;
/** The document, its list or map of nodes, and then the node. */
const NODE_DEPTH = 3;

const nodeSchema = z.object({
  unique_id: z.string(),
  status: statusSchema.catch(''),
  message: lenient(z.string()),
});

/** The JSON of a run_results.json or a manifest.json. In a large one, each node keeps only how it ended. */
export async function artifactText(file: string): Promise<string> {
  if ((await stat(file)).size <= SMALL_BYTES) return decode(await readFile(file));
  const ration = messageRation();
  const slim = (json: string) => {
    const node = nodeSchema.safeParse(parsed(json)).data;
    return node ? JSON.stringify(ration(node)) : json;
  };
  const kept: string[] = [];
  let keptLength = 0;
  let open = '';
  let [depth, isInString, isEscaped] = [0, false, false];
  const keep = (text: string) => {
    // A slice would hold on to the whole piece that it was cut from.
    kept.push(structuredClone(text));
    keptLength += text.length;
    open = '';
  };
  for await (const piece of withShortStrings(piecesOf(file))) {
    let from = 0;
    for (let at = 0; at < piece.length; at++) {
      const character = piece[at] ?? '';
      if (isInString) {
        isInString = isEscaped || character !== '"';
        isEscaped = !isEscaped && character === '\\';
      } else if (depth === 0 && character.trim() && (character !== '{' || kept.length > 0)) {
        // No single object, but perhaps a log. The parser will say so.
        return kept.join('') + open + piece.slice(from, at + 1);
      } else if (character === '"') {
        isInString = true;
      } else if (character === '{' || character === '[') {
        if (++depth > NODE_DEPTH) continue;
        keep(open + piece.slice(from, at));
        from = at;
      } else if ((character === '}' || character === ']') && depth-- === NODE_DEPTH) {
        keep(slim(open + piece.slice(from, at + 1)));
        from = at + 1;
      }
    }
    open += piece.slice(from);
    if (keptLength + open.length > MAX_KEPT_LENGTH)
      throw new Error(`over ${MAX_KEPT_LENGTH / 1e6} MB remain without its SQL and long messages`);
  }
  return kept.join('') + open;
}

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

export async function runFromLogFile(file: string): Promise<DbtRun | undefined> {
  const reader = new LogReader();
  for await (const lines of linesOf(withShortStrings(piecesOf(file)))) reader.read(lines);
  return reader.run();
}

/** The end of a log, where dbt says why it stopped. */
export async function tailOf(file: string): Promise<string> {
  let text = '';
  for await (const piece of piecesOf(file, Math.max(0, (await stat(file)).size - SMALL_BYTES))) text += piece;
  return text;
}
