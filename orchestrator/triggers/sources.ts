import { alertmanager } from './alertmanager.js';
import { dbtCloud } from './dbt-cloud.js';
import { dbt } from './dbt.js';
import { openLineage } from './openlineage.js';
import type { Source } from './source.js';

export const SOURCES: Source[] = [dbt, dbtCloud, openLineage, alertmanager];
