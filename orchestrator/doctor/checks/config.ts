import { count } from '../../../lib/util/text.js';
import { checkPipelines } from '../../config/check.js';
import { CONFIG_FILE } from '../../config/config.js';
import { ok, warn, type Deployment, type CheckResults } from '../check.js';

export async function* checkConfig({ config }: Deployment): CheckResults {
  const warnings = await checkPipelines(config);
  yield config.file
    ? ok(`${config.file} is valid, with ${count(config.pipelines.length, 'pipeline')}.`)
    : warn(`There is no ${CONFIG_FILE}, so no pipeline is checked.`, 'Write one with `midwatch init`.');
  for (const warning of warnings)
    yield warn(warning, `Correct ${CONFIG_FILE}, or provide what is missing where midwatch runs.`);
}
