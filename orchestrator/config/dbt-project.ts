import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, posix } from 'node:path';
import { parseDocument } from 'yaml';
import { z } from 'zod';
import { errorMessage, NoWarehouse, UsageError } from '../../lib/util/errors.js';
import { isReservedVariable } from '../../lib/util/secrets.js';
import { didYouMean } from '../../lib/util/text.js';
import { findProfileType, WAREHOUSE_TYPES } from '../../lib/warehouses/registry.js';
import type { Checkout } from './checkout.js';
import { resolvePath } from './locations.js';
import { readText } from './text-file.js';

const PROFILES = 'profiles.yml';
const CLOUD_ADVICE = ' A dbt Cloud project needs none: give --warehouse.';
/** The backslash is there when a profile has been through JSON. */
const ENV_VAR = /\benv_var\s*\(\s*(?:var\s*=\s*)?\\?['"]+([A-Za-z_]\w*)\\?['"]/g;

/** A value that is known without running Jinja. */
const literal = z
  .string()
  .regex(/^[^{]+$/)
  .optional()
  .catch(undefined);
const projectSchema = z
  .object({ name: literal, profile: literal, 'packages-install-path': literal, 'target-path': literal })
  .partial()
  .catch({});
const profileSchema = z.object({
  target: literal,
  outputs: z.record(z.string(), z.object({ type: literal, path: literal })),
});

/** Never throws: a broken dbt_project.yml may be the failure to repair. */
export async function readDbtProject(checkout: Checkout, path: string) {
  const text = await checkout.git('show', `HEAD:${posix.join(path, 'dbt_project.yml')}`);
  return projectSchema.parse(readYaml(text).data);
}

export class NoProfile extends NoWarehouse {}

interface Profile {
  /** Absent when profiles.yml is committed in the project's folder. */
  dir?: string;
  settings: unknown;
}

/** Looks where dbt does. Given a folder, it looks only there. */
export async function findProfile(checkout: Checkout, path: string, given?: string): Promise<Profile> {
  const projectDir = join(checkout.root, path);
  const chosen = given || process.env.DBT_PROFILES_DIR;
  const folders = chosen ? [resolvePath('.', chosen)] : [projectDir, join(homedir(), '.dbt')];
  const inProject = posix.join(path, PROFILES);
  const isCommitted = (folder: string) => folder === projectDir && checkout.files.includes(inProject);
  const dir = folders.find((folder) => isCommitted(folder) || existsSync(join(folder, PROFILES)));
  if (!dir) {
    throw new NoProfile(
      `There is no ${PROFILES} in ${folders.join(' or ')}. Give its folder with --profiles-dir or DBT_PROFILES_DIR.${CLOUD_ADVICE}`,
    );
  }
  const file = join(dir, PROFILES);
  const { data, isValid } = readYaml(
    await (isCommitted(dir) ? checkout.git('show', `HEAD:${inProject}`) : readText(file)),
  );
  const profiles = z.record(z.string(), z.unknown()).catch({}).parse(data);
  const { profile: name } = await readDbtProject(checkout, path);
  if (name && isValid && !Object.hasOwn(profiles, name)) {
    const advice =
      didYouMean(name, Object.keys(profiles)) || ' Add it, or give another folder with --profiles-dir.';
    const problem = `${file} has no profile "${name}", which dbt_project.yml asks for.${advice}`;
    // The home folder's file may hold only the profiles of other projects.
    throw chosen || dir === projectDir ? new UsageError(problem) : new NoProfile(problem + CLOUD_ADVICE);
  }
  return { dir: isCommitted(dir) ? undefined : dir, settings: name ? profiles[name] : profiles };
}

/** The warehouse file of the profile's default target, as written there. */
export function findWarehouseFile(profile: Profile): string | undefined {
  const { target = 'default', outputs } = profileSchema.safeParse(profile.settings).data ?? {};
  const output = outputs?.[target];
  return findProfileType(output?.type)?.location.isFile && !output?.path?.includes(':')
    ? output?.path
    : undefined;
}

/** The variables that the project and its profile read, except midwatch's own. */
export async function findVariables(checkout: Checkout, path: string, profile?: Profile): Promise<string[]> {
  const tree = `HEAD:${path === '.' ? '' : path}`;
  const files = ['*.sql', '*.yml', '*.yaml'].map((glob) => `:(icase)${glob}`);
  // The next line too, since a formatter may break the call after its bracket.
  const code = await checkout
    .git('grep', '-h', '-I', '-A1', '-F', 'env_var', tree, '--', ...files, `:(exclude)${PROFILES}`)
    .catch((error: unknown) => {
      if (errorMessage(error) === 'git exited with 1') return '';
      throw error;
    });
  const names = new Set(parseVariableNames(`${code}\n${JSON.stringify(profile?.settings)}`));
  const withheld = parseVariableNames(JSON.stringify(findCredentials(profile?.settings)));
  return [...names].filter((name) => !isReservedVariable(name) && !withheld.includes(name)).sort();
}

function parseVariableNames(text: string): string[] {
  return Array.from(text.matchAll(ENV_VAR), ([, name = '']) => name);
}

/** They can write production. A run logs in with midwatch's own key. */
function findCredentials(settings: unknown): unknown[] {
  if (typeof settings !== 'object' || settings === null) return [];
  const target: Record<string, unknown> = { ...settings };
  return Object.entries(target).flatMap(([key, value]) =>
    WAREHOUSE_TYPES.some(({ dbt }) => dbt.isCredential?.(key, target)) ? [value] : findCredentials(value),
  );
}

/** As much as can be read. dbt itself reports what is wrong with the rest. */
function readYaml(text: string): { data: unknown; isValid: boolean } {
  const document = parseDocument(text, { merge: true, uniqueKeys: false, logLevel: 'silent' });
  try {
    return { data: document.toJS(), isValid: document.errors.length === 0 };
  } catch {
    return { data: undefined, isValid: false };
  }
}
