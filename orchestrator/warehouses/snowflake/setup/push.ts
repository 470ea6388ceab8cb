import { literal } from '../../../../lib/warehouses/snowflake/names.js';
import type { SnowflakeSettings } from '../../../config/snowflake-schema.js';
import { ownName } from '../account.js';
import { RUN_ARGUMENTS } from './procedures.js';
import { section, type Statement } from './statement.js';

export interface Push {
  /** The dispatcher, as Snowflake reaches it. */
  url: URL;
  /** Never given for SQL that is printed. */
  token?: string;
}

const integrationName = ({ database }: SnowflakeSettings) => `${database}_API`;

/** The objects that let a procedure that `owner` creates call the HTTP API. */
export function externalAccess(
  settings: SnowflakeSettings,
  owner: string,
  { url, token }: Push,
): Statement[] {
  const [rule, secret] = [ownName(settings, 'API_HOST'), ownName(settings, 'API_TOKEN')];
  const hosts = `VALUE_LIST = (${literal(`${url.hostname}:${url.port || 443}`)})`;
  const setToken = (value: string) => `ALTER SECRET ${secret} SET SECRET_STRING = ${literal(value)}`;
  return section(
    `Access to the HTTP API. Store its token once:\n  ${setToken('<MIDWATCH_TOKEN>')};`,
    `CREATE OR ALTER NETWORK RULE ${rule} TYPE = HOST_PORT ${hosts} MODE = EGRESS`,
    `CREATE SECRET IF NOT EXISTS ${secret} TYPE = GENERIC_STRING SECRET_STRING = 'unset'`,
    ...(token ? [setToken(token)] : []),
    `CREATE OR REPLACE EXTERNAL ACCESS INTEGRATION ${integrationName(settings)}
  ALLOWED_NETWORK_RULES = (${rule}) ALLOWED_AUTHENTICATION_SECRETS = (${secret}) ENABLED = TRUE`,
    `GRANT USAGE ON INTEGRATION ${integrationName(settings)} TO ROLE ${owner}`,
    `GRANT READ ON SECRET ${secret} TO ROLE ${owner}`,
  );
}

export function pushProcedures(settings: SnowflakeSettings, { url }: Push): string[] {
  const procedure = (name: string, signature: string, returns: string) =>
    `CREATE OR REPLACE PROCEDURE ${ownName(settings, name)}${signature}
  COPY GRANTS RETURNS ${returns} LANGUAGE PYTHON RUNTIME_VERSION = '3.12'
  PACKAGES = ('snowflake-snowpark-python') HANDLER = '${name.toLowerCase()}'
  EXTERNAL_ACCESS_INTEGRATIONS = (${integrationName(settings)})
  SECRETS = ('token' = ${ownName(settings, 'API_TOKEN')})
  EXECUTE AS OWNER
AS $$${handlers(url)}$$`;
  return [
    procedure('RUN_WORKFLOW', RUN_ARGUMENTS, 'VARCHAR'),
    procedure('RUN_STATUS', '(run_ids VARCHAR)', 'VARIANT'),
  ];
}

/** The status leaves out the report, which can quote production's rows. */
function handlers(url: URL): string {
  const base = `${url.origin}${url.pathname}`.replace(/\/+$/, '').replaceAll('$', '%24');
  return `
import json, time, uuid, urllib.error, urllib.parse, urllib.request
import _snowflake

def call(path, name, body=None):
    request = urllib.request.Request(${JSON.stringify(base)} + path % urllib.parse.quote(name, safe=""), body, {
        "Authorization": "Bearer " + _snowflake.get_generic_secret_string("token"),
        "Content-Type": "application/json",
        "Idempotency-Key": str(uuid.uuid4()),
    })
    for attempts_left in (3, 2, 1, 0):
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            if error.code < 500 or not attempts_left:
                raise RuntimeError("midwatch answered %d: %s" % (error.code, error.read(2000).decode(errors="replace")))
        except OSError:
            if not attempts_left:
                raise
        time.sleep(2 ** (3 - attempts_left))

def run_workflow(session, workflow, params="{}"):
    answer = call("/v1/workflows/%s/runs", workflow, (params or "{}").encode())
    return ",".join(answer.get("run_ids", [])) or answer["run_id"]

def run_status(session, run_ids):
    runs = [call("/v1/runs/%s", run_id) for run_id in run_ids.split(",")]
    keys = ("run_id", "pipeline_id", "state", "outcome", "pull_request_url")
    return [{key: run.get(key) for key in keys} for run in runs]
`;
}
