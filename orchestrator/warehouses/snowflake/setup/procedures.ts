// The procedures of the set-up. COPY GRANTS keeps what a user has granted on one when it is replaced.
import { literal } from '../../../../lib/warehouses/snowflake/names.js';
import type { SnowflakeSettings } from '../../../config/snowflake-schema.js';
import { ownName } from '../account.js';

export const RUN_ARGUMENTS = "(workflow VARCHAR, params VARCHAR DEFAULT '{}')";

export function requestTable(settings: SnowflakeSettings): string {
  return `CREATE TABLE IF NOT EXISTS ${ownName(settings, 'REQUESTS')} (
  id VARCHAR NOT NULL DEFAULT UUID_STRING(),
  workflow VARCHAR,
  params VARCHAR,
  requested_at TIMESTAMP_LTZ DEFAULT CURRENT_TIMESTAMP(),
  status VARCHAR NOT NULL DEFAULT 'pending',
  run_ids VARCHAR,
  outcome VARCHAR,
  pull_request VARCHAR,
  detail VARCHAR,
  updated_at TIMESTAMP_LTZ
)`;
}

export function runWorkflow(settings: SnowflakeSettings): string {
  return `CREATE OR REPLACE PROCEDURE ${ownName(settings, 'RUN_WORKFLOW')}${RUN_ARGUMENTS}
  COPY GRANTS RETURNS VARCHAR LANGUAGE SQL EXECUTE AS OWNER
AS $$
DECLARE
  request_id VARCHAR DEFAULT UUID_STRING();
BEGIN
  INSERT INTO ${ownName(settings, 'REQUESTS')} (id, workflow, params) VALUES (:request_id, :workflow, :params);
  RETURN request_id;
END;
$$`;
}

/** Lets an unqualified RUN_WORKFLOW resolve in another schema. It gives its caller no extra rights. */
export function forwarder(settings: SnowflakeSettings, schema: string): string {
  return `CREATE OR REPLACE PROCEDURE ${schema}.RUN_WORKFLOW${RUN_ARGUMENTS}
  COPY GRANTS RETURNS VARCHAR LANGUAGE SQL EXECUTE AS CALLER
AS $$
DECLARE
  request_id VARCHAR;
BEGIN
  CALL ${ownName(settings, 'RUN_WORKFLOW')}(:workflow, :params) INTO :request_id;
  RETURN request_id;
END;
$$`;
}

/** A sandbox holds clones of production, which the owner of its schema could grant itself. So the dispatcher owns none. */
export function dropSandbox(settings: SnowflakeSettings): string {
  return `CREATE OR REPLACE PROCEDURE ${ownName(settings, 'DROP_EXPIRED_SANDBOX')}(sandbox VARCHAR)
  COPY GRANTS RETURNS VARCHAR LANGUAGE SQL EXECUTE AS OWNER
AS $$
DECLARE
  qualified VARCHAR DEFAULT ${literal(`${settings.sandbox_database}."`)} || REPLACE(sandbox, '"', '""') || '"';
  expiry NUMBER DEFAULT TRY_TO_NUMBER(SUBSTR(sandbox, 5, 10));
BEGIN
  IF (REGEXP_LIKE(sandbox, 'RUN_[0-9]{10}_[0-9A-F]{8}_.*') AND expiry < DATE_PART(EPOCH_SECOND, CURRENT_TIMESTAMP())) THEN
    DROP SCHEMA IF EXISTS IDENTIFIER(:qualified);
    RETURN 'dropped';
  END IF;
  RETURN 'kept';
END;
$$`;
}
