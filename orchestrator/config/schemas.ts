import { posix } from 'node:path';
import { z } from 'zod';
import { datahubConfigSchema } from '../../lib/contracts/datahub-settings.js';
import { isReservedVariable } from '../../lib/util/secrets.js';
import { findLocationProblem, WAREHOUSE_FORMATS } from '../../lib/warehouses/registry.js';
import { parseInterval } from './interval.js';
import { textSchema as text } from './json-file.js';
import { kubernetesSchema, pipelineKubernetesSchema } from './kubernetes-schema.js';
import { withoutCredential } from './locations.js';
import { nextSchema } from './next-schema.js';
import { warehousePipelineShape, warehouseSettingsShape } from './warehouse-settings.js';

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
  .describe('`diagnose` explains a failure and opens no pull request. By default, `repair`.');

export const limitsSchema = z.strictObject({
  max_turns: z
    .int()
    .min(1)
    .max(1000)
    .describe('The most model requests in one run. A new workflow needs it.'),
  timeout_minutes: z
    .number()
    .positive()
    .max(1440)
    .describe('The longest that one run may take. A new workflow needs it.'),
  max_cost_usd: z
    .number()
    .positive()
    .max(1000)
    .describe('The most that one run may spend on the model. A new workflow needs it.'),
});

export const workflowSchema = z.strictObject({
  $schema,
  name: text.optional().describe("If given, it must be the file's name without .json."),
  kind: z
    .enum(['repair', 'scan', 'revert'])
    .optional()
    .describe(
      '`scan` looks for waste, and `revert` undoes a merged fix. By default, a run repairs a failure.',
    ),
  instructions: z
    .array(text)
    .min(1)
    .describe("Markdown files, joined in order into the agent's instructions. A new workflow needs it."),
  model: model.describe('`opus`, `sonnet`, `haiku` or a model id. A new workflow needs it.'),
  ...limitsSchema.shape,
  mode: mode.optional(),
  schedule: text
    .refine(
      (value) => value === 'off' || parseInterval(value),
      'must be "off", or an interval such as "12 hours", "90 minutes" or "7 days".',
    )
    .optional()
    .describe(
      'How often `midwatch serve` starts this scan without Kubernetes: an interval such as "90 minutes", "12 hours" or "7 days", or "off". Only for a scan.',
    ),
  next: nextSchema
    .optional()
    .describe("For each outcome, the workflow that runs next and receives this run's findings."),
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
        .describe(
          "Who to mention in Slack: an email address or a user group's handle. By default, the owner.",
        ),
      email: z
        .array(z.email('must be an email address.'))
        .optional()
        .describe('The email addresses to notify.'),
    })
    .optional()
    .describe('Who is notified about a run.'),
  owner: text.optional().describe('The owner of a pipeline that names none.'),
});

const pipelineSchema = z.strictObject({
  id: text.describe(
    'The id that triggers use, in any letter case. * matches any text. An exact id wins, then the first matching pattern.',
  ),
  repo: address
    .optional()
    .describe(
      `A git URL without credentials, or the path of a checkout. By default, the workflow's "repos".`,
    ),
  branch: branch.optional().describe("The branch that fixes are for. By default, the repository's HEAD."),
  path: folderInRepo.default('.').describe("The project's folder inside the repository."),
  owner: text
    .optional()
    .describe("Who is responsible for the pipeline and reviews its fixes. By default, the workflow's owner."),
  warehouse: text
    .refine((value) => !findLocationProblem(value), {
      error: ({ input }) => findLocationProblem(String(input)),
    })
    .optional()
    .describe(
      `Production's warehouse: ${WAREHOUSE_FORMATS}. A folder of SQL files and a dbt Cloud project need it. For dbt it overrides the profile.`,
    ),
  ...warehousePipelineShape,
  profiles_dir: text.optional().describe('The folder of profiles.yml, if not committed with the project.'),
  target: text.optional().describe('The dbt target.'),
  variables: z
    .array(variableName)
    .optional()
    .describe(
      "The names of the environment variables that dbt may read. Without it, `serve` and `run` pass none, and `fix` passes those that the project reads with `env_var()`, except a profile's warehouse credentials. midwatch's own are never passed.",
    ),
  row_values: z
    .enum(['mask_pii', 'withhold'])
    .optional()
    .describe(
      "`withhold` shows no row's values to the model or to people. By default, mask_pii, which masks only PII.",
    ),
  kubernetes: pipelineKubernetesSchema
    .optional()
    .describe("The image, resources, Secrets and volume for this pipeline's Jobs."),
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
    .describe(
      "The most of midwatch's pull requests that may be open. Running repairs count too, and reverts do not.",
    ),
  open_scan_pull_requests: z
    .int()
    .min(0)
    .default(3)
    .describe(
      'The most pull requests from scans that may be open, over all projects. They do not count towards open_pull_requests.',
    ),
  usd_per_day: z
    .number()
    .positive()
    .default(50)
    .describe(
      'The most that the model may cost in one UTC day. A run starts only if its whole max_cost_usd fits.',
    ),
  cooldown_hours: z
    .number()
    .positive()
    .max(8760)
    .default(30)
    .describe(
      'An incident closes after this long with no alert. Keep it over a day, so that a daily failure stays one incident.',
    ),
  recheck_minutes: z
    .number()
    .nonnegative()
    .max(10_080)
    .default(30)
    .describe(
      'The least time between two rechecks of an incident, and after a run that could not finish, until an alert starts another.',
    ),
  pull_request_poll_seconds: z
    .number()
    .min(1)
    .max(86_400)
    .default(60)
    .describe('How often each open pull request is polled. After errors, it slows to once an hour.'),
  reprove_minutes: z
    .number()
    .nonnegative()
    .max(10_080)
    .default(10)
    .describe('How long to wait after a new commit before a pull request is proven again.'),
  feedback_runs: z
    .int()
    .min(0)
    .max(100)
    .default(5)
    .describe("The most runs on reviewers' feedback for one pull request."),
  feedback_turns: z
    .int()
    .min(1)
    .max(1000)
    .default(20)
    .describe('The most model requests in one run on feedback.'),
  failover_seconds: z
    .number()
    .min(3)
    .max(3600)
    .default(30)
    .describe('How long a replica may be unresponsive before another takes over its runs.'),
  transcript_days: z
    .number()
    .positive()
    .max(36_500)
    .default(30)
    .describe('How long transcripts and triggers are kept. Reports are not deleted.'),
});
export type DispatchLimits = z.output<typeof dispatchLimitsSchema>;

/** midwatch.json. A key added here appears in `Config` and in the JSON Schema. */
export const settingsSchema = z.strictObject({
  $schema,
  version: z.literal(1).describe("The version of this file's format: 1."),
  github_api_url: address
    .regex(/^https?:\/\/[^\s/]+\S*$/, 'must be a URL, such as "https://github.example.com/api/v3".')
    .optional()
    .describe("The GitHub API's address. By default it follows from each repository's host."),
  public_url: address
    .regex(/^https?:\/\/[^\s/<>]+[^\s<>]*$/, 'must be a URL, such as "https://midwatch.example.com".')
    .optional()
    .describe('Where people reach `midwatch serve`. Messages and pull requests link to its pages.'),
  mode: mode
    .optional()
    .describe(
      '`diagnose` explains failures and opens no pull request, in any workflow. By default, `repair`.',
    ),
  limits: dispatchLimitsSchema
    .prefault({})
    .describe('Limits on concurrency, cost and retention in `midwatch serve`.'),
  kubernetes: kubernetesSchema
    .optional()
    .describe('With it, `midwatch serve` starts each run as a Kubernetes Job.'),
  ...warehouseSettingsShape,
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
