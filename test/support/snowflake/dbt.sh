#!/bin/sh
# dbt with dbt-snowflake, kept from calling cloud metadata addresses, OCSP servers and usage trackers.
export SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true SF_TELEMETRY_DISABLE_CONNECTION_SHAPE=true
export SF_OCSP_RESPONSE_CACHE_SERVER_ENABLED=false SNOWFLAKE_DISABLE_MINICORE=true
export DBT_SEND_ANONYMOUS_USAGE_STATS=false DO_NOT_TRACK=1
exec "$(dirname "$0")/../../../.cache/snowflake/bin/dbt" "$@"
