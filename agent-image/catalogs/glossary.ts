import { parseDocument } from 'yaml';
import { z } from 'zod';
import { pathName } from '../../lib/util/explain.js';
import { withoutBom } from '../../lib/util/text.js';
import type { Repository, Revision } from '../repo/repository.js';

const GLOSSARY_FILE = /(^|\/)[^/]*glossary[^/]*\.ya?ml$/i;
const MAX_BYTES = 1_000_000;
const MAX_DEPTH = 20;

const termSchema = z.object({
  name: z.coerce.string(),
  description: z.string().nullish(),
  definition: z.string().nullish(),
});
/** The shape of DataHub's business glossary file. */
const groupSchema = z.object({ terms: z.array(termSchema).nullish(), nodes: z.array(z.unknown()).nullish() });

interface Glossary {
  /** By `termKey`. */
  terms: Map<string, { name: string; definition: string }>;
  /** The files that could not be read, and why. */
  problems: string[];
}

export function isGlossaryFile(path: string): boolean {
  return GLOSSARY_FILE.test(path);
}

/** "Net Revenue" and `net_revenue` are one term. */
export function termKey(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

export async function loadGlossary(
  repository: Pick<Repository, 'files' | 'read'>,
  revision: Revision,
): Promise<Glossary> {
  const glossary: Glossary = { terms: new Map(), problems: [] };
  function add(group: unknown, path: (string | number)[]): void {
    if (path.length > 2 * MAX_DEPTH) throw new Error(`its nodes are over ${MAX_DEPTH} deep`);
    const { data, error } = groupSchema.safeParse(group ?? {});
    const where = pathName([...path, ...(error?.issues[0]?.path ?? [])]);
    const { terms, nodes } =
      data ?? fail(`it does not have "terms" with a "name" and a "description", at ${where}`);
    for (const { name, description, definition } of terms ?? [])
      glossary.terms.set(termKey(name), { name, definition: definition ?? description ?? '' });
    for (const [at, node] of (nodes ?? []).entries()) add(node, [...path, 'nodes', at]);
  }
  for (const [file, { size }] of await repository.files(revision)) {
    if (!isGlossaryFile(file)) continue;
    try {
      if (size > MAX_BYTES) fail('it is over 1 MB');
      const text = withoutBom((await repository.read(revision, file)) ?? '');
      const document = parseDocument(text.replace(/\r\n?/g, '\n'));
      const [error] = document.errors;
      if (error) fail(`it is not valid YAML at line ${error.linePos?.[0].line}`);
      add(document.toJS(), []);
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
