import { z } from 'zod';
import { attempt, Datahub, DatahubError } from '../../../lib/clients/datahub/client.js';
import { resolveDatahubSettings, TOKEN_VARIABLE } from '../../../lib/contracts/datahub-settings.js';
import { count } from '../../../lib/util/text.js';
import { DATAHUB_PLATFORMS } from '../../../lib/warehouses/registry.js';
import { CHECK_TIMEOUT_MS, type CheckResults, type Deployment, fail, ok, skip, warn } from '../check.js';

const COUNT_DATASETS = {
  text: `query census($filters: [FacetFilterInput!]) {
    me { corpUser { username } }
    searchAcrossEntities(input: { types: [DATASET], query: "*", count: 1, orFilters: [{ and: $filters }] }) { total }
  }`,
  answer: z.object({
    me: z.object({ corpUser: z.object({ username: z.string() }) }),
    searchAcrossEntities: z.object({ total: z.number() }),
  }),
};

/** Only reads, so it cannot tell whether the token may write back. */
export async function* checkDatahub({ config, env }: Deployment): CheckResults {
  const settings = resolveDatahubSettings(config.datahub, env);
  if (!settings) return yield skip('DataHub is not configured.');
  if (!env[TOKEN_VARIABLE]?.trim()) {
    return yield warn(
      'There is no token, so DataHub was not checked.',
      `Set ${TOKEN_VARIABLE}, unless your DataHub needs no authentication.`,
    );
  }
  const platforms = settings.platform ? [settings.platform] : DATAHUB_PLATFORMS;
  const filters = [
    { field: 'origin', values: [settings.env] },
    { field: 'platform', values: platforms.map((name) => `urn:li:dataPlatform:${name}`) },
  ];
  const datahub = new Datahub({ settings, env, limits: { totalSeconds: CHECK_TIMEOUT_MS / 1000 } });
  const answer = await attempt(() => datahub.ask(COUNT_DATASETS, { filters }));
  if (answer instanceof DatahubError)
    return yield fail(
      `${answer.message}.`,
      `Check ${TOKEN_VARIABLE}, and that ${settings.url} is the address of GMS.`,
    );
  const { total } = answer.searchAcrossEntities;
  const seen = `${answer.me.corpUser.username} sees ${count(total, 'dataset')} on ${platforms.join(' or ')} in ${settings.env}.`;
  yield total > 0 ? ok(seen) : warn(seen, 'Correct "env" and "platform" under "datahub" in midwatch.json.');
}
