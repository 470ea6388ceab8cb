import { join, posix } from 'node:path';
import { z } from 'zod';
import type { RunSpec } from '../../../lib/contracts/run-spec.js';
import { NoWarehouse, UsageError } from '../../../lib/util/errors.js';
import { didYouMean } from '../../../lib/util/text.js';
import { parseProject, parseYaml, readYaml } from '../../repo/dbt-project.js';
import { BASE_REF, type Repository } from '../../repo/repository.js';

const profileSchema = z.object({
  target: z.string().default('default'),
  outputs: z.record(z.string(), z.unknown()),
});
const outputSchema = z.object({
  type: z.string(),
  schema: z.string().default('main'),
  threads: z.unknown().optional(),
});

const ENV_VAR =
  /\{\{-?\s*env_var\(\s*(['"])(\w+)\1\s*(?:,\s*(?:default\s*=\s*)?(['"]?)(.*?)\3\s*)?\)[\s|\w]*-?\}\}/g;

export type PipelineSettings = Pick<RunSpec, 'pipeline' | 'failure' | 'without_data'>;

/** What the generated profile keeps of the user's. Its user, role and credentials are never used. */
export interface SandboxProfile {
  name: string;
  target: string;
  schema: string;
  threads: number;
  /** More of the target's keys, which hold no secret. */
  extras?: Record<string, string>;
  caveat?: string;
}

/** The chosen target of the user's profile, for its warehouse's driver to read. */
export interface ProfileTarget {
  type: string;
  profile: Pick<SandboxProfile, 'name' | 'target' | 'threads'>;
  projectDir: string;
  /** Not yet rendered. */
  schema: string;
  parse: <T>(schema: z.ZodType<T>) => T;
  /** Fills in `env_var`. `key` is for the error. */
  render: (key: string, text: string) => string;
  refuse: (problem: string) => never;
  /** The profile is valid, but its warehouse is not available here. */
  unavailable: (problem: string) => never;
}

/** The base commit. `tree` is where it is checked out, and `read` takes a path from there. */
export interface CommitFiles {
  tree: string;
  read: (path: string) => Promise<string | undefined>;
}

export function baseFiles(repository: Repository): CommitFiles {
  return { tree: repository.tree, read: (path) => repository.read(BASE_REF, path) };
}

/** What the sandbox takes from the user's profile. dbt itself never sees that file. */
export async function readProfile(
  { pipeline, failure }: PipelineSettings,
  { tree, read }: CommitFiles,
  { isOptional }: { isOptional: boolean },
): Promise<ProfileTarget | undefined> {
  const file = join(pipeline.profiles_dir ?? pipeline.path, 'profiles.yml');
  const refuse = (problem: string): never => {
    throw new UsageError(`${file}: ${problem}`);
  };
  const unavailable = (problem: string): never => {
    throw new NoWarehouse(`${file}: ${problem}`);
  };
  const render = (key: string, text: string): string => {
    const rendered = text.replace(ENV_VAR, (_call, _quote, name: string, _other, fallback?: string) => {
      const value = (pipeline.variables.includes(name) ? process.env[name] : undefined) ?? fallback;
      if (value !== undefined) return value;
      return unavailable(`"${key}" reads ${name}. Set it, and list it in the pipeline's "variables".`);
    });
    return /\{[{%]/.test(rendered)
      ? refuse(`"${key}" uses Jinja other than env_var. Use a literal value.`)
      : rendered;
  };

  const project = parseProject(await read(posix.join(pipeline.path, 'dbt_project.yml')));
  const committed = pipeline.profiles_dir ? undefined : await read(file);
  if (!pipeline.profiles_dir && committed === undefined && isOptional) return undefined;
  const yaml = pipeline.profiles_dir ? await readYaml(file) : parseYaml(committed);
  const profiles = z.record(z.string(), z.unknown()).safeParse(yaml).data;
  if (!profiles) {
    return refuse(
      'is missing or is not YAML. Give its folder as "profiles_dir". A dbt Cloud project has none: give its "warehouse".',
    );
  }
  const [only = '', ...others] = Object.keys(profiles).filter((key) => key !== 'config');
  const name = render('profile', project.profile ?? (others.length ? '' : only));
  const profile = profileSchema.safeParse(profiles[name]).data;
  if (!profile) return refuse(`has no profile "${name}" with "outputs". Check "profile" in dbt_project.yml.`);
  const target = failure.target ?? pipeline.target ?? render('target', profile.target);
  // A scheduler may have its own name for the target. Never fall back on the file's default, which is often `dev`.
  const chosen = Object.hasOwn(profile.outputs, target) ? target : (pipeline.target ?? target);
  const parse: ProfileTarget['parse'] = (schema) => {
    const parsed = schema.safeParse(profile.outputs[chosen]);
    if (parsed.success) return parsed.data;
    const otherTargets = Object.keys(profile.outputs).filter((other) => other !== chosen);
    const advice = didYouMean(chosen, otherTargets);
    return refuse(
      `profile "${name}" has no valid target "${chosen}".${advice || ` Check it with \`dbt debug\`, or set the pipeline's "target" to the equivalent target in this file.`}`,
    );
  };
  const { type, schema, threads } = parse(outputSchema);
  return {
    type: render('type', type),
    profile: { name, target, threads: Number(threads) || 1 },
    projectDir: join(tree, pipeline.path),
    schema,
    parse,
    render,
    refuse,
    unavailable,
  };
}
