import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseDocument } from 'yaml';
import { z } from 'zod';

const plain = z
  .string()
  .regex(/^[^{]+$/)
  .optional()
  .catch(undefined);
const projectSchema = z
  .object({
    profile: z.string().optional().catch(undefined),
    'packages-install-path': plain,
    'test-paths': z.array(plain).optional().catch(undefined),
  })
  .catch({});

export async function readProject(dir: string) {
  return parseProject(await readFile(join(dir, 'dbt_project.yml'), 'utf8').catch(() => ''));
}

/** Reads what it can: a broken dbt_project.yml may be the very failure to repair. */
export function parseProject(text: string | undefined) {
  const project = projectSchema.parse(parseYaml(text));
  return {
    profile: project.profile,
    packages: project['packages-install-path'] ?? 'dbt_packages',
    tests: project['test-paths']?.[0] ?? 'tests',
  };
}

export async function readYaml(file: string): Promise<unknown> {
  return parseYaml(await readFile(file, 'utf8').catch(() => ''));
}

export function parseYaml(text = ''): unknown {
  try {
    return parseDocument(text, { merge: true, uniqueKeys: false, logLevel: 'silent' }).toJS();
  } catch {
    return undefined;
  }
}
