import { z } from 'zod';
import { UsageError } from '../util/errors.js';
import { DATAHUB_PLATFORMS } from '../warehouses/registry.js';

export const TOKEN_VARIABLE = 'DATAHUB_GMS_TOKEN';

const URL_PROBLEM =
  'must be a URL with no credential or query, such as "https://datahub.example.com/api/gms".';
const urlSchema = z
  .string()
  .trim()
  .regex(/^https?:\/\/[^\s/@?#]+(\/[^\s?#]*)?$/, URL_PROBLEM);
const urnPart = z.string().regex(/^[^\s(),]+$/, 'must be one word, as it appears in a URN.');

/** `datahub` in midwatch.json. */
export const datahubConfigSchema = z.strictObject({
  url: urlSchema
    .optional()
    .describe(
      "The address of DataHub's GMS, without /api/graphql. DATAHUB_GMS_URL overrides it. With neither, DataHub is not used.",
    ),
  env: urnPart.toUpperCase().default('PROD').describe("The environment in the datasets' URNs."),
  platform: urnPart
    .optional()
    .describe(`The platform in the datasets' URNs. By default, ${DATAHUB_PLATFORMS.join(' or ')}.`),
  platform_instance: urnPart.optional().describe('The platform instance, if ingestion sets one.'),
});

export const datahubSchema = datahubConfigSchema.extend({
  url: urlSchema,
  /** Only the GitHub Action's input sets it, never a file that a pull request can edit. */
  write_back: z.boolean().default(false),
});
export type DatahubSettings = z.output<typeof datahubSchema>;

/** `undefined` when no address is given. An empty variable counts as unset. */
export function resolveDatahubSettings(
  config: z.input<typeof datahubConfigSchema> = {},
  env = process.env,
): DatahubSettings | undefined {
  const url = env.DATAHUB_GMS_URL?.trim() || config.url;
  if (!url) return undefined;
  if (!urlSchema.safeParse(url).success) throw new UsageError(`DATAHUB_GMS_URL ${URL_PROBLEM}`);
  return datahubSchema.parse({ ...config, url });
}
