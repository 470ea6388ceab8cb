import { parseDocument } from 'yaml';
import { z } from 'zod';
import { withoutBom } from '../../lib/text.js';
import type { Repository, Revision } from '../workspace/repository.js';

const GLOSSARY_FILE = /(^|\/)[^/]*glossary[^/]*\.ya?ml$/i;
const MAX_BYTES = 1_000_000;
const MAX_DEPTH = 20;

const termSchema = z.object({
  name: z.coerce.string(),
  description: z.string().optional(),
  definition: z.string().optional(),
});
/** The shape of DataHub's business glossary file. */
const groupSchema = z.object({ terms: z.array(termSchema).nullish(), nodes: z.array(z.unknown()).nullish() });

export interface Glossary {
  /** By `termKey`. */
  terms: Map<string, { name: string; definition: string }>;
  /** The files that could not be read, and why. */
  problems: string[];
}

/** "Net Revenue" and `net_revenue` are one term. */
export function termKey(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

export async function glossaryAt(repository: Repository, revision: Revision): Promise<Glossary> {
  const glossary: Glossary = { terms: new Map(), problems: [] };
  function add(group: unknown, depth: number): void {
    if (depth > MAX_DEPTH) throw new Error(`its nodes are over ${MAX_DEPTH} deep`);
    const { terms, nodes } =
      groupSchema.safeParse(group ?? {}).data ?? fail('it is not "terms" with a "name" and a "description"');
    for (const { name, description, definition = description ?? '' } of terms ?? [])
      glossary.terms.set(termKey(name), { name, definition });
    for (const node of nodes ?? []) add(node, depth + 1);
  }
  for (const [file, { size }] of await repository.files(revision)) {
    if (!GLOSSARY_FILE.test(file)) continue;
    try {
      if (size > MAX_BYTES) fail('it is over 1 MB');
      const document = parseDocument(withoutBom((await repository.read(revision, file)) ?? ''));
      const [error] = document.errors;
      if (error) fail(`it is not valid YAML at line ${error.linePos?.[0].line}`);
      add(document.toJS(), 0);
    } catch (error) {
      glossary.problems.push(
        `The glossary ${file}, since ${error instanceof Error ? error.message : 'it cannot be read'}.`,
      );
    }
  }
  return glossary;
}

function fail(why: string): never {
  throw new Error(why);
}
