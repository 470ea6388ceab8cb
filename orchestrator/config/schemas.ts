import { posix } from 'node:path';
import { z } from 'zod';
import { datahubConfigSchema } from '../../lib/contracts/datahub-settings.js';
import { isReservedVariable } from '../../lib/util/secrets.js';
import { isOnSnowflake, plainNameSchema } from '../../lib/warehouses/snowflake/access.js';
import { intervalOf } from './interval.js';
import { kubernetesSchema, pipelineKubernetesSchema } from './kubernetes-schema.js';
import { withoutCredential } from './locations.js';
import { nextSchema } from './next-schema.js';
import { PLACE_PROBLEM, placeOf, snowflakeSchema } from './snowflake-schema.js';

const text = z
  .string()
  .trim()
  .min(1)
  .max(2000, { error: 'is over 2,000 characters. Shorten it.', abort: true })
  .refine((value) => !/\p{Cc}/u.test(value), 'holds a line break or another control character. Remove it.');
const $schema = z.string().optional().describe('The JSON Schema that an editor checks this file against.');

const address = text.refine(
  (url) => withoutCredential(url) === url,
  'holds a credential or a query. Remove it, and put the token in GITHUB_TOKEN.',
);
const branch = text.regex(
  /^[^-\s~^:?*[\\][^\s~^:?*[\\]*$/,
  'must be the name of a git branch, such as "main".',
);

const folderInRepo = text
  .overwrite((path) => posix.normalize(path.replaceAll('\\', '/')).replace(/(?<=.)\/$/, ''))
  .refine(
    (path) => !/^(\/|[a-z]:|\.\.(\/|$))/i.test(path),
    'must be a folder inside the repository, such as "." or "transform".',
  );

const variableName = text
  .regex(/^[A-Za-z_]\w*$/, 'must be the name of an environment variable. Its value stays in the environment.')
  .refine(
    (name) => !isReservedVariable(name),
    'is reserved for midwatch itself. Give the pipeline a variable of its own.',
  );

const model = text
  .overwrite((name) => name.replace(/^(opus|sonnet|haiku)$/i, (alias) => alias.toLowerCase()))
  .refine((name) => /^[!-~]*(?<![.,])$/.test(name), 'must be "opus", "sonnet", "haiku" or a model id.');

const mode = z
  .enum(['repair', 'diagnose'])
  .describe('diagnose explains a failure and opens no pull request.');

export const limitsSchema = z.strictObject({
  max_turns: z.int().min(1).max(1000).describe('The most model requests in one run.'),
  timeout_minutes: z.number().positive().max(1440).describe('The longest that one run may take.'),
  max_cost_usd: z.number().positive().max(1000).describe('The most that one run may spend on the model.'),
});

export const workflowSchema = z.strictObject({
  $schema,
  name: text.optional().describe("The file's name, without .json."),
  kind: z
    .enum(['repair', 'scan', 'revert'])
    .optional()
    .describe('scan looks for waste, and revert undoes a merged fix. By default, a run repairs a failure.'),
  instructions: z
    .array(text)
    .min(1)
    .describe("Markdown files, joined in order into the agent's instructions."),
  model: model.describe('opus, sonnet, haiku or a model id.'),
  ...limitsSchema.shape,
  mode: mode.optional(),
  schedule: text
    .refine(
      (value) => value === 'off' || intervalOf(value),
      'must be "off", or an interval such as "12 hours", "90 minutes" or "7 days".',
    )
    .optional()
    .describe(
      'How often `midwatch serve` starts this scan without Kubernetes, such as "12 hours"; or "off".',
    ),
  next: nextSchema
    .optional()
    .describe('By outcome: the workflow that follows a run, and is told what it found.'),
  repos: z
    .array(
      z.strictObject({
        url: address.describe('A git URL, or the path of a checkout.'),
        branch: branch.optional().describe('The only branch that fixes may be for.'),
      }),
    )
    .min(1)
    .optional()
    .describe('Where the workflow may act, and the default for a pipeline that names no repository.'),
  notifications: z
    .strictObject({
      slack: text.optional().describe('A Slack channel, by name or id.'),
      on_call: text
        .optional()
        .describe("Whom to mention in Slack: an email address or a user group's handle."),
      email: z.array(z.email('must be an email address.')).optional().describe('Email addresses.'),
    })
    .optional()
    .describe('Who hears about a run.'),
  owner: text.optional().describe('Who answers for a pipeline that names no owner.'),
});

const pipelineSchema = z.strictObject({
  id: text.describe('The id that triggers use. * stands for any text.'),
  repo: address.optional().describe('A git URL, or the path of a checkout.'),
  branch: branch.optional().describe("The branch that fixes are for. By default, the repository's HEAD."),
  path: folderInRepo.default('.').describe("The project's folder inside the repository."),
  owner: text.optional().describe('Who answers for the pipeline and reviews its fixes.'),
  warehouse: text
    .refine((value) => !isOnSnowflake(value) || placeOf(value), PLACE_PROBLEM)
    .optional()
    .describe("Production's DuckDB file, or snowflake:DATABASE.SCHEMA. For dbt it wins over the profile."),
  snowflake_warehouse: plainNameSchema
    .optional()
    .describe("The virtual warehouse for this pipeline's proofs."),
  tasks: z
    .array(text.regex(/^[^.]+\.[^.]+\..+$|\*/, 'must be DATABASE.SCHEMA.NAME, where * stands for any text.'))
    .optional()
    .describe(
      'Its Snowflake tasks and dynamic tables, as DATABASE.SCHEMA.NAME patterns. By default, those in "warehouse".',
    ),
  profiles_dir: text.optional().describe('The folder of profiles.yml, if not committed with the project.'),
  target: text.optional().describe('The dbt target.'),
  variables: z.array(variableName).optional().describe('The environment variables that dbt may read.'),
  row_values: z
    .enum(['mask_pii', 'withhold'])
    .optional()
    .describe("withhold shows no row's values to the model or to people. By default, only PII is masked."),
  kubernetes: pipelineKubernetesSchema.optional().describe("What this pipeline's Jobs need."),
});
export type PipelineEntry = z.output<typeof pipelineSchema>;

const pipelinesSchema = z.array(pipelineSchema).superRefine((pipelines, context) => {
  const seen = new Map<string, number>();
  for (const [index, { id }] of pipelines.entries()) {
    const first = seen.get(id.toLowerCase());
    if (first === undefined) seen.set(id.toLowerCase(), index);
    else
      context.addIssue({
        code: 'custom',
        path: [index, 'id'],
        message: `repeats pipelines[${first}].id. Change one.`,
      });
  }
});

const dispatchLimitsSchema = z.strictObject({
  concurrent_runs: z.int().min(1).max(1000).default(5).describe('The most runs at once, over all replicas.'),
  runs_per_pipeline: z.int().min(1).max(1000).default(1).describe('The most runs at once on one pipeline.'),
  open_pull_requests: z
    .int()
    .min(1)
    .default(20)
    .describe("The most of midwatch's pull requests that may be open."),
  open_scan_pull_requests: z
    .int()
    .min(0)
    .default(3)
    .describe(
      'The most pull requests from scans that may be open. They do not count towards open_pull_requests.',
    ),
  usd_per_day: z.number().positive().default(50).describe('The most that the model may cost in one UTC day.'),
  cooldown_hours: z
    .number()
    .positive()
    .max(8760)
    .default(30)
    .describe('An incident closes after this long with no alert.'),
  recheck_minutes: z
    .number()
    .nonnegative()
    .max(10_080)
    .default(30)
    .describe('The least time between two rechecks of an incident.'),
  pull_request_poll_seconds: z
    .number()
    .min(1)
    .max(86_400)
    .default(60)
    .describe('How often each open pull request is read.'),
  reprove_minutes: z
    .number()
    .nonnegative()
    .max(10_080)
    .default(10)
    .describe('How long new commits must rest before a pull request is proven again.'),
  feedback_runs: z
    .int()
    .min(0)
    .max(100)
    .default(5)
    .describe("The most runs on reviewers' feedback for one pull request."),
  feedback_turns: z.int().min(1).max(1000).default(20).describe('The most model requests in one such run.'),
  failover_seconds: z
    .number()
    .min(3)
    .max(3600)
    .default(30)
    .describe('How long a silent dispatcher keeps its runs.'),
  transcript_days: z
    .number()
    .positive()
    .max(36_500)
    .default(30)
    .describe('How long transcripts and triggers are kept.'),
});
export type DispatchLimits = z.output<typeof dispatchLimitsSchema>;

/** midwatch.json. A key added here appears in `Config` and in the JSON Schema. */
export const settingsSchema = z.strictObject({
  $schema,
  version: z.literal(1).describe("The version of this file's format."),
  github_api_url: address
    .regex(/^https?:\/\/[^\s/]+\S*$/, 'must be a URL, such as "https://github.example.com/api/v3".')
    .optional()
    .describe("The GitHub API's address. By default it follows from each repository's host."),
  public_url: address
    .regex(/^https?:\/\/[^\s/<>]+[^\s<>]*$/, 'must be a URL, such as "https://midwatch.example.com".')
    .optional()
    .describe('Where people reach `midwatch serve`. Messages and pull requests link to its pages.'),
  mode: mode.optional(),
  limits: dispatchLimitsSchema.prefault({}).describe('What `midwatch serve` may start, and keep.'),
  kubernetes: kubernetesSchema.optional().describe('With it, `midwatch serve` runs each Job on Kubernetes.'),
  snowflake: snowflakeSchema.optional().describe('How to reach Snowflake, and what to watch there.'),
  datahub: datahubConfigSchema.optional().describe('How to reach DataHub, and how it names the tables.'),
  pipelines: pipelinesSchema.default([]).describe('Where the code and data of each pipeline are.'),
});

/** For editors, by file name. A workflow file may override a few keys only, so none is required. */
export function jsonSchemas(): Record<string, z.core.JSONSchema.JSONSchema> {
  const options = { io: 'input', target: 'draft-7' } as const;
  return {
    'midwatch.schema.json': z.toJSONSchema(settingsSchema, options),
    'workflow.schema.json': z.toJSONSchema(workflowSchema.partial(), options),
  };
}
